package main

import (
	"context"
	"math/rand/v2"
	"strconv"

	"github.com/tallybit/tallybit/redisx"
)

func init() { register("redisx/do", benchDo) }

// benchDo shows what the shared client costs and gains by itself, with nothing to fold.
func benchDo(e *Env) {
	keys := make([]string, e.Pick(100, 10_000, 100_000))
	for i := range keys {
		keys[i] = "k" + strconv.Itoa(i)
	}
	cmds := func(r *rand.Rand) [][]string { return [][]string{{"setbit", keys[r.IntN(len(keys))], "7", "1"}} }
	do := func(ctx context.Context, r *rand.Rand) error {
		var b redisx.Batch
		b.Write("setbit", keys[r.IntN(len(keys))], "7", "1")
		return e.Client.Do(ctx, &b)
	}
	size := short(float64(len(keys))) + " keys"
	e.CompareCalls(Row{Op: "Do, one SETBIT", Size: size, Sides: append([]Side{{Name: "Tallybit", Call: do}, e.Recipe(cmds)}, e.AutoPipelined(cmds)...)})
	e.Compare(Row{Op: "Do, with a context that cannot end", Size: size, Sides: []Side{
		{Name: "Tallybit", Call: func(_ context.Context, r *rand.Rand) error { return do(context.Background(), r) }},
		e.Recipe(cmds),
	}})
	var b redisx.Batch
	b.Write("setbit", "agreed", 7, 1)
	check(e.Client.Do(e.Ctx, &b))
	agree("the bit", int64(1), must(e.Redis.GetBit(e.Ctx, "agreed", 7).Result()))
}

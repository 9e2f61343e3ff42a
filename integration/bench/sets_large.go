package main

import (
	"context"
	"math/rand/v2"
	"runtime"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/sets"
)

func init() { register("sets/large", setsLarge) }

// setsLarge has one huge set, one a tenth its size and one of 100. The recipe
// keeps each in one key, all in one slot. The column to read is the longest command.
func setsLarge(e *Env) {
	// SLOWLOG counts wall time, so leave the server a core that the client cannot take in mid-command.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(1, runtime.GOMAXPROCS(0)-1)))
	n := e.Pick(10_000, 1_000_000, 10_000_000)
	if e.On == "embedded" {
		n = 10_000
	}
	f, size := must(sets.Open(e.Ctx, e.Client, "large", sets.Config{})), short(float64(n))+" members"
	huge, tenth, few := f.Set("huge"), f.Set("tenth"), f.Set("few")
	const hugeKey, tenthKey, fewKey, scratch = "{r}huge", "{r}tenth", "{r}few", "{r}scratch"
	// Half of each smaller set lies in the huge one.
	ids := func(from, count int) []string {
		all := make([]string, count)
		for i := range all {
			all[i] = setsUser(from + i)
		}
		return all
	}
	sadd := func(ctx context.Context, key string, from, count int) error {
		const each = 100
		return setsPipe(ctx, e.Redis, count/each, func(pipe redis.Pipeliner, i int) { pipe.SAdd(ctx, key, ids(from+i*each, each)) })
	}
	setsLoaded(e, Row{Op: "Load, one set", Size: size, Items: n, Sides: []Side{
		{Name: "Tallybit", Keys: "tb:*", Call: func(ctx context.Context, _ *rand.Rand) error {
			_, err := f.Load(ctx, func(yield func(sets.Record, error) bool) {
				for i := range n {
					if !yield(sets.Record{Set: "huge", Member: setsUser(i)}, nil) {
						return
					}
				}
			})
			return err
		}},
		{Name: "pipelined SADD", Keys: hugeKey, Call: func(ctx context.Context, _ *rand.Rand) error { return sadd(ctx, hugeKey, 0, n) }},
	}})
	setsLoaded(e, Row{Op: "Add, many at once", Size: short(float64(n/10)) + " members", Items: n / 10, Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, _ *rand.Rand) error { return tenth.Add(ctx, ids(n-n/20, n/10)...) }},
		{Name: "pipelined SADD", Call: func(ctx context.Context, _ *rand.Rand) error { return sadd(ctx, tenthKey, n-n/20, n/10) }},
	}})
	check(few.Add(e.Ctx, ids(n-50, 100)...))
	check(sadd(e.Ctx, fewKey, n-50, 100))

	count := func(op string, items int, q sets.Query, peer string, ask func(ctx context.Context) (int64, error)) {
		var ours, theirs int64
		row := Row{Op: op, Size: size, Items: items, Sides: []Side{
			{Name: "Tallybit", Call: func(ctx context.Context, _ *rand.Rand) (err error) { ours, err = q.Count(ctx); return err }},
			{Name: peer, Call: func(ctx context.Context, _ *rand.Rand) (err error) { theirs, err = ask(ctx); return err }},
		}}
		if items > 1_000_000 {
			setsOnce(e, row)
		} else {
			e.Compare(row)
		}
		agree(op, ours, theirs)
		// Left to the background, freeing the peer's result would be billed to the next row's commands.
		check(e.Setup.Del(e.Ctx, scratch).Err())
		for _, node := range e.site.nodes {
			check(node.Admin.Do(e.Ctx, "memory", "purge").Err())
		}
	}
	count("And with a set of 100", 0, sets.And(huge, few), "SINTERCARD", func(ctx context.Context) (int64, error) {
		return e.Redis.SInterCard(ctx, 0, hugeKey, fewKey).Result()
	})
	count("And with a tenth as many", n+n/10, sets.And(huge, tenth), "SINTERCARD", func(ctx context.Context) (int64, error) {
		return e.Redis.SInterCard(ctx, 0, hugeKey, tenthKey).Result()
	})
	count("Minus a tenth as many", n+n/10, sets.Minus(huge, tenth), "SDIFFSTORE", func(ctx context.Context) (int64, error) {
		return e.Redis.SDiffStore(ctx, scratch, hugeKey, tenthKey).Result()
	})
	count("Or with a tenth as many", n+n/10, sets.Or(huge, tenth), "SUNIONSTORE", func(ctx context.Context) (int64, error) {
		return e.Redis.SUnionStore(ctx, scratch, hugeKey, tenthKey).Result()
	})
	count("Xor with a tenth as many", n+n/10, sets.Xor(huge, tenth), "SCARD and SINTERCARD", func(ctx context.Context) (int64, error) {
		both, err := e.Redis.SInterCard(ctx, 0, hugeKey, tenthKey).Result()
		return must(e.Redis.SCard(ctx, hugeKey).Result()) + must(e.Redis.SCard(ctx, tenthKey).Result()) - 2*both, err
	})

	var ours, theirs int
	setsOnce(e, Row{Op: "Members, streamed", Size: size, Items: n, Sides: []Side{
		{Name: "Tallybit", Before: func() {}, Call: func(ctx context.Context, _ *rand.Rand) error {
			for _, err := range huge.Members(ctx) {
				check(err)
				ours++
			}
			return nil
		}},
		{Name: "SSCAN", Before: func() {}, Call: func(ctx context.Context, _ *rand.Rand) error {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				members, next, err := e.Redis.SScan(ctx, hugeKey, cursor, "", 1000).Result()
				cursor, theirs = must(next, err), theirs+len(members)
			}
			return nil
		}},
	}})
	agree("members", ours, theirs)

	asked := ids(n-500, 1000)
	e.Compare(Row{Op: "HasEach of 1,000", Size: size, Items: len(asked), Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, _ *rand.Rand) error { _, err := huge.HasEach(ctx, asked); return err }},
		{Name: "SMISMEMBER", Call: func(ctx context.Context, _ *rand.Rand) error { return e.Redis.SMIsMember(ctx, hugeKey, asked).Err() }},
	}})
	agree("HasEach", must(huge.HasEach(e.Ctx, asked)), must(e.Setup.SMIsMember(e.Ctx, hugeKey, asked).Result()))
	setsCalls(e, "Add to a huge set", size,
		func(ctx context.Context, r *rand.Rand) error { return huge.Add(ctx, setsUser(r.IntN(100*n))) },
		func(r *rand.Rand) [][]string { return [][]string{{"sadd", hugeKey, setsUser(r.IntN(100 * n))}} })

	setsOnce(e, Row{Op: "Set.Drop", Size: size, Items: n, Sides: []Side{
		{Name: "Tallybit", Before: func() {}, Call: func(ctx context.Context, _ *rand.Rand) error { return huge.Drop(ctx) }},
		{Name: "UNLINK", Before: func() {}, Call: func(ctx context.Context, _ *rand.Rand) error { return e.Redis.Unlink(ctx, hugeKey).Err() }},
	}})
}

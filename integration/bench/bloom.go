package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/redisx"
)

func init() { register("bloom/filter", benchBloom) }

const bloomRate = 0.01

// bloomBench is a filter at capacity, which holds the items 0 to n-1, beside its peers.
type bloomBench struct {
	*Env
	n      int
	size   string
	filter *bloom.Filter
	zero   *bloomZero
	module *bloomModule // nil without -redisbloom
}

func bloomItem(i int) string { return "order:" + strconv.Itoa(i) }

func bloomItems(n int) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for i := range n {
			if !yield(bloomItem(i), nil) {
				return
			}
		}
	}
}

// member draws an item that the filter holds, so that adding it leaves the filter at capacity.
func (b *bloomBench) member(r *rand.Rand) string { return bloomItem(r.IntN(b.n)) }

// probe draws an item that the filter holds half the time.
func (b *bloomBench) probe(r *rand.Rand) string { return bloomItem(r.IntN(2 * b.n)) }

func bloomDraw(r *rand.Rand, n int, draw func(*rand.Rand) string) []string {
	var all strings.Builder // One allocation, so that the collection before each round is quick.
	all.Grow(n * len(bloomItem(math.MaxInt32)))
	items := make([]string, n)
	for i := range items {
		start := all.Len()
		all.WriteString(draw(r))
		items[i] = all.String()[start:]
	}
	return items
}

func benchBloom(e *Env) {
	b := &bloomBench{Env: e, n: e.Pick(100_000, 10_000_000, 100_000_000)}
	if e.On == "embedded" {
		b.n = e.Pick(10_000, 100_000, 1_000_000)
	}
	b.size = short(float64(b.n)) + " items, 1%"
	b.filter = must(bloom.Open(e.Ctx, e.Client, "orders", bloom.Config{Capacity: int64(b.n), ErrorRate: bloomRate}))
	must(b.filter.Rebuild(e.Ctx, bloomItems(b.n), bloom.Size{}))
	b.zero, b.module = newBloomZero(e, b.n), newBloomModule(e, b.n)
	b.checkAnswers()
	b.singleCalls()
	b.batches()
	b.wholeFilter()
}

func bloomSide(call func(ctx context.Context, r *rand.Rand) error) []Side {
	return []Side{{Name: "Tallybit", Call: call}}
}

func (b *bloomBench) checkAnswers() {
	members := bloomDraw(b.Rand, 1000, b.member)
	ours := must(b.filter.MayContainEach(b.Ctx, members))
	agree("members", ours, b.zero.addAndLookUp(b.Ctx, members))
	absent := bloomDraw(b.Rand, 200_000, func(r *rand.Rand) string { return bloomItem(b.n + r.IntN(1<<30)) })
	share := func(answers []bool) string {
		maybe := slices.DeleteFunc(answers, func(maybe bool) bool { return !maybe })
		return digits(100*float64(len(maybe))/float64(len(absent))) + "%"
	}
	var rate, size string
	if b.module != nil {
		agree("members", ours, b.module.lookUp(members))
		rate, size = "RedisBloom "+share(b.module.lookUp(absent)), "RedisBloom "+short(float64(b.module.bytes()))+"B"
	}
	b.Figure("false positives", b.size, share(must(b.filter.MayContainEach(b.Ctx, absent))), rate)
	if b.On != "embedded" {
		b.Figure("memory", b.size, short(float64(b.Bytes("tb:{bloom:orders*")))+"B", size)
	}
}

func (b *bloomBench) singleCalls() {
	mayContain := bloomSide(func(ctx context.Context, r *rand.Rand) error {
		_, err := b.filter.MayContain(ctx, b.probe(r))
		return err
	})
	add := bloomSide(func(ctx context.Context, r *rand.Rand) error { return b.filter.Add(ctx, b.member(r)) })
	addNew := func(f *bloom.Filter) []Side {
		return bloomSide(func(ctx context.Context, r *rand.Rand) error {
			_, err := f.AddNew(ctx, b.member(r))
			return err
		})
	}
	// A lone call gains nothing from pipelining, so it meets the same command on plain go-redis.
	read := []Side{b.Recipe(func(*rand.Rand) [][]string { return [][]string{{"getrange", "go-zero", "0", "63"}} })}
	b.Compare(Row{Op: "MayContain", Size: b.size, Sides: slices.Concat(mayContain, read, b.zero.exists(b.probe), b.module.lone("BF.EXISTS", b.probe))})
	b.Compare(Row{Op: "MayContain", Size: b.size, Callers: concurrent, Sides: slices.Concat(mayContain, b.zero.exists(b.probe), b.module.single("BF.EXISTS", b.probe))})
	b.Compare(Row{Op: "Add", Size: b.size, Sides: slices.Concat(add, b.zero.add(b.member), b.module.lone("BF.ADD", b.member))})
	b.Compare(Row{Op: "Add", Size: b.size, Callers: concurrent, Sides: slices.Concat(add, b.zero.add(b.member), b.module.single("BF.ADD", b.member))})
	b.Compare(Row{Op: "AddNew", Size: b.size, Sides: slices.Concat(addNew(b.filter), b.module.lone("BF.ADD", b.member))})
	b.Compare(Row{Op: "AddNew", Size: b.size, Callers: concurrent, Sides: slices.Concat(addNew(b.filter), b.module.single("BF.ADD", b.member))})
	rotating := must(bloom.Open(b.Ctx, b.Client, "events", bloom.Config{Capacity: int64(b.n), ErrorRate: bloomRate, Window: 24 * time.Hour}))
	b.Compare(Row{Op: "AddNew, rotating, first window", Size: b.size, Callers: concurrent, Sides: addNew(rotating)})
	check(rotating.Drop(b.Ctx))

	find := bloom.Guard(b.filter, func(context.Context, string) (bool, error) { return true, nil })
	b.CompareCalls(Row{Op: "Guard", Size: b.size, Sides: slices.Concat(bloomSide(func(ctx context.Context, r *rand.Rand) error {
		if _, err := find(ctx, b.probe(r)); err != nil && !errors.Is(err, redisx.ErrNotFound) {
			return err
		}
		return nil
	}), b.zero.exists(b.probe))})
}

func (b *bloomBench) batches() {
	many := min(max(b.n/5, 100_000), 5_000_000)
	members, probes := bloomDraw(b.Rand, many, b.member), bloomDraw(b.Rand, many, b.probe)
	for _, n := range slices.Compact([]int{10, 1000, 100_000, many}) {
		// A run of the drawn items, so that no side finds the same blocks in its caches each time.
		run := func(pool []string, r *rand.Rand, n int) []string { return pool[r.IntN(many-n+1):][:n] }
		op := fmt.Sprintf(", %s at once", short(float64(n)))
		b.Compare(Row{Op: "MayContainEach" + op, Size: b.size, Items: n, Sides: slices.Concat(bloomSide(func(ctx context.Context, r *rand.Rand) error {
			_, err := b.filter.MayContainEach(ctx, run(probes, r, n))
			return err
		}), b.module.many("BF.MEXISTS", n, func(r *rand.Rand, n int) []string { return run(probes, r, n) }))})
		b.Compare(Row{Op: "Add" + op, Size: b.size, Items: n, Sides: slices.Concat(bloomSide(func(ctx context.Context, r *rand.Rand) error {
			return b.filter.Add(ctx, run(members, r, n)...)
		}), b.module.many("BF.MADD", n, func(r *rand.Rand, n int) []string { return run(members, r, n) }))})
	}
}

func (b *bloomBench) wholeFilter() {
	streamed := b.module.many("BF.MADD", b.n, func(r *rand.Rand, n int) []string {
		items := make([]string, n) // Made while it is timed, as Tallybit's are.
		for i := range items {
			items[i] = b.member(r)
		}
		return items
	})
	n := max(b.n/5, min(b.n, 100_000))
	b.Compare(Row{Op: "Load, " + short(float64(n)), Size: b.size, Items: n, Sides: slices.Concat(bloomSide(func(ctx context.Context, _ *rand.Rand) error {
		_, err := b.filter.Load(ctx, bloomItems(n))
		return err
	}), streamed)})
	b.Compare(Row{Op: "Rebuild", Size: b.size, Items: b.n, Sides: slices.Concat(bloomSide(func(ctx context.Context, _ *rand.Rand) error {
		_, err := b.filter.Rebuild(ctx, bloomItems(b.n), bloom.Size{})
		return err
	}), streamed)})
	b.Compare(Row{Op: "Stats", Size: b.size, Sides: bloomSide(func(ctx context.Context, _ *rand.Rand) error {
		_, err := b.filter.Stats(ctx)
		return err
	})})
	var file bytes.Buffer
	export := func(ctx context.Context, _ *rand.Rand) error {
		file.Reset()
		return b.filter.Export(ctx, &file)
	}
	check(export(b.Ctx, nil))
	b.Compare(Row{Op: "Export", Size: b.size, Sides: slices.Concat(bloomSide(export), b.module.dump())})
	b.Compare(Row{Op: "Import", Size: b.size, Sides: slices.Concat(bloomSide(func(ctx context.Context, _ *rand.Rand) error {
		return b.filter.Import(ctx, bytes.NewReader(file.Bytes()))
	}), b.module.restore())})
	b.Compare(Row{Op: "Open, new, and Drop", Size: b.size, Sides: bloomSide(func(ctx context.Context, _ *rand.Rand) error {
		return must(bloom.Open(ctx, b.Client, "new", bloom.Config{Capacity: int64(b.n)})).Drop(ctx)
	})})
	members := bloomDraw(b.Rand, 1000, b.member)
	agree("members at the end", must(b.filter.MayContainEach(b.Ctx, members)), slices.Repeat([]bool{true}, len(members)))
}

package main

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/redisx"
)

const errorRate = 0.01

func order(i int) string { return "order:" + strconv.Itoa(i) }

// filters holds the orders 0 to n-1, in Tallybit's filter and in its peers'.
type filters struct {
	e           *Env
	capacity, n int
	ours        *bloom.Filter
	goZero      *goZeroFilter
	module      *bloomModule // nil without RedisBloom
}

func newFilters(e *Env, capacity, n int) *filters {
	ours := must(bloom.Open(e.Ctx, e.Client, "orders", bloom.Config{Capacity: int64(capacity), ErrorRate: errorRate}))
	return &filters{e: e, capacity: capacity, n: n, ours: ours, goZero: newGoZeroFilter(e, n), module: newBloomModule(e)}
}

func (f *filters) load() {
	must(f.ours.Load(f.e.Ctx, stream(f.n, order)))
	check(f.ours.MarkBuilt(f.e.Ctx))
	if f.module != nil {
		f.module.fill(f.e.Ctx, f.module.clients[0], f.module.key, f.capacity, f.n)
	}
	f.goZero.fill()
}

// haveMembers is the check of every row. Other answers cannot be compared, as each filter has its own false positives.
func (f *filters) haveMembers(c *Caller) {
	members, all := generate(1000, func(int) string { return order(c.IntN(f.n)) }), slices.Repeat([]bool{true}, 1000)
	agree("the members", must(f.ours.MayContainEach(c, members)), all)
	if f.module != nil {
		agree("the members", all, f.module.lookUp(c, members))
	}
}

// single returns a row for a call with one of the first orders, beside a command of the module.
func (f *filters) single(op string, first int, command string, call func(context.Context, string) (bool, error)) Row {
	item := func(c *Caller) string { return order(c.IntN(first)) }
	return Row{
		Op: op, Trials: 1, Check: f.haveMembers,
		Ours:  func(c *Caller) any { must(call(c, item(c))); return nil },
		Peers: append([]Side{f.goZero.side(command, item)}, f.module.single(command, item)...),
	}
}

// batch returns a row for a call with n of the first orders. They are a run out of
// a larger pool, so that no side finds the same blocks in its caches each time.
func (f *filters) batch(op string, n, first int, command string, call func(context.Context, []string) ([]bool, error)) Row {
	var pool []string
	run := func(c *Caller, n int) []string { return pool[c.IntN(len(pool)-n+1):][:n] }
	return Row{
		Op: op + ", " + short(n) + " at once", Items: n,
		Needs: func() { pool = f.draw(max(n, min(f.n/5, 5_000_000)), first) },
		Ours:  func(c *Caller) any { must(call(c, run(c, n))); return nil },
		Peers: f.module.many(command, n, run),
		Check: func(c *Caller) { pool = nil; f.haveMembers(c) },
	}
}

// draw returns n of the first orders. They share one allocation, so that the collection before each round is quick.
func (f *filters) draw(n, first int) []string {
	var all strings.Builder
	all.Grow(n * len(order(math.MaxInt32)))
	return generate(n, func(int) string {
		start := all.Len()
		all.WriteString(order(f.e.Rand.IntN(first)))
		return all.String()[start:]
	})
}

// sharedRows has the rows of both cases: the error rate, the memory, and look-ups without a local copy and with a warm one.
func (f *filters) sharedRows() []Row {
	e, mostlyPresent := f.e, f.n+f.n/9
	var local *bloom.Filter
	warmUp := sync.OnceFunc(func() {
		local = must(bloom.Open(e.Ctx, e.Client, "orders", bloom.Config{LocalCopy: 1 << 30}))
		must(local.MayContainEach(e.Ctx, f.draw(f.n/5, mostlyPresent)))
	})
	one := f.single("MayContain, LocalCopy, 9 in 10 present", mostlyPresent, "BF.EXISTS", func(ctx context.Context, item string) (bool, error) {
		return local.MayContain(ctx, item)
	})
	many := f.batch("MayContainEach, LocalCopy, 9 in 10 present", 1000, mostlyPresent, "BF.MEXISTS", func(ctx context.Context, items []string) ([]bool, error) {
		return local.MayContainEach(ctx, items)
	})
	drawPool := many.Needs
	one.Needs, many.Needs = warmUp, func() { warmUp(); drawPool() }

	return []Row{{Op: "false positives and memory", Figure: func() (ours, peers string) {
		absent := generate(min(200_000, f.n), func(i int) string { return order(f.n + i) })
		describe := func(answers []bool, bytes int64) string {
			wrong := len(slices.DeleteFunc(answers, func(maybe bool) bool { return !maybe }))
			return digits(100*float64(wrong)/float64(len(absent))) + "%, " + short(bytes) + "B"
		}
		if m := f.module; m != nil {
			peers = "RedisBloom " + describe(m.lookUp(e.Ctx, absent), must(m.rdb.MemoryUsage(e.Ctx, m.key).Result()))
		}
		return describe(must(f.ours.MayContainEach(e.Ctx, absent)), e.Bytes("tb:{bloom:orders*")), peers
	}}, f.single("MayContain", 2*f.n, "BF.EXISTS", f.ours.MayContain), one, many}
}

// bloomFilter times a filter at capacity. Adds draw members, so that it stays there.
func bloomFilter(e *Env) {
	n := e.Pick(100_000, 10_000_000)
	f, loaded := newFilters(e, n, n), max(n/5, min(n, 100_000))
	rotating := must(bloom.Open(e.Ctx, e.Client, "events", bloom.Config{Capacity: int64(n), ErrorRate: errorRate, Window: 24 * time.Hour}))
	guarded := bloom.Guard(f.ours, func(context.Context, string) (bool, error) { return true, nil })
	var file bytes.Buffer
	e.Run(Table{Size: short(n) + " items, 1%", Setup: f.load, Rows: append(f.sharedRows(),
		f.single("Add", n, "BF.ADD", func(ctx context.Context, item string) (bool, error) { return false, f.ours.Add(ctx, item) }),
		f.single("AddNew", n, "BF.ADD", f.ours.AddNew),
		f.single("AddNew, rotating, first window", n, "BF.ADD", rotating.AddNew),
		f.single("Guard", 2*n, "BF.EXISTS", func(ctx context.Context, key string) (bool, error) {
			found, err := guarded(ctx, key)
			if errors.Is(err, redisx.ErrNotFound) {
				return false, nil
			}
			return found, err
		}),
		f.batch("MayContainEach", 1000, 2*n, "BF.MEXISTS", f.ours.MayContainEach),
		f.batch("MayContainEach", min(loaded, 5_000_000), 2*n, "BF.MEXISTS", f.ours.MayContainEach),
		f.batch("Add", 1000, n, "BF.MADD", func(ctx context.Context, items []string) ([]bool, error) { return nil, f.ours.Add(ctx, items...) }),
		Row{
			Op: "Load, " + short(loaded), Items: loaded, Peers: f.module.load(n), Check: f.haveMembers,
			Ours: func(c *Caller) any { must(f.ours.Load(c, stream(loaded, order))); return nil },
		},
		Row{
			Op: "Rebuild", Items: n, Peers: f.module.load(n), Check: f.haveMembers,
			Ours: func(c *Caller) any { must(f.ours.Rebuild(c, stream(n, order), bloom.Size{})); return nil },
		},
		Row{
			Op: "Export and Import", Items: 1, Peers: f.module.copy(), Check: f.haveMembers,
			Ours: func(c *Caller) any {
				file.Reset()
				check(f.ours.Export(c, &file))
				return noAnswer(f.ours.Import(c, &file))
			},
		},
		e.timedOnce("Drop", f.ours.Drop),
	)})
}

// bloomGrown times a filter that holds 20 times its capacity.
func bloomGrown(e *Env) {
	n := e.Pick(20_000, 2_000_000)
	f := newFilters(e, n/20, n)
	e.Run(Table{Size: short(n) + " items, 20 times the capacity, 1%", Setup: f.load, Rows: append(f.sharedRows(),
		f.single("AddNew, half present", 2*n, "BF.ADD", f.ours.AddNew),
		Row{
			Op: "Load, growing", Items: n, Peers: f.module.grow(f.capacity, n), Check: f.haveMembers,
			Ours: func(c *Caller) any {
				growing := must(bloom.Open(c, e.Client, "growing", bloom.Config{Capacity: int64(f.capacity), ErrorRate: errorRate}))
				must(growing.Load(c, stream(n, order)))
				return noAnswer(growing.Drop(c))
			},
		},
	)})
}

package bloom_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

// exact is a small filter whose rate is so low that no test meets a false positive.
var exact = bloom.Config{Capacity: 600, ErrorRate: 1e-9}

// fillUp declares the current layer full, so that the next handle to add grows the filter.
func fillUp(t *testing.T, e *suite.Env) {
	t.Helper()
	current := suite.Must(e.Admin.HGet(t.Context(), layoutKey(e), "current").Result())(t)
	suite.OK(t, e.Admin.HSet(t.Context(), layoutKey(e), "full", current).Err())
}

// impatient returns a handle with a fast clock, which soon takes over from a process that has stopped.
func impatient(t *testing.T, e *suite.Env) *bloom.Filter {
	t.Helper()
	start := time.Now()
	now := func() time.Time { return start.Add(1000 * time.Since(start)) }
	return openOn(t, suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, Now: now}))(t), bloom.Config{})
}

// growNow has another process grow the filter.
func growNow(t *testing.T, e *suite.Env) {
	t.Helper()
	fillUp(t, e)
	suite.OK(t, impatient(t, e).Add(t.Context(), "filler"))
}

func measuredRate(t *testing.T, f *bloom.Filter) float64 {
	t.Helper()
	const probes = 50_000
	answers := suite.Must(f.MayContainEach(t.Context(), items("absent", probes)))(t)
	return float64(len(slices.DeleteFunc(answers, func(maybe bool) bool { return !maybe }))) / probes
}

// inProcesses shares the batches of all among goroutines, which use four handles.
func inProcesses(t *testing.T, e *suite.Env, all []string, goroutines, batch int, add func(f *bloom.Filter, batch []string) error) {
	var (
		wg      sync.WaitGroup
		handles [4]*bloom.Filter
		batches = slices.Collect(slices.Chunk(all, batch))
	)
	for i := range handles {
		handles[i] = open(t, e, bloom.Config{})
	}
	for g := range goroutines {
		wg.Go(func() {
			for i := g; i < len(batches); i += goroutines {
				if err := add(handles[g%len(handles)], batches[i]); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestTwentyTimesTheCapacity(t *testing.T) {
	t.Parallel()
	add := func(f *bloom.Filter, batch []string) error { return f.Add(t.Context(), batch...) }
	load := func(f *bloom.Filter, batch []string) error {
		_, err := f.Load(t.Context(), suite.Seq(batch))
		return err
	}
	addNew := func(f *bloom.Filter, batch []string) error {
		_, err := f.AddNew(t.Context(), batch[0])
		return err
	}
	rebuilt := func(f *bloom.Filter, batch []string) error {
		_, err := f.Rebuild(t.Context(), suite.Seq(batch), bloom.Size{})
		return err
	}
	for name, way := range map[string]struct {
		capacity          int64
		rate              float64
		goroutines, batch int
		add               func(*bloom.Filter, []string) error
	}{
		"one load":       {capacity: 10_000, rate: 0.01, goroutines: 1, batch: 1 << 30, add: load},
		"a high rate":    {capacity: 10_000, rate: 0.1, goroutines: 1, batch: 1 << 30, add: load},
		"a low rate":     {capacity: 10_000, rate: 0.001, goroutines: 1, batch: 1 << 30, add: add},
		"a rebuild":      {capacity: 10_000, rate: 0.01, goroutines: 1, batch: 1 << 30, add: rebuilt},
		"rival loads":    {capacity: 5000, rate: 0.01, goroutines: 8, batch: 4000, add: load},
		"small batches":  {capacity: 600, rate: 0.01, goroutines: 16, batch: 12, add: add},
		"a tiny filter":  {capacity: 10, rate: 0.01, goroutines: 64, batch: 1, add: add},
		"single AddNews": {capacity: 1000, rate: 0.01, goroutines: 64, batch: 1, add: addNew},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, cfg := suite.New(t), bloom.Config{Capacity: way.capacity, ErrorRate: way.rate}
			if !e.Real && way.capacity == 1000 {
				cfg.Capacity = 100 // miniredis takes a Lua interpreter for each add.
			}
			idle, all := open(t, e, cfg), items("", 20*int(cfg.Capacity))
			inProcesses(t, e, all, way.goroutines, way.batch, way.add)
			holds(t, idle, all...)
			made := suite.Must(bloom.Open(t.Context(), e.Client, "made", bloom.Config{Capacity: int64(len(all)), ErrorRate: way.rate}))(t)
			rate, stats := measuredRate(t, idle), statsOf(t, open(t, e, cfg))
			memory := float64(stats.Bytes) / float64(statsOf(t, made).Bytes)
			t.Logf("%.2f times the rate, %.2f times the memory, %d layers", rate/way.rate, memory, stats.Layers)
			if rate > 2*way.rate || memory > 3 {
				t.Fail()
			}
			suite.OK(t, made.Drop(t.Context()))
			tidy(t, e)
		})
	}
}

// All adds begin at once, while the first layer has room for only a few of them.
func TestBurstOfSmallAdds(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	cfg, all := bloom.Config{Capacity: 600, ErrorRate: 0.01}, items("", 12_000)
	batch := 1
	if !e.Real {
		batch = 16 // miniredis takes a Lua interpreter for each add.
	}
	f := open(t, e, cfg)
	inProcesses(t, e, all, len(all)/batch, batch, func(f *bloom.Filter, batch []string) error { return f.Add(t.Context(), batch...) })
	holds(t, f, all...)
	if rate := measuredRate(t, f); rate > 2*cfg.ErrorRate {
		t.Fatalf("the error rate is %v, asked for %v", rate, cfg.ErrorRate)
	}
}

func TestRepeatsTakeNoRoom(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f, all := t.Context(), open(t, e, bloom.Config{Capacity: 5000}), items("", 5000)
	inProcesses(t, e, slices.Repeat(all, 8), 4, 10_000, func(f *bloom.Filter, batch []string) error { return f.Add(ctx, batch...) })
	suite.OK(t, f.Add(ctx, "one more"))
	suite.Equal(t, statsOf(t, f).Layers, 1)

	all = items("", 6000)
	suite.OK(t, f.Add(ctx, all...))
	grown := statsOf(t, f)
	suite.Equal(t, grown.Layers, 2)
	suite.OK(t, errors.Join(f.Add(ctx, all...), f.Add(ctx, "1"), f.Add(ctx, "2", "3")))
	suite.Equal(t, suite.Must(f.AddNew(ctx, "4"))(t), false)
	suite.Equal(t, statsOf(t, f), grown)
}

// No process sees more than one add, so none could count up to the capacity.
func TestShortLivedProcessesGrowTheFilter(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	cfg := bloom.Config{Capacity: 600}
	f := open(t, e, cfg)
	suite.OK(t, f.Add(t.Context(), items("", 590)...))
	for _, item := range items("late", 150) {
		suite.OK(t, open(t, e, cfg).Add(t.Context(), item))
	}
	suite.Equal(t, statsOf(t, f).Layers, 2)
}

// Handles that lie idle through several growths must go on agreeing with a map.
func TestGrowthAgreesWithAModel(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, r, model := t.Context(), rand.New(rand.NewPCG(3, 4)), map[string]bool{}
	var handles []*bloom.Filter
	for i := range int64(12) {
		handles = append(handles, open(t, e, bloom.Config{Capacity: 600, ErrorRate: 1e-9, LocalCopy: i % 3 * 20_000}))
	}
	for step := range 300 {
		f, some := handles[r.IntN(1+r.IntN(len(handles)))], make([]string, 1+r.IntN(1<<r.IntN(11)))
		for i := range some {
			some[i] = strconv.Itoa(r.IntN(100 * (step + 1)))
		}
		switch r.IntN(6) {
		case 0:
			suite.OK(t, f.Add(ctx, some...))
		case 1:
			suite.Must(f.Load(ctx, suite.Seq(some)))(t)
		case 2, 3:
			some = some[:1]
			suite.Equal(t, suite.Must(f.AddNew(ctx, some[0]))(t), !model[some[0]])
		default:
			for i, maybe := range suite.Must(f.MayContainEach(ctx, some))(t) {
				suite.Equal(t, maybe, model[some[i]])
			}
			suite.Equal(t, suite.Must(f.MayContain(ctx, some[0]))(t), model[some[0]])
			continue
		}
		for _, item := range some {
			model[item] = true
		}
	}
	suite.Equal(t, statsOf(t, handles[0]).Layers >= 3, true)
	tidy(t, e)
}

func TestAddNewHasOneWinnerThroughGrowth(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	f, wins := open(t, e, bloom.Config{Capacity: 600, ErrorRate: 1e-7}), make([]atomic.Int32, 300)
	suite.OK(t, f.Add(t.Context(), items("early", 550)...))
	var racing []string
	for i := range wins {
		racing = append(racing, strconv.Itoa(i), strconv.Itoa(i))
	}
	inProcesses(t, e, racing, 16, 1, func(f *bloom.Filter, item []string) error {
		isNew, err := f.AddNew(t.Context(), item[0])
		if n, _ := strconv.Atoi(item[0]); isNew {
			wins[n].Add(1)
		}
		return err
	})
	for n := range wins {
		suite.Equal(t, wins[n].Load(), 1)
	}
	suite.Equal(t, statsOf(t, f).Layers, 2)
}

// The filter grows, once or twice, between any two round trips of an AddNew, and the item
// is repeated or not. Exactly one caller is told "new", and none gets an error.
func TestAddNewStraddlesAGrowth(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	for _, growths := range []struct{ before, during int }{{before: 0, during: 1}, {before: 1, during: 0}, {before: 1, during: 1}, {before: 2, during: 1}} {
		for _, repeated := range []bool{false, true} {
			for n, stopped := 0, true; stopped; n++ {
				e.Flush(t)
				var (
					spy   = e.Spy(t)
					slow  = openOn(t, spy.Client, exact)
					thaw  func() error
					first bool
				)
				for range growths.before {
					growNow(t, e)
				}
				stopped, thaw = frozen(t, spy, n, func(ctx context.Context) (err error) {
					first, err = slow.AddNew(ctx, "x")
					return err
				})
				for range growths.during {
					growNow(t, e)
				}
				f := open(t, e, exact)
				second := repeated && suite.Must(f.AddNew(t.Context(), "x"))(t)
				suite.OK(t, thaw())
				suite.Equal(t, first, !second)
				holds(t, f, "x")
			}
		}
	}
}

// Another process finishes the growth, and the first does no harm if it wakes after all.
func TestGrowthKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	for n, stopped := 0, true; stopped; n++ {
		e.Flush(t)
		idle := []*bloom.Filter{open(t, e, exact), open(t, e, exact)}
		suite.OK(t, idle[0].Add(ctx, "early"))
		fillUp(t, e)
		spy := e.Spy(t)
		slow := openOn(t, spy.Client, exact)
		var thaw func() error
		stopped, thaw = frozen(t, spy, n, func(ctx context.Context) error { return slow.Add(ctx, "slow") })
		holds(t, open(t, e, exact), "early") // Look-ups do not wait for a growth.
		suite.OK(t, impatient(t, e).Add(ctx, "late"))
		suite.Equal(t, suite.Must(idle[0].AddNew(ctx, "late"))(t), false)
		suite.OK(t, thaw())
		holds(t, idle[1], "early", "slow", "late")
		suite.Equal(t, statsOf(t, slow).Layers, 2)
		tidy(t, e)
	}
}

func TestGrowthWithALostReply(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	spy, all := e.Spy(t), items("", 1000)
	for n, reached := 0, true; reached; n++ {
		e.Flush(t)
		f := openOn(t, spy.Client, exact)
		stop := atTrip(spy, n, func() error { return io.EOF })
		suite.OK(t, f.Add(t.Context(), all...))
		reached = stop()
		holds(t, f, all...)
		suite.Equal(t, statsOf(t, f).Layers, 2)
		tidy(t, e)
	}
}

// The source needs a second layer, and the old filter grows between any two round trips.
func TestGrowthDuringARebuildThatGrows(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	for n, stopped := 0, true; stopped; n++ {
		e.Flush(t)
		spy, d := e.Spy(t), &table{}
		f, idle := openOn(t, spy.Client, several), []*bloom.Filter{open(t, e, several), open(t, e, several)}
		suite.OK(t, d.insert(ctx, f, 1000))
		var thaw func() error
		stopped, thaw = frozen(t, spy, n, func(ctx context.Context) error { return d.rebuild(ctx, f, 600) })
		growNow(t, e)
		suite.OK(t, d.insert(ctx, idle[0], 1))
		suite.OK(t, thaw())
		holds(t, idle[1], d.acknowledged()...)
		tidy(t, e)
	}
}

func TestRebuildFoldsTheLayers(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	f, all := open(t, e, exact), items("", 10_000)
	suite.OK(t, f.Add(t.Context(), append(all, "removed")...))
	suite.Equal(t, statsOf(t, f).Layers, 4)
	rebuild(t, f, all)
	stats := statsOf(t, open(t, e, exact))
	suite.Equal(t, []int64{int64(stats.Layers), stats.Config.Capacity}, []int64{1, 27 * exact.Capacity})
	holds(t, f, all...)
	lacks(t, f, "removed")
	tidy(t, e)
}

func TestRebuildOverrunByAddsFails(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	f, all := open(t, e, bloom.Config{Capacity: 600}), items("", 10_000)
	_, err := f.Rebuild(t.Context(), after(func() { suite.OK(t, f.Add(t.Context(), all...)) }, nil), bloom.Size{})
	suite.Fails(t, err, "added meanwhile", "old content stays")
	holds(t, f, all...)
	suite.Equal(t, measuredRate(t, f) < 0.02, true)
	tidy(t, e)
	rebuild(t, f, all)
	suite.Equal(t, statsOf(t, f).Layers, 1)
}

func TestRotatingFilterGrows(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, cfg := t.Context(), bloom.Config{Capacity: 600, ErrorRate: 1e-8, Window: rotating.Window}
	f, idle, first, second := open(t, e, cfg), open(t, e, cfg), items("a", 4000), items("b", 1000)
	suite.OK(t, f.Add(ctx, first...))
	turn(t, e, 1)
	suite.OK(t, f.Add(ctx, append(second, "a1")...))
	suite.Equal(t, suite.Must(f.AddNew(ctx, "a2"))(t), false)
	suite.Equal(t, statsOf(t, f).Layers, 3+2)
	holds(t, idle, slices.Concat(first, second)...)
	tidy(t, e)

	turn(t, e, 1)
	holds(t, idle, append(second, "a1", "a2")...)
	lacks(t, f, first[3:]...)
	tidy(t, e)
}

func TestMaxBytes(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, all := t.Context(), items("", 50_000)
	f := open(t, e, bloom.Config{Capacity: 1000, MaxBytes: 30_000})
	err := f.Add(ctx, all...)
	suite.Is(t, err, bloom.ErrFull, "MaxBytes, 30000")
	suite.Equal(t, errors.Is(err, redisx.ErrUnknownOutcome), false)
	_, err = f.AddNew(ctx, "x")
	suite.Is(t, err, bloom.ErrFull)
	if stats := statsOf(t, f); stats.Bytes > 30_000 || stats.Bytes < 25_000 || measuredRate(t, f) > 0.02 {
		t.Fatalf("%+v", stats)
	}
	_, err = f.Rebuild(ctx, suite.Seq(all), bloom.Size{Capacity: 1000})
	suite.Is(t, err, bloom.ErrFull)
	tidy(t, e)

	suite.OK(t, open(t, e, bloom.Config{}).Add(ctx, all...))
	holds(t, f, all...)
}

func TestGrowthKeepsTheTTL(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e, bloom.Config{Capacity: 600, TTL: time.Hour})
	for _, key := range e.Keys(t) {
		suite.OK(t, e.Admin.Expire(ctx, key, 10*time.Minute).Err())
	}
	suite.OK(t, f.Add(ctx, items("", 3000)...))
	for _, key := range e.Keys(t) {
		if ttl := suite.Must(e.Admin.PTTL(ctx, key).Result())(t); ttl < time.Minute || ttl > 11*time.Minute {
			t.Fatalf("%s has the TTL %v", key, ttl)
		}
	}
}

func TestAnyLostLayerIsNoticed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, all := t.Context(), items("", 2000)
	for layer := range 3 {
		f := open(t, e, exact)
		suite.OK(t, f.Add(ctx, all...))
		suite.OK(t, e.Admin.Del(ctx, shardKeys(t, e)[layer]).Err())
		suite.Equal(t, neverAbsent(t, f, all[:20]), 20)
		_, err := f.AddNew(ctx, "x")
		suite.Is(t, err, bloom.ErrLost)
		suite.Is(t, f.Add(ctx, all...), bloom.ErrLost)
		suite.Is(t, f.Export(ctx, io.Discard), bloom.ErrLost)
		rebuild(t, f, all)
		holds(t, f, all...)
		tidy(t, e)
		e.Flush(t)
	}
}

func TestExportAndImportOfLayers(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f, all := t.Context(), open(t, e, exact), items("", 3000)
	suite.OK(t, f.Add(ctx, all...))
	file, stats := export(t, f), statsOf(t, f)
	rebuild(t, f, nil)
	suite.Is(t, f.Import(ctx, bytes.NewReader(file[:len(file)-100])), redisx.ErrInvalid, "cut short")
	suite.Is(t, open(t, e, bloom.Config{MaxBytes: stats.Bytes - 1}).Import(ctx, bytes.NewReader(file)), redisx.ErrInvalid, "MaxBytes")
	tidy(t, e)
	suite.OK(t, f.Import(ctx, bytes.NewReader(file)))
	holds(t, f, all...)
	stats.Built = true
	suite.Equal(t, statsOf(t, f), stats)
	suite.Equal(t, bytes.Equal(export(t, f), file), true)
	tidy(t, e)
}

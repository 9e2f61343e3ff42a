package bloom_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

func TestRebuildResizesAndForgets(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, small := t.Context(), bloom.Config{Capacity: 200, ErrorRate: 1e-6}
	f, reader, writer := open(t, e, small), open(t, e, small), open(t, e, small)
	suite.OK(t, f.Add(ctx, "kept", "removed"))
	old := shardKeys(t, e)
	report, err := f.Rebuild(ctx, after(func() {
		suite.OK(t, errors.Join(writer.Add(ctx, "one"), writer.Add(ctx, "a", "few"), writer.Add(ctx, items("many", 100)...)))
		suite.Equal(t, suite.Must(writer.AddNew(ctx, "new"))(t), true)
		suite.Equal(t, suite.Must(f.AddNew(ctx, "new"))(t), false)
		suite.Equal(t, suite.Must(f.Stats(ctx))(t).Rebuilding, true)
		holds(t, f, "kept", "removed", "one")
	}, append(items("", 20_000), "kept")), bloom.Size{Capacity: 30_000})
	suite.OK(t, err)
	suite.Equal(t, report.Stored, 20_001)
	holds(t, reader, slices.Concat(items("", 20_000), items("many", 100), []string{"kept", "one", "a", "few", "new"})...)
	lacks(t, reader, "removed")
	suite.Equal(t, suite.Must(writer.Stats(ctx))(t).Config, several)

	// The next Rebuild deletes what a late write to the old generation left.
	suite.OK(t, e.Admin.SetBit(ctx, old[0], 100, 1).Err())
	rebuild(t, f, nil)
	_, err = bloom.Open(ctx, e.Client, "f", bloom.Config{Capacity: 201})
	suite.Is(t, err, redisx.ErrLayout, "capacity is 30000", "Rebuild")
	tidy(t, e)
}

func TestEarlierSizesStillOpen(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, created := t.Context(), bloom.Config{Capacity: 200, ErrorRate: 0.02}
	f := open(t, e, created)
	for n := range int64(20) {
		suite.Must(f.Rebuild(ctx, suite.Seq([]string{"x"}), bloom.Size{Capacity: 1000 + n, ErrorRate: 1e-6}))(t)
	}
	for _, cfg := range []bloom.Config{created, {Capacity: 200}, {Capacity: 1004, ErrorRate: 1e-6}, {Capacity: 1019}} {
		holds(t, open(t, e, cfg), "x")
	}
	for _, cfg := range []bloom.Config{{Capacity: 200, ErrorRate: 1e-6}, {Capacity: 1000}, {Capacity: 200, TTL: time.Hour}} {
		_, err := bloom.Open(ctx, e.Client, "f", cfg)
		suite.Is(t, err, redisx.ErrLayout)
	}
	e.Flush(t)
	rebuild(t, f, []string{"x"})
	holds(t, open(t, e, created), "x")
}

// table is the store behind a filter: a row is stored first, and then added.
type table struct {
	mu          sync.Mutex
	rows, added []string
}

func (d *table) insert(ctx context.Context, f *bloom.Filter, n int) error {
	d.mu.Lock()
	rows := items(strconv.Itoa(len(d.rows))+"/", n)
	d.rows = append(d.rows, rows...)
	d.mu.Unlock()
	if err := f.Add(ctx, rows...); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.added = append(d.added, rows...)
	return nil
}

func (d *table) all(yield func(string, error) bool) {
	d.mu.Lock()
	rows := slices.Clip(d.rows)
	d.mu.Unlock()
	suite.Seq(rows)(yield)
}

func (d *table) acknowledged() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clip(d.added)
}

func (d *table) rebuild(ctx context.Context, f *bloom.Filter, capacity int64) error {
	_, err := f.Rebuild(ctx, d.all, bloom.Size{Capacity: capacity})
	return err
}

// eachStep stops a Rebuild after its first round trip, then another after its
// second, and so on, and calls step with a way to let it go on.
func eachStep(t *testing.T, e *suite.Env, step func(d *table, idle []*bloom.Filter, thaw func() error)) {
	for n, stopped := 0, true; stopped; n++ {
		e.Flush(t)
		spy, d := e.Spy(t), &table{}
		f, idle := openOn(t, spy.Client, several), []*bloom.Filter{open(t, e, several), open(t, e, several), open(t, e, several)}
		suite.OK(t, d.insert(t.Context(), f, 300))
		var thaw func() error
		stopped, thaw = frozen(t, spy, n, func(ctx context.Context) error { return d.rebuild(ctx, f, 20_000) })
		step(d, idle, thaw)
	}
}

// Handles that know only the old generation and handles that know the newest see each other's adds.
func TestRebuildBetweenAnyTwoRoundTrips(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	eachStep(t, e, func(d *table, idle []*bloom.Filter, thaw func() error) {
		fresh := open(t, e, bloom.Config{})
		suite.OK(t, errors.Join(d.insert(ctx, fresh, 1), d.insert(ctx, idle[0], 1), d.insert(ctx, fresh, 300)))
		holds(t, idle[1], d.acknowledged()...)
		holds(t, fresh, d.acknowledged()...)
		suite.OK(t, thaw())
		holds(t, idle[2], d.acknowledged()...)
		tidy(t, e)
	})
}

// The next Rebuild clears up, and the first one does no harm if it wakes after all.
func TestRebuildKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	eachStep(t, e, func(d *table, idle []*bloom.Filter, thaw func() error) {
		suite.OK(t, d.insert(ctx, idle[0], 1))
		suite.Must(idle[0].Rebuild(ctx, func(yield func(string, error) bool) {
			d.all(yield)
			suite.OK(t, d.insert(ctx, idle[1], 1))
		}, bloom.Size{Capacity: 40_000}))(t)
		tidy(t, e)
		if err := thaw(); err != nil {
			suite.Is(t, err, bloom.ErrOvertaken)
		}
		holds(t, idle[2], d.acknowledged()...)
		tidy(t, e)
	})
}

// A Rebuild switches between any two round trips of an add, whose item is repeated before
// the switch, after it or never. One caller is told "new", or the first that it cannot be known.
func TestCallsThatStraddleARebuild(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	for _, repeated := range []string{"before", "after", "never"} {
		for n, stopped := 0, true; stopped; n++ {
			e.Flush(t)
			var (
				spy           = e.Spy(t)
				f, slow       = open(t, e, several), openOn(t, spy.Client, several)
				thaw          func() error
				first, second bool
				firstErr      error
			)
			suite.Must(f.Rebuild(ctx, after(func() {
				stopped, thaw = frozen(t, spy, n, func(ctx context.Context) error {
					first, firstErr = slow.AddNew(ctx, "x")
					return slow.Add(ctx, "y")
				})
				second = repeated == "before" && suite.Must(f.AddNew(ctx, "x"))(t)
			}, nil), bloom.Size{}))(t)
			second = second || repeated == "after" && suite.Must(f.AddNew(ctx, "x"))(t)
			suite.OK(t, thaw())
			if firstErr == nil || repeated == "never" {
				suite.Equal(t, []any{first, firstErr}, []any{!second, nil})
			} else {
				suite.Is(t, firstErr, redisx.ErrUnknownOutcome, "is in the filter")
			}
			holds(t, f, "x", "y")
			tidy(t, e)
		}
	}
}

func TestRebuildsUnderLoad(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var (
		ctx, d  = t.Context(), &table{}
		workers sync.WaitGroup
		rivals  sync.WaitGroup
		over    atomic.Bool
	)
	for i := range 6 {
		f := open(t, e, several)
		workers.Go(func() {
			for !over.Load() && !t.Failed() {
				err := d.insert(ctx, f, 1+i%2)
				recent := d.acknowledged()
				answers, askErr := f.MayContainEach(ctx, recent[max(0, len(recent)-20):])
				if err = errors.Join(err, askErr); err != nil || slices.Contains(answers, false) {
					t.Errorf("got %v, %v", answers, err)
				}
			}
		})
	}
	for range 2 {
		f := open(t, e, bloom.Config{})
		rivals.Go(func() {
			for n := range int64(12) {
				if err := d.rebuild(ctx, f, 10_000+1000*n); err != nil && !errors.Is(err, bloom.ErrOvertaken) {
					t.Error(err)
				}
			}
		})
	}
	rivals.Wait()
	over.Store(true)
	workers.Wait()
	f := open(t, e, bloom.Config{})
	holds(t, f, d.acknowledged()...)
	suite.Equal(t, suite.Must(f.Stats(ctx))(t).Built, true)
}

func TestFailedRebuildIsUndone(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	f := open(t, e, several)
	for name, fail := range map[string]func(cancel func(), yield func(string, error) bool){
		"EOF": func(_ func(), yield func(string, error) bool) { yield("", io.ErrUnexpectedEOF) },
		"bad span": func(_ func(), yield func(string, error) bool) {
			yield("", redisx.Errorf(redisx.ErrInvalid, "bad span"))
		},
		"canceled": func(cancel func(), _ func(string, error) bool) { cancel() },
		"panic":    func(func(), func(string, error) bool) { panic(errors.New("panic")) },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		suite.Fails(t, recovered(func() error {
			_, err := f.Rebuild(ctx, func(yield func(string, error) bool) {
				suite.OK(t, f.Add(ctx, name))
				fail(cancel, yield)
			}, bloom.Size{Capacity: 100})
			return err
		}), name)
		cancel()
		holds(t, f, name)
		stats := suite.Must(f.Stats(t.Context()))(t)
		suite.Equal(t, stats.Config == several && !stats.Built, true)
		tidy(t, e)
	}
}

func recovered(fn func() error) (err error) {
	defer func() {
		if r, ok := recover().(error); ok {
			err = r
		}
	}()
	return fn()
}

// The first Rebuild gives up while the second reads its source, and must leave the second's marks alone.
func TestLaterRebuildOvertakes(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, first, second, idle := t.Context(), open(t, e, several), open(t, e, several), open(t, e, several)
	reading, overtaken, failed := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		_, err := first.Rebuild(ctx, after(func() { close(reading); <-overtaken }, []string{"first"}), bloom.Size{})
		failed <- err
	}()
	<-reading
	suite.Must(second.Rebuild(ctx, after(func() {
		close(overtaken)
		suite.Is(t, <-failed, bloom.ErrOvertaken)
		suite.OK(t, idle.Add(ctx, "meanwhile"))
	}, []string{"second"}), bloom.Size{}))(t)
	holds(t, first, "second", "meanwhile")
	lacks(t, first, "first")
	tidy(t, e)
}

func TestRebuildLosesAShard(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e, several)
	suite.OK(t, f.Add(ctx, "x"))
	old := shardKeys(t, e)
	for _, source := range [][]string{nil, items("", 1000)} {
		_, err := f.Rebuild(ctx, after(func() {
			made := slices.DeleteFunc(shardKeys(t, e), func(key string) bool { return slices.Contains(old, key) })
			suite.OK(t, e.Admin.Del(ctx, made[0]).Err())
			suite.OK(t, f.Add(ctx, items("meanwhile", 30)...))
		}, source), bloom.Size{})
		suite.Is(t, err, bloom.ErrLost, "new filter")
		holds(t, f, append(items("meanwhile", 30), "x")...)
		tidy(t, e)
	}
}

func export(t *testing.T, f *bloom.Filter) []byte {
	t.Helper()
	var file bytes.Buffer
	suite.OK(t, f.Export(t.Context(), &file))
	return file.Bytes()
}

// hook is a Reader and a Writer that runs a function and moves no data.
type hook func()

func (h hook) Read([]byte) (int, error)    { h(); return 0, io.EOF }
func (h hook) Write(p []byte) (int, error) { h(); return len(p), nil }

func TestExportAndImport(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, from := t.Context(), open(t, e, several)
	suite.OK(t, from.Add(ctx, items("", 5000)...))
	file := export(t, from)
	suite.Must(from.Rebuild(ctx, after(func() { suite.Equal(t, bytes.Equal(export(t, from), file), true) }, nil), bloom.Size{}))(t)
	suite.Is(t, from.Export(ctx, hook(sync.OnceFunc(func() { rebuild(t, from, nil) }))), bloom.ErrOvertaken)
	suite.OK(t, from.Drop(ctx))

	to := open(t, e, bloom.Config{Capacity: 10})
	suite.OK(t, to.Add(ctx, "replaced"))
	meanwhile := hook(func() { suite.OK(t, to.Add(ctx, "meanwhile")) })
	suite.OK(t, to.Import(ctx, io.MultiReader(bytes.NewReader(file[:100]), meanwhile, iotest.HalfReader(bytes.NewReader(file[100:])))))
	holds(t, to, append(items("", 5000), "meanwhile")...)
	lacks(t, to, "replaced")
	stats := suite.Must(to.Stats(ctx))(t)
	suite.Equal(t, stats.Config == several && stats.Built, true)
	tidy(t, e)
}

func TestBadImports(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e, several)
	file := export(t, f)
	suite.OK(t, f.Add(ctx, "x"))
	flipped := func(at int) []byte { return slices.Concat(file[:at], []byte{file[at] ^ 1}, file[at+1:]) }
	for _, bad := range []struct {
		words string
		file  []byte
	}{
		{"cut short", nil}, {"cut short", file[:20]}, {"cut short", file[:50_000]}, {"cut short", file[:len(file)-1]},
		{"starts with", flipped(7)}, {"damaged", flipped(25)}, {"damaged", flipped(60_000)},
	} {
		suite.Is(t, f.Import(ctx, bytes.NewReader(bad.file)), redisx.ErrInvalid, bad.words)
		holds(t, f, "x")
		tidy(t, e)
	}
	suite.Is(t, f.Import(ctx, iotest.ErrReader(io.ErrClosedPipe)), io.ErrClosedPipe)
}

package bloom_test

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

// rotating has a window that no test will see the end of.
var rotating = bloom.Config{Capacity: 20_000, ErrorRate: 1e-6, Window: 200 * 365 * 24 * time.Hour}

// age makes the filter look that many windows old, since a server's clock cannot be moved.
// Handles that are open go on believing that their window lasts, as they would if that clock jumped.
func age(t *testing.T, e *suite.Env, windows int64) {
	t.Helper()
	suite.OK(t, e.Admin.HIncrBy(t.Context(), layoutKey(e), "epoch", -windows).Err())
}

// turn ages the filter, and has another process rotate it.
func turn(t *testing.T, e *suite.Env, windows int64) {
	t.Helper()
	age(t, e, windows)
	open(t, e, bloom.Config{})
}

func TestRotationRemembersAWindow(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f, idle := t.Context(), open(t, e, rotating), open(t, e, rotating)
	suite.OK(t, f.Add(ctx, append(items("", 1000), "again")...))
	turn(t, e, 1)
	suite.OK(t, idle.Add(ctx, "second"))
	holds(t, f, items("", 1000)...)
	holds(t, f, "999", "second")
	suite.Equal(t, suite.Must(f.AddNew(ctx, "again"))(t), false)
	tidy(t, e)

	turn(t, e, 1)
	holds(t, idle, "second", "again")
	lacks(t, f, items("", 1000)...)
	suite.Equal(t, suite.Must(f.AddNew(ctx, "999"))(t), true)
	turn(t, e, 2)
	lacks(t, f, "second", "again", "999")
	tidy(t, e)

	_, err := f.Rebuild(ctx, suite.Seq([]string{"x"}), bloom.Size{})
	suite.Is(t, err, redisx.ErrInvalid, "rotating")
	suite.Is(t, f.Export(ctx, io.Discard), redisx.ErrInvalid, "rotating")
}

func TestReadOnlyClientDoesNotRotate(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	f := open(t, e, rotating)
	suite.OK(t, f.Add(t.Context(), "first"))
	turn(t, e, 1)
	suite.OK(t, f.Add(t.Context(), "second"))
	before := e.Keys(t)
	for _, want := range [][]bool{{true, true}, {false, true}, {false, false}} {
		suite.Equal(t, suite.Must(readOnly(t, e).MayContainEach(t.Context(), []string{"first", "second"}))(t), want)
		age(t, e, 1)
	}
	suite.Equal(t, e.Keys(t), before)
}

// Whatever the machine's speed, an item may be forgotten only a whole window after its add began.
func TestRotationByTheServersClock(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	cfg := bloom.Config{Capacity: 1000, ErrorRate: 1e-6, Window: time.Second}
	ctx, start := t.Context(), time.Now()
	suite.OK(t, open(t, e, cfg).Add(ctx, "x"))
	var (
		wg     sync.WaitGroup
		forgot atomic.Int32
	)
	for range 4 {
		f := open(t, e, cfg)
		wg.Go(func() {
			for ; time.Since(start) < time.Minute; time.Sleep(2 * time.Millisecond) {
				if maybe, err := f.MayContain(ctx, "x"); err != nil || !maybe {
					if forgot.Add(1); err != nil || time.Since(start) < cfg.Window {
						t.Errorf("after %v: %v, %v", time.Since(start), maybe, err)
					}
					return
				}
			}
		})
	}
	wg.Wait()
	suite.Equal(t, forgot.Load(), 4)
}

// The window ends between an AddNew's write and its reply, and a repeat of the item gets in before the call goes on.
func TestRotationUnderACall(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	spy := e.Spy(t)
	f := openOn(t, spy.Client, rotating)
	e.SetNow(time.Now())
	suite.Must(f.Stats(t.Context()))(t)
	var isNew bool
	_, thaw := frozen(t, spy, 0, func(ctx context.Context) (err error) {
		isNew, err = f.AddNew(ctx, "x")
		return err
	})
	turn(t, e, 1)
	suite.Equal(t, suite.Must(open(t, e, rotating).AddNew(t.Context(), "x"))(t), false)
	e.SetNow(e.Now().Add(rotating.Window))
	suite.OK(t, thaw())
	suite.Equal(t, isNew, true)
	suite.Equal(t, suite.Must(f.AddNew(t.Context(), "x"))(t), false)
}

// An AddNew's write arrives after another process has rotated and deleted the oldest generation. Its item
// is repeated between any two round trips, or never. Only a repeat can leave the answer unknown.
func TestAddNewArrivesAfterARotation(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	doubts := 0
	for _, repeated := range []bool{false, true} {
		for n, stopped := 0, true; stopped; n++ {
			e.Flush(t)
			open(t, e, rotating)
			turn(t, e, 1)
			var (
				spy   = e.Spy(t)
				slow  = openOn(t, spy.Client, rotating)
				thaw  func() error
				first bool
			)
			turn(t, e, 1)
			stopped, thaw = frozen(t, spy, n, func(ctx context.Context) (err error) {
				first, err = slow.AddNew(ctx, "x")
				return err
			})
			f := open(t, e, rotating)
			second := repeated && suite.Must(f.AddNew(t.Context(), "x"))(t)
			if firstErr := thaw(); firstErr == nil || !repeated {
				suite.Equal(t, []any{first, firstErr}, []any{!second, nil})
			} else {
				suite.Is(t, firstErr, redisx.ErrUnknownOutcome, "is in the filter")
				doubts++
			}
			holds(t, f, "x")
			tidy(t, e)
		}
	}
	suite.Equal(t, doubts > 0, true)
}

// While windows end by the server's clock, each item that comes once is new, with no error.
func TestAddNewThroughRotations(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	cfg := bloom.Config{Capacity: 10_000, ErrorRate: 1e-9, Window: time.Second}
	var wg sync.WaitGroup
	for process := range 4 {
		f := open(t, e, cfg)
		wg.Go(func() {
			for i, start := 0, time.Now(); time.Since(start) < 3*cfg.Window; i++ {
				if isNew, err := f.AddNew(t.Context(), fmt.Sprint(process, "/", i)); err != nil || !isNew {
					t.Errorf("after %v: %v, %v", time.Since(start), isNew, err)
					return
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	wg.Wait()
}

func TestLostRotatingFilterHeals(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, all := t.Context(), items("", 20)
	for _, key := range []func() string{func() string { return shardKeys(t, e)[0] }, func() string { return layoutKey(e) }} {
		suite.OK(t, open(t, e, rotating).Add(ctx, all...))
		suite.OK(t, e.Admin.Del(ctx, key()).Err())
		f := open(t, e, rotating)
		for range 2 {
			suite.Equal(t, neverAbsent(t, f, all) > 0, true)
			turn(t, e, 1)
		}
		lacks(t, f, all...)
		tidy(t, e)
		e.Flush(t)
	}
}

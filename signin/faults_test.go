package signin_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

func spied(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) (users, *suite.Spy) {
	t.Helper()
	spy := e.Spy(t)
	return suite.Must(signin.Open(t.Context(), spy.Client, "users", ids, signin.Config{}))(t), spy
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		ctx, today := t.Context(), day("2025-03-12")
		login, daily, points := p.Event("a:b"), p.Program("daily", rules), p.Counter("points")
		fill(t, e, p, 9)
		checkIn(t, e, daily, 9, noon(today), nil)
		lose := func() { spy.LoseReply("eval") }
		for _, write := range []func() error{
			func() error { return login.Mark(ctx, 1, today) },
			func() error { return login.Mark(ctx, 2, today) },
			func() error {
				return errOf(login.Load(ctx, suite.Seq([]record{{ID: 3, Day: today}, {ID: 4, Day: today}})))
			},
			func() error { return login.Unmark(ctx, 2, today) },
			func() error { return p.Erase(ctx, 3) },
		} {
			lose()
			suite.OK(t, write())
		}
		suite.Equal(t, members(t, p, login.Any(today.Span())), []int64{1, 4})

		lose()
		suite.Equal(t, suite.Must(daily.CheckIn(ctx, 1, signin.Visit{RequestID: "r"}))(t).First, true)
		lose()
		suite.Is(t, errOf(daily.CheckIn(ctx, 2, signin.Visit{})), redisx.ErrUnknownOutcome)
		suite.Equal(t, suite.Must(daily.CheckIn(ctx, 2, signin.Visit{}))(t).First, false)
		lose()
		suite.Is(t, errOf(daily.MakeUp(ctx, 2, today-1)), redisx.ErrUnknownOutcome)
		suite.Equal(t, suite.Must(daily.MakeUp(ctx, 2, today-1))(t), signin.Status{Day: today, CheckedIn: true, Streak: 2, Longest: 2, Total: 2})
		lose()
		suite.Is(t, errOf(points.Add(ctx, 2, 5)), redisx.ErrUnknownOutcome)
		suite.Equal(t, suite.Must(points.Get(ctx, 2))(t), 5)

		lose()
		suite.Equal(t, members(t, p, login.Any(today.Span())), []int64{1, 4})
		suite.Must(login.Load(ctx, crowd(today+1, 100, 1)))(t)
		spy.LoseReply("getrange")
		suite.Equal(t, len(members(t, p, login.Any((today+1).Span()))), 100)
	})
}

func TestLostLayout(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, d := t.Context(), day("2025-03-02")
		for _, call := range []func(p users) error{
			func(p users) error { return errOf(p.Count(ctx, p.Event("a:b").Any(d.Span()))) },
			func(p users) error { return errOf(p.Event("a:b").Lifecycle(ctx, d.Span(), period.Daily)) },
			func(p users) error { _, _, err := p.Page(ctx, p.Segment("ios").All(), "", 5); return err },
			func(p users) error { return errOf(p.Program("daily", rules).Status(ctx, 1, d)) },
			func(p users) error { return errOf(p.Export(ctx, 1)) },
			func(p users) error { return errOf(p.Event("a:b").Load(ctx, suite.Seq([]record{{ID: 1, Day: d}}))) },
			func(p users) error { return p.Event("new").Mark(ctx, 1, d) },
			func(p users) error {
				e.SetNow(e.Now().Add(time.Second))
				return eventually(t, func() error { return p.Event("a:b").Mark(ctx, 1, d) })
			},
		} {
			e.Flush(t)
			p := open(t, e, ids, signin.Config{})
			fill(t, e, p, 1)
			e.Flush(t)
			suite.Is(t, call(p), redisx.ErrLayout)
		}
	})
}

// eventually returns the first error of call.
func eventually(t *testing.T, call func() error) (err error) {
	t.Helper()
	suite.Eventually(t, "an error", func() bool { err = call(); return err != nil })
	return err
}

// TestLostIDMap evicts each combination of the keys of a map with one shard and one bucket.
func TestLostIDMap(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	const list, made, bucket = 1, 2, 4
	for lost := 1; lost < 8; lost++ {
		e := e.Env(t)
		ctx, p, d := t.Context(), open(t, e, redisx.Mapped[int64](10), signin.Config{}), day("2025-01-01")
		login := p.Event("login")
		mark(t, login, d, 10, 20)
		for i, suffix := range []string{":ids", ":ids:made", ":ids:0"} {
			if lost>>i&1 == 1 {
				evict(t, e, suffix)
			}
		}
		if lost == made { // No offset depends on it while the only bucket is there, but reports take it for the shard's marker.
			mark(t, login, d, 30)
			suite.Is(t, errOf(p.Count(ctx, login.Any(d.Span()))), redisx.ErrLayout, "id map")
			suite.OK(t, e.Admin.SetBit(ctx, keysEnding(t, e, ":ids")[0]+":made", 0, 1).Err())
			suite.Equal(t, members(t, p, login.Any(d.Span())), []int64{10, 20, 30})
			continue
		}
		before := dump(t, e)
		suite.Is(t, login.Mark(ctx, 30, d), redisx.ErrLayout, "id map")
		suite.Is(t, errOf(login.Load(ctx, suite.Seq([]record{{ID: 30, Day: d}}))), redisx.ErrLayout, "id map")
		if lost&bucket != 0 {
			suite.Is(t, login.Mark(ctx, 10, d), redisx.ErrLayout, "id map")
			suite.Is(t, errOf(p.Has(ctx, login.Any(d.Span()), 10)), redisx.ErrLayout, "id map")
		}
		if _, _, err := p.Page(ctx, login.Any(d.Span()), "", 5); lost&list != 0 {
			suite.Is(t, err, redisx.ErrLayout, "id map")
		}
		suite.Equal(t, dump(t, e), before)
	}
}

// TestTakenBackOffsets plays a failover that loses a load's new offsets before its bits are merged.
func TestTakenBackOffsets(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	p, spy := spied(t, e, redisx.Mapped[int64](10))
	ctx, login, d := t.Context(), p.Event("login"), day("2025-01-01")
	mark(t, login, d, 10)
	list := keysEnding(t, e, ":ids")[0]
	spy.After(func([]redis.Cmder) error {
		if e.Admin.HDel(ctx, list+":0", "20").Val() == 1 {
			e.Admin.LSet(ctx, list, 1, "30")
			e.Admin.HSet(ctx, list+":0", "30", 1)
		}
		return nil
	})
	suite.Is(t, errOf(login.Load(ctx, suite.Seq([]record{{ID: 20, Day: d}}))), redisx.ErrLayout, "failover")
	suite.Equal(t, members(t, p, login.Any(d.Span())), []int64{10})
}

func TestTTLAgain(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		daily, d := open(t, e, ids, signin.Config{KeepDays: 2}).Program("daily", rules), day("2025-01-21")
		e.SetNow(noon(d))
		load := func() { suite.Must(daily.Load(t.Context(), suite.Seq([]record{{ID: 1, Day: d}})))(t) }
		for _, write := range []func(){
			func() { mark(t, daily.Event(), d, 1) }, func() { mark(t, daily.Event(), d, 1) },
			func() { checkIn(t, e, daily, 1, noon(d), nil) }, func() { checkIn(t, e, daily, 1, noon(d), nil) },
			load, func() { load(); load() }, func() { mark(t, daily.Event(), d, 1, 100_000) },
		} {
			write()
			suite.Equal(t, expiring(t, e, 12*dayLength, 13*dayLength), keysEnding(t, e, ":2025-01-21"))
			evict(t, e, ":2025-01-21")
		}
	})
}

func TestKilledLoad(t *testing.T) {
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		var records []record
		n := map[bool]int{true: 2000, false: 300}[e.Real] // miniredis is slow to allot offsets.
		for i := range n {
			records = append(records, record{ID: int64(i * (194_000 / n)), Day: day("2025-01-25") + period.Day(i%10)})
		}
		p, spy := spied(t, e, ids)
		suite.Must(p.Program("daily", rules).Load(t.Context(), suite.Seq(records)))(t)
		want, trips := dump(t, e), len(spy.Trips())
		for killAt := 1; killAt < trips; killAt += 3 {
			e.Flush(t)
			p, spy = spied(t, e, ids)
			ctx, kill := context.WithCancel(t.Context())
			var n atomic.Int32
			spy.After(func([]redis.Cmder) error {
				if int(n.Add(1)) >= killAt {
					kill()
					return io.EOF
				}
				return nil
			})
			if _, err := p.Program("daily", rules).Load(ctx, suite.Seq(records)); err != nil {
				suite.Is(t, err, context.Canceled)
			}
			kill()
			suite.Must(open(t, e, ids, signin.Config{}).Program("daily", rules).Load(t.Context(), suite.Seq(records)))(t)
			suite.Equal(t, dump(t, e), want)
			suite.NoGoroutines(t, "internal/conn")
		}
	})
}

func TestCancelledQueries(t *testing.T) {
	e := newEnv(t)
	p, spy := spied(t, e, redisx.Dense[int64](0, 400_000))
	login, days := p.Event("login"), span("2025-01-01", "2025-01-05")
	for d := range days.Days() {
		mark(t, login, d, 1, 140_000, 280_000)
	}
	before, cancelled := e.Keys(t), 0
	for i := range 100 {
		ctx, cancel := context.WithCancel(t.Context())
		var trips atomic.Int32
		spy.After(func([]redis.Cmder) error {
			if int(trips.Add(1)) == i%10 {
				cancel()
			}
			return nil
		})
		err := errors.Join(errOf(login.Retention(ctx, signin.RetentionQuery{Cohorts: days, Periods: 4})), errOf(p.Count(ctx, login.First(days.Last.Span()))))
		if cancel(); err != nil {
			suite.Is(t, err, context.Canceled)
			cancelled++
		}
	}
	suite.Equal(t, cancelled > 0 && cancelled < 100, true)
	suite.Equal(t, e.Keys(t), before)
	suite.NoGoroutines(t, "signin")
}

func TestWrongType(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, p, d := t.Context(), open(t, e, ids, signin.Config{}), day("2025-01-02")
		login := p.Event("login")
		mark(t, login, d, 1)
		key := keysEnding(t, e, ":2025-01-02")[0]
		evict(t, e, key)
		suite.OK(t, e.Admin.RPush(ctx, key, "junk").Err())
		before := e.Keys(t)
		for _, err := range []error{
			login.Mark(ctx, 1, d), errOf(login.Load(ctx, suite.Seq([]record{{ID: 1, Day: d}}))), errOf(login.Days(ctx, 1, d.Span())),
			errOf(p.Count(ctx, login.Any(d.Week()))), errOf(login.Lifecycle(ctx, d.Span(), period.Daily)),
		} {
			suite.Fails(t, err, "WRONGTYPE", key)
		}
		points, err := login.Series(ctx, d.Week(), period.Daily)
		suite.Fails(t, err, "WRONGTYPE", key)
		suite.Equal(t, points, nil)
		suite.Equal(t, e.Keys(t), before)
	})
}

// TestOtherProcess reads, with no pause, history that another process has just extended.
func TestOtherProcess(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, d := t.Context(), day("2025-03-01")
		e.SetNow(noon(d))
		writer, p := open(t, e, ids, signin.Config{}).Program("daily", rules), suite.Must(signin.Open(ctx, e.NewClient(t), "users", ids, signin.Config{}))(t)
		daily := p.Program("daily", rules)
		for i, isNew := range []func(id int64) bool{
			func(id int64) bool { return suite.Must(daily.Status(ctx, id, d))(t).Total == 1 },
			func(id int64) bool { return suite.Must(p.Has(ctx, daily.Event().First(d.Span()), id))(t) },
			func(id int64) bool { return len(suite.Must(p.Export(ctx, id))(t).Days["daily"]) == 1 },
			func(int64) bool { return count(t, p, daily.Event().First(d.Span())) == 1 },
			func(int64) bool { return len(members(t, p, daily.Event().First(d.Span()))) == 1 },
			func(int64) bool {
				return suite.Must(daily.Event().Lifecycle(ctx, d.Span(), period.Daily))(t)[0].New == 1
			},
		} {
			id := int64(i)
			checkIn(t, e, writer, id, noon(d), nil)
			suite.Equal(t, isNew(id), true)
			suite.Must(writer.Load(ctx, suite.Seq([]record{{ID: id, Day: d - period.Day(40*(i+1))}})))(t)
			suite.Equal(t, isNew(id), false)
		}
		suite.Must(writer.Load(ctx, suite.Seq([]record{{ID: 1, Day: d - 4500}})))(t) // More than one round trip's worth of days.
		suite.OK(t, p.Erase(ctx, 1))
		suite.Equal(t, suite.Must(p.Export(ctx, 1))(t), suite.Must(p.Export(ctx, 99))(t))
	})
}

// TestMarkAfterDrop marks in a process that saw the event before another dropped it.
func TestMarkAfterDrop(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	ctx, ids, d := t.Context(), redisx.Dense[int64](0, 99), day("2025-03-01")
	p := open(t, e, ids, signin.Config{})
	writer, spy := spied(t, e, ids)
	mark(t, writer.Event("login"), d, 1)
	suite.OK(t, p.Event("login").Drop(ctx))
	spy.Trips()
	mark(t, writer.Event("login"), d, 2)
	suite.Eventually(t, "a look at the layout", func() bool { return slices.Contains(slices.Concat(spy.Trips()...), "layout") })
	// On a busy machine that read comes too late for the first mark.
	suite.Eventually(t, "the new listing", func() bool {
		mark(t, writer.Event("login"), d, 2)
		return len(suite.Must(p.Export(ctx, 2))(t).Days) == 1
	})
	suite.Equal(t, members(t, p, p.Event("login").Any(span("2025-01-01", "2025-12-31"))), []int64{2})
}

// TestRemoveAfterDrop removes in a process that added to the segment before another dropped it.
func TestRemoveAfterDrop(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	ctx, ids := t.Context(), redisx.Dense[int64](0, 99)
	p := open(t, e, ids, signin.Config{})
	suite.OK(t, p.Segment("other").Add(ctx, 1))
	before := e.Keys(t)
	suite.OK(t, p.Segment("ios").Add(ctx, 1))
	suite.OK(t, open(t, e, ids, signin.Config{}).Segment("ios").Drop(ctx))
	suite.Must(p.Export(ctx, 1))(t) // It reads the layout, however busy the machine.
	suite.OK(t, p.Segment("ios").Remove(ctx, 1))
	suite.Equal(t, e.Keys(t), before)
}

package signinsuite

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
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

func lostReplies(t *testing.T, e *suite.Env) {
	bothKinds(t, e, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		ctx, today := t.Context(), day("2025-03-12")
		login, daily, points := p.Event("a:b"), p.Program("daily", rules), p.Counter("points")
		fill(t, e, p, 9)
		checkIn(t, e, daily, 9, noon(today), nil)
		lose := func() { spy.LoseReply("eval", "bitfield", "setbit") }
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

		spy.LoseReply("getrange")
		suite.Equal(t, members(t, p, login.Any(today.Span())), []int64{1, 4})
	})
}

func lostLayout(t *testing.T, e *suite.Env) {
	bothKinds(t, e, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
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

// lostIDMap evicts each combination of the keys of a map with one shard and one bucket.
func lostIDMap(t *testing.T, e *suite.Env) {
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
		if lost == made { // Nothing depends on it while the only bucket is there.
			mark(t, login, d, 30)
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

// takenBackOffsets plays a failover that loses a load's new offsets before its bits are merged.
func takenBackOffsets(t *testing.T, e *suite.Env) {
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

func ttlAgain(t *testing.T, e *suite.Env) {
	bothKinds(t, e, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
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

func killedLoad(t *testing.T, e *suite.Env) {
	bothKinds(t, e, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		var records []record
		for i := range 2000 {
			records = append(records, record{ID: int64(i * 97), Day: day("2025-01-25") + period.Day(i%10)})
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
			suite.NoGoroutines(t, "redisx")
		}
	})
}

func cancelledQueries(t *testing.T, e *suite.Env) {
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

func badInput(t *testing.T, e *suite.Env) {
	ctx, p, d := t.Context(), open(t, e, redisx.Dense[int64](0, 99), signin.Config{}), day("2025-01-01")
	other := suite.Must(signin.Open(ctx, e.Client, "other", redisx.Dense[int64](0, 99), signin.Config{}))(t)
	login, daily, reversed, century := p.Event("login"), p.Program("daily", rules), period.Span{First: d, Last: d - 1}, span("1970-01-01", "2069-01-01")
	opens := func(ids redisx.IDs[int64], cfg signin.Config) error {
		return errOf(signin.Open(ctx, e.Client, "bad", ids, cfg))
	}
	pages := func(cursor signin.Cursor, limit int) error {
		_, _, err := p.Page(ctx, login.Any(d.Span()), cursor, limit)
		return err
	}
	retention := func(q signin.RetentionQuery) error { return errOf(login.Retention(ctx, q)) }
	doubled := login.Any(d.Span())
	for range 64 {
		doubled = signin.Or(doubled, doubled)
	}
	before := dump(t, e)
	for i, err := range []error{
		opens(redisx.IDs[int64]{}, signin.Config{}), opens(redisx.Dense[int64](5, 4), signin.Config{}),
		opens(redisx.Dense[int64](math.MinInt64, math.MaxInt64), signin.Config{}), opens(redisx.Mapped[int64](-1), signin.Config{}),
		opens(redisx.Mapped[int64](1), signin.Config{Zone: time.Local}), opens(redisx.Mapped[int64](1), signin.Config{KeepDays: -1}),
		errOf(signin.Open(ctx, nil, "bad", redisx.Mapped[int64](1), signin.Config{})),
		login.Mark(ctx, 100, d), login.Mark(ctx, 1, -1), login.Mark(ctx, 1, math.MaxInt32), login.Unmark(ctx, -1, d),
		p.Event("").Mark(ctx, 1, d), p.Segment(strings.Repeat("x", 513)).Add(ctx, 1), p.Counter("").Drop(ctx),
		errOf(p.Event("").Load(ctx, suite.Seq([]record{{ID: 1, Day: d}}))), errOf(login.Import(ctx, signin.Source{}, d.Span())),
		errOf(p.Count(ctx, login.Any(reversed))), errOf(p.Count(ctx, login.AtLeast(0, d.Span()))), errOf(p.Count(ctx, login.InARow(-1, d.Span()))),
		errOf(p.Count(ctx, signin.And(signin.Set{}, other.Event("login").Any(d.Span())))), errOf(p.Count(ctx, doubled)),
		errOf(p.Has(ctx, login.Any(d.Span()), 100)), errOf(p.CountRange(ctx, login.Any(d.Span()), 5, 4)),
		pages("", 0), pages("junk", 1), pages("ABCDEFGH-0-0", 1),
		errOf(login.Days(ctx, 1, reversed)), errOf(login.Series(ctx, d.Span(), 7)), errOf(login.Rolling(ctx, d.Span(), 0)),
		errOf(login.Rolling(ctx, d.Span(), math.MaxInt)), errOf(login.Frequency(ctx, reversed)), errOf(login.Stickiness(ctx, reversed)),
		retention(signin.RetentionQuery{Cohorts: d.Span()}), retention(signin.RetentionQuery{Cohorts: century, Periods: 1000}),
		retention(signin.RetentionQuery{Cohorts: d.Span(), Periods: 1, Mode: 9}),
		errOf(daily.CheckIn(ctx, 100, signin.Visit{})), errOf(daily.CheckIn(ctx, 1, signin.Visit{Zone: time.FixedZone("far", 99*3600)})),
		errOf(p.Program("daily", signin.Rules{DayStartHour: 24}).CheckIn(ctx, 1, signin.Visit{})),
		errOf(p.Program("daily", signin.Rules{MakeUpDays: -1}).Load(ctx, suite.Seq([]record{{ID: 1, Day: d}}))),
		errOf(daily.Status(ctx, 1, -5)), errOf(daily.Calendar(ctx, 1, reversed)), errOf(daily.MakeUp(ctx, 1, -5)),
		errOf(p.Counter("points").Add(ctx, 1, math.MinInt64)), errOf(p.Export(ctx, 100)), p.Erase(ctx, 100),
	} {
		if !errors.Is(err, redisx.ErrInvalid) || !strings.HasPrefix(err.Error(), "signin: ") {
			t.Errorf("case %d: got %v, want ErrInvalid from signin", i, err)
		}
	}
	suite.Equal(t, dump(t, e), before)

	layout, listed := keysEnding(t, e, "users}:layout")[0], map[string]any{}
	for i := range signin.MaxNames - 1 {
		listed["event:"+period.Day(i).String()] = "2025-01-01..2025-01-31"
	}
	suite.OK(t, e.Admin.HSet(ctx, layout, listed).Err())
	mark(t, login, d, 1)
	suite.Is(t, p.Event("one more").Mark(ctx, 1, d), redisx.ErrInvalid, "2000")
}

func layouts(t *testing.T, e *suite.Env) {
	ctx, shanghai := t.Context(), suite.Must(time.LoadLocation("Asia/Shanghai"))(t)
	var refused atomic.Int32
	together(t, 20, func(ctx context.Context, i int) error {
		_, err := signin.Open(ctx, e.NewClient(t), "raced", redisx.Dense(0, 10+i%2), signin.Config{})
		if errors.Is(err, redisx.ErrLayout) {
			refused.Add(1)
			return nil
		}
		return err
	})
	suite.Equal(t, refused.Load(), 10)

	d := day("2025-01-01")
	e.SetNow(d.Start(shanghai))
	mark(t, open(t, e, redisx.Mapped[int64](200_000), signin.Config{Zone: shanghai, KeepDays: 9}).Event("login"), d, 1, 2, 300)
	for _, expected := range []int{0, 7} {
		p := open(t, e, redisx.Mapped[int64](expected), signin.Config{})
		suite.Equal(t, []any{p.Today(), p.Config().KeepDays, suite.Must(p.Has(ctx, p.Event("login").Any(d.Span()), 300))(t)}, []any{d, 9, true})
	}
	suite.Is(t, errOf(signin.Open(ctx, e.Client, "users", redisx.Mapped[int64](0), signin.Config{Zone: time.UTC})), redisx.ErrLayout, "zone is Asia/Shanghai")
	suite.Is(t, errOf(signin.Open(ctx, e.Client, "users", redisx.Mapped[string](0), signin.Config{})), redisx.ErrLayout, "id-type is int")
	suite.Is(t, errOf(signin.Open(ctx, e.Client, "users", redisx.Dense(0, 9), signin.Config{})), redisx.ErrLayout, "ids is mapped")
	narrow := open(t, e, redisx.Mapped[int8](0), signin.Config{})
	_, _, err := narrow.Page(ctx, narrow.Event("login").Any(d.Span()), "", 9)
	suite.Is(t, err, redisx.ErrLayout, "300")
}

func hostileNames(t *testing.T, e *suite.Env) {
	names, d := []string{"a", "a:2025-01", "a:", "{a}", "}:e:a", "*", "a%3A", "%", "a b+", "\x00\xff", "id", "layout"}, day("2025-01-01")
	p := open(t, e, redisx.Dense[int64](0, 99), signin.Config{})
	for i, name := range names {
		mark(t, p.Event(name), d, int64(i))
		suite.OK(t, p.Segment(name).Add(t.Context(), int64(50+i)))
	}
	layout, dropped := keysEnding(t, e, "}:layout")[0], make(chan error, len(names))
	fields := suite.Must(e.Admin.HLen(t.Context(), layout).Result())(t)
	for i, name := range names {
		suite.Equal(t, members(t, p, signin.Or(p.Event(name).Any(d.Month()), p.Segment(name).All())), []int64{int64(i), int64(50 + i)})
		suite.Equal(t, suite.Must(p.Export(t.Context(), int64(i)))(t).Days, map[string][]period.Day{name: {d}})
		go func() { dropped <- p.Event(name).Drop(t.Context()) }() // Each ends with a wait of a second.
		suite.Eventually(t, "the drop", func() bool { return e.Admin.HLen(t.Context(), layout).Val() == fields-int64(i)-1 })
	}
	for range names {
		suite.OK(t, <-dropped)
	}
}

func wrongType(t *testing.T, e *suite.Env) {
	bothKinds(t, e, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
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
		suite.Equal(t, e.Keys(t), before)
	})
}

func loneCalls(t *testing.T, e *suite.Env) {
	bothKinds(t, e, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		ctx, d := t.Context(), day("2025-03-02")
		login, daily := p.Event("login"), p.Program("daily", rules)
		e.SetNow(noon(d))
		for i, call := range []func(id int64) error{
			func(id int64) error { return login.Mark(ctx, id, d) },
			func(id int64) error { return errOf(daily.CheckIn(ctx, id, signin.Visit{})) },
			func(id int64) error { return errOf(daily.CheckIn(ctx, id, signin.Visit{RequestID: "r"})) },
			func(id int64) error { return errOf(daily.Calendar(ctx, id, d.Month())) },
			func(id int64) error { return errOf(p.Has(ctx, login.Any(d.Week()), id)) },
			func(id int64) error { return errOf(p.Counter("points").Add(ctx, id, 1)) },
		} {
			for id := range int64(8) { // Each shard's server gets the script.
				suite.OK(t, call(id))
			}
			spy.Trips()
			suite.OK(t, call(8))
			// The layout is read again once a second.
			if trips := slices.DeleteFunc(spy.Trips(), func(trip []string) bool { return slices.Equal(trip, []string{"hgetall"}) }); len(trips) != 1 {
				t.Fatalf("call %d took the round trips %v", i, trips)
			}
		}
	})
}

// otherProcess reads, with no pause, history that another process has just extended.
func otherProcess(t *testing.T, e *suite.Env) {
	bothKinds(t, e, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, d := t.Context(), day("2025-03-01")
		e.SetNow(noon(d))
		writer, p := open(t, e, ids, signin.Config{}).Program("daily", rules), suite.Must(signin.Open(ctx, e.NewClient(t), "users", ids, signin.Config{}))(t)
		daily := p.Program("daily", rules)
		for i, isNew := range []func(id int64) bool{
			func(id int64) bool { return suite.Must(daily.Status(ctx, id, d))(t).Total == 1 },
			func(id int64) bool { return suite.Must(p.Has(ctx, daily.Event().First(d.Span()), id))(t) },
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
	})
}

// markAfterDrop marks in a process that saw the event before another dropped it.
func markAfterDrop(t *testing.T, e *suite.Env) {
	ctx, ids, d := t.Context(), redisx.Dense[int64](0, 99), day("2025-03-01")
	p := open(t, e, ids, signin.Config{})
	writer, spy := spied(t, e, ids)
	mark(t, writer.Event("login"), d, 1)
	suite.OK(t, p.Event("login").Drop(ctx))
	spy.Trips()
	mark(t, writer.Event("login"), d, 2)
	suite.Eventually(t, "a look at the layout", func() bool { return slices.Contains(slices.Concat(spy.Trips()...), "hgetall") })
	// On a busy machine that read comes too late for the first mark.
	suite.Eventually(t, "the new listing", func() bool {
		mark(t, writer.Event("login"), d, 2)
		return len(suite.Must(p.Export(ctx, 2))(t).Days) == 1
	})
	suite.Equal(t, members(t, p, p.Event("login").Any(span("2025-01-01", "2025-12-31"))), []int64{2})
}

func fullServer(t *testing.T, e *suite.Env) {
	bothKinds(t, e, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		login, d := p.Event("login"), day("2025-03-04")
		mark(t, login, d, 1, 150_000)
		mark(t, login, d+1, 1, 2)
		full := e.Admin.Eval(t.Context(), `return redis.error_reply("OOM command not allowed when used memory > 'maxmemory'.")`, nil).Err()
		var refused atomic.Bool
		spy.After(func(cmds []redis.Cmder) error {
			for _, cmd := range cmds {
				if strings.HasPrefix(cmd.Name(), "eval") {
					refused.Store(true)
					cmd.SetErr(full)
				}
			}
			return nil
		})
		suite.Equal(t, count(t, p, login.Any(d.Week())), 3)
		suite.Equal(t, count(t, p, login.First((d+1).Span())), 1)
		suite.Equal(t, refused.Load(), e.Real) // On miniredis every count is made in Go.
	})
}

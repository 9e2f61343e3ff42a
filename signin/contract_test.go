package signin_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

func TestBadInput(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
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
	funnel := func(q signin.FunnelQuery) error { return errOf(p.Funnel(ctx, q)) }
	manyGroups := map[string]signin.Set{}
	for _, name := range "abcdefgh" {
		manyGroups[string(name)] = signin.Set{}
	}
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
		login.Mark(ctx, 1, 0), login.Unmark(ctx, 1, 0), errOf(login.Load(ctx, nil)), errOf(p.Segment("ios").Load(ctx, nil)),
		funnel(signin.FunnelQuery{Entered: d.Span()}), funnel(signin.FunnelQuery{Steps: []string{"a", ""}, Entered: d.Span()}),
		funnel(signin.FunnelQuery{Steps: slices.Repeat([]string{"a"}, signin.MaxFunnelSteps+1), Entered: d.Span()}),
		funnel(signin.FunnelQuery{Steps: []string{"a"}, Entered: reversed}), funnel(signin.FunnelQuery{Steps: []string{"a"}, Entered: d.Span(), WindowDays: -1}),
		funnel(signin.FunnelQuery{Steps: []string{"a"}, Entered: d.Span(), WindowDays: signin.MaxFunnelWindow + 1}),
		funnel(signin.FunnelQuery{Steps: slices.Repeat([]string{"a"}, 10), Entered: century}),
		funnel(signin.FunnelQuery{Steps: []string{"a"}, Entered: d.Span(), Within: login.Any(reversed)}),
		errOf(p.CountBy(ctx, login.Any(d.Span()), map[string]signin.Set{"x": login.Any(reversed)})),
		errOf(login.RetentionBy(ctx, signin.RetentionQuery{Cohorts: d.Span(), Periods: 1}, map[string]signin.Set{"x": p.Segment("").All()})),
		errOf(login.RetentionBy(ctx, signin.RetentionQuery{Cohorts: d.Month(), Periods: 9000}, manyGroups)),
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
		if !errors.Is(err, redisx.ErrInvalid) || !strings.HasPrefix(err.Error(), "signin.") {
			t.Errorf("case %d: got %v, want ErrInvalid from signin", i, err)
		}
	}
	suite.Equal(t, dump(t, e), before)
}

func TestLayouts(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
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

func TestHostileNames(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	names, d := []string{"a", "a:2025-01", "a:", "{a}", "}:e:a", "*", "a%3A", "%", "a b+", "\x00\xff", "id", "layout"}, day("2025-01-01")
	p := open(t, e, redisx.Dense[int64](0, 99), signin.Config{})
	for i, name := range names {
		mark(t, p.Event(name), d, int64(i))
		suite.OK(t, p.Segment(name).Add(t.Context(), int64(50+i)))
	}
	listings, dropped := keysEnding(t, e, "}:names")[0], make(chan error, len(names))
	fields := suite.Must(e.Admin.HLen(t.Context(), listings).Result())(t)
	for i, name := range names {
		suite.Equal(t, members(t, p, signin.Or(p.Event(name).Any(d.Month()), p.Segment(name).All())), []int64{int64(i), int64(50 + i)})
		suite.Equal(t, suite.Must(p.Export(t.Context(), int64(i)))(t).Days, map[string][]period.Day{name: {d}})
		go func() { dropped <- p.Event(name).Drop(t.Context()) }() // Each ends with a wait of a second.
		suite.Eventually(t, "the drop", func() bool { return e.Admin.HLen(t.Context(), listings).Val() == fields-int64(i)-1 })
	}
	for range names {
		suite.OK(t, <-dropped)
	}
}

func TestLoneCalls(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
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
			func(id int64) error { return errOf(p.Export(ctx, id)) },
		} {
			for id := range int64(8) { // Each shard's server gets the script.
				suite.OK(t, call(id))
			}
			spy.Trips()
			suite.OK(t, call(8))
			// The layout is read again once a second.
			trips := slices.DeleteFunc(spy.Trips(), func(trip []string) bool { return slices.Equal(trip, []string{"layout"}) })
			const export = 6 // It reads the names first.
			if len(trips) != 1 && (i != export || len(trips) != 2) {
				t.Fatalf("call %d took the round trips %v", i, trips)
			}
		}
	})
}

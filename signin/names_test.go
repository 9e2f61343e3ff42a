package signin_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

func TestNames(t *testing.T) {
	t.Parallel()
	ctx, e := t.Context(), newEnv(t)
	p := open(t, e, redisx.Dense[int64](0, 99), signin.Config{})
	suite.Equal(t, suite.Must(p.Names(ctx))(t), signin.Names{})
	fill(t, e, p, 1)
	mark(t, p.Event("\xff %"), day("2025-01-01"), 1)
	suite.Must(p.Count(ctx, p.Event("only read").Any(span("2020-01-01", "2025-01-01"))))(t)
	want := signin.Names{Events: []string{"a:b", "daily", "\xff %"}, Segments: []string{"ios"}, Programs: []string{"daily"}, Counters: []string{"points"}}
	suite.Equal(t, suite.Must(open(t, e, redisx.Dense[int64](0, 99), signin.Config{}).Names(ctx))(t), want)
}

// traffic has spy add up the sizes of all commands and their replies.
func traffic(spy *suite.Spy) *atomic.Int64 {
	var bytes atomic.Int64
	spy.After(func(cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			bytes.Add(int64(len(cmd.String())))
		}
		return nil
	})
	return &bytes
}

func TestManyNamesSlowNoCall(t *testing.T) {
	t.Parallel()
	ctx, e, ids, d := t.Context(), newEnv(t), redisx.Dense[int64](0, 99), day("2025-01-01")
	open(t, e, ids, signin.Config{})
	for first := 1; first < signin.MaxNames; first += 1000 {
		var listings []any
		for i := first; i < min(first+1000, signin.MaxNames); i++ {
			listings = append(listings, fmt.Sprint("event:", i), d.Month().String())
		}
		suite.OK(t, e.Admin.HSet(ctx, keysEnding(t, e, "}:names")[0], listings...).Err())
	}
	spy := e.Spy(t)
	bytes := traffic(spy)
	p := suite.Must(signin.Open(ctx, spy.Client, "users", ids, signin.Config{}))(t)
	mark(t, p.Event("login"), d, 1)
	mark(t, p.Event("7"), d+40, 1)
	suite.Equal(t, count(t, p, p.Event("login").First(d.Span())), 1)
	suite.Is(t, p.Event("one more").Mark(ctx, 1, d), redisx.ErrInvalid, "50000")
	if bytes.Load() > 100_000 { // The scripts' own text is most of it.
		t.Fatalf("the calls moved %d bytes", bytes.Load())
	}
	suite.Equal(t, len(suite.Must(p.Names(ctx))(t).Events), signin.MaxNames)
}

func TestManyNamesMakeNoLargeKey(t *testing.T) {
	t.Parallel()
	const names = 1200
	ctx, e, ids, d := t.Context(), newEnv(t), redisx.Dense[int64](0, 99), day("2025-01-01")
	p := open(t, e, ids, signin.Config{})
	mark(t, p.Event("early"), d-40, 1)
	var listings []any
	for i := range 900 {
		listings = append(listings, fmt.Sprint("counter:", i), "1970-01-01..1970-01-31")
	}
	suite.OK(t, e.Admin.HSet(ctx, keysEnding(t, e, "}:names")[0], listings...).Err())
	together(t, names-900-2, func(ctx context.Context, i int) error { return p.Segment(fmt.Sprint(i)).Add(ctx, 2) })
	for _, name := range []string{"early", "late"} {
		mark(t, p.Event(name), d-40, 1)
		mark(t, p.Event(name), d, 1, 2)
		suite.Equal(t, members(t, p, p.Event(name).First(d.Span())), []int64{2})
	}
	var overflow []string
	for _, key := range e.Keys(t) {
		if strings.Contains(key, "}:names") && e.Admin.HLen(ctx, key).Val() > 1002 { // Two fields are no names.
			t.Fatalf("%s has too many names", key)
		}
		if strings.Contains(key, "}:names:") {
			overflow = append(overflow, key)
		}
	}
	all := suite.Must(p.Names(ctx))(t)
	suite.Equal(t, len(all.Events)+len(all.Segments)+len(all.Counters), names)
	suite.Equal(t, len(suite.Must(p.Export(ctx, 2))(t).Segments), len(all.Segments))

	for _, key := range overflow {
		if e.Admin.HExists(ctx, key, "event:late").Val() {
			suite.OK(t, p.Event("late").Drop(ctx))
			suite.Equal(t, suite.Must(p.Names(ctx))(t).Events, []string{"early"})
			evict(t, e, key)
		}
	}
	for _, err := range []error{p.Event("late").Mark(ctx, 1, d), errOf(p.Count(ctx, p.Event("late").First(d.Span()))), errOf(p.Names(ctx))} {
		suite.Is(t, err, redisx.ErrLayout, "list of names")
	}
}

func TestStrayDatesSlowNoOtherCall(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	p, spy := spied(t, e, redisx.Dense[int64](0, 99))
	ctx, login, d := t.Context(), p.Event("login"), day("2025-01-02")
	mark(t, login, d, 1)
	mark(t, login, redisx.MaxDay, 2)
	suite.Must(login.Load(ctx, suite.Seq([]record{{ID: 2, Day: day("1971-05-05")}, {ID: 2, Day: d}})))(t)
	var keys atomic.Int64
	spy.After(func(cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			keys.Add(int64(strings.Count(fmt.Sprint(cmd.Args()), ":e:login:")))
		}
		return nil
	})
	suite.Equal(t, suite.Must(p.Has(ctx, login.First(d.Span()), 1))(t), true)
	suite.Equal(t, members(t, p, login.First(d.Span())), []int64{1})
	suite.Equal(t, suite.Must(login.Days(ctx, 2, period.Span{First: redisx.MinDay, Last: redisx.MaxDay}))(t), []period.Day{day("1971-05-05"), d, redisx.MaxDay})
	suite.OK(t, p.Erase(ctx, 2))
	if keys.Load() > 500 { // There are 1,500 months between the stray ones.
		t.Fatalf("the calls named %d keys", keys.Load())
	}
}

func TestLostNames(t *testing.T) {
	t.Parallel()
	ctx, e, ids, d := t.Context(), newEnv(t), redisx.Dense[int64](0, 99), day("2025-01-02")
	mark(t, open(t, e, ids, signin.Config{}).Event("login"), d, 1)
	evict(t, e, "}:names")
	p := open(t, e, ids, signin.Config{})
	for _, err := range []error{p.Event("login").Mark(ctx, 1, d), errOf(p.Count(ctx, p.Event("login").First(d.Span()))), errOf(p.Names(ctx)), p.Erase(ctx, 1)} {
		suite.Is(t, err, redisx.ErrLayout, "list of names")
	}
}

// TestNodeCameBackEmpty deletes all keys of one shard, and lets its writers go on.
func TestNodeCameBackEmpty(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, p, d := t.Context(), open(t, e, ids, signin.Config{}), day("2025-01-02")
		login := p.Event("login")
		suite.Must(login.Load(ctx, crowd(d, 200, 1000)))(t)
		lost := suite.Collect(t, p.Members(ctx, login.Any(d.Span())))[199] // The last member is in the last shard.
		for _, key := range slices.DeleteFunc(e.Keys(t), func(key string) bool { return !strings.Contains(key, "users:1.") }) {
			suite.OK(t, e.Admin.Del(ctx, key).Err())
		}
		_ = login.Mark(ctx, lost, d) // It succeeds for a dense id.
		_, _, pageErr := p.Page(ctx, login.Any(d.Span()), "", 1000)
		_, _, extentErr := login.Extent(ctx)
		for _, err := range []error{
			errOf(p.Count(ctx, login.Any(d.Span()))), errOf(p.Count(ctx, login.Any(d.Week()))), errOf(login.Series(ctx, d.Month(), period.Daily)),
			errOf(login.Retention(ctx, signin.RetentionQuery{Cohorts: d.Month(), Periods: 30})), pageErr, extentErr,
			errOf(p.Has(ctx, login.Any(d.Span()), lost)), errOf(login.Days(ctx, lost, d.Week())), p.Erase(ctx, lost),
		} {
			suite.Is(t, err, redisx.ErrLayout, "users:1.")
		}
	})
}

func TestCursorsServeOnlyTheirSet(t *testing.T) {
	t.Parallel()
	ctx, e, ids, d := t.Context(), newEnv(t), redisx.Dense[int64](0, 999_999), day("2025-01-02")
	p, elsewhere := open(t, e, ids, signin.Config{}), open(t, e, ids, signin.Config{})
	login := p.Event("login")
	mark(t, login, d, 1, 123_456)
	_, cursor, err := p.Page(ctx, login.First(d.Span()), "", 1)
	suite.OK(t, err)
	suite.Equal(t, strings.Contains(string(cursor), "123456"), false)
	mark(t, login, d-400, 5) // More history changes the plan, and not the query.
	page, next, err := elsewhere.Page(ctx, elsewhere.Event("login").First(d.Span()), cursor, 9)
	suite.Equal(t, []any{page, next, err}, []any{[]int64{123_456}, signin.Cursor(""), nil})
	for _, other := range []signin.Set{login.Any(d.Span()), login.First(d.Week()), p.Event("buy").First(d.Span()), signin.Or(login.First(d.Span()), login.Any(d.Span()))} {
		_, _, err := p.Page(ctx, other, cursor, 1)
		suite.Is(t, err, redisx.ErrInvalid, "cursor")
	}
}

func TestUnfinishedMonth(t *testing.T) {
	t.Parallel()
	ctx, e, today := t.Context(), newEnv(t), day("2025-01-02")
	e.SetNow(noon(today))
	login := open(t, e, redisx.Dense[int64](0, 99), signin.Config{}).Event("login")
	mark(t, login, today-1, 1, 2)
	mark(t, login, today, 1)
	suite.Equal(t, suite.Must(login.Stickiness(ctx, today.Month()))(t), 0.75)
	suite.Equal(t, suite.Must(login.Stickiness(ctx, (today+1).Span()))(t), 0)
	suite.Equal(t, suite.Must(login.Series(ctx, period.Span{First: today - 1, Last: today}, period.Daily))(t),
		[]signin.Point{{Period: (today - 1).Span(), Users: 2}, {Period: today.Span(), Users: 1, Partial: true}})
	suite.Equal(t, suite.Must(login.Lifecycle(ctx, today.Span(), period.Daily))(t),
		[]signin.LifecycleRow{{Period: today.Span(), Active: 1, Returning: 1, Dormant: 1, Partial: true}})
}

package uv_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv"
)

func TestCapSendsTheRestToOther(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, c := t.Context(), open(t, e, uv.Config{Shards: 2, MaxPages: 3, Hours: true})
	hit(t, c, daily(period.Span{First: jan1, Last: jan1 + 3}, "/home")...)
	crawl := func(from, to int) (visits []uv.Visit) {
		for i := from; i < to; i++ {
			visits = append(visits, visit(jan1, fmt.Sprint("/junk", i), "crawler"))
		}
		return visits
	}
	hit(t, c, crawl(0, 30)...)
	load(t, c, "log", crawl(30, 1000))
	hit(t, c, visit(jan1, "/home", "late"), visit(jan1+1, "/junk999", "crawler"))
	if n := len(e.Keys(t)); n > 60 {
		t.Fatalf("a thousand pages made %d keys", n)
	}
	for _, span := range []period.Span{jan1.Span(), year, year} { // The year twice: to make its rollups, and to read them.
		later := int64(min(span.Len()-1, 1))
		suite.Equal(t, count(t, c, span), uv.Stats{Visitors: 3 + 3*later, Views: 1002 + 4*later, StdErr: 0.5})
		suite.Equal(t, count(t, c, span, "/home"), uv.Stats{Visitors: 2 + 3*later, Views: 2 + 3*later, StdErr: 0.5})
		suite.Equal(t, suite.Must(c.Other(ctx, span))(t), uv.Stats{Visitors: 1, Views: 995, StdErr: 0.5})
		lost := count(t, c, span, "/junk999")
		suite.Equal(t, []any{lost.Views, lost.Capped}, []any{later, true})
		top := suite.Must(c.Top(ctx, span, 99))(t)
		suite.Equal(t, []any{len(top.Pages), top.Capped}, []any{6 + int(later), true})
	}
	suite.Equal(t, suite.Must(c.Top(ctx, jan1.Span(), 1))(t).Capped, true)
	suite.Equal(t, suite.Must(c.Hours(ctx, jan1.Span(), "/junk999"))(t)[12].Capped, true)
	suite.Equal(t, suite.Must(c.Top(ctx, (jan1+1).Span(), 99))(t).Capped, false)
	suite.Equal(t, count(t, c, (jan1+1).Span(), "/junk999").Capped, false)
}

func TestCapCanBeChanged(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, c := t.Context(), open(t, e, uv.Config{Shards: 1, MaxPages: 1})
	hit(t, c, visit(jan1, "/a", "u"), visit(jan1, "/b", "u"))
	suite.OK(t, c.SetMaxPages(ctx, 2))
	hit(t, c, visit(jan1, "/b", "u"), visit(jan1, "/c", "u"))
	suite.Equal(t, count(t, c, jan1.Span(), "/b"), uv.Stats{Visitors: 1, Views: 1, StdErr: 0.5, Capped: true})
	suite.OK(t, c.SetMaxPages(ctx, uv.Unlimited))
	hit(t, open(t, e, uv.Config{}), visit(jan1, "/d", "u"), visit(jan1, "/e", "u"))
	suite.Equal(t, ranking(t, c, jan1.Span(), 9), []string{"/a 1 1", "/b 1 1", "/d 1 1", "/e 1 1"})
	suite.Is(t, second(uv.Open(ctx, e.Client, "site", uv.Config{MaxPages: 1})), redisx.ErrLayout, "max-pages")
}

// TestCappedHoursSaySo has a page turned away in one hour, let in by another, and then counted in the first.
func TestCappedHoursSaySo(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, c := t.Context(), open(t, e, uv.Config{Shards: 1, MaxPages: 1, Hours: true})
	hit(t, c, visit(jan1, "/a", "u"), visit(jan1, "/b", "u"), visit(jan1+1, "/b", "u"), visit(jan1+1, "/c", "u"))
	suite.OK(t, c.SetMaxPages(ctx, 2))
	hit(t, c, uv.Visit{Page: "/b", Visitor: "u", At: noon(jan1).Add(-time.Hour)}, visit(jan1, "/b", "u"))
	hours := suite.Must(c.Hours(ctx, period.Span{First: jan1, Last: jan1 + 1}, "/b"))(t)
	whole := uv.Stats{Visitors: 1, Views: 1, StdErr: 0.5}
	suite.Equal(t, []uv.Stats{hours[11].Stats, hours[24+12].Stats}, []uv.Stats{whole, whole})
	suite.Equal(t, hours[12].Stats, uv.Stats{Visitors: 1, Views: 1, StdErr: 0.5, Capped: true})
}

func TestLoadKeepsTheMostViewed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c := open(t, e, uv.Config{Shards: 1, MaxPages: 1})
	visits := []uv.Visit{visit(jan1, "/a", "u"), visit(jan1, "/z", "v"), visit(jan1, "/z", "w")}
	for range 2 {
		load(t, c, "log", visits)
		suite.Equal(t, ranking(t, c, jan1.Span(), 9), []string{"/z 2 2"})
		suite.Equal(t, of(suite.Must(c.Other(t.Context(), jan1.Span()))(t)), figures{1, 1})
	}
}

// TestTopOfManyPages has tables that take several steps to read, and a winner that leads on no single day.
func TestTopOfManyPages(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c := open(t, e, uv.Config{Shards: 1, MaxPages: uv.Unlimited})
	var visits []uv.Visit
	for i := range sized(e, 250, 2500) { // miniredis gives any table in one step.
		visits = append(visits, visit(jan1, fmt.Sprintf("/%04d", i), "u"), visit(jan1, fmt.Sprintf("/%04d", i), "v"))
	}
	days := period.Span{First: jan1, Last: jan1 + 2}
	load(t, c, "log", slices.Concat(visits, daily(days, "/steady"), slices.Repeat([]uv.Visit{visit(jan1+1, "/x", "u"), visit(jan1+2, "/y", "u")}, 2)))
	suite.Equal(t, ranking(t, c, days, 3), []string{"/steady 3 3", "/0000 2 2", "/0001 2 2"})
	suite.Equal(t, ranking(t, c, jan1.Span(), 2), []string{"/0000 2 2", "/0001 2 2"})
}

// TestTopAgreesWithModel has steep, shifting and flat traffic, which the leaders settle or leave unknown.
// Loads and hits take pages past the leaders' steps. The span has a whole month and parts of two.
func TestTopAgreesWithModel(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	r, first := rand.New(rand.NewPCG(5, 5)), jan1.Month().Last
	days, settled := []period.Day{first, first + 1, first + 2, first + 3, first + 29, first + 30}, 0
	for _, page := range []func(day int) int{
		func(int) int { return int(math.Pow(40, r.Float64())) },
		func(day int) int { return (int(math.Pow(30, r.Float64())) + 3*day) % 30 },
		func(int) int { return r.IntN(1 + r.IntN(30)) },
		func(int) int { return r.IntN(30) },
	} {
		e.Flush(t)
		c, spy := spied(t, e, uv.Config{Shards: 2})
		var m model
		for i := range 2000 * len(days) {
			m = append(m, visit(days[i%len(days)], fmt.Sprint("/", page(i%len(days))), "u"))
		}
		load(t, c, "a", m[:5000])
		load(t, c, "b", m[5000:])
		for range 3 * 32 { // One page comes from nowhere, by hits alone.
			m = append(m, visit(days[0], "/rising", "u"))
		}
		hit(t, c, m[2000*len(days):]...)
		for i, last := range days {
			span := period.Span{First: days[i%2*r.IntN(i+1)], Last: last}
			want := m.ranking(span, 20)
			for _, n := range []int{1, 3, 6, 10, 20} {
				suite.Equal(t, ranking(t, c, span, n), want[:n])
				if !slices.Contains(slices.Concat(spy.Trips()...), "hscan") {
					settled++
				}
			}
		}
	}
	if settled < 40 || settled > 110 {
		t.Fatalf("the leaders settled %d rankings of 120, so one way is hardly tested", settled)
	}
}

// The leaders tell of the cap, and go with the page and the day.
func TestLeadersAreKeptUp(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	ctx, c := t.Context(), open(t, e, uv.Config{Shards: 1, MaxPages: 2, KeepDays: 2})
	visits := func(d period.Day) []uv.Visit {
		return slices.Concat(slices.Repeat([]uv.Visit{visit(d, "/a", "u")}, 70), slices.Repeat([]uv.Visit{visit(d, "/b", "u")}, 33), daily(d.Span(), "/c"))
	}
	hit(t, c, visits(jan15)...)
	load(t, c, "log", visits(jan15-1))
	expectTTL(t, e, "2025-01-15:top", 2*day+day/2)
	expectTTL(t, e, "2025-01-14:top", day+day/2)
	expectTop := func(page string, views int64) {
		for _, d := range []period.Day{jan15 - 1, jan15} {
			want := []uv.PageStats{{Page: page, Stats: uv.Stats{Visitors: 1, Views: views, StdErr: 0.5}}}
			suite.Equal(t, suite.Must(c.Top(ctx, d.Span(), 1))(t), uv.Ranking{Pages: want, Capped: true})
		}
	}
	expectTop("/a", 70)
	suite.OK(t, c.DropPage(ctx, "/a"))
	expectTop("/b", 33)
	suite.OK(t, c.DropSpan(ctx, year))
	suite.Equal(t, keysWith(t, e, "2025-01"), []string{})
}

func TestTheDefaultCapIsAboveAMillionPages(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	for _, shards := range []int{0, 1, 34} {
		e.Flush(t)
		open(t, e, uv.Config{Shards: shards})
		layout := e.Admin.HGetAll(t.Context(), keysWith(t, e, ":layout")[0]).Val()
		pages := suite.Must(strconv.Atoi(layout["shards"]))(t) * suite.Must(strconv.Atoi(layout["max-pages"]))(t)
		if pages < 1_290_000 || pages > 1_300_000 {
			t.Fatalf("%d shards take %d pages a day", shards, pages)
		}
	}
}

// A story counts after many articles have had one view each, and Top finds it without reading those.
func TestAStoryAfterManyArticles(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.NeedsReal(t, "miniredis is too slow for so many pages")
	c, spy := spied(t, e, uv.Config{Shards: 1})
	visits := daily(period.Span{First: jan1 + 1, Last: jan1 + 2}, "/later")
	for i := range 12_000 {
		visits = append(visits, visit(jan1, fmt.Sprintf("/article/%05d", i), "u"))
	}
	load(t, c, "articles", visits)
	load(t, c, "story", slices.Repeat([]uv.Visit{visit(jan1, "/story", "u")}, 20_000))
	suite.Equal(t, count(t, c, jan1.Span(), "/story"), uv.Stats{Visitors: 1, Views: 20_000, StdErr: 0.5})
	suite.Equal(t, ranking(t, c, year, 1), []string{"/story 1 20000"})
	spy.Trips()
	for _, span := range []period.Span{jan1.Span(), year} {
		suite.Equal(t, ranking(t, c, span, 1), []string{"/story 1 20000"})
	}
	suite.Equal(t, slices.Contains(slices.Concat(spy.Trips()...), "hscan"), false)
	suite.Equal(t, ranking(t, c, year, 3), []string{"/story 1 20000", "/later 2 2", "/article/00000 1 1"})
}

// After a failover, HSCAN may end before it has given every field.
func TestAScanThatEndsEarlyStartsOver(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.NeedsReal(t, "miniredis has no cursors like those of Redis")
	c, spy := spied(t, e, uv.Config{Shards: 2})
	var visits []uv.Visit
	for i := range 3000 {
		visits = append(visits, visit(jan1, fmt.Sprint("/", i), "u"))
	}
	load(t, c, "log", visits)
	cutOnce := func() {
		done := false
		spy.After(func(cmds []redis.Cmder) error {
			for _, cmd := range cmds {
				if args := cmd.Args(); !done && cmd.Name() == "hscan" && args[2] != uint64(0) {
					done = true
					reflect.ValueOf(cmd).Elem().FieldByName("Cmder").Interface().(*redis.ScanCmd).SetVal(nil, 0) //nolint:forcetypeassert // It is an HSCAN.
				}
			}
			return nil
		})
	}
	cutOnce()
	suite.Equal(t, len(ranking(t, c, jan1.Span(), 9999)), 3000)
	cutOnce()
	suite.OK(t, c.DropSpan(t.Context(), year))
	suite.Equal(t, keysWith(t, e, "2025-01"), []string{})
}

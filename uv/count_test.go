package uv_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv"
)

func TestWorkedExample(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	c := open(t, e, uv.Config{})
	for page, visitors := range map[string][]string{"1": {"u1001", "u1002", "u1003"}, "2": {"u1001", "u1004"}} {
		for _, visitor := range visitors {
			hit(t, c, uv.Visit{Page: page, Visitor: visitor})
		}
	}
	expect(t, c, figures{3, 3}, jan15.Span(), "1")
	expect(t, c, figures{4, 5}, jan15.Span(), "1", "2")
	expect(t, c, figures{4, 5}, jan15.Span(), "1", "2", "1", "never seen")
	expect(t, c, figures{4, 5}, jan15.Span())
	suite.Equal(t, count(t, c, (jan15+1).Span()), uv.Stats{})
}

func TestDaysAreAUnion(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c := open(t, e, uv.Config{})
	_, err := c.Span(t.Context())
	suite.Is(t, err, redisx.ErrNotFound)
	hit(t, c, visit(jan1+1, "/", "b"), visit(jan1+1, "/", "c"), visit(jan1, "/", "a"), visit(jan1, "/", "b"))
	both := period.Span{First: jan1, Last: jan1 + 1}
	expect(t, c, figures{3, 4}, both)
	expect(t, c, figures{3, 4}, both, "/")
	expect(t, c, figures{3, 4}, period.Span{First: redisx.MinDay, Last: redisx.MaxDay})
	suite.Equal(t, suite.Must(c.Span(t.Context()))(t), both)
}

func TestSiteOnlyVisits(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c := open(t, e, uv.Config{})
	hit(t, c, visit(jan1, "", "a"), visit(jan1, "/", "b"))
	load(t, c, "log", []uv.Visit{visit(jan1, "", "c"), visit(jan1, "/", "c")})
	expect(t, c, figures{3, 4}, jan1.Span())
	suite.Equal(t, ranking(t, c, jan1.Span(), 10), []string{"/ 2 2"})
}

// model is all visits, counted by brute force.
type model []uv.Visit

func (m model) count(keep func(uv.Visit) bool, pages ...string) figures {
	visitors, views := map[string]bool{}, int64(0)
	for _, v := range m {
		if keep(v) && (len(pages) == 0 || slices.Contains(pages, v.Page)) {
			visitors[v.Visitor] = true
			views++
		}
	}
	return figures{int64(len(visitors)), views}
}

func within(span period.Span) func(uv.Visit) bool {
	return func(v uv.Visit) bool { return span.Contains(period.DayOf(v.At, nil)) }
}

func (m model) ranking(span period.Span, n int) []string {
	byPage := map[string]figures{}
	for _, v := range m {
		if _, done := byPage[v.Page]; !done && within(span)(v) {
			byPage[v.Page] = m.count(within(span), v.Page)
		}
	}
	var rows []string
	for _, page := range slices.SortedFunc(maps.Keys(byPage), func(a, b string) int {
		return cmp.Or(cmp.Compare(byPage[b][1], byPage[a][1]), cmp.Compare(a, b))
	}) {
		rows = append(rows, fmt.Sprint(page, " ", byPage[page][0], " ", byPage[page][1]))
	}
	return rows[:min(n, len(rows))]
}

// TestAgreesWithModel mixes writes, drops and reports. No two of its visitors share a register, so counts are exact.
func TestAgreesWithModel(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, r := t.Context(), rand.New(rand.NewPCG(4, 4))
	c := open(t, e, uv.Config{Hours: true, Shards: 3})
	page := func() string { return "/" + strconv.Itoa(r.IntN(1+r.IntN(6))) }
	draw := func() uv.Visit {
		return uv.Visit{Page: page(), Visitor: strconv.Itoa(r.IntN(30)), At: jan1.Start(nil).Add(time.Duration(r.Int64N(int64(65 * 24 * time.Hour))))}
	}
	var m model
	for step := range sized(e, 6, 12) {
		visits := make([]uv.Visit, 12)
		for i := range visits {
			visits[i] = draw()
		}
		if m = append(m, visits...); step%2 == 0 {
			load(t, c, strconv.Itoa(step), visits)
		} else {
			hit(t, c, visits...)
		}
		first := jan1 - 5 + period.Day(r.IntN(40))
		span := period.Span{First: first, Last: first + period.Day(r.IntN(70))}
		if step%5 == 4 {
			gone := period.Span{First: first, Last: first + 9}
			suite.OK(t, c.DropSpan(ctx, gone))
			m = slices.DeleteFunc(m, within(gone))
		}
		for _, pages := range [][]string{nil, {page(), page()}} {
			expect(t, c, m.count(within(span), pages...), span, pages...)
			expect(t, c, m.count(within(year), pages...), year, pages...)
			by := period.Grain(step % 3)
			points := suite.Must(c.Series(ctx, span, by, pages...))(t)
			suite.Equal(t, len(points), len(span.Periods(by)))
			for i, p := range points {
				suite.Equal(t, p.Period, span.Periods(by)[i])
				suite.Equal(t, of(p.Stats), m.count(within(p.Period.Intersect(span)), pages...))
			}
			for _, h := range suite.Must(c.Hours(ctx, period.DayOf(visits[0].At, nil).Span(), pages...))(t) {
				suite.Equal(t, of(h.Stats), m.count(func(v uv.Visit) bool { return v.At.Truncate(time.Hour).Equal(h.Start) }, pages...))
			}
		}
		each := []string{page(), "never seen", page(), page()}
		for i, s := range suite.Must(c.CountEach(ctx, span, each))(t) {
			suite.Equal(t, of(s), m.count(within(span), each[i]))
		}
		suite.Equal(t, ranking(t, c, span, 3), m.ranking(span, 3))
		suite.Equal(t, ranking(t, c, year, 100), m.ranking(year, 100))
	}
}

func TestAccessLog(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var visits []uv.Visit
	line := regexp.MustCompile(`(?m)^(\S+) \S+ \S+ \[(.*?)\] "\S+ ([^ ?]+)`)
	for _, m := range line.FindAllStringSubmatch(string(suite.Must(os.ReadFile(suite.DataFile(t, "access.log")))(t)), -1) {
		visits = append(visits, uv.Visit{Visitor: m[1], At: suite.Must(time.Parse("02/Jan/2006:15:04:05 -0700", m[2]))(t), Page: m[3]})
	}
	c := open(t, e, uv.Config{})
	load(t, c, "access.log", visits)
	span := suite.Must(c.Span(t.Context()))(t)
	suite.Equal(t, span.String(), "2015-05-17..2015-05-20")
	got := []uv.Stats{count(t, c, span), count(t, c, span, "/")}
	for _, p := range suite.Must(c.Series(t.Context(), span, period.Daily))(t) {
		got = append(got, p.Stats)
	}
	for i, want := range []figures{{1753, 10000}, {215, 575}, {341, 1632}, {627, 2893}, {561, 2896}, {505, 2579}} {
		if near(t, got[i], want); math.Abs(float64(got[i].Visitors-want[0])) > 0.02*float64(want[0]) {
			t.Fatalf("%d visitors is not within 2%% of %d", got[i].Visitors, want[0])
		}
	}
	for i, p := range suite.Must(c.Top(t.Context(), span, 3))(t).Pages {
		suite.Equal(t, p.Page, []string{"/favicon.ico", "/", "/style2.css"}[i])
		near(t, p.Stats, model(visits).count(within(span), p.Page))
	}
}

func TestErrorIsWithinBounds(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c := open(t, e, uv.Config{})
	for n := int64(10); n <= int64(sized(e, 1_000_000, 10_000_000)); n *= 10 {
		page, at := strconv.FormatInt(n, 10), noon(jan1)
		suite.Must(c.Load(t.Context(), page, func(yield func(uv.Visit, error) bool) {
			for i := range n {
				if !yield(uv.Visit{Page: page, Visitor: strconv.FormatInt(n+i, 10), At: at}, nil) {
					return
				}
			}
		}))(t)
		s := count(t, c, jan1.Span(), page)
		if near(t, s, figures{n, n}); s.StdErr > max(0.5, 0.0085*float64(n)) {
			t.Fatalf("the standard error of %d visitors is given as %v", n, s.StdErr)
		}
	}
}

// TestCountsEqualPFCOUNT compares every register with those of a plain PFADD of the ids.
func TestCountsEqualPFCOUNT(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.NeedsReal(t, "miniredis has other sketches; TestGolden shows that the counts are the same there")
	ctx, c := t.Context(), open(t, e, uv.Config{})
	registers := func(key string) []int64 {
		cmd := redis.NewIntSliceCmd(ctx, "pfdebug", "getreg", key)
		cmd.SetFirstKeyPos(2)
		suite.OK(t, e.Admin.Process(ctx, cmd))
		return cmd.Val()
	}
	for _, n := range []int{30, 900, 3000, 60_000} {
		page, plain := fmt.Sprint("n", n), fmt.Sprint(e.Prefix, ":plain", n)
		visits, ids := make([]uv.Visit, n), make([]any, n)
		for i := range n {
			id := strings.Repeat("é", i%11) + strconv.Itoa(i)
			visits[i], ids[i] = visit(jan1, page, id), id
		}
		load(t, c, page+"a", visits[:n/2])
		hit(t, c, visits[n/2:n/2+10]...)
		load(t, c, page+"b", visits[n/2+10:])
		suite.OK(t, e.Admin.PFAdd(ctx, plain, ids...).Err())
		ours, want := keysWith(t, e, "="+page+"$")[0], suite.Must(e.Admin.PFCount(ctx, plain).Result())(t)
		suite.Equal(t, count(t, c, jan1.Span(), page).Visitors, want)
		suite.Equal(t, suite.Must(e.Admin.PFCount(ctx, ours).Result())(t), want)
		suite.Equal(t, count(t, open(t, e, uv.Config{NoRollups: true}), jan1.Span(), page).Visitors, want)
		suite.Equal(t, slices.Equal(registers(ours), registers(plain)), true)
	}
}

func TestDaysFollowTheZone(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c := open(t, e, uv.Config{Zone: suite.Must(time.LoadLocation("Asia/Shanghai"))(t)})
	midnight := jan15.Start(nil).Add(16 * time.Hour)
	hit(t, c, uv.Visit{Visitor: "a", At: midnight.Add(-1)}, uv.Visit{Visitor: "a", At: midnight})
	load(t, c, "log", []uv.Visit{{Visitor: "b", At: midnight.Add(-1)}, {Visitor: "b", At: midnight}, {Visitor: "c", At: midnight}})
	expect(t, c, figures{2, 2}, jan15.Span())
	expect(t, c, figures{3, 3}, (jan15 + 1).Span())
}

func TestHoursFollowClockChanges(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	zone := suite.Must(time.LoadLocation("America/Chicago"))(t)
	c := open(t, e, uv.Config{Zone: zone, Hours: true, Shards: 2})
	for day, n := range map[period.Day]int{period.Date(2025, 3, 9): 23, period.Date(2025, 6, 1): 24, period.Date(2025, 11, 2): 25} {
		for i := range n {
			hit(t, c, uv.Visit{Page: "/", Visitor: "a", At: day.Start(zone).Add(time.Duration(i)*time.Hour + 59*time.Minute)})
		}
		hours := suite.Must(c.Hours(t.Context(), day.Span(), "/"))(t)
		suite.Equal(t, len(hours), n)
		for i, h := range hours {
			suite.Equal(t, of(h.Stats), figures{1, 1})
			suite.Equal(t, h.Start.Sub(day.Start(zone)), time.Duration(i)*time.Hour)
		}
		expect(t, c, figures{1, int64(n)}, day.Span())
	}
}

func TestOnline(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	start := noon(jan15)
	e.SetNow(start)
	c := open(t, e, uv.Config{Online: 5 * time.Minute})
	at := func(d time.Duration) int64 {
		e.SetNow(start.Add(d))
		return suite.Must(c.Online(t.Context()))(t)
	}
	hit(t, c, uv.Visit{Page: "/a", Visitor: "a"}, uv.Visit{Page: "/b", Visitor: "a"}, uv.Visit{Visitor: "b"})
	hit(t, c, uv.Visit{Visitor: "gone", At: start.Add(-time.Hour)}, uv.Visit{Visitor: "not yet", At: start.Add(time.Hour)})
	suite.Equal(t, at(3*time.Minute), 2)
	hit(t, c, uv.Visit{Visitor: "b"}, uv.Visit{Visitor: "c"})
	suite.Equal(t, at(5*time.Minute), 3)
	suite.Equal(t, at(5*time.Minute+30*time.Second), 2)
	suite.Equal(t, at(9*time.Minute), 0)
	for _, key := range keysWith(t, e, ":online:") {
		if ttl := e.Admin.PTTL(t.Context(), key).Val(); ttl <= 0 || ttl > 6*time.Minute {
			t.Fatalf("%s has a TTL of %v", key, ttl)
		}
	}
}

func TestConcurrentHits(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	c := open(t, e, uv.Config{Hours: true, Online: time.Hour, KeepDays: 9})
	var (
		wg sync.WaitGroup
		m  model
	)
	for i := range 600 {
		v := visit(jan15-period.Day(i%2), strings.Repeat("/x", i%7), strconv.Itoa(i%29))
		m = append(m, v)
		wg.Go(func() {
			if err := c.Hit(t.Context(), v); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	week := jan15.Week()
	expect(t, c, m.count(within(week)), week)
	suite.Equal(t, suite.Must(c.Online(t.Context()))(t), 29)
	paged := slices.DeleteFunc(m, func(v uv.Visit) bool { return v.Page == "" })
	suite.Equal(t, ranking(t, c, jan15.Span(), 9), paged.ranking(jan15.Span(), 9))
	suite.Equal(t, of(suite.Must(c.Hours(t.Context(), jan15.Span(), "/x"))(t)[12].Stats), paged.count(within(jan15.Span()), "/x"))
}

func second[T any](_ T, err error) error { return err }

func TestBadInput(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	for word, cfg := range map[string]uv.Config{
		"Local": {Zone: time.Local}, "keep-days": {KeepDays: -1}, "Shards 257": {Shards: 257}, "Shards -1": {Shards: -1},
		"MaxPages": {MaxPages: -2}, "2h": {Online: 2 * time.Hour}, "1ms": {Online: time.Millisecond},
	} {
		suite.Is(t, second(uv.Open(ctx, e.Client, "site", cfg)), redisx.ErrInvalid, `uv.Open "site"`, word)
	}
	suite.Is(t, second(uv.Open(ctx, e.Client, "", uv.Config{})), redisx.ErrInvalid)
	suite.Is(t, second(uv.Open(ctx, nil, "site", uv.Config{})), redisx.ErrInvalid)
	suite.Equal(t, len(e.Keys(t)), 0)

	c, spy := spied(t, e, uv.Config{})
	long, reversed := strings.Repeat("x", uv.MaxPageLen+1), period.Span{First: jan15, Last: jan1}
	for word, errs := range map[string][]error{
		"4097":       {c.Hit(ctx, visit(jan1, long, "a")), second(c.Count(ctx, year, "/", long)), second(c.CountEach(ctx, year, []string{"/", long})), c.DropPage(ctx, long)},
		"0 bytes":    {second(c.Series(ctx, year, period.Daily, "")), second(c.CountEach(ctx, year, []string{""})), c.DropPage(ctx, "")},
		"no visitor": {c.Hit(ctx, visit(jan1, "/", ""))},
		"outside":    {c.Hit(ctx, visit(-1, "/", "a")), c.Hit(ctx, visit(redisx.MaxDay+1, "/", "a")), second(c.Count(ctx, period.Span{Last: math.MaxInt32}))},
		"ends before": {
			second(c.Count(ctx, reversed)), second(c.Other(ctx, reversed)), second(c.Series(ctx, reversed, period.Daily)),
			second(c.Top(ctx, reversed, 1)), second(c.CountEach(ctx, reversed, nil)), c.DropSpan(ctx, reversed),
		},
		"Grain(7)":      {second(c.Series(ctx, year, 7))},
		"at least 1":    {second(c.Top(ctx, year, 0))},
		"Config.Hours":  {second(c.Hours(ctx, year))},
		"Config.Online": {second(c.Online(ctx))},
		"an id":         {second(c.Load(ctx, "", suite.Seq([]uv.Visit{}))), second(c.Load(ctx, "log", nil))},
		"MaxPages":      {c.SetMaxPages(ctx, 0)},
		"keep-days":     {c.SetKeepDays(ctx, -1)},
	} {
		for _, err := range errs {
			suite.Is(t, err, redisx.ErrInvalid, word)
		}
	}
	suite.Equal(t, slices.ContainsFunc(slices.Concat(spy.Trips()...), func(name string) bool { return name != "layout" }), false)
	hourly := suite.Must(uv.Open(ctx, e.Client, "hourly", uv.Config{Hours: true}))(t)
	suite.Is(t, second(hourly.Hours(ctx, period.Span{First: jan1, Last: jan1 + 366})), redisx.ErrInvalid, "366")
}

func TestHostileNames(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	names := []string{"site", "other", "pages", "loads", "reopened", "=", "=a", "a", "a:b", "a%3Ab", "{x}", "}{", "*", "\x00\xff\r\n", strings.Repeat("\xfe", uv.MaxPageLen)}
	c := suite.Must(uv.Open(t.Context(), e.Client, "a}:{*\x00", uv.Config{}))(t)
	for i, name := range names {
		hit(t, c, visit(jan1, name, name))
		load(t, c, name, slices.Repeat([]uv.Visit{visit(jan1, name, name)}, i+1))
	}
	top := suite.Must(c.Top(t.Context(), jan1.Span(), 99))(t)
	suite.Equal(t, []any{len(top.Pages), top.Capped}, []any{len(names), false})
	for i, name := range names {
		suite.Equal(t, top.Pages[len(names)-1-i], uv.PageStats{Page: name, Stats: uv.Stats{Visitors: 1, Views: int64(i + 2), StdErr: 0.5}})
	}
	suite.Equal(t, count(t, c, jan1.Span()).Visitors, int64(len(names)))
}

func TestIdsAreNeverSent(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c, spy := spied(t, e, uv.Config{})
	var sent string
	spy.After(func(cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			sent += fmt.Sprintf("%s", cmd.Args())
		}
		return nil
	})
	hit(t, c, visit(jan1, "/page", "ada@x.io")) // Eight bytes, the length at which the hash can be undone.
	load(t, c, "log", []uv.Visit{visit(jan1, "/page", "bob@x.io"), visit(jan1, "/new", "eve@x.io")})
	suite.Equal(t, []bool{strings.Contains(sent, "/page"), strings.Contains(sent, "@x.io")}, []bool{true, false})
}

func TestTodayFollowsTheZone(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c := open(t, e, uv.Config{Zone: suite.Must(time.LoadLocation("Asia/Shanghai"))(t)})
	e.SetNow(jan15.Start(nil).Add(16*time.Hour - 1))
	suite.Equal(t, c.Today(), jan15)
	e.SetNow(jan15.Start(nil).Add(16 * time.Hour))
	suite.Equal(t, c.Today(), jan15+1)
}

// It asks about more pages than are answered at once.
func TestCountEach(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c, spy := spied(t, e, uv.Config{Shards: 1, MaxPages: 2})
	suite.Equal(t, len(suite.Must(c.CountEach(t.Context(), year, nil))(t)), 0)
	suite.Equal(t, commands(spy), 0)
	hit(t, c, visit(jan1, "/a", "u"), visit(jan1, "/a", "v"), visit(jan1, "/b", "u"), visit(jan1, "/c", "u"))
	want := []uv.Stats{{Visitors: 1, Views: 1, StdErr: 0.5}, {Capped: true}, {Visitors: 2, Views: 2, StdErr: 0.5}}
	got := suite.Must(c.CountEach(t.Context(), year, slices.Repeat([]string{"/b", "/c", "/a"}, 200)))(t)
	suite.Equal(t, got, slices.Repeat(want, 200))
}

func TestSeriesSaysWhichPeriodsArePartial(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	c := open(t, e, uv.Config{})
	partial := func(span period.Span, by period.Grain) (all []bool) {
		for _, p := range suite.Must(c.Series(t.Context(), span, by))(t) {
			all = append(all, p.Partial)
		}
		return all
	}
	suite.Equal(t, partial(period.Span{First: jan1, Last: jan15.Week().Last}, period.Weekly), []bool{true, false, true})
	suite.Equal(t, partial(period.Span{First: jan15 - 1, Last: jan15 + 1}, period.Daily), []bool{false, true, true})
	suite.Equal(t, partial(period.Span{First: jan1 - 31, Last: jan1 - 2}, period.Monthly), []bool{true})
}

// Redis joins the sketches of one slot. A report that may not write joins them itself, with the same result.
func TestRedisJoinsInsideASlot(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.NeedsReal(t, "miniredis cannot join these sketches")
	c, spy := spied(t, e, uv.Config{Shards: 2})
	days := period.Span{First: jan1 + 1, Last: jan1 + 20}
	var visits []uv.Visit
	for i := range 60_000 {
		visits = append(visits, visit(days.First+period.Day(i%20*(i/20%2)), fmt.Sprint("/", i%3), fmt.Sprint(i)))
	}
	load(t, c, "log", visits)
	stored, inGo := e.Keys(t), open(t, e, uv.Config{NoRollups: true})
	for _, pages := range [][]string{{"/0"}, {"/0", "/1", "/2"}} {
		spy.Trips()
		got := count(t, c, days, pages...)
		suite.Equal(t, slices.ContainsFunc(spy.Trips(), func(trip []string) bool { return slices.Contains(trip, "get") && slices.Contains(trip, "hmget") }), false)
		suite.Equal(t, got, count(t, inGo, days, pages...))
		near(t, got, figures{20_000 * int64(len(pages)), 20_000 * int64(len(pages))})
	}
	suite.Equal(t, e.Keys(t), stored)
}

func TestAFastClockShortensNobodysTimeOnline(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c, at := open(t, e, uv.Config{Online: time.Hour, Shards: 1}), time.Now()
	hit(t, c, uv.Visit{Visitor: "a", At: at})
	e.SetNow(at.Add(55 * time.Minute))
	hit(t, c, uv.Visit{Visitor: "b", At: at})
	if ttl := e.Admin.PTTL(t.Context(), keysWith(t, e, ":online:")[0]).Val(); ttl < time.Hour {
		t.Fatalf("the visitors of this minute have a TTL of %v", ttl)
	}
}

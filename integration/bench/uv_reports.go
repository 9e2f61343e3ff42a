package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

func init() {
	register("uv/reports", uvReports)
	register("uv/upkeep", uvUpkeep)
}

// uvByHand is the recipe's keys. They share a hash tag, without which a Cluster could not join them.
type uvByHand struct{ rdb redis.UniversalClient }

func (uvByHand) key(kind string, d period.Day, page string) string {
	return "{hand}:" + kind + ":" + d.String() + ":" + page
}

func (h uvByHand) keys(kind string, span period.Span, pages ...string) (keys []string) {
	for d := range span.Days() {
		for _, page := range pages {
			keys = append(keys, h.key(kind, d, page))
		}
	}
	return keys
}

// uvStore puts the same visits into the counter and into the recipe's keys, where the site is the page "".
// It loads them, but sends the last hitDays as hits, which on a Cluster spread the site over the shards.
func uvStore(e *Env, site *uv.Counter, traffic *uvTraffic, span period.Span, perDay, hitDays int) {
	var (
		h, pipe = uvByHand{e.Setup}, e.Setup.Pipeline()
		hits    []uv.Visit
	)
	must(site.Load(e.Ctx, span.String(), func(yield func(uv.Visit, error) bool) {
		for d := range span.Days() {
			byPage, at := map[string][]any{}, d.Start(nil)
			for range perDay {
				page, visitor := traffic.draw(e.Rand)
				byPage[page], byPage[""] = append(byPage[page], visitor), append(byPage[""], visitor)
				if v := (uv.Visit{Page: page, Visitor: visitor, At: at}); int(span.Last-d) < hitDays {
					hits = append(hits, v)
				} else if !yield(v, nil) {
					return
				}
			}
			for page, visitors := range byPage {
				if pipe.PFAdd(e.Ctx, h.key("uv", d, page), visitors...); page == "" {
					pipe.IncrBy(e.Ctx, h.key("pv", d, ""), int64(len(visitors)))
				} else {
					pipe.ZIncrBy(e.Ctx, h.key("top", d, ""), float64(len(visitors)), page)
				}
			}
			must(pipe.Exec(e.Ctx))
		}
	}))
	uvHitAll(e, site, hits)
}

func uvHitAll(e *Env, site *uv.Counter, visits []uv.Visit) {
	var (
		wg   sync.WaitGroup
		errs [concurrent]error
	)
	for i := range errs {
		wg.Go(func() {
			for n := i; n < len(visits) && errs[i] == nil; n += len(errs) {
				errs[i] = site.Hit(e.Ctx, visits[n])
			}
		})
	}
	wg.Wait()
	check(cmp.Or(errs[:]...))
}

// count returns visitors and views for each span, in one round trip.
func (h uvByHand) count(ctx context.Context, spans []period.Span, page string) [][2]int64 {
	pipe, counts := h.rdb.Pipeline(), make([][2]int64, len(spans))
	visitors, views := make([]*redis.IntCmd, len(spans)), make([][]*redis.Cmd, len(spans))
	for i, span := range spans {
		visitors[i] = pipe.PFCount(ctx, h.keys("uv", span, page)...)
		for d := range span.Days() {
			if page == "" {
				views[i] = append(views[i], pipe.Do(ctx, "get", h.key("pv", d, "")))
			} else {
				views[i] = append(views[i], pipe.Do(ctx, "zscore", h.key("top", d, ""), page))
			}
		}
	}
	must(pipe.Exec(ctx))
	for i := range spans {
		counts[i][0] = visitors[i].Val()
		for _, cmd := range views[i] {
			counts[i][1] += int64(must(cmd.Float64()))
		}
	}
	return counts
}

// top returns the views of the first ten pages, and asks for their visitors.
func (h uvByHand) top(ctx context.Context, span period.Span) (views []int64) {
	key, pipe := h.key("top", span.First, ""), h.rdb.Pipeline()
	if span.Len() > 1 {
		key = "{hand}:scratch"
		pipe.ZUnionStore(ctx, key, &redis.ZStore{Keys: h.keys("top", span, "")})
	}
	top := pipe.ZRevRangeWithScores(ctx, key, 0, 9)
	must(pipe.Exec(ctx))
	for _, z := range top.Val() {
		pipe.PFCount(ctx, h.keys("uv", span, fmt.Sprint(z.Member))...)
		views = append(views, int64(z.Score))
	}
	must(pipe.Exec(ctx))
	return views
}

// uvSide makes a side of a call that fails by panicking.
func uvSide[T any](name string, call func(ctx context.Context) T) Side {
	return Side{Name: name, Call: func(ctx context.Context, _ *rand.Rand) error { call(ctx); return nil }}
}

func uvReports(e *Env) {
	pages, perDay := e.Pick(30, 500, 2000), e.Pick(500, 10_000, 40_000)
	if e.On == "embedded" {
		pages, perDay = pages/10, perDay/10
	}
	var (
		year    = period.Span{First: period.Date(2024, 1, 1), Last: period.Date(2024, 12, 31)}
		month   = year.Last.Month()
		traffic = uvNewTraffic(pages, 10*perDay, true)
		page    = traffic.pages[0]
		site    = must(uv.Open(e.Ctx, e.Client, "site", uv.Config{}))
		hand    = uvByHand{e.Redis}
		size    = fmt.Sprintf("%s hits and %s pages a day", short(float64(perDay)), short(float64(pages)))
	)
	uvStore(e, site, traffic, year, perDay, 31)
	only := func(page string) []string { return map[bool][]string{true: {page}}[page != ""] }
	same := func(op string, ours uv.Stats, theirs [2]int64, span period.Span) {
		if agree(op+", views", ours.Views, theirs[1]); e.On != "embedded" || span.Len() == 1 { // miniredis adds where it should join.
			uvAgree(e, op+", visitors", ours.Visitors, theirs[0])
		}
	}
	for _, q := range []struct {
		op, page string
		span     period.Span
	}{
		{"Count, a page's day", page, year.Last.Span()}, {"Count, the site's day", "", year.Last.Span()},
		{"Count, the site's 30 days", "", period.Span{First: year.Last - 29, Last: year.Last}},
		{"Count, a page's year", page, year}, {"Count, the site's year", "", year},
	} {
		ours := func(ctx context.Context) uv.Stats { return must(site.Count(ctx, q.span, only(q.page)...)) }
		theirs := func(ctx context.Context) [2]int64 { return hand.count(ctx, []period.Span{q.span}, q.page)[0] }
		row := Row{Op: q.op, Size: size, Sides: []Side{uvSide("Tallybit", ours), uvSide("recipe", theirs)}}
		if q.span.Len() == 1 {
			e.CompareCalls(row)
		} else {
			e.Compare(row)
		}
		same(q.op, ours(e.Ctx), theirs(e.Ctx), q.span)
	}
	for by, span := range []period.Span{period.Daily: month, period.Weekly: month, period.Monthly: year} {
		by := period.Grain(by)
		spans := span.Periods(by)
		for i := range spans {
			spans[i] = spans[i].Intersect(span)
		}
		ours := func(ctx context.Context) []uv.Point { return must(site.Series(ctx, span, by)) }
		theirs := func(ctx context.Context) [][2]int64 { return hand.count(ctx, spans, "") }
		op := fmt.Sprintf("Series, %d days by %v", span.Len(), by)
		e.Compare(Row{Op: op, Size: size, Sides: []Side{uvSide("Tallybit", ours), uvSide("recipe", theirs)}})
		same(op, ours(e.Ctx)[1].Stats, theirs(e.Ctx)[1], spans[1])
	}
	for _, span := range []period.Span{year.Last.Span(), {First: year.Last - 6, Last: year.Last}, year} {
		ours := func(ctx context.Context) (views []int64) {
			for _, p := range must(site.Top(ctx, span, 10)).Pages {
				views = append(views, p.Views)
			}
			return views
		}
		theirs := func(ctx context.Context) []int64 { return hand.top(ctx, span) }
		e.Compare(Row{Op: fmt.Sprintf("Top 10, %d days", span.Len()), Size: size, Sides: []Side{uvSide("Tallybit", ours), uvSide("recipe", theirs)}})
		agree("the top pages' views", ours(e.Ctx), theirs(e.Ctx))
	}
	e.Compare(Row{Op: "Other, a day", Size: size, Sides: []Side{uvSide("Tallybit", func(ctx context.Context) uv.Stats { return must(site.Other(ctx, year.Last.Span())) })}})
	e.Compare(Row{Op: "Span", Size: size, Sides: []Side{uvSide("Tallybit", func(ctx context.Context) period.Span { return must(site.Span(ctx)) })}})
	uvLive(e, traffic, perDay)
}

// uvLive times the reports that have to be configured.
func uvLive(e *Env, traffic *uvTraffic, hits int) {
	site := must(uv.Open(e.Ctx, e.Client, "live", uv.Config{Hours: true, Online: 10 * time.Minute}))
	var minutes, hours []string
	for i := range 24 {
		minutes, hours = append(minutes, "{hand}:minute:"+strconv.Itoa(i%10)), append(hours, "{hand}:hour:"+strconv.Itoa(i))
	}
	pipe, now, visits := e.Setup.Pipeline(), time.Now(), make([]uv.Visit, hits)
	for i := range visits {
		page, visitor := traffic.draw(e.Rand)
		visits[i] = uv.Visit{Page: page, Visitor: visitor, At: uvDay.Start(nil).Add(time.Duration(i%24) * time.Hour)}
		pipe.PFAdd(e.Ctx, hours[i%24], visitor)
		if pipe.Incr(e.Ctx, hours[i%24]+":pv"); i < 300 {
			check(site.Hit(e.Ctx, uv.Visit{Page: page, Visitor: visitor, At: now.Add(-time.Duration(i%10) * 40 * time.Second)}))
			pipe.PFAdd(e.Ctx, minutes[i%10], visitor)
		}
	}
	must(pipe.Exec(e.Ctx))
	uvHitAll(e, site, visits)

	online := func(ctx context.Context) int64 { return must(site.Online(ctx)) }
	onlineByHand := func(ctx context.Context) int64 { return must(e.Redis.PFCount(ctx, minutes[:10]...).Result()) }
	e.Compare(Row{Op: "Online", Size: "300 hits", Sides: []Side{uvSide("Tallybit", online), uvSide("recipe", onlineByHand)}})
	if e.On != "embedded" {
		agree("visitors online", online(e.Ctx), onlineByHand(e.Ctx))
	}
	byHour := func(ctx context.Context) int64 { return must(site.Hours(ctx, uvDay.Span()))[0].Visitors }
	byHourByHand := func(ctx context.Context) int64 {
		pipe, counts := e.Redis.Pipeline(), []*redis.IntCmd{}
		for _, key := range hours {
			counts = append(counts, pipe.PFCount(ctx, key))
			pipe.Get(ctx, key+":pv")
		}
		must(pipe.Exec(ctx))
		return counts[0].Val()
	}
	e.Compare(Row{Op: "Hours, a day", Size: short(float64(hits)) + " hits", Sides: []Side{uvSide("Tallybit", byHour), uvSide("recipe", byHourByHand)}})
	uvAgree(e, "visitors of an hour", byHour(e.Ctx), byHourByHand(e.Ctx))
}

func uvUpkeep(e *Env) {
	var (
		pages   = e.Pick(30, 300, 3000)
		traffic = uvNewTraffic(pages, 10*pages, false)
		span    = period.Span{First: uvDay, Last: uvDay + 9}
		hand    = uvByHand{e.Redis}
		size    = short(float64(pages)) + " pages, 10 days"
		site    *uv.Counter
	)
	reset := func() {
		e.Flush()
		site = must(uv.Open(e.Ctx, e.Client, "site", uv.Config{}))
		uvStore(e, site, traffic, span, 5*pages, 0)
	}
	scanAndUnlink := func(ctx context.Context) error {
		return suite.EachMaster(ctx, e.Redis, func(ctx context.Context, node *redis.Client) error {
			pipe := node.Pipeline()
			for key := range node.Scan(ctx, 0, "{hand}:*", 1000).Iterator().Vals(ctx) {
				pipe.Unlink(ctx, key)
			}
			_, err := pipe.Exec(ctx)
			return err
		})
	}
	row := func(op string, ours, theirs func(context.Context) error) {
		var sides []Side
		for i, call := range []func(context.Context) error{ours, theirs} {
			if call != nil {
				sides = append(sides, Side{Name: []string{"Tallybit", "recipe"}[i], Before: reset, Call: func(ctx context.Context, _ *rand.Rand) error { return call(ctx) }})
			}
		}
		e.Compare(Row{Op: op, Size: size, Sides: sides})
	}
	row("DropPage", func(ctx context.Context) error { return site.DropPage(ctx, traffic.pages[0]) }, func(ctx context.Context) error {
		pipe := hand.rdb.Pipeline()
		for d := range span.Days() {
			pipe.Unlink(ctx, hand.key("uv", d, traffic.pages[0]))
			pipe.ZRem(ctx, hand.key("top", d, ""), traffic.pages[0])
		}
		_, err := pipe.Exec(ctx)
		return err
	})
	row("DropSpan", func(ctx context.Context) error { return site.DropSpan(ctx, span) }, scanAndUnlink)
	row("Drop", func(ctx context.Context) error { return site.Drop(ctx) }, scanAndUnlink)
	row("SetMaxPages", func(ctx context.Context) error { return site.SetMaxPages(ctx, uv.Unlimited) }, nil)
	row("SetKeepDays", func(ctx context.Context) error { return site.SetKeepDays(ctx, 30_000) }, nil)

	reset()
	check(site.DropSpan(e.Ctx, span))
	check(scanAndUnlink(e.Ctx))
	agree("visitors left", must(site.Count(e.Ctx, span)).Visitors, must(e.Redis.PFCount(e.Ctx, hand.keys("uv", span, "")...).Result()))
}

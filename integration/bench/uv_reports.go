package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv"
)

func dayNames(span period.Span) []string {
	return mapped(slices.Collect(span.Days()), period.Day.String)
}

// storeByHand puts visits into the recipe's keys, where the site's views have a counter of their own.
func storeByHand(e *Env, bucket string, visits []uv.Visit) {
	addVisits(e, e.Direct, streamOf(visits), func(page string) string { return sketchKey(bucket, page) }, viewsKey(bucket))
	send(e.Ctx, e.Direct, Cmds{{"zrem", viewsKey(bucket), ""}, {"set", viewsKey(bucket) + ":site", strconv.Itoa(len(visits))}})
}

func countVisitors(buckets []string, page string) []string {
	return command(mapped(buckets, func(bucket string) string { return sketchKey(bucket, page) }), "pfcount")
}

// countPages is the recipe for the visitors and views of each page, in each group of buckets.
func countPages(pages []string, groups ...[]string) (cmds Cmds) {
	for _, page := range pages {
		for _, buckets := range groups {
			cmds = append(cmds, countVisitors(buckets, page))
			for _, bucket := range buckets {
				if page == "" {
					cmds = append(cmds, []string{"get", viewsKey(bucket) + ":site"})
				} else {
					cmds = append(cmds, []string{"zscore", viewsKey(bucket), page})
				}
			}
		}
	}
	return cmds
}

// statsRow returns a row for a report that is repeated by one caller, beside the commands of countPages.
func statsRow(e *Env, op string, cmds Cmds, ours func(c *Caller) []uv.Stats) Row {
	figures := func(s uv.Stats) [2]int64 {
		if e.On == "embedded" { // Its PFCOUNT adds where it should join.
			s.Visitors = 0
		}
		return [2]int64{s.Visitors, s.Views}
	}
	return Row{
		Op: op, MaxCallers: 1, Trials: 2,
		Ours: func(c *Caller) any { return mapped(ours(c), figures) },
		Peers: []Side{recipeSide("recipe", e.Redis, func(*Caller) Cmds { return cmds }, func(r Replies) any {
			var stats []uv.Stats
			for _, reply := range r {
				if reply.Name() == "pfcount" {
					stats = append(stats, uv.Stats{Visitors: number(reply)})
				} else if reply.Err() == nil {
					stats[len(stats)-1].Views += int64(must(reply.Float64()))
				}
			}
			return mapped(stats, figures)
		})},
	}
}

// topRow compares only the views, since the sides may order equal pages differently.
func topRow(e *Env, op string, site *uv.Counter, day period.Day, n int64) Row {
	return Row{
		Op: op, MaxCallers: 1, Trials: 1,
		Ours: func(c *Caller) any {
			return mapped(must(site.Top(c, day.Span(), int(n))).Pages, func(page uv.PageStats) int64 { return page.Views })
		},
		Peers: []Side{{Name: "recipe", Call: func(c *Caller) any {
			top, days := must(e.Redis.ZRevRangeWithScores(c, viewsKey(day.String()), 0, n-1).Result()), dayNames(day.Span())
			send(c, e.Redis, generate(len(top), func(i int) []string { return countVisitors(days, fmt.Sprint(top[i].Member)) }))
			return generate(len(top), func(i int) int64 { return int64(top[i].Score) })
		}}},
	}
}

func randomVisits(e *Env, pages, visitors []string, at time.Time, n int) []uv.Visit {
	return generate(n, func(int) uv.Visit {
		return uv.Visit{Page: pages[e.Rand.IntN(len(pages))], Visitor: visitors[e.Rand.IntN(len(visitors))], At: at}
	})
}

func uvReports(e *Env) {
	pageCount, perDay := e.Pick(30, 500), e.Pick(500, 10_000)
	pages, visitors := byZipf(numbered("/page/", pageCount)), numbered("user", 10*perDay)
	// store uses Hit, because on a Cluster hits spread the site over the shards and a load does not.
	store := func(site *uv.Counter, bucket string, at time.Time, n int) {
		visits := randomVisits(e, pages, visitors, at, n)
		inParallel(concurrent, n, func(i int) { check(site.Hit(e.Ctx, visits[i])) })
		storeByHand(e, bucket, visits)
	}
	last := period.Date(2024, 12, 31)
	day, week, last30, month := last.Span(), period.Span{First: last - 6, Last: last}, period.Span{First: last - 29, Last: last}, last.Month()
	site, whole, some := openSite(e, uv.Config{}), []string{""}, numbered("/page/", min(20, pageCount))
	onLastDay := must(uv.Open(e.Ctx, must(redisx.New(e.Redis, redisx.Config{Now: func() time.Time { return last.Start(nil) }})), "site", uv.Config{}))
	count := func(site *uv.Counter, span period.Span, page ...string) func(*Caller) []uv.Stats {
		return func(c *Caller) []uv.Stats { return []uv.Stats{must(site.Count(c, span, page...))} }
	}
	oneByOne := func(buckets []string) [][]string { return slices.Collect(slices.Chunk(buckets, 1)) }
	pageDay := statsRow(e, "Count, a page's day", countPages(pages[:1], dayNames(day)), count(site, day, pages[0]))
	pageDay.MaxCallers = 0
	e.Run(Table{Size: fmt.Sprintf("%s hits and %s pages a day", short(perDay), short(pageCount)), Setup: func() {
		for d := range month.Days() {
			store(site, d.String(), d.Start(nil), perDay)
		}
	}, Rows: []Row{
		pageDay,
		statsRow(e, "Count, the site today", countPages(whole, dayNames(day)), count(onLastDay, day)),
		statsRow(e, "Count, the site's 30 days", countPages(whole, dayNames(last30)), count(site, last30)),
		statsRow(e, fmt.Sprintf("CountEach, %d pages' week", len(some)), countPages(some, dayNames(week)), func(c *Caller) []uv.Stats {
			return must(site.CountEach(c, week, some))
		}),
		statsRow(e, "Series, 31 days by day", countPages(whole, oneByOne(dayNames(month))...), func(c *Caller) []uv.Stats {
			return mapped(must(site.Series(c, month, period.Daily)), func(p uv.Point) uv.Stats { return p.Stats })
		}),
		topRow(e, "Top 10, a day", site, last, 10),
		e.timedOnce("SetKeepDays", func(ctx context.Context) error { return site.SetKeepDays(ctx, 30_000) }),
		e.timedOnce("DropPage", func(ctx context.Context) error { return site.DropPage(ctx, pages[0]) }),
		e.timedOnce("Drop", site.Drop),
	}})

	live := must(uv.Open(e.Ctx, e.Client, "live", uv.Config{Hours: true, Online: 10 * time.Minute}))
	minutes, hours := numbered("minute", 10), numbered("hour", 24)
	e.Run(Table{Size: short(perDay) + " hits", Setup: func() {
		for i, minute := range minutes {
			store(live, minute, time.Now().Add(-time.Duration(i)*40*time.Second), 30)
		}
		for i, hour := range hours {
			store(live, hour, visitDay.Start(nil).Add(time.Duration(i)*time.Hour), perDay/24)
		}
	}, Rows: []Row{
		statsRow(e, "Online", Cmds{countVisitors(minutes, "")}, func(c *Caller) []uv.Stats { return []uv.Stats{{Visitors: must(live.Online(c))}} }),
		statsRow(e, "Hours, a day", countPages(whole, oneByOne(hours)...), func(c *Caller) []uv.Stats {
			return mapped(must(live.Hours(c, visitDay.Span())), func(h uv.Hour) uv.Stats { return h.Stats })
		}),
	}})
}

// uvLarge ranks a day on which a few stories lead a great many pages that have one view each.
func uvLarge(e *Env) {
	site, n, at := openSite(e, uv.Config{}), e.Pick(1000, 120_000), visitDay.Start(nil)
	e.Run(Table{Size: short(n) + " pages a day", Setup: func() {
		articles := numbered("/article/", n)
		visits := append(randomVisits(e, byZipf(numbered("/page/", 30)), articles, at, 20_000),
			mapped(articles, func(page string) uv.Visit { return uv.Visit{Page: page, Visitor: "0", At: at} })...)
		must(site.Load(e.Ctx, "log", streamOf(visits)))
		storeByHand(e, visitDay.String(), visits)
	}, Rows: []Row{
		topRow(e, "Top 10, large day", site, visitDay, 10),
		topRow(e, "Top 100, large day, ends in a tie", site, visitDay, 100),
	}})
}

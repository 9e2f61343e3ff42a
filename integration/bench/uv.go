package main

import (
	"fmt"
	"iter"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

var visitDay = period.Date(2025, time.March, 10)

func numbered(prefix string, n int) []string {
	return generate(n, func(i int) string { return prefix + strconv.Itoa(i) })
}

// byZipf returns items to draw from. Each appears as often as Zipf's law has it visited.
func byZipf[T any](items []T) (repeated []T) {
	for i, item := range items {
		for range 4 * len(items) / (i + 1) {
			repeated = append(repeated, item)
		}
	}
	return repeated
}

func openSite(e *Env, cfg uv.Config) *uv.Counter { return must(uv.Open(e.Ctx, e.Client, "site", cfg)) }

// sameVisitors wants a count to equal that of a sketch, except on miniredis, whose own sketches hash differently.
func sameVisitors(e *Env, ours uv.Stats, key string) {
	theirs := must(e.Direct.PFCount(e.Ctx, key).Result())
	if e.On != "embedded" || math.Abs(float64(ours.Visitors-theirs)) > 2+0.05*float64(theirs) {
		agree("the visitors in "+key, ours.Visitors, theirs)
	}
}

func uvHit(e *Env) {
	n := e.Pick(100, 10_000)
	pages, visitors := byZipf(numbered("/page/", n)), numbered("user", 1_000_000)
	// The recipe keeps a sketch and the views for the page and for the site, and sets no TTL. Each
	// side has keys of its own, or the later ones would find the sketches already dense.
	recipe := func(c *Caller, side string) Cmds {
		page, visitor := oneOf(c, pages), oneOf(c, visitors)
		return Cmds{{"pfadd", "uv:" + side + ":" + page, visitor}, {"pfadd", "uv:" + side, visitor}, {"zincrby", "top:" + side, "1", page}, {"incr", "pv:" + side}}
	}
	clients := e.autoClients(e.site.addrs...)
	names := numbered("auto", len(clients))
	peers := append([]Side{recipeSide("recipe", e.Redis, func(c *Caller) Cmds { return recipe(c, "recipe") }, nil)},
		autoSides("auto-pipelined", clients, func(c *Caller, client int) { clients[client](c, recipe(c, names[client])) })...)

	for i, op := range []string{"Hit", "Hit, with KeepDays"} {
		e.Flush()
		site := openSite(e, uv.Config{KeepDays: 400 * i})
		days := period.Span{First: site.Today(), Last: site.Today() + 1} // The run may pass midnight.
		var hits atomic.Int64
		e.Run(Table{Size: short(n) + " pages", Rows: []Row{{
			Op: op, Trials: 300, Peers: peers,
			Ours: func(c *Caller) any {
				hits.Add(1)
				return noAnswer(site.Hit(c, uv.Visit{Page: oneOf(c, pages), Visitor: oneOf(c, visitors)}))
			},
			Check: func(c *Caller) { sameVisitors(e, must(site.Count(c, days)), "uv:recipe") },
		}}})
		agree("the views of all rounds", must(site.Count(e.Ctx, days)).Views, hits.Load())
	}
}

// visitLog returns visits that are made beforehand, with their ids side by side in memory as in a file.
func visitLog(e *Env, hits, pageCount int) iter.Seq2[uv.Visit, error] {
	const idLen = 12
	pages, popular := numbered("/page/", pageCount), byZipf(generate(pageCount, func(i int) int32 { return int32(i) }))
	picks, ids := generate(hits, func(int) int32 { return popular[e.Rand.IntN(len(popular))] }), make([]byte, 0, hits*idLen)
	for range hits {
		ids = strconv.AppendInt(append(ids, "user"...), 10_000_000+e.Rand.Int64N(int64(hits/5)), 10)
	}
	visitors, noon := string(ids), visitDay.Start(nil).Add(12*time.Hour).Unix()
	return func(yield func(uv.Visit, error) bool) {
		for i, pick := range picks {
			if !yield(uv.Visit{Page: pages[pick], Visitor: visitors[i*idLen:][:idLen], At: time.Unix(noon+int64(i/4096), 0)}, nil) {
				return
			}
		}
	}
}

// The recipe's keys share a hash tag, without which a Cluster could not join them. The whole site is the page "".
func sketchKey(bucket, page string) string { return "{hand}:uv:" + bucket + ":" + page }
func viewsKey(bucket string) string        { return "{hand}:top:" + bucket }

// addVisits is the recipe for a load. It groups visitors by page, and sends them in thousands.
func addVisits(e *Env, rdb redis.UniversalClient, log iter.Seq2[uv.Visit, error], sketch func(page string) string, views string) {
	pipe, waiting := rdb.Pipeline(), 0
	queue := func(page string, visitors []any) {
		pipe.ZIncrBy(e.Ctx, views, float64(len(visitors)), page)
		pipe.PFAdd(e.Ctx, sketch(page), visitors...)
		waiting += len(visitors)
		if waiting >= 50_000 {
			must(pipe.Exec(e.Ctx))
			waiting = 0
		}
	}
	add := func(page string, visitors []any, visitor any) []any {
		if len(visitors) == 1000 {
			queue(page, visitors)
			visitors = visitors[:0]
		}
		return append(visitors, visitor)
	}
	var site []any
	byPage := map[string][]any{}
	for v, err := range log {
		check(err)
		var visitor any = v.Visitor
		site, byPage[v.Page] = add("", site, visitor), add(v.Page, byPage[v.Page], visitor)
	}
	byPage[""] = site
	for page, visitors := range byPage {
		queue(page, visitors)
	}
	must(pipe.Exec(e.Ctx))
}

func uvLoad(e *Env) {
	hits := e.Pick(100_000, 10_000_000)
	partHits := min(hits, max(hits/10, 200_000)) // The peer is timed on a part, with as many hits to a page as in the whole.
	sketch := func(page string) string { return "uv:day:" + page }
	row := func(op string, pages int) Row {
		var site *uv.Counter
		var log, part iter.Seq2[uv.Visit, error]
		return Row{
			Op: op, Size: fmt.Sprintf("%s hits, %s pages", short(hits), short(pages)), Items: hits,
			Needs:  func() { log, part = visitLog(e, hits, pages), visitLog(e, partHits, max(1, pages/(hits/partHits))) },
			Before: func() { e.Flush(); site = openSite(e, uv.Config{}) },
			Ours:   func(c *Caller) any { must(site.Load(c, "log", log)); return nil },
			Peers: []Side{{Name: "PFADD in thousands", Before: e.Flush, Items: partHits, Call: func(*Caller) any {
				addVisits(e, e.Redis, part, sketch, "top:day")
				return nil
			}}},
			Check: func(c *Caller) {
				site = openSite(e, uv.Config{})
				must(site.Load(c, "part", part))
				for page, ours := range map[string]uv.Stats{"": must(site.Count(c, visitDay.Span())), "/page/0": must(site.Count(c, visitDay.Span(), "/page/0"))} {
					sameVisitors(e, ours, sketch(page))
					agree("the views", ours.Views, int64(must(e.Direct.ZScore(c, "top:day", page).Result())))
				}
			},
		}
	}
	e.Run(Table{Rows: []Row{row("Load, one page", 1), row("Load, Zipf pages", e.Pick(100, 10_000))}})
}

package main

import (
	"context"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

func init() {
	register("uv/hit", uvHit)
	register("uv/load", uvLoad)
	register("uv/error", uvError)
	register("uv/memory", uvMemory)
}

var (
	uvDay  = period.Date(2025, time.March, 10)
	uvNoon = uvDay.Start(nil).Add(12 * time.Hour)
)

// uvTraffic draws visits: pages by Zipf's law or evenly, and visitors evenly.
type uvTraffic struct {
	pages, visitors []string
	picks           []int32 // each page appears as often as it is visited
}

func uvNames(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func uvNewTraffic(pages, visitors int, zipf bool) *uvTraffic {
	t := &uvTraffic{pages: uvNames("/page/", pages), visitors: uvNames("user", visitors)}
	for i := range pages {
		weight := 1
		if zipf {
			weight = 4 * pages / (i + 1)
		}
		for range weight {
			t.picks = append(t.picks, int32(i))
		}
	}
	return t
}

func (t *uvTraffic) draw(r *rand.Rand) (page, visitor string) {
	return t.pages[t.picks[r.IntN(len(t.picks))]], t.visitors[r.IntN(len(t.visitors))]
}

// uvRecipe is the usual way by hand: a sketch for the page and one for the site,
// a sorted set of the pages' views, and the site's views.
func uvRecipe(bucket, page, visitor string) [][]string {
	return [][]string{
		{"pfadd", "uv:" + bucket + ":" + page, visitor}, {"pfadd", "uv:" + bucket, visitor},
		{"zincrby", "top:" + bucket, "1", page}, {"incr", "pv:" + bucket},
	}
}

func uvHit(e *Env) {
	traffic := uvNewTraffic(e.Pick(100, 10_000, 100_000), 1_000_000, true)
	site := must(uv.Open(e.Ctx, e.Client, "site", uv.Config{}))
	var hits atomic.Int64
	sides := []Side{{Name: "Tallybit", Call: func(ctx context.Context, r *rand.Rand) error {
		page, visitor := traffic.draw(r)
		hits.Add(1)
		return site.Hit(ctx, uv.Visit{Page: page, Visitor: visitor, At: uvNoon})
	}}}
	// Each side has keys of its own, or the later ones would find the sketches already dense.
	job := func(name string) func(*rand.Rand) [][]string {
		return func(r *rand.Rand) [][]string {
			page, visitor := traffic.draw(r)
			return uvRecipe(name, page, visitor)
		}
	}
	sides = append(sides, e.Recipe(job("recipe")))
	for i := range e.AutoPipelined(nil) {
		sides = append(sides, e.AutoPipelined(job("auto" + strconv.Itoa(i)))[i])
	}
	e.CompareCalls(Row{Op: "Hit", Size: short(float64(len(traffic.pages))) + " pages", Sides: sides})
	agree("views", must(site.Count(e.Ctx, uvDay.Span())).Views, hits.Load())

	recipe, fresh := e.Recipe(job("x")), must(uv.Open(e.Ctx, e.Client, "fresh", uv.Config{}))
	ours, theirs := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(1, 1))
	for range 300 {
		page, visitor := traffic.draw(ours)
		check(fresh.Hit(e.Ctx, uv.Visit{Page: page, Visitor: visitor, At: uvNoon}))
		check(recipe.Call(e.Ctx, theirs))
	}
	uvAgree(e, "visitors", must(fresh.Count(e.Ctx, uvDay.Span())).Visitors, must(e.Setup.PFCount(e.Ctx, "uv:x").Result()))
}

// uvAgree wants equal counts, except from miniredis, whose own sketches hash differently.
func uvAgree(e *Env, what string, ours, theirs int64) {
	if e.On != "embedded" || math.Abs(float64(ours-theirs)) > 2+0.05*float64(theirs) {
		agree(what, ours, theirs)
	}
}

// uvLog is visits made beforehand, with their ids side by side in memory as in a file.
type uvLog struct {
	pages    []string
	page     []int32
	visitors string
}

const uvIDLen = 12

func uvNewLog(e *Env, hits, pages int, zipf bool) *uvLog {
	traffic := uvNewTraffic(pages, 0, zipf)
	log, ids := &uvLog{pages: traffic.pages, page: make([]int32, hits)}, make([]byte, 0, hits*uvIDLen)
	for i := range hits {
		log.page[i] = traffic.picks[e.Rand.IntN(len(traffic.picks))]
		ids = strconv.AppendInt(append(ids, "user"...), 10_000_000+e.Rand.Int64N(int64(hits/5)), 10)
	}
	log.visitors = string(ids)
	return log
}

func (l *uvLog) visits(n int) iter.Seq2[uv.Visit, error] {
	noon := uvNoon.Unix()
	return func(yield func(uv.Visit, error) bool) {
		for i, page := range l.page[:n] {
			at := time.Unix(noon+int64(i/4096), 0)
			if !yield(uv.Visit{Page: l.pages[page], Visitor: l.visitors[i*uvIDLen:][:uvIDLen], At: at}, nil) {
				return
			}
		}
	}
}

// pfadd groups the first n visits by page and sends them in thousands.
func (l *uvLog) pfadd(ctx context.Context, rdb redis.UniversalClient, n int) error {
	pipe, waiting := rdb.Pipeline(), 0
	send := func(key string, visitors []any) {
		pipe.PFAdd(ctx, key, visitors...)
		if waiting += len(visitors); waiting >= 50_000 {
			must(pipe.Exec(ctx))
			waiting = 0
		}
	}
	sendPage := func(page string, visitors []any) {
		pipe.ZIncrBy(ctx, "top:day", float64(len(visitors)), page)
		send("uv:day:"+page, visitors)
	}
	var all []any
	byPage := map[string][]any{}
	for v, err := range l.visits(n) {
		check(err)
		var visitor any = v.Visitor
		if all = append(all, visitor); len(all) == 1000 {
			send("uv:day", all)
			all = all[:0]
		}
		visitors := byPage[v.Page]
		if visitors = append(visitors, visitor); len(visitors) == 1000 {
			sendPage(v.Page, visitors)
			visitors = visitors[:0]
		}
		byPage[v.Page] = visitors
	}
	for page, visitors := range byPage {
		if len(visitors) > 0 {
			sendPage(page, visitors)
		}
	}
	if len(all) > 0 {
		send("uv:day", all)
	}
	pipe.IncrBy(ctx, "pv:day", int64(n))
	_, err := pipe.Exec(ctx)
	return err
}

func uvLoad(e *Env) {
	many, pages := e.Pick(100_000, 10_000_000, 20_000_000), e.Pick(1000, 100_000, 200_000)
	for _, shape := range []struct {
		op          string
		hits, pages int
		zipf, again bool
	}{
		{"Load, one page", e.Pick(100_000, 10_000_000, 100_000_000), 1, false, false},
		{"Load, Zipf pages", many, pages / 10, true, false},
		{"Load, even pages", many, pages, false, false},
		{"Load, Zipf pages, day begun", many / 10, pages / 10, true, true},
	} {
		if e.On == "embedded" {
			shape.hits, shape.pages = shape.hits/10, max(1, shape.pages/10)
		}
		// The peer is timed on a part, with as many hits to a page as in the whole.
		hits := shape.hits
		part := min(hits, max(hits/10, 200_000))
		var (
			site *uv.Counter
			log  = uvNewLog(e, hits, shape.pages, shape.zipf)
			peer = uvNewLog(e, part, max(1, shape.pages/(hits/part)), shape.zipf)
		)
		reset := func() {
			e.Flush()
			site = must(uv.Open(e.Ctx, e.Client, "site", uv.Config{MaxPages: uv.Unlimited}))
			if shape.again {
				must(site.Load(e.Ctx, "earlier", func(yield func(uv.Visit, error) bool) {
					for v, err := range log.visits(hits) {
						if !yield(uv.Visit{Page: v.Page, Visitor: v.Visitor[1:], At: v.At}, err) {
							return
						}
					}
				}))
			}
		}
		ours := func(log *uvLog, n int) error {
			_, err := site.Load(e.Ctx, "log", log.visits(n))
			return err
		}
		e.Compare(Row{Op: shape.op, Size: fmt.Sprintf("%s hits, %s pages", short(float64(hits)), short(float64(shape.pages))), Items: hits, Sides: []Side{
			{Name: "Tallybit", Before: reset, Call: func(context.Context, *rand.Rand) error { return ours(log, hits) }},
			{Name: "PFADD in thousands", Before: e.Flush, Items: part, Call: func(ctx context.Context, _ *rand.Rand) error { return peer.pfadd(ctx, e.Redis, part) }},
		}})

		n, page := min(part, 50_000), peer.pages[peer.page[0]]
		e.Flush()
		site = must(uv.Open(e.Ctx, e.Client, "site", uv.Config{MaxPages: uv.Unlimited}))
		check(ours(peer, n))
		check(peer.pfadd(e.Ctx, e.Setup, n))
		all, first := must(site.Count(e.Ctx, uvDay.Span())), must(site.Count(e.Ctx, uvDay.Span(), page))
		uvAgree(e, "visitors", all.Visitors, must(e.Setup.PFCount(e.Ctx, "uv:day").Result()))
		uvAgree(e, "visitors of a page", first.Visitors, must(e.Setup.PFCount(e.Ctx, "uv:day:"+page).Result()))
		agree("views of a page", float64(first.Views), must(e.Setup.ZScore(e.Ctx, "top:day", page).Result()))
	}
}

// uvCrowd has n visitors, numbered from first, see each page once.
func uvCrowd(pages []string, first int64, n int) iter.Seq2[uv.Visit, error] {
	return func(yield func(uv.Visit, error) bool) {
		for i := range len(pages) * n {
			if !yield(uv.Visit{Page: pages[i/n], Visitor: strconv.FormatInt(first+int64(i%n), 10), At: uvNoon}, nil) {
				return
			}
		}
	}
}

func uvError(e *Env) {
	most, worst, worstAt := e.Pick(100_000, 10_000_000, 100_000_000), 0.0, 0
	site, base := must(uv.Open(e.Ctx, e.Client, "site", uv.Config{})), e.Rand.Int64N(1<<60)
	for n := 10; n <= most; n *= 10 {
		page := strconv.Itoa(n)
		must(site.Load(e.Ctx, page, uvCrowd([]string{page}, base, n)))
		s := must(site.Count(e.Ctx, uvDay.Span(), page))
		if off := math.Abs(float64(s.Visitors-int64(n))) / s.StdErr; off >= worst {
			worst, worstAt = off, n
		}
	}
	e.Figure("Count, worst error", "10 to "+short(float64(most))+" visitors", fmt.Sprintf("%.2f standard errors, at %s", worst, short(float64(worstAt))), "")
}

func uvMemory(e *Env) {
	if e.On == "embedded" {
		return
	}
	pages := uvNames("/page/", e.Pick(100, 10_000, 100_000))
	for _, visitors := range []int{1, 100, 1000, 3000} {
		pages := pages[:len(pages)/(1+visitors/300)]
		e.Flush()
		must(must(uv.Open(e.Ctx, e.Client, "site", uv.Config{})).Load(e.Ctx, "log", uvCrowd(pages, 0, visitors)))
		e.Figure("bytes a page and day", fmt.Sprintf("%s pages of %d visitors", short(float64(len(pages))), visitors), fmt.Sprint(e.Bytes("tb:*")/int64(len(pages))), "")
	}
}

package uv

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Ranking is the most viewed pages.
type Ranking struct {
	// Pages is ordered by views, and then by page.
	Pages []PageStats
	// Capped says that some visits went to "other", so a page may be missing or too low.
	Capped bool
}

// PageStats is the traffic of one page.
type PageStats struct {
	Page string
	Stats
}

func byViews(a, b PageStats) int {
	return cmp.Or(cmp.Compare(b.Views, a.Views), strings.Compare(a.Page, b.Page))
}

// Top returns the n pages with the most views over span. It is exact. It reads each
// day's leading pages, and the views of all pages only if those leave the order in doubt.
func (c *Counter) Top(ctx context.Context, span period.Span, n int) (top Ranking, err error) {
	defer c.explain(&err, "top")
	if n < 1 {
		return Ranking{}, redisx.Errorf(redisx.ErrInvalid, "the number of pages is %d; it must be at least 1", n)
	}
	var pages []string
	stats, err := c.report(ctx, query{span: span, perDay: len(c.shards), months: true}, func(r *reader, _ []target) {
		pages, top.Capped = r.contenders(span, n)
		for _, page := range pages {
			r.result(span, []target{c.targetOf(page)})
		}
	})
	if err != nil {
		return Ranking{}, err
	}
	for i, page := range pages {
		top.Pages = append(top.Pages, PageStats{page, stats[i]})
	}
	slices.SortFunc(top.Pages, byViews)
	top.Pages = top.Pages[:min(n, len(pages))]
	return top, nil
}

// table holds views by label.
type table map[string]int64

func (t table) add(label string, views int64) { t[label] += views }

// highest returns the first n pages, with their views alone.
func (t table) highest(n int) []PageStats {
	var pages []PageStats
	var least int64 // Fewer views than this are out already.
	cut := func() {
		if slices.SortFunc(pages, byViews); len(pages) >= n {
			pages, least = pages[:n], pages[n-1].Views
		}
	}
	for label, v := range t {
		if page, ok := strings.CutPrefix(label, pageMark); ok && v >= least {
			if pages = append(pages, PageStats{Page: page, Stats: Stats{Views: v}}); len(pages)/2 > n {
				cut()
			}
		}
	}
	cut()
	return pages
}

// contenders returns a few pages, among which are the first n, and whether any visit went to "other".
func (r *reader) contenders(span period.Span, n int) (pages []string, capped bool) {
	views, days := r.rolledUp(span)
	if len(days) > 0 && n <= maxLeaders {
		l := r.readLeaders(maps.Clone(views), days, 8+4*n/len(r.shards))
		if pages, ok := l.settle(n, r.shardOf); ok {
			return pages, l.views[otherLabel] > 0
		}
	}
	if r.err == nil {
		scan := r.newScanner(r.ctx)
		for shard := range r.shards {
			r.scanDays(scan, shard, days, views)
		}
		r.err = scan.drain()
	}
	for _, p := range views.highest(n) {
		pages = append(pages, p.Page)
	}
	return pages, views[otherLabel] > 0
}

// rolledUp returns the pages' views in the months of span that have rollups, and the other days.
func (r *reader) rolledUp(span period.Span) (views table, rest []period.Day) {
	views = table{}
	for _, p := range span.Periods(period.Monthly) {
		part := p.Intersect(span)
		if days := r.calendar.days(part); !r.rollsUp(part, days) {
			rest = append(rest, days...)
			continue
		}
		for shard := range r.shards {
			r.rollup(target{shard, rankingLabel}, part.First, views.merge, func() ([]byte, bool, error) {
				sum, scan := table{}, r.newScanner(r.ctx)
				r.scanDays(scan, shard, slices.Collect(part.Days()), sum)
				err := scan.drain()
				return sum.encode(), false, err
			})
		}
	}
	if len(r.steps) > 0 {
		_ = r.flush() // The error stays in r.err.
	}
	return views, rest
}

func (c *Counter) scanDays(scan *scanner, shard int, days []period.Day, into table) {
	for _, day := range days {
		scan.table(c.tableKey(shard, dayBucket(day)), into.add)
	}
}

package uv

import (
	"cmp"
	"context"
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

// Top returns the n pages with the most views over span. It is exact, and reads
// the views of every page that has any.
func (c *Counter) Top(ctx context.Context, span period.Span, n int) (top Ranking, err error) {
	defer c.explain(&err, "top")
	if n < 1 {
		return Ranking{}, redisx.Errorf(redisx.ErrInvalid, "the number of pages is %d; it must be at least 1", n)
	}
	if err := redisx.CheckSpan(span); err != nil {
		return Ranking{}, err
	}
	cal, err := c.calendar(ctx)
	if err != nil {
		return Ranking{}, err
	}
	if err := c.keep.Check(span.First); err != nil {
		return Ranking{}, err
	}
	r := c.newReader(ctx, cal)
	views, err := r.allViews(span)
	if err != nil {
		return Ranking{}, err
	}
	top = Ranking{Pages: highest(views, n), Capped: views[otherLabel] > 0}
	for _, p := range top.Pages {
		r.result(span, []target{c.targetOf(p.Page)})
	}
	if err := r.finish(); err != nil {
		return Ranking{}, err
	}
	for i, s := range r.results {
		s.Views = top.Pages[i].Views // Those that it was ranked by, though hits may have come since.
		top.Pages[i].Stats = s
	}
	return top, nil
}

// highest returns the first n pages, with their views alone.
func highest(views table, n int) []PageStats {
	var pages []PageStats
	var least int64 // Fewer views than this are out already.
	cut := func() {
		slices.SortFunc(pages, func(a, b PageStats) int {
			return cmp.Or(cmp.Compare(b.Views, a.Views), strings.Compare(a.Page, b.Page))
		})
		if len(pages) >= n {
			pages, least = pages[:n], pages[n-1].Views
		}
	}
	for label, v := range views {
		if page, ok := strings.CutPrefix(label, pageMark); ok && v >= least {
			if pages = append(pages, PageStats{Page: strings.Clone(page), Stats: Stats{Views: v}}); len(pages)/2 > n {
				cut()
			}
		}
	}
	cut()
	return pages
}

// table holds views by label.
type table map[string]int64

func (t table) add(label string, views int64) { t[label] += views }

// allViews sums the tables of all shards over span.
func (r *reader) allViews(span period.Span) (table, error) {
	views, scan := table{}, r.newScanner(r.ctx)
	for _, p := range span.Periods(period.Monthly) {
		part := p.Intersect(span)
		days := r.calendar.days(part)
		for shard := range r.shards {
			if !r.rollsUp(part, days) {
				r.scanDays(scan, shard, days, views)
				continue
			}
			r.rollup(target{shard, rankingLabel}, part.First, views.merge, func() ([]byte, error) {
				sum, scan := table{}, r.newScanner(r.ctx)
				r.scanDays(scan, shard, slices.Collect(part.Days()), sum)
				err := scan.drain()
				return sum.encode(), err
			})
		}
	}
	return views, cmp.Or(scan.drain(), r.flush())
}

func (c *Counter) scanDays(scan *scanner, shard int, days []period.Day, into table) {
	for _, day := range days {
		scan.table(c.tableKey(shard, dayBucket(day)), into.add)
	}
}

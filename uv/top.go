package uv

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// scanStep keeps one HSCAN near a millisecond.
const scanStep = 1000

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
	if err := c.layout.Check(ctx); err != nil {
		return Ranking{}, err
	}
	buckets, err := c.cover(span)
	if err != nil {
		return Ranking{}, err
	}
	if top, err = c.rank(ctx, buckets); err != nil {
		return Ranking{}, err
	}
	top.Pages = slices.Clone(top.Pages[:min(n, len(top.Pages))])
	stats, err := c.report(ctx, func(r *reader) error {
		for _, p := range top.Pages {
			r.result(buckets, selection{{c.shardOf(p.Page), []string{pageMark + p.Page}}})
		}
		return nil
	})
	if err != nil {
		return Ranking{}, err
	}
	for i, s := range stats {
		s.Views = top.Pages[i].Views // Those that it was ranked by, though hits may have come since.
		top.Pages[i].Stats = s
	}
	return top, nil
}

// rank returns all pages, with their views alone.
func (c *Counter) rank(ctx context.Context, buckets []bucket) (Ranking, error) {
	type place struct{ index, bucket int }
	var all Ranking
	places := map[string]place{}
	for i, b := range buckets {
		err := c.scanTables(ctx, b, func(_ int, label string, views int64) {
			all.Capped = all.Capped || label == otherLabel
			page, ok := strings.CutPrefix(label, pageMark)
			if !ok {
				return
			}
			p, known := places[page]
			if !known {
				p.index, all.Pages = len(all.Pages), append(all.Pages, PageStats{Page: page})
			} else if p.bucket == i {
				return // HSCAN may repeat a field.
			}
			all.Pages[p.index].Views += views
			places[page] = place{p.index, i}
		})
		if err != nil {
			return Ranking{}, err
		}
	}
	slices.SortFunc(all.Pages, func(a, b PageStats) int {
		if a.Views != b.Views {
			return cmp.Compare(b.Views, a.Views)
		}
		return strings.Compare(a.Page, b.Page)
	})
	return all, nil
}

// scanTables visits each field of a bucket's tables, at least once.
func (c *Counter) scanTables(ctx context.Context, b bucket, visit func(shard int, field string, value int64)) error {
	cursors := map[int]uint64{}
	for shard := range c.shards {
		cursors[shard] = 0
	}
	for len(cursors) > 0 {
		var batch redisx.Batch
		cmds := map[int]*redis.ScanCmd{}
		for shard, cursor := range cursors {
			key := c.tableKey(shard, b)
			cmds[shard] = redis.NewScanCmd(ctx, nil, "hscan", key, cursor, "count", scanStep)
			batch.Add(redisx.Read, key, cmds[shard])
		}
		if err := c.client.Bulk(ctx, &batch); err != nil {
			return err
		}
		for shard, cmd := range cmds {
			pairs, cursor := cmd.Val()
			if cursors[shard] = cursor; cursor == 0 {
				delete(cursors, shard)
			}
			key := c.tableKey(shard, b)
			for i := 1; i < len(pairs); i += 2 {
				value, err := parseViews(key, pairs[i])
				if err != nil {
					return err
				}
				visit(shard, pairs[i-1], value)
			}
		}
	}
	return nil
}

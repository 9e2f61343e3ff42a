package uv

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv/internal/ranking"
)

// maxLeaders is the most pages in a month's rollup, and in one ZREVRANGE, which then takes about a millisecond.
const maxLeaders = 1000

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

// Top returns the n pages with the most views over span. It is exact. It reads each
// day's leading pages, and the views of all pages only if those leave the order unknown.
func (c *Counter) Top(ctx context.Context, span period.Span, n int) (_ Ranking, err error) {
	ctx, call := c.client.Begin(ctx, "uv.Top", c.name)
	defer call.End(&err)
	if n < 1 {
		return Ranking{}, redisx.Errorf(redisx.ErrInvalid, "the number of pages is %d; it must be at least 1", n)
	}
	n = min(n, 1<<28) // No ranking is that long, and multiples of it fit an int.
	return read(ctx, c, span, func(r *reader) (Ranking, error) { return r.top(span, n) })
}

func (r *reader) top(span period.Span, n int) (Ranking, error) {
	pages, capped, err := r.contenders(span, n)
	if err != nil {
		return Ranking{}, err
	}
	stats, err := r.countEach(span, pages)
	if err != nil {
		return Ranking{}, err
	}
	var all []PageStats
	for i, page := range pages {
		all = append(all, PageStats{Page: page, Stats: stats[i]})
	}
	slices.SortFunc(all, func(a, b PageStats) int {
		return ranking.Compare(ranking.Page{Name: a.Page, Views: a.Views}, ranking.Page{Name: b.Page, Views: b.Views})
	})
	return Ranking{Pages: all[:min(n, len(all))], Capped: capped}, nil
}

// contenders returns a few pages, among which are the first n, and whether any visit went to "other".
//
// The leaders usually settle that. For a day of a million pages, they take 0.4 ms and a scan 1.5 s.
func (r *reader) contenders(span period.Span, n int) (pages []string, capped bool, err error) {
	shards := len(r.counter.shards)
	if span.Len()*shards > fewTables {
		if err := r.readCalendar(); err != nil {
			return nil, false, err
		}
	}
	days, wholeMonths := r.splitByRollups(span)
	months, err := r.rankMonths(wholeMonths)
	if err != nil {
		return nil, false, err
	}
	// Begin with a few times a shard's share of the n pages, and read further down while that may help.
	for depth, hasMore := 8+4*n/shards, true; hasMore && depth <= maxLeaders; depth *= 8 {
		heads := make([]ranking.Head, shards)
		hasMore = false
		for _, m := range months {
			heads[m.shard].Add(m.head)
		}
		for shard := range heads {
			for _, day := range days {
				r.addLeaders(&heads[shard], shard, day, depth, func() { hasMore = true })
			}
		}
		if err := r.pipe.Flush(); err != nil {
			return nil, false, err
		}
		pages, settled := ranking.Contenders(heads, n)
		if settled && len(pages) <= 3*n+depth {
			return pages, slices.ContainsFunc(heads, func(h ranking.Head) bool { return h.Capped }), nil
		}
	}
	return r.scanForTop(months, days, n)
}

// addLeaders adds the first depth leaders of a shard's day to head, and calls cutShort if there may be more.
func (r *reader) addLeaders(head *ranking.Head, shard int, day period.Day, depth int, cutShort func()) {
	key := leadersKey(r.counter.dayTableKey(shard, day))
	cmd := redis.NewZSliceCmd(r.ctx, "zrevrange", key, 0, depth-1, "withscores")
	r.batchFor(shard).Add(conn.Read, key, cmd)
	r.pipe.Batch().AddWork(depth / 16)
	r.pipe.Then(func() error {
		var leaders []ranking.Page
		for _, entry := range cmd.Val() {
			label, _ := entry.Member.(string)
			if label == otherLabel {
				head.Capped = true
			} else {
				leaders = append(leaders, ranking.Page{Name: label[len(pagePrefix):], Views: int64(entry.Score)})
			}
		}
		var floor int64
		if len(cmd.Val()) == depth {
			floor = leaders[len(leaders)-1].Views
			cutShort()
		}
		head.AddLeaders(leaders, floor, leaderStep-1)
		return nil
	})
}

// addTable adds all the pages of a day's table to head.
func addTable(head *ranking.Head, views map[string]int64) {
	for label, n := range views {
		if page, isPage := strings.CutPrefix(label, pagePrefix); isPage {
			head.AddExact(ranking.Page{Name: page, Views: n})
		}
	}
	head.Capped = head.Capped || views[otherLabel] > 0
}

// scanForTop returns the first n pages from the views of all. A page is in only one
// shard, so it keeps just the first n of a shard when it goes on to the next.
func (r *reader) scanForTop(months []monthRanking, days []period.Day, n int) (pages []string, capped bool, err error) {
	heads := make([]ranking.Head, len(r.counter.shards))
	var tables []table
	for shard := range heads {
		tables = append(tables, r.counter.dayTables(shard, days)...)
	}
	for _, m := range months {
		if m.head.Exact() {
			heads[m.shard].Add(m.head)
		} else {
			tables = append(tables, r.counter.dayTables(m.shard, r.days(m.month))...)
		}
	}
	slices.SortFunc(tables, func(a, b table) int { return cmp.Compare(a.shard, b.shard) })

	var first []ranking.Page
	finished := 0 // The shards before this one have been ranked.
	finishShardsBefore := func(end int) {
		for ; finished < end; finished++ {
			first = ranking.First(append(first, heads[finished].Pages()...), n)
			capped = capped || heads[finished].Capped
			heads[finished] = ranking.Head{}
		}
	}
	err = r.readTables(tables, func(t table, views map[string]int64) {
		finishShardsBefore(t.shard)
		addTable(&heads[t.shard], views)
	})
	finishShardsBefore(len(heads))
	for _, p := range first {
		pages = append(pages, p.Name)
	}
	return pages, capped, err
}

// monthRanking is the leading pages of a shard's month.
type monthRanking struct {
	shard int
	month period.Span
	head  *ranking.Head
}

// rankMonths returns a ranking for each shard and month, from its rollup or else from its days.
func (r *reader) rankMonths(months []period.Span) (rankings []monthRanking, err error) {
	var rollups []*rollup
	for shard := range r.counter.shards {
		for _, month := range months {
			rollups = append(rollups, &rollup{target: target{shard: shard, label: rankingLabel}, month: month, use: func(value string) error {
				head, err := ranking.Decode(value)
				rankings = append(rankings, monthRanking{shard: shard, month: month, head: head})
				return err
			}})
		}
	}
	err = r.useRollups(rollups, r.rebuildRanking)
	return rankings, err
}

// rebuildRanking makes the ranking of a shard's month. It reads small tables whole, and the leaders of large ones.
func (r *reader) rebuildRanking(ru *rollup) error {
	var (
		head  ranking.Head
		small []table
		shard = ru.target.shard
	)
	for day := range ru.month.Days() {
		key := r.counter.dayTableKey(shard, day)
		cmd := r.batchFor(shard).Read("hlen", key)
		r.pipe.Then(func() error {
			length, err := cmd.Int()
			if length > maxLeaders {
				r.addLeaders(&head, shard, day, maxLeaders, func() {})
			} else if length > 0 {
				small = append(small, table{shard: shard, day: day, key: key})
			}
			return err
		})
	}
	if err := r.pipe.Flush(); err != nil {
		return err
	}
	if err := r.readTables(small, func(_ table, views map[string]int64) { addTable(&head, views) }); err != nil {
		return err
	}
	head.Trim(maxLeaders)
	value := string(head.Encode())
	r.storeRollup(ru, value)
	return ru.use(value)
}

package uv

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv/internal/hll"
	"github.com/tallybit/tallybit/uv/internal/tally"
)

// Visit is one view of a page.
type Visit struct {
	// Page is any label of up to MaxPageLen bytes, such as a path. A visit with none counts for
	// the site alone. To count referrers or campaigns as well, open a counter for each.
	Page string
	// Visitor is any id but the empty one. It never leaves the process.
	Visitor string
	// At is the time of the visit. For Hit, zero means now.
	At time.Time
}

func (v *Visit) check() error {
	switch {
	case v.Visitor == "":
		return redisx.Errorf(redisx.ErrInvalid, "the visit to %.40q has no visitor", v.Page)
	case len(v.Page) > MaxPageLen:
		return checkPages(v.Page)
	}
	return nil
}

func checkPages(pages ...string) error {
	for _, page := range pages {
		if page == "" || len(page) > MaxPageLen {
			return redisx.Errorf(redisx.ErrInvalid, "page %.40q has %d bytes; a page must have 1 to %d", page, len(page), MaxPageLen)
		}
	}
	return nil
}

// checkDay returns an error unless visits can be stored on day.
func (c *Counter) checkDay(day period.Day) error {
	if err := store.CheckSpan(day.Span()); err != nil {
		return err
	}
	return c.keep.Check(day)
}

// Hit counts a visit, for its page and for the site together, in one round
// trip. Visits may arrive late and in any order. A hit is never sent twice: if
// its reply is lost, the error is redisx.ErrUnknownOutcome.
func (c *Counter) Hit(ctx context.Context, v Visit) (err error) {
	ctx, call := c.client.Begin(ctx, "uv.Hit", c.name)
	defer call.End(&err)
	if err := v.check(); err != nil {
		return err
	}
	if err := c.layout.Recheck(ctx); err != nil {
		return err
	}
	if v.At.IsZero() {
		v.At = c.client.Now()
	}
	group := hitGroup{counter: c, stamp: c.stampOf(v.At), onlineTick: c.onlineTickOf(v.At)}
	if err := c.checkDay(group.stamp.Day); err != nil {
		return err
	}
	visitor := hll.EntryOf(v.Visitor)
	h := hit{shard: c.shardOf(v.Page), page: v.Page, element: visitor.Element()}
	if v.Page == "" {
		h.shard = visitor.Register() % len(c.shards) // Any shard will do, so these hits are spread too.
	}
	// The site's totals are in shard 0. Where a script must keep to one slot, they are
	// counted in the hit's own shard instead.
	return c.client.RetryCrossSlot(func(slotted bool) error {
		if slotted {
			if err := c.markSiteSharded(ctx); err != nil {
				return err
			}
			group.siteShard = h.shard
		}
		_, err := hitMerger.Do(ctx, c.client, string(c.shards[h.shard]), group, h)
		return err
	})
}

// markSiteSharded records in the layout that the site's totals may be in every shard, so
// that reports read them all. It sends nothing if the layout says so already.
func (c *Counter) markSiteSharded(ctx context.Context) error {
	if c.siteShards() == len(c.shards) {
		return nil
	}
	if err := c.startCalendars(ctx, 1, len(c.shards)); err != nil {
		return err
	}
	return c.layout.Set(ctx, store.Field{Name: siteShardedField, Want: "true"})
}

// hit is a visit, ready to be sent.
type hit struct {
	shard   int
	page    string
	element string // PFADD gets this in place of the visitor.
}

// hitGroup is what concurrent hits must have in common to share a run of lua/hit.lua.
type hitGroup struct {
	counter    *Counter
	stamp      tally.Stamp // This is the day, and the hour if the counter keeps hours.
	onlineTick int64       // This is the part of the online window that the hits fall in, or notOnline.
	siteShard  int         // This shard counts the hits for the site.
}

// hitMerger collects concurrent hits and calls planHits once for each group, which may be
// a single hit. The site and each page then cost one HINCRBY and one PFADD for all their
// hits. That makes them twice as fast as a conn.Op that counts one hit at a time.
// Max keeps a script near a millisecond.
var hitMerger = conn.Merger[hitGroup, hit, struct{}]{Writes: true, OneCommand: true, Max: 200, Plan: planHits}

// planHits adds one call of lua/hit.lua, with keys and arguments in the order in which that takes them.
func planHits(batch *conn.Batch, group hitGroup, calls []*conn.Call[hit, struct{}]) (finish func() error) {
	c, day, buckets := group.counter, group.stamp.Day, group.counter.bucketsAt(group.stamp)
	hits := sortedHits(calls)
	keys := make([]string, 0, 8+3*len(hits))
	args := make([]any, 0, 8+3*len(hits))

	// enterShard adds a shard's token and tables, and addSketches a label's sketches in that shard.
	var tables []string
	enterShard := func(shard int) {
		keys = append(keys, c.tokenKey(shard, day))
		for _, bucket := range buckets {
			keys = append(keys, c.tableKey(shard, bucket))
		}
		tables = keys[len(keys)-len(buckets):]
	}
	addSketches := func(label string) {
		for _, table := range tables {
			keys = append(keys, sketchKey(table, label))
		}
	}

	keys = append(keys, c.calendarKey(group.siteShard))
	enterShard(group.siteShard)
	addSketches(siteLabel)
	addSketches(otherLabel)
	var onlineTTL int64
	if group.onlineTick != notOnline {
		keys = append(keys, c.onlineKey(group.siteShard, group.onlineTick))
		onlineTTL = c.onlineTTL(group.onlineTick)
	}
	args = append(args, c.layout.Get(maxPagesField), int(day), c.keep.TTL(day), onlineTTL, len(buckets), len(hits))
	for _, h := range hits {
		args = append(args, h.element)
	}

	// Each turn takes all the hits of one page. Those with no page come last, and need nothing more.
	for shard := -1; len(hits) > 0 && hits[0].page != ""; {
		first, views := hits[0], 1
		for views < len(hits) && hits[views].page == first.page {
			views++
		}
		if first.shard != shard {
			shard = first.shard
			enterShard(shard)
			keys = append(keys, leadersKey(tables[0]))
			args = append(args, "shard")
		}
		label := pagePrefix + first.page
		addSketches(label)
		args = append(args, label, views)
		hits = hits[views:]
	}
	batch.Run(hitScripts[c.sketches], keys, args...)
	return nil
}

// sortedHits returns the hits by shard and page, and last those that have no page.
func sortedHits(calls []*conn.Call[hit, struct{}]) []*hit {
	hits := make([]*hit, len(calls))
	for i, call := range calls {
		hits[i] = &call.In
	}
	order := func(h *hit) int {
		if h.page == "" {
			return maxShards
		}
		return h.shard
	}
	slices.SortFunc(hits, func(a, b *hit) int {
		if order(a) != order(b) {
			return cmp.Compare(order(a), order(b))
		}
		return strings.Compare(a.page, b.page)
	})
	return hits
}

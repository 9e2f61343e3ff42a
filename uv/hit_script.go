package uv

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/uv/internal/tally"
)

// hit is a visit, ready to be sent.
type hit struct {
	shard   int
	page    string
	element string // PFADD gets this in place of the visitor's id, with the same effect. See hll.Entry.Element.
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

	// The site's part comes first. It has all the hits.
	siteTables := c.tableKeys(group.siteShard, buckets)
	keys = append(keys, c.calendarKey(group.siteShard), c.tokenKey(group.siteShard, day))
	keys = append(keys, siteTables...)
	keys = appendSketchKeys(keys, siteTables, siteLabel)
	keys = appendSketchKeys(keys, siteTables, otherLabel)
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
	shard, tables := -1, []string(nil)
	for len(hits) > 0 && hits[0].page != "" {
		first, views := hits[0], 1
		for views < len(hits) && hits[views].page == first.page {
			views++
		}
		if first.shard != shard {
			shard, tables = first.shard, c.tableKeys(first.shard, buckets)
			keys = append(keys, c.tokenKey(shard, day))
			keys = append(keys, tables...)
			keys = append(keys, leadersKey(tables[0]))
			args = append(args, "shard")
		}
		label := pagePrefix + first.page
		keys = appendSketchKeys(keys, tables, label)
		args = append(args, label, views)
		hits = hits[views:]
	}
	batch.Run(hitScripts[c.sketches], keys, args...)
	return nil
}

// appendSketchKeys appends the key of a label's sketch for each of the tables.
func appendSketchKeys(keys, tables []string, label string) []string {
	for _, table := range tables {
		keys = append(keys, sketchKey(table, label))
	}
	return keys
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

package uv

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv/internal/hll"
	"github.com/tallybit/tallybit/uv/internal/tally"
)

// Pages are hashed to shards, and all keys of a shard share a hash slot. A label is what
// visits are counted under: a page, the site, or "other" for the pages past the cap.
// For each day, a shard has a table of views by label, and a sketch for each label.
//
//	{shard}:2025-01-15        site 47  other 1  =/a 44  =/b 2  pages 2    the table, a hash
//	{shard}:2025-01-15:site   the visitors of the site
//	{shard}:2025-01-15:=/a    the visitors of /a
//	{shard}:2025-01-15:top    other +inf  =/a 32                          the leaders, a sorted set
//
// A day's table also counts its pages. It has the field "reopened" if it took a new
// page after turning one away, so that even a page in it may be short.
//
// A sorted set of all views would cost a hit too much. So a page's views are copied
// to the leaders only as they pass a multiple of leaderStep.
const (
	siteLabel     = "site"
	otherLabel    = "other"
	pagePrefix    = tally.PagePrefix
	reopenedField = "reopened"
	leaderStep    = 32 // It is also in lua/common.lua.
)

func (c *Counter) shardOf(page string) int { return int(hll.Hash(page) % uint64(len(c.shards))) }

// siteShards returns how many shards may hold the site and a calendar. On one server that is
// the first alone. Where a script must keep to one slot, a hit counts the site beside its page.
func (c *Counter) siteShards() int {
	if c.layout.Get(siteShardedField) == "false" {
		return 1
	}
	return len(c.shards)
}

// tableKey takes the name of a bucket, which is a day or an hour of it.
func (c *Counter) tableKey(shard int, bucket string) string { return c.shards[shard].Key(bucket) }

// tableKeys takes the result of bucketsAt, so the day's table comes first.
func (c *Counter) tableKeys(shard int, buckets []string) []string {
	keys := make([]string, len(buckets))
	for i, bucket := range buckets {
		keys[i] = c.tableKey(shard, bucket)
	}
	return keys
}

func (c *Counter) dayTableKey(shard int, day period.Day) string {
	return c.tableKey(shard, day.String())
}

func sketchKey(tableKey, label string) string { return store.Slot(tableKey).Key(label) }

func leadersKey(dayTableKey string) string { return dayTableKey + ":top" }

// receiptsKey names the hash that has a receipt for each batch of a Load. It belongs
// to a day, so that it expires and is dropped with the views that it stands for.
func receiptsKey(dayTableKey string) string { return dayTableKey + ":loads" }

func (c *Counter) calendarKey(shard int) string { return c.shards[shard].Key("days") }

func (c *Counter) scratchKey(shard int) string { return c.shards[shard].Key("scratch") }

func (c *Counter) onlineKey(shard int, tick int64) string {
	return c.shards[shard].Key("online", strconv.FormatInt(tick, 10))
}

// monthName returns a name like 2025-01.
func monthName(day period.Day) string { return day.String()[:len("2025-01")] }

// tokenKey names the token of the month that holds day. See tokens.go.
func (c *Counter) tokenKey(shard int, day period.Day) string {
	return c.shards[shard].Key(monthName(day))
}

// rankingLabel names the rollup that holds a month's leading pages.
const rankingLabel = "pages"

// rollupKey names a label's rollup for the month that holds day. See rollup.go.
func (c *Counter) rollupKey(shard int, day period.Day, label string) string {
	return c.shards[shard].Key(monthName(day), label)
}

// dayOfKey returns the day with which a key expires, or false if there is none. Tokens and
// rollups get a day that has always expired, since a report can make them again.
func dayOfKey(key string) (period.Day, bool) {
	name, _, _ := strings.Cut(strings.TrimPrefix(key, conn.HashTag(key)+":"), ":")
	date, _, _ := strings.Cut(name, "h")
	if day, err := period.ParseDay(date); err == nil {
		return day, true
	}
	_, err := period.ParseDay(name + "-01")
	return store.MinDay - 1, err == nil
}

// hourBucket counts hours from the day's start, not by the clock on the wall,
// which may show an hour twice.
func hourBucket(day period.Day, hour int) string { return fmt.Sprintf("%vh%02d", day, hour) }

// hoursOf returns the start of each hour of a day.
func (c *Counter) hoursOf(day period.Day) []time.Time {
	var starts []time.Time
	end := (day + 1).Start(c.Zone())
	for t := day.Start(c.Zone()); t.Before(end); t = t.Add(time.Hour) {
		starts = append(starts, t)
	}
	return starts
}

// stampOf returns the day of t, and its hour if the counter keeps hours.
func (c *Counter) stampOf(t time.Time) tally.Stamp {
	stamp := tally.Stamp{Day: period.DayOf(t, c.Zone())}
	if c.hours {
		// A few zones once turned their clocks back across midnight, into a day that had ended.
		end := (stamp.Day + 1).Start(c.Zone()).Add(-1)
		if t.After(end) {
			t = end
		}
		stamp.Hour = int(t.Sub(stamp.Day.Start(c.Zone())) / time.Hour)
	}
	return stamp
}

// bucketsAt returns the buckets that a visit counts in: its day, and perhaps its hour.
func (c *Counter) bucketsAt(stamp tally.Stamp) []string {
	if c.hours {
		return []string{stamp.Day.String(), hourBucket(stamp.Day, stamp.Hour)}
	}
	return []string{stamp.Day.String()}
}

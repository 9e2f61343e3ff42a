package uv

import (
	"fmt"
	"strconv"
	"time"

	"github.com/tallybit/tallybit/period"
)

// A label is what views and visitors are counted under: a page, the site, or
// the pages past the cap. It is a field of a table and the last part of a
// sketch's key. A page lives in one shard. The site and "other" may be in any,
// so that a hit is one script on one slot; readers put the shards together.
//
//	{shard}:2025-01-15          site 7  other 1  =/a 4  =/b 2  pages 2    the table
//	{shard}:2025-01-15:site     visitors of the site
//	{shard}:2025-01-15:=/a      visitors of /a
//
// A day's table also counts its pages. A table has the field "reopened" if it
// took a new page after turning one away, so that even a page in it may be short.
const (
	siteLabel     = "site"
	otherLabel    = "other"
	pageMark      = "="
	reopenedField = "reopened"
)

func (c *Counter) shardOf(page string) int { return int(murmur(page) % uint64(len(c.shards))) }

func (c *Counter) tableKey(shard int, b bucket) string { return c.shards[shard].Key(b.name) }

func (c *Counter) sketchKey(shard int, b bucket, label string) string {
	return c.shards[shard].Key(b.name, label)
}

// loadsKey holds a receipt for each piece of a Load. It belongs to a day, so
// that it expires and is dropped with the views that it vouches for.
func (c *Counter) loadsKey(shard int, day bucket) string {
	return c.shards[shard].Key(day.name, "loads")
}

// daysKey lists the days that have data. Each is in the list of at least one shard.
func (c *Counter) daysKey(shard int) string { return c.shards[shard].Key("days") }

func (c *Counter) onlineKey(shard int, tick int64) string {
	return c.shards[shard].Key("online", strconv.FormatInt(tick, 10))
}

// splitField is set in the layout for a month that lost some of its days to
// DropSpan. A sketch cannot forget, so that month is read day by day.
func splitField(month bucket) string { return "split-" + month.name }

// bucket is an hour, a day or a month that has keys of its own.
type bucket struct {
	name    string
	last    period.Day // its keys expire keep-days after this day
	monthly bool
}

func dayBucket(d period.Day) bucket { return bucket{name: d.String(), last: d} }

func monthBucket(d period.Day) bucket {
	return bucket{name: period.Monthly.Label(d), last: d.Month().Last, monthly: true}
}

// hourBucket counts hours from the day's start, not by the clock on the wall,
// which may show an hour twice.
func hourBucket(d period.Day, hour int) bucket {
	return bucket{name: fmt.Sprintf("%vh%02d", d, hour), last: d}
}

// hoursOf returns the start of each hour of d.
func (c *Counter) hoursOf(d period.Day) []time.Time {
	var starts []time.Time
	for t, end := d.Start(c.Zone()), (d + 1).Start(c.Zone()); t.Before(end); t = t.Add(time.Hour) {
		starts = append(starts, t)
	}
	return starts
}

// stamp is the time of a visit, as finely as the counter keeps it.
type stamp struct {
	day  period.Day
	hour int
}

func (c *Counter) stampOf(t time.Time) stamp {
	s := stamp{day: period.DayOf(t, c.Zone())}
	if c.hours {
		// A few zones once turned their clocks back across midnight, into a day that had ended.
		end := (s.day + 1).Start(c.Zone()).Add(-1)
		if t.After(end) {
			t = end
		}
		s.hour = int(t.Sub(s.day.Start(c.Zone())) / time.Hour)
	}
	return s
}

// bucketsOf returns what a visit counts in: its day, its month and perhaps its hour.
func (c *Counter) bucketsOf(s stamp) []bucket {
	if c.hours {
		return []bucket{dayBucket(s.day), monthBucket(s.day), hourBucket(s.day, s.hour)}
	}
	return []bucket{dayBucket(s.day), monthBucket(s.day)}
}

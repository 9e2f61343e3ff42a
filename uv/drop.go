package uv

import (
	"context"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
)

// Drop deletes the counter. Stop its writers first.
func (c *Counter) Drop(ctx context.Context) (err error) {
	ctx, call := c.client.Begin(ctx, "uv.Drop", c.name)
	defer call.End(&err)
	return c.layout.Space().Drop(ctx)
}

// DropSpan deletes all visits on the days of span. A Load that is run again
// afterwards puts its visits on those days back. Nothing should write to span
// meanwhile. If it is interrupted, run it again.
func (c *Counter) DropSpan(ctx context.Context, span period.Span) (err error) {
	ctx, call := c.client.Begin(ctx, "uv.DropSpan", c.name)
	defer call.End(&err)
	if err := store.CheckSpan(span); err != nil {
		return err
	}
	days, err := c.storedDays(ctx, span)
	if err != nil {
		return err
	}
	// Each step deletes what the step before needed to find its keys, so a second run finds what is left.
	d := c.newDeleter(ctx)
	var tables []table
	for shard := range c.shards {
		tables = append(tables, c.allTables(shard, days)...)
	}
	r := c.newReader(ctx)
	if err := r.readTables(tables, d.unlinkSketches); err != nil {
		return err
	}
	if err := r.flushChecked(); err != nil {
		return err
	}
	if err := d.pipe.Flush(); err != nil {
		return err
	}
	for _, t := range tables {
		d.write("unlink", t.key, receiptsKey(t.key), leadersKey(t.key)) // Only a day has the last two.
	}
	if err := d.pipe.Flush(); err != nil {
		return err
	}
	for shard := range c.shards {
		d.unlinkCaches(shard, days, siteLabel, otherLabel, rankingLabel)
	}
	if err := d.pipe.Flush(); err != nil {
		return err
	}
	for shard := range c.siteShards() {
		for _, day := range days {
			d.write("setbit", c.calendarKey(shard), int(day), 0)
		}
	}
	return d.pipe.Flush()
}

// DropPage deletes a page's figures for all time. The site's stay as they are.
// Nothing should write to the page meanwhile. If it is interrupted, run it again.
func (c *Counter) DropPage(ctx context.Context, page string) (err error) {
	ctx, call := c.client.Begin(ctx, "uv.DropPage", c.name)
	defer call.End(&err)
	if err := checkPages(page); err != nil {
		return err
	}
	days, err := c.storedDays(ctx, allTime)
	if err != nil {
		return err
	}
	d, shard, label := c.newDeleter(ctx), c.shardOf(page), pagePrefix+page
	for _, t := range c.allTables(shard, days) {
		d.write("zrem", leadersKey(t.key), label)
		d.write("hdel", t.key, label)
		d.write("unlink", sketchKey(t.key, label))
	}
	if err := d.pipe.Flush(); err != nil {
		return err
	}
	d.unlinkCaches(shard, days, label, rankingLabel)
	return d.pipe.Flush()
}

// deleter queues the writes of a drop.
type deleter struct {
	counter *Counter
	pipe    *bulk.Pipe
}

func (c *Counter) newDeleter(ctx context.Context) deleter {
	return deleter{counter: c, pipe: bulk.NewPipe(ctx, c.client, bulk.DefaultWeight)}
}

func (d deleter) write(args ...any) {
	d.pipe.Batch().Write(args...)
	d.pipe.Then(nil)
}

// unlinkSketches deletes the sketches of a table's labels, and their rollups for its month.
func (d deleter) unlinkSketches(t table, views map[string]int64) {
	// The table need not list these two, since it may be another shard that counts their views.
	d.write("unlink", sketchKey(t.key, siteLabel), sketchKey(t.key, otherLabel))
	for label := range views {
		d.write("unlink", sketchKey(t.key, label), d.counter.rollupKey(t.shard, t.day, label))
	}
}

// unlinkCaches deletes a shard's tokens for the months of the days, and the labels' rollups.
func (d deleter) unlinkCaches(shard int, days []period.Day, labels ...string) {
	for i, day := range days {
		if i > 0 && days[i-1].Month() == day.Month() {
			continue
		}
		d.write("unlink", d.counter.tokenKey(shard, day))
		for _, label := range labels {
			d.write("unlink", d.counter.rollupKey(shard, day, label))
		}
	}
}

// allTables returns a shard's tables for the days, and for their hours if the counter keeps them.
func (c *Counter) allTables(shard int, days []period.Day) []table {
	tables := c.dayTables(shard, days)
	if c.hours {
		for _, day := range days {
			for hour := range c.hoursOf(day) {
				tables = append(tables, table{shard: shard, day: day, key: c.tableKey(shard, hourBucket(day, hour))})
			}
		}
	}
	return tables
}

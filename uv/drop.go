package uv

import (
	"context"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Drop deletes the counter. Stop its writers first.
func (c *Counter) Drop(ctx context.Context) (err error) {
	defer c.explain(&err, "drop")
	return c.space.Drop(ctx)
}

// DropSpan deletes all visits on the days of span. A Load that is run again
// afterwards puts its visits on those days back. Nothing should write to span
// meanwhile. If it is interrupted, run it again.
func (c *Counter) DropSpan(ctx context.Context, span period.Span) (err error) {
	defer c.explain(&err, "drop span")
	if err := redisx.CheckSpan(span); err != nil {
		return err
	}
	cal, err := c.calendar(ctx)
	if err != nil {
		return err
	}
	doomed := map[string]bool{}
	for day := range span.Days() {
		doomed[dayBucket(day).name], doomed[string(monthOf(day))] = true, true
	}
	err = c.space.DropWhere(ctx, func(key string) bool {
		_, parts, _ := strings.Cut(key, "}:")
		name, _, _ := strings.Cut(parts, ":")
		name, _, _ = strings.Cut(name, hourMark)
		return doomed[name]
	})
	if err != nil {
		return err
	}
	p := c.plainPipe(ctx)
	for shard := range c.shards {
		for _, day := range cal.daysOf(target{shard, siteLabel}, span) {
			p.batch.Write("setbit", c.daysKey(shard), int(day), 0)
			p.then(nil)
		}
		for _, m := range monthsOf(cal.days(span)) {
			p.batch.Write("unlink", c.sealKey(shard, m)) // A report may have rolled up a half-dropped month.
			p.then(nil)
		}
	}
	return p.flush()
}

func monthsOf(days []period.Day) []month {
	months := make([]month, len(days))
	for i, day := range days {
		months[i] = monthOf(day)
	}
	return slices.Compact(months)
}

// DropPage deletes a page's figures for all time. The site's stay as they are.
// Nothing should write to the page meanwhile. If it is interrupted, run it again.
func (c *Counter) DropPage(ctx context.Context, page string) (err error) {
	defer c.explain(&err, "drop page")
	if err := checkPages(page); err != nil {
		return err
	}
	cal, err := c.calendar(ctx)
	if err != nil {
		return err
	}
	p, days, shard, label := c.plainPipe(ctx), cal.days(allTime), c.shardOf(page), pageMark+page
	for _, day := range days {
		for _, b := range c.bucketsOn(day) {
			p.batch.Write("unlink", c.sketchKey(shard, b, label))
			p.batch.Write("hdel", c.tableKey(shard, b), label)
			p.then(nil)
		}
	}
	if err := p.flush(); err != nil {
		return err
	}
	for _, m := range monthsOf(days) {
		p.batch.Write("unlink", c.sealKey(shard, m), c.rollupKey(shard, m, label), c.rollupKey(shard, m, rankingLabel))
		p.then(nil)
	}
	return p.flush()
}

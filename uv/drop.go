package uv

import (
	"cmp"
	"context"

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
	p := c.plainPipe(ctx)
	if err := c.eachKey(&p, cal.days(span), func(_ period.Day, key string) { p.batch.Write("unlink", key) }); err != nil {
		return err
	}
	for shard := range c.shards {
		for _, day := range cal.daysOf(target{shard, siteLabel}, span) {
			p.batch.Write("setbit", c.daysKey(shard), int(day), 0)
			p.then(nil)
		}
	}
	return p.flush()
}

// eachKey has change add a command to p for each key of the days, and deletes
// the rollups that hold their figures.
func (c *Counter) eachKey(p *pipe, days []period.Day, change func(day period.Day, key string)) error {
	for _, day := range days {
		m, buckets, scan := monthOf(day), c.bucketsOn(day), c.newScanner(p.ctx)
		for shard := range c.shards {
			for _, b := range buckets {
				sketch := func(label string, _ int64) {
					if change(day, c.sketchKey(shard, b, label)); b == buckets[0] {
						p.batch.Write("unlink", c.rollupKey(shard, m, label))
					}
					p.then(nil)
				}
				sketch(siteLabel, 0)
				sketch(otherLabel, 0)
				scan.table(c.tableKey(shard, b), sketch)
			}
		}
		if err := cmp.Or(scan.drain(), p.flush()); err != nil {
			return err
		}
		// The tables go after the sketches, since a second run finds those through them.
		for shard := range c.shards {
			change(day, c.loadsKey(shard, buckets[0]))
			for _, b := range buckets {
				change(day, c.tableKey(shard, b))
			}
		}
		if err := p.flush(); err != nil {
			return err
		}
		for shard := range c.shards {
			p.batch.Write("unlink", c.sealKey(shard, m), c.rollupKey(shard, m, rankingLabel))
		}
	}
	return p.flush()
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
	for _, day := range days {
		m := monthOf(day)
		p.batch.Write("unlink", c.sealKey(shard, m), c.rollupKey(shard, m, label), c.rollupKey(shard, m, rankingLabel))
		p.then(nil)
	}
	return p.flush()
}

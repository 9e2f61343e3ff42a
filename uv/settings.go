package uv

import (
	"context"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// SetMaxPages changes Config.MaxPages, for other processes within a second.
// What went to "other" stays there.
func (c *Counter) SetMaxPages(ctx context.Context, n int) (err error) {
	defer c.explain(&err, "set max pages")
	if n < 1 && n != Unlimited {
		return badMaxPages(n)
	}
	return c.layout.Set(ctx, redisx.IntField(maxPagesField, n, 0))
}

// SetKeepDays changes Config.KeepDays, also for what is stored; zero is for
// ever. A lower value deletes what is older at once. It waits a second for other
// processes and then visits every key. If it is interrupted, run it again.
func (c *Counter) SetKeepDays(ctx context.Context, days int) (err error) {
	defer c.explain(&err, "set keep-days")
	if err := c.keep.SetDays(ctx, days); err != nil {
		return err
	}
	cal, err := c.calendar(ctx)
	if err != nil {
		return err
	}
	p, stored := c.plainPipe(ctx), cal.days(allTime)
	if len(stored) == 0 {
		return nil
	}
	for _, day := range stored {
		for _, b := range c.bucketsOn(day) {
			if err := c.expireBucket(&p, b); err != nil {
				return err
			}
		}
	}
	for shard := range c.shards {
		c.expire(&p, stored[len(stored)-1], c.daysKey(shard))
	}
	return p.flush()
}

// expireBucket gives a bucket's keys their TTL, and deletes the rollups that
// hold its figures. The tables go last, since a second run finds the rest through them.
func (c *Counter) expireBucket(p *pipe, b bucket) error {
	m, scan := monthOf(b.day), c.newScanner(p.ctx)
	for shard := range c.shards {
		sketch := func(label string, _ int64) {
			c.expire(p, b.day, c.sketchKey(shard, b, label))
			p.batch.Write("unlink", c.rollupKey(shard, m, label))
		}
		for _, label := range []string{siteLabel, otherLabel, rankingLabel} {
			sketch(label, 0)
		}
		scan.table(c.tableKey(shard, b), sketch)
	}
	if err := scan.drain(); err != nil {
		return err
	}
	if err := p.flush(); err != nil {
		return err
	}
	for shard := range c.shards {
		p.batch.Write("unlink", c.sealKey(shard, m))
		c.expire(p, b.day, c.loadsKey(shard, b))
		c.expire(p, b.day, c.tableKey(shard, b))
	}
	return p.flush()
}

func (c *Counter) expire(p *pipe, day period.Day, key string) {
	if c.keep.Check(day) != nil {
		p.batch.Write("unlink", key)
	} else {
		p.batch.Expire(key, c.keep.TTL(day))
	}
	p.then(nil)
}

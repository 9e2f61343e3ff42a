package signin

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
)

// SetKeepDays changes KeepDays, and gives every stored day its new TTL. Zero is
// for ever. A shorter time deletes the days that are now too old, and a longer
// one does not bring back those that have expired.
//
// It takes over a second, so that other processes have seen the change. If it
// fails or is interrupted, run it again at once.
func (p *Population[ID]) SetKeepDays(ctx context.Context, days int) (err error) {
	ctx, call := p.core.client.Begin(ctx, "signin.SetKeepDays", p.core.name)
	defer call.End(&err)
	return p.core.keep.Retime(ctx, days, func(key string) (period.Day, bool) {
		day, isDay := dayOfKey(key)
		return day.Month().Last, isDay
	})
}

// Drop deletes the whole population. Stop its writers first. If it fails, run it again.
func (p *Population[ID]) Drop(ctx context.Context) (err error) {
	ctx, call := p.core.client.Begin(ctx, "signin.Drop", p.core.name)
	defer call.End(&err)
	if err := p.core.space.Drop(ctx); err != nil {
		return err
	}
	_ = p.core.layout.Check(ctx) // This handle then knows at once that the layout is gone.
	return nil
}

// drop deletes the keys of some datasets. Their listings go last, so that it can be run again.
func (c *core) drop(ctx context.Context, datasets ...*dataset) error {
	var unlist conn.Batch
	for _, d := range datasets {
		if d.err != nil {
			return d.err
		}
		unlist.Write("hdel", c.namesKey, d.field)
		unlist.Write("hdel", c.overflowKey(d.overflowNumber()), d.field)
	}
	if err := c.layout.Check(ctx); err != nil {
		return err
	}
	err := c.space.DropWhere(ctx, func(key string) bool {
		suffix := key[len(conn.HashTag(key)):]
		return slices.ContainsFunc(datasets, func(d *dataset) bool { return strings.HasPrefix(suffix, d.prefix) })
	})
	if err != nil {
		return err
	}
	if err := c.client.Do(ctx, &unlist); err != nil {
		return err
	}
	if err := c.layout.Set(ctx, store.Field{Name: dropsField, Want: rand.Text()}); err != nil {
		return err
	}
	// A process that still took a dataset for listed would write where Erase and "new" do not look.
	return c.layout.WaitForOthers(ctx)
}

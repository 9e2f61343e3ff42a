package uv

import (
	"context"
	"time"

	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv/internal/hll"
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
	// counted in the hit's own shard instead. A proxy shows that only by refusing the
	// first attempt, after which RetryCrossSlot calls the function again.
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

package uv

import (
	"context"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

// onlineTicks is how many sketches the window is cut into.
const onlineTicks = 10

func (c *Counter) tickMillis() int64 { return c.online.Milliseconds() / onlineTicks }

// onlineTick returns the tick that holds t, and whether it is near enough to now to matter.
func (c *Counter) onlineTick(t time.Time) (int64, bool) {
	return t.UnixMilli() / c.tickMillis(), c.client.Now().Sub(t).Abs() <= c.online
}

// onlineTTL leaves a tick to spare, for a reader whose clock is behind.
func (c *Counter) onlineTTL(tick int64) int64 {
	return max(1, (tick+onlineTicks+2)*c.tickMillis()-c.client.Now().UnixMilli())
}

// Online estimates the site's visitors in the last Config.Online. A visitor
// drops out up to a tenth of that time late. Only Hit feeds it, not Load.
func (c *Counter) Online(ctx context.Context) (visitors int64, err error) {
	defer c.explain(&err, "online")
	if c.online == 0 {
		return 0, redisx.Errorf(redisx.ErrInvalid, "the counter was created without Config.Online")
	}
	stats, err := c.report(ctx, c.keep.Today().Span(), 0, func(r *reader) {
		now, _ := c.onlineTick(c.client.Now())
		for shard := range c.shards {
			for tick := now - onlineTicks; tick <= now; tick++ {
				r.visitors(c.onlineKey(shard, tick))
			}
		}
		r.endResult()
	})
	if err != nil {
		return 0, err
	}
	return stats[0].Visitors, nil
}

package uv

import (
	"context"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

const (
	// onlineTicks is how many parts the window is cut into. Each has a sketch.
	onlineTicks = 10
	notOnline   = -1
)

func (c *Counter) tickMillis() int64 { return c.onlineWindow.Milliseconds() / onlineTicks }

// onlineTickOf returns the tick that holds t, or notOnline if t is too far from now to matter.
func (c *Counter) onlineTickOf(t time.Time) int64 {
	if c.onlineWindow == 0 || c.client.Now().Sub(t).Abs() > c.onlineWindow {
		return notOnline
	}
	return t.UnixMilli() / c.tickMillis()
}

// onlineTTL leaves a tick to spare, for a reader whose clock is behind.
func (c *Counter) onlineTTL(tick int64) int64 {
	return max(1, (tick+onlineTicks+2)*c.tickMillis()-c.layout.SafeNow().UnixMilli())
}

// Online estimates the site's visitors in the last Config.Online. A visitor
// drops out up to a tenth of that time late. Only Hit feeds it, not Load.
func (c *Counter) Online(ctx context.Context) (visitors int64, err error) {
	ctx, call := c.client.Begin(ctx, "uv.Online", c.name)
	defer call.End(&err)
	if c.onlineWindow == 0 {
		return 0, redisx.Errorf(redisx.ErrInvalid, "the counter was created without Config.Online")
	}
	stats, err := c.readShared(ctx, query{label: siteLabel, span: c.Today().Span(), by: "online"}, (*reader).countOnline)
	if err != nil {
		return 0, err
	}
	return stats[0].Visitors, nil
}

func (r *reader) countOnline() ([]Stats, error) {
	c := r.counter
	now, sketches := c.client.Now().UnixMilli()/c.tickMillis(), sketchKeys{}
	for shard := range r.siteShards {
		for tick := now - onlineTicks; tick <= now; tick++ {
			sketches[shard] = append(sketches[shard], c.onlineKey(shard, tick))
		}
	}
	var online sum
	r.countVisitors(&online, sketches)
	err := r.flushChecked()
	return []Stats{online.stats()}, err
}

package uv

import (
	"context"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Span returns the first and the last day that have visits and are still kept,
// or redisx.ErrNotFound if there is none.
func (c *Counter) Span(ctx context.Context) (_ period.Span, err error) {
	defer c.explain(&err, "span")
	days, err := c.days(ctx)
	if err != nil {
		return period.Span{}, err
	}
	first, _ := slices.BinarySearch(days, c.keep.Oldest())
	if first == len(days) {
		return period.Span{}, redisx.Errorf(redisx.ErrNotFound, "no visits are stored")
	}
	return period.Span{First: days[first], Last: days[len(days)-1]}, nil
}

// days checks the layout and returns, in order, the days that have or had visits.
func (c *Counter) days(ctx context.Context) ([]period.Day, error) {
	if err := c.layout.Check(ctx); err != nil {
		return nil, err
	}
	var batch redisx.Batch
	cmds := make([]*redis.IntSliceCmd, len(c.shards))
	for shard := range c.shards {
		cmds[shard] = redis.NewIntSliceCmd(ctx, "zrange", c.daysKey(shard), 0, -1)
		batch.Add(redisx.Read, c.daysKey(shard), cmds[shard])
	}
	if err := c.client.Do(ctx, &batch); err != nil {
		return nil, err
	}
	days := map[period.Day]bool{}
	for _, cmd := range cmds {
		for _, day := range cmd.Val() {
			days[period.Day(day)] = true
		}
	}
	return slices.Sorted(maps.Keys(days)), nil
}

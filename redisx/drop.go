package redisx

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// scanStep keeps one SCAN near a millisecond.
const scanStep = 1000

// Drop deletes every key of the structure. The layout goes last, so a Drop that
// was interrupted can be run again. Stop the structure's writers first.
func (s *Space) Drop(ctx context.Context) error {
	layout := s.layoutKey()
	if err := s.DropWhere(ctx, func(key string) bool { return key != layout }); err != nil {
		return err
	}
	var b Batch
	b.Write("unlink", layout)
	return s.client.Do(ctx, &b)
}

// DropWhere deletes the structure's keys for which doomed returns true. It
// scans the whole database, and may call doomed from several goroutines.
func (s *Space) DropWhere(ctx context.Context, doomed func(key string) bool) error {
	return s.eachKey(ctx, func(b *Batch, key string) {
		if doomed(key) {
			b.Write("unlink", key)
		}
	})
}

// eachKey scans all masters at once, and sends what visit adds for each of the structure's keys.
func (s *Space) eachKey(ctx context.Context, visit func(b *Batch, key string)) error {
	c := s.client
	pattern := c.cfg.Prefix + ":{" + s.tag + "[:}]*"
	return c.eachMaster(ctx, func(ctx context.Context, node redis.Cmdable) error {
		for cursor := uint64(0); ; {
			keys, next, err := node.Scan(ctx, cursor, pattern, scanStep).Result()
			if err != nil {
				return fmt.Errorf("scan %s: %w", pattern, err)
			}
			var b Batch
			for _, key := range keys {
				visit(&b, key)
			}
			if err := c.Bulk(ctx, &b); err != nil || next == 0 {
				return err
			}
			cursor = next
		}
	})
}

func (c *Client) eachMaster(ctx context.Context, fn func(context.Context, redis.Cmdable) error) error {
	each := func(ctx context.Context, node *redis.Client) error { return fn(ctx, node) }
	switch rdb := c.rdb.(type) {
	case interface {
		ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
	}:
		return rdb.ForEachMaster(ctx, each)
	case interface {
		ForEachShard(context.Context, func(context.Context, *redis.Client) error) error
	}:
		return rdb.ForEachShard(ctx, each)
	case *redis.Client:
		return fn(ctx, rdb)
	default: // It may hide a Cluster, of which one node would be scanned.
		return Errorf(ErrInvalid, "a %T does not show its nodes, which must each be scanned; give redisx.New the go-redis client itself", rdb)
	}
}

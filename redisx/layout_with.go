package redisx

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// CheckWith is Check as a part of b, which saves a report a round trip. Call
// verdict once b has succeeded.
func (l *Layout) CheckWith(b *Batch) (verdict func() error) {
	key := l.space.layoutKey()
	cmd := redis.NewMapStringStringCmd(context.Background(), "hgetall", key)
	b.Add(Read, key, cmd)
	return func() error { return l.update(cmd.Val()) }
}

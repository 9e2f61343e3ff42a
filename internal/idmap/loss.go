package idmap

import (
	"context"

	"github.com/tallybit/tallybit/internal/conn"
)

// Begun is Markers.Made.
func (s *Shards) Begun(shard int) bool { return s.Markers.Made(shard) }

// Begin is Markers.Make.
func (s *Shards) Begin(ctx context.Context, shard int) error { return s.Markers.Make(ctx, shard) }

// CheckWith is Markers.CheckWith.
func (s *Shards) CheckWith(b *conn.Batch, shard int) (verdict func() error) {
	return s.Markers.CheckWith(b, shard)
}

// Lost is Markers.Lost.
func (s *Shards) Lost(shard int) error { return s.Markers.Lost(shard) }

package store

import (
	"context"
	"sync/atomic"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
)

// Drop deletes every key of the structure, or fails. The layout goes last, so a Drop
// that was interrupted can be run again. Stop the structure's writers first.
func (s *Space) Drop(ctx context.Context) error {
	layout := s.LayoutKey()
	if err := s.DropWhere(ctx, func(key string) bool { return key != layout }); err != nil {
		return err
	}
	var b conn.Batch
	b.Write("unlink", layout)
	return errs.HalfDone(!s.client.ReadOnly(), s.client.Do(ctx, &b))
}

// DropWhere deletes the structure's keys for which unwanted returns true. It
// scans the whole database, and may call unwanted from several goroutines.
// If it fails once it has begun to delete, the error is also ErrUnknownOutcome.
func (s *Space) DropWhere(ctx context.Context, unwanted func(key string) bool) error {
	var begun atomic.Bool
	err := s.EachKey(ctx, func(b *conn.Batch, key string) {
		if unwanted(key) {
			begun.Store(true)
			b.Write("unlink", key)
		}
	})
	return errs.HalfDone(begun.Load() && !s.client.ReadOnly(), err)
}

// EachKey is conn.Client.Scan for the structure's keys.
func (s *Space) EachKey(ctx context.Context, visit func(b *conn.Batch, key string)) error {
	return s.client.Scan(ctx, s.client.Prefix()+":{"+s.tag+"[:}]*", visit)
}

package rank

import (
	"context"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

// MaxID is the longest member, name of a feed or id of an item, in bytes.
const MaxID = 512

// openSpace opens the layout of Boards or Feeds.
func openSpace(ctx context.Context, c *conn.Client, kind, name string, fields ...store.Field) (*store.Space, *store.Layout, error) {
	space, err := store.NewSpace(c, kind, name)
	if err != nil {
		return nil, nil, err
	}
	layout, err := space.Open(ctx, store.Spec{Fields: fields})
	if err != nil {
		return nil, nil, err
	}
	return space, layout, layout.WatchNodes(ctx)
}

func checkIDs(what string, ids ...string) error {
	for _, id := range ids {
		if id == "" || len(id) > MaxID {
			return redisx.Errorf(redisx.ErrInvalid, "%s must have 1 to %d bytes, not %d", what, MaxID, len(id))
		}
	}
	return nil
}

func checkRange(what string, n, low, high int64) error {
	if n < low || n > high {
		return redisx.Errorf(redisx.ErrInvalid, "%s %d is outside %d to %d", what, n, low, high)
	}
	return nil
}

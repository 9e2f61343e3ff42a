package signin

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/idmap"
)

// locate starts a call about one user of d. It checks d's name and the id, reads the
// layout again if that is due, and returns where the user's data is.
func (p *Population[ID]) locate(ctx context.Context, d *dataset, id ID) (idmap.Place, error) {
	if d.err != nil {
		return idmap.Place{}, d.err
	}
	place, err := p.ids.Place(id)
	if err != nil {
		return place, err
	}
	return place, p.core.layout.Recheck(ctx)
}

// write runs an operation that may give a mapped id its offset, or create keys for the user.
// It first makes the shard's marker, by which a later loss of those keys is noticed.
func (c *core) write(ctx context.Context, op *conn.Op, place idmap.Place, call conn.OpCall) (conn.Reply, error) {
	if err := c.shards.Markers.Make(ctx, place.Shard); err != nil {
		return conn.Reply{}, err
	}
	for {
		reply, err := c.run(ctx, op, place, call)
		// A run of a script that has made many pages leaves its other calls undone. See POSTPONED in lua/pages.lua.
		postponed := err == nil && reply.IsNil()
		if !postponed {
			return reply, err
		}
	}
}

// run runs an operation on one user. One that can create keys must go through write.
// For a mapped id that has no offset, the reply is idmap.StatusUnknown.
func (c *core) run(ctx context.Context, op *conn.Op, place idmap.Place, call conn.OpCall) (conn.Reply, error) {
	reply, err := op.Do(ctx, c.client, c.withUser(place, call))
	if err != nil {
		return reply, err
	}
	return reply, c.checkNotLost(place, reply)
}

// withUser adds to a call the keys and arguments by which lua/user.lua finds the user's offset.
func (c *core) withUser(place idmap.Place, call conn.OpCall) conn.OpCall {
	mapped, hadMarker := c.shards.Mapped(), c.shards.Markers.Made(place.Shard)
	var user any = place.Offset
	if mapped {
		user = place.Stored
	}
	return conn.OpCall{
		Keys: c.shards.AppendKeys(slices.Clip(call.Keys), place),
		Args: append(slices.Clip(call.Args), mapped, hadMarker, user),
	}
}

// checkNotLost returns ErrLayout if the reply says that the user's shard has lost keys.
func (c *core) checkNotLost(place idmap.Place, reply conn.Reply) error {
	if !reply.IsInt() {
		return nil
	}
	status, err := reply.Int()
	if status == idmap.StatusLost {
		return c.shards.Markers.Lost(place.Shard)
	}
	return err
}

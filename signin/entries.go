package signin

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/idmap"
)

const (
	// keysPerScript is the number of keys that a script visits in about a millisecond.
	keysPerScript = 500
	// readsPerTrip is the weight of a round trip that has many small reads.
	readsPerTrip = 5000
	// fewEntries is the most that a call may read when it shares a script with other callers.
	fewEntries = 8
)

// readEntries returns each user's entries in columns. What is not stored reads as zeros.
func (c *core) readEntries(ctx context.Context, columns []column, places ...idmap.Place) ([]entries, error) {
	all, width := make([]entries, len(places)), widthOf(columns)
	for i := range all {
		all[i] = make(entries, width)
	}
	switch {
	case len(columns) == 0:
		return all, nil
	case !c.shards.Mapped() && !slices.ContainsFunc(columns, column.isFlag):
		// The pages of a dense id need no script, and plain commands make StatusEach twice as fast.
		return all, c.readPages(ctx, columns, places, all)
	case len(places) == 1 && len(columns) <= fewEntries:
		// Sharing a run of the script makes concurrent calls of Status twice as fast.
		reply, err := c.run(ctx, readOp, places[0], c.entriesCall(places[0], columns))
		text, _ := reply.Text() // It is empty for a mapped id that has no offset.
		copy(all[0], text)
		return all, err
	}
	return all, c.runOnEntries(ctx, readOp, columns, places, func(user, start int, text string) {
		copy(all[user][start:], text)
	})
}

// readPages fills all with the entries of dense ids.
func (c *core) readPages(ctx context.Context, columns []column, places []idmap.Place, all []entries) error {
	pipe := bulk.NewPipe(ctx, c.client, readsPerTrip)
	shards := make([]int, len(places))
	for user, place := range places {
		shards[user] = place.Shard
		_, index := c.locateEntry(place.Offset)
		cmds := make([]*redis.Cmd, len(columns))
		for i, col := range columns {
			cmds[i] = pipe.Batch().Read("getrange", c.entryKey(place, col), index*col.width, (index+1)*col.width-1)
		}
		pipe.Then(func() error {
			unfilled := all[user]
			for i, col := range columns {
				text, _ := cmds[i].Text() // It is short or empty past the page's end.
				copy(unfilled.next(col.width), text)
			}
			return nil
		})
	}
	slices.Sort(shards)
	for _, shard := range slices.Compact(shards) {
		pipe.Then(c.shards.Markers.CheckWith(pipe.Batch(), shard))
	}
	return pipe.Flush()
}

// runOnEntries runs readOp or eraseOp on any number of columns and users, in scripts and round
// trips of bounded size. It passes each reply to use, with the byte at which the reply's first
// column starts in the user's entries.
func (c *core) runOnEntries(ctx context.Context, op *conn.Op, columns []column, places []idmap.Place, use func(user, start int, reply string)) error {
	// Neighbours in one shard share a run of the script.
	byShard := numbers(0, len(places))
	slices.SortFunc(byShard, func(a, b int) int { return cmp.Compare(places[a].Shard, places[b].Shard) })

	pipe := bulk.NewPipe(ctx, c.client, readsPerTrip)
	end := 0
	for some := range slices.Chunk(columns, keysPerScript) {
		start := end
		end += widthOf(some)
		for users := range slices.Chunk(byShard, keysPerScript/len(some)) {
			calls := make([]conn.OpCall, len(users))
			for i, user := range users {
				calls[i] = c.withUser(places[user], c.entriesCall(places[user], some))
			}
			collect := op.Add(pipe.Batch(), calls...)
			pipe.Batch().AddWork(len(users) * len(some))
			pipe.Then(func() error {
				replies, err := collect()
				for i, reply := range replies {
					err = cmp.Or(err, c.checkNotLost(places[users[i]], reply))
					text, _ := reply.Text() // It is empty for a mapped id that has no offset.
					use(users[i], start, text)
				}
				return err
			})
		}
	}
	return pipe.Flush()
}

// entriesCall returns the call of readOp or eraseOp for some columns.
func (c *core) entriesCall(place idmap.Place, columns []column) conn.OpCall {
	keys, widths := make([]string, len(columns)), make([]byte, len(columns))
	for i, col := range columns {
		keys[i], widths[i] = c.entryKey(place, col), byte(col.width)
	}
	return conn.OpCall{Keys: keys, Args: []any{string(widths)}}
}

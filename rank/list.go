package rank

import (
	"context"
	"embed"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/redisx"
)

// scriptItems is the most members or items in one script. A stamp has room for no more.
const scriptItems = 256

var (
	//go:embed lua
	luaFiles embed.FS
	lua      = conn.LuaFolder(luaFiles)
)

func newOp(policy conn.Policy, name string, maxCalls int) *conn.Op {
	return conn.NewOp(conn.OpConfig{Policy: policy, Helpers: lua("common"), Body: lua(name), MaxCalls: maxCalls})
}

// run makes one call of op, whose body returns nil if only one of the two keys exists.
func (l list) run(ctx context.Context, op *conn.Op, args ...any) (conn.Reply, error) {
	reply, err := op.Run(ctx, l.client, l.keys(), args...)
	if err == nil && reply.IsNil() {
		return reply, l.halfLost()
	}
	return reply, err
}

// runOnIDs calls op on the ids, up to scriptItems at a time, and returns the replies that it got.
// Only a call on a few ids shares its script with other calls, so that no script runs long.
func (l list) runOnIDs(ctx context.Context, op *conn.Op, ids []string) (replies []conn.Reply, err error) {
	const few = 4
	args := make([]any, len(ids))
	for i, id := range ids {
		args[i] = id
	}
	if len(ids) > 0 && len(ids) <= few {
		reply, err := l.run(ctx, op, args...)
		if err != nil {
			return nil, err
		}
		return []conn.Reply{reply}, nil
	}
	pipe := bulk.NewPipe(ctx, l.client, 2*MaxAmong) // Among must fit into one round trip.
	for some := range slices.Chunk(args, scriptItems) {
		result := op.Add(pipe.Batch(), conn.OpCall{Keys: l.keys(), Args: some})
		pipe.Batch().AddWork(len(some))
		pipe.Then(func() error {
			reply, err := result()
			if err == nil && reply[0].IsNil() {
				return l.halfLost()
			}
			replies = append(replies, reply...)
			return err
		})
	}
	err = pipe.Flush()
	return replies, err
}

func (l list) remove(ctx context.Context, op *conn.Op, ids []string) error {
	replies, err := l.runOnIDs(ctx, op, ids)
	return errs.HalfDone(len(replies) > 0, err)
}

func (l list) drop(ctx context.Context) error {
	var b conn.Batch
	b.Write("unlink", l.sorted, l.index)
	return l.client.Do(ctx, &b)
}

// readCommand is a plain command in a form that can be compared. Its arguments are strings or numbers.
type readCommand struct {
	args  [7]any
	count int
}

// equalReads lets concurrent callers of one command share it. For the top 10, that is
// five times as fast as pipelining a command for each.
var equalReads = conn.Merger[readCommand, struct{}, *redis.Cmd]{
	Plan: func(b *conn.Batch, command readCommand, calls []*conn.Call[struct{}, *redis.Cmd]) func() error {
		reply := b.Read(command.args[:command.count]...)
		for _, call := range calls {
			call.Out = reply
		}
		return nil
	},
}

// read sends a plain command on the sorted set. Other callers may get the same reply, so it must not be changed.
func (l list) read(ctx context.Context, args ...any) *redis.Cmd {
	var command readCommand
	command.count = copy(command.args[:], args)
	reply, err := equalReads.Do(ctx, l.client, l.sorted, command, struct{}{})
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	return reply
}

func (l list) halfLost() error {
	return redisx.Errorf(redisx.ErrLayout, "one of %s and %s was evicted or deleted; Drop the other to start again", l.sorted, l.index)
}

func (l list) foreignEntry() error {
	return redisx.Errorf(redisx.ErrLayout, "%s or %s holds an entry that this package did not write", l.sorted, l.index)
}

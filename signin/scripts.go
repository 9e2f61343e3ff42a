package signin

import (
	"context"
	"embed"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

//go:embed lua
var sources embed.FS

var (
	listScript  = redisx.NewScript(redisx.Idempotent, lua("list"))
	countScript = redisx.NewScript(redisx.Read, lua("count"))
	mergeScript = redisx.NewScript(redisx.Idempotent, lua("strings"), lua("merge"))

	peekScript    = userScript(redisx.Read, "peek")
	markScript    = userScript(redisx.Idempotent, "mark")
	unmarkScript  = userScript(redisx.Idempotent, "unmark")
	eraseScript   = userScript(redisx.Idempotent, "erase")
	requestScript = userScript(redisx.Idempotent, "checkin")
	// A second run would say that the first check-in or make-up was not the first.
	checkInScript = userScript(redisx.Once, "checkin")
	makeUpScript  = userScript(redisx.Once, "makeup")
	addScript     = userScript(redisx.Once, "add")
)

func lua(name string) string {
	source, err := sources.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}

func userScript(mode redisx.Mode, name string) *redisx.Script {
	return redisx.NewScript(mode, redisx.IDsLua, lua("strings"), lua("users"), lua(name))
}

// userCall is one user's part in a script that is built on lua/users.lua.
type userCall struct {
	redisx.Place
	keys  []string
	args  []any
	begun bool
}

// addScript adds a run of script for calls, which have equally many keys and arguments.
func (s *store) addScript(b *redisx.Batch, script *redisx.Script, calls ...userCall) *redis.Cmd {
	keys := make([]string, 0, len(calls)*(3+len(calls[0].keys)))
	args := make([]any, 0, 3+len(calls)*(1+len(calls[0].args)))
	args = append(args, s.shards.Mapped(), len(calls[0].keys), len(calls[0].args))
	for _, c := range calls {
		keys = append(keys, c.keys...)
		if s.shards.Mapped() {
			keys, args = s.shards.AppendKeys(keys, c.Place), append(args, c.Stored)
		} else {
			args = append(args, c.Offset)
		}
		args = append(args, c.args...)
	}
	return b.Run(script, keys, args...)
}

// answer returns the numbers that a script gave for its i-th call. There are
// none for a mapped id that has no offset.
func (s *store) answer(cmd *redis.Cmd, i int, c userCall) ([]int64, error) {
	replies, _ := cmd.Val().([]any)
	if i >= len(replies) {
		return nil, fmt.Errorf("unexpected reply %.80v", cmd.Val())
	}
	n, single := replies[i].(int64)
	switch {
	case !single:
		return redis.NewCmdResult(replies[i], nil).Int64Slice()
	case n < 0:
		return nil, s.shards.Verdict(c.Shard, n, c.begun)
	}
	return []int64{n}, nil
}

// scriptGroup is the calls that may share a run of a script.
type scriptGroup struct {
	*store
	script *redisx.Script
	stem   string
	keys   int
}

var scriptMerger = redisx.Merger[scriptGroup, userCall, []int64]{
	Writes: true, OneCommand: true,
	Max: 64, // Each call may have to create a page.
	Plan: func(b *redisx.Batch, g scriptGroup, calls []*redisx.Call[userCall, []int64]) func() error {
		ins := make([]userCall, len(calls))
		for i, c := range calls {
			ins[i] = c.In
		}
		cmd := g.addScript(b, g.script, ins...)
		return func() error {
			for i, c := range calls {
				c.Out, c.Err = g.answer(cmd, i, c.In)
			}
			return nil
		}
	},
}

// run sends a script that may create strings for one user. Those of dense ids
// are up to half a megabyte each: too much to share a script.
func (t *topic) run(ctx context.Context, script *redisx.Script, p redisx.Place, keys []string, args ...any) ([]int64, error) {
	if t.plain() {
		return t.runAlone(ctx, script, userCall{Place: p, keys: keys, args: args})
	}
	return t.runShared(ctx, script, p, keys, args...)
}

// runShared lets concurrent calls share a run of the script.
func (t *topic) runShared(ctx context.Context, script *redisx.Script, p redisx.Place, keys []string, args ...any) ([]int64, error) {
	if err := t.shards.Begin(ctx, p.Shard); err != nil {
		return nil, err
	}
	return scriptMerger.Do(ctx, t.client, keys[0], scriptGroup{t.store, script, t.stem, len(keys)}, userCall{p, keys, args, true})
}

func (s *store) runAlone(ctx context.Context, script *redisx.Script, c userCall) ([]int64, error) {
	var b redisx.Batch
	c.begun = s.shards.Begun(c.Shard)
	cmd := s.addScript(&b, script, c)
	if err := s.client.Do(ctx, &b); err != nil {
		return nil, err
	}
	return s.answer(cmd, 0, c)
}

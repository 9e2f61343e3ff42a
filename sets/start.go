package sets

import (
	"context"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

// directLeaves is the most sets in an SUNION, SINTER or SDIFF: about a millisecond when all are full.
const directLeaves = 8

// start makes the first round trip of plans that share a client. It learns each
// leaf's size and depth, and reads level 0, which is all of a small set.
func start(ctx context.Context, plans ...*plan) error {
	err := eachInOneTrip(ctx, plans, (*plan).tryDirect)
	// A proxy behind a plain client may refuse mixed slots. And read singly, a key of the wrong type is named.
	if redis.HasErrorPrefix(err, "CROSSSLOT") || redis.HasErrorPrefix(err, "WRONGTYPE") {
		err = eachInOneTrip(ctx, plans, (*plan).readLeaves)
	}
	if err != nil {
		return err
	}
	return eachInOneTrip(ctx, slices.DeleteFunc(slices.Clone(plans), func(p *plan) bool { return p.started }), (*plan).readLeaves)
}

// eachInOneTrip sends the commands that ask adds for each plan, and then calls the functions that it returned.
func eachInOneTrip(ctx context.Context, plans []*plan, ask func(*plan, *redisx.Batch) func() error) error {
	var b redisx.Batch
	then := make([]func() error, len(plans))
	for i, p := range plans {
		then[i] = ask(p, &b)
	}
	if b.Len() > 0 {
		if err := exchange(ctx, plans[0].client, &b); err != nil {
			return err
		}
	}
	for _, finish := range then {
		if err := finish(); err != nil {
			return err
		}
	}
	return nil
}

// tryDirect lets the server work out a simple query, in the hope that all its sets are small.
func (p *plan) tryDirect(b *redisx.Batch) func() error {
	command := p.directCommand()
	if command == "" {
		return p.readLeaves(b)
	}
	tops, heads := append(make([]any, 0, 1+len(p.leaves)), command), append(make([]any, 0, 1+len(p.leaves)), "exists")
	for _, l := range p.leaves {
		tops, heads = append(tops, string(l.tree)), append(heads, l.tree.head())
	}
	members, large := readStrings(b, tops...), b.Read(heads...)
	return func() error {
		n, err := large.Int64()
		p.started, p.known, p.result = n == 0, n == 0, members.Val()
		return err
	}
}

// directCommand returns the command that works out p from its leaves, if there is one.
func (p *plan) directCommand() string {
	if p.sizeOnly || len(p.leaves) == 0 || len(p.leaves) > directLeaves {
		return ""
	}
	for _, l := range p.leaves[1:] {
		if p.client.Slotted() && l.tree.slot() != p.leaves[0].tree.slot() {
			return ""
		}
	}
	switch t := p.root; {
	case t.operator == stored:
		return "smembers"
	case t.only(or):
		return "sunion"
	case t.only(and):
		return "sinter"
	case t.operator == minus && t.args[0].operator == stored && t.args[1].only(or):
		return "sdiff"
	}
	return ""
}

// only reports whether t has no operator but op.
func (t *term) only(op operator) bool {
	return t.operator == stored || t.operator == op && !slices.ContainsFunc(t.args, func(arg *term) bool { return !arg.only(op) })
}

func (p *plan) readLeaves(b *redisx.Batch) func() error {
	type replies struct {
		head, top *redis.StringSliceCmd
		size      *redis.Cmd
	}
	asked := make([]replies, len(p.leaves))
	for i, l := range p.leaves {
		asked[i].head = readStrings(b, "hmget", l.tree.head(), "depth", "count")
		if p.sizeOnly {
			asked[i].size = b.Read("scard", string(l.tree))
		} else {
			asked[i].top = readStrings(b, "smembers", string(l.tree))
		}
	}
	return func() error {
		p.started = true
		for i, l := range p.leaves {
			if p.sizeOnly {
				l.size, _ = asked[i].size.Int64()
			} else {
				l.window = asked[i].top.Val()
				l.size = int64(len(l.window))
			}
			if err := l.takeHead(asked[i].head.Val()); err != nil {
				return err
			}
		}
		return nil
	}
}

func (l *leaf) takeHead(fields []string) error {
	if l.depth = 0; fields[0] == "" && fields[1] == "" {
		return nil
	}
	l.depth, _ = strconv.Atoi(fields[0])
	below, err := strconv.ParseInt(fields[1], 10, 64)
	if l.depth < 1 || l.depth > maxDepth || err != nil || below < 0 {
		return redisx.Errorf(redisx.ErrLayout, "%s holds depth %q and count %q, which this package did not write", l.tree.head(), fields[0], fields[1])
	}
	l.size += below
	return nil
}

// readStrings is Batch.Read for a reply that is a list of strings.
func readStrings(b *redisx.Batch, args ...any) *redis.StringSliceCmd {
	cmd := redis.NewStringSliceCmd(context.Background(), args...)
	key, _ := args[1].(string)
	b.Add(redisx.Read, key, cmd)
	return cmd
}

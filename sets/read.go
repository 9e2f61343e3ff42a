package sets

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/sets/internal/split"
)

// maxServerSets is the most sets in an SUNION, SINTER or SDIFF. That takes about a millisecond when all are full.
const maxServerSets = 8

// newReadPipe returns a pipe that takes all the small sets of a query in one round trip.
func newReadPipe(ctx context.Context, c *conn.Client) *bulk.Pipe {
	return bulk.NewPipe(ctx, c, 2*MaxTerms)
}

// start makes the first round trip of plans that share a client. It finds the result
// of a simple query, or else each leaf's shape and the members of the small ones.
func start(ctx context.Context, plans ...*plan) error {
	if len(plans) == 0 || plans[0].client == nil {
		return nil
	}
	c := plans[0].client
	return c.RetryCrossSlot(func(slotted bool) error {
		pipe := newReadPipe(ctx, c)
		for _, p := range plans {
			if name := p.serverCommand(slotted); name != "" {
				p.askServer(pipe, name)
			} else {
				p.readRoots(pipe)
			}
		}
		return pipe.Flush()
	})
}

// serverCommand returns the command that works out p from a few small sets, if there is one.
// For the mutual friends of two users, that is over 1.5 times as fast as reading both sets.
func (p *plan) serverCommand(slotted bool) string {
	if len(p.leaves) < 2 || len(p.leaves) > maxServerSets {
		return ""
	}
	for _, l := range p.leaves {
		otherSlot := slotted && conn.HashTag(l.set.root) != conn.HashTag(p.leaves[0].set.root)
		if otherSlot || l.set.guessParts() > 1 {
			return ""
		}
	}
	switch t := p.root; {
	case t.usesOnly(or):
		return "sunion"
	case t.usesOnly(and):
		return "sinter"
	case t.operator == minus && t.operands[0].operator == stored && t.operands[1].usesOnly(or):
		return "sdiff"
	}
	return ""
}

// usesOnly reports whether t has no operator but op.
func (t *term) usesOnly(op operator) bool {
	usesOther := func(operand *term) bool { return !operand.usesOnly(op) }
	return t.operator == stored || t.operator == op && !slices.ContainsFunc(t.operands, usesOther)
}

func (p *plan) askServer(pipe *bulk.Pipe, name string) {
	args := append(make([]any, 0, 1+len(p.leaves)), name)
	for _, l := range p.leaves {
		args = append(args, l.set.root)
	}
	members := redis.NewStringSliceCmd(context.Background(), args...)
	p.leaves[0].set.readIfSmall(pipe, members, func(small bool) {
		p.answered, p.answer = small, members.Val()
		if !small {
			p.readRoots(pipe)
		}
	})
}

// readIfSmall sends a plain command on the root of s, and perhaps on others, and calls then with whether all were small.
func (s storedSet) readIfSmall(pipe *bulk.Pipe, cmd redis.Cmder, then func(small bool)) {
	pipe.Batch().Add(conn.Read, s.root, ifSmall{Cmder: cmd})
	pipe.Then(func() error {
		then(cmd.Err() == nil)
		return nil
	})
}

func (p *plan) readRoots(pipe *bulk.Pipe) {
	for _, l := range p.leaves {
		if p.sizeOnly {
			l.set.readShape(pipe, func(now shape) { l.shape = now })
		} else {
			l.readRoot(pipe)
		}
	}
}

// readRoot reads l's shape and, if it is small, its members. It starts again after a wrong guess.
func (l *leaf) readRoot(pipe *bulk.Pipe) {
	if l.set.guessParts() > 1 {
		l.set.readShape(pipe, func(now shape) {
			l.shape = now
			if now.parts == 1 {
				l.readRoot(pipe)
			}
		})
		return
	}
	members := redis.NewStringSliceCmd(context.Background(), "smembers", l.set.root)
	l.set.readIfSmall(pipe, members, func(small bool) {
		l.all = members.Val()
		l.shape = shape{parts: 1, size: int64(len(l.all))}
		if !small {
			l.set.rememberLarge()
			l.readRoot(pipe)
		}
	})
}

// readShape reads the shape of s, and gives it to take.
func (s storedSet) readShape(pipe *bulk.Pipe, take func(shape)) {
	if s.guessParts() > 1 {
		sent := pipe.Batch().Run(readPartsScript, []string{s.root})
		pipe.Then(func() error {
			answer, err := s.parseReply(sent)
			if err == nil {
				take(answer.shape)
			}
			return err
		})
		return
	}
	size := redis.NewIntCmd(context.Background(), "scard", s.root)
	s.readIfSmall(pipe, size, func(small bool) {
		if small {
			take(shape{parts: 1, size: size.Val()})
		} else {
			s.rememberLarge()
			s.readShape(pipe, take)
		}
	})
}

// readWindow sets each leaf's window to its members whose hashes are in a range.
func readWindow(ctx context.Context, c *conn.Client, leaves []*leaf, hashes split.Range) error {
	pipe := newReadPipe(ctx, c)
	for _, l := range leaves {
		l.window = l.window[:0]
		if l.shape.parts == 1 {
			l.window = hashes.Append(l.window, 1, l.all)
		} else {
			l.readParts(pipe, hashes, l.shape.parts)
		}
	}
	return pipe.Flush()
}

// readParts appends to l's window its members whose hashes are in a range, given that it has so many parts.
func (l *leaf) readParts(pipe *bulk.Pipe, hashes split.Range, parts int) {
	for part, inPart := range hashes.Parts(parts) {
		members := redis.NewStringSliceCmd(context.Background(), "smembers", l.set.partKey(part))
		pipe.Batch().Add(conn.Read, l.set.root, members)
		pipe.Batch().AddWork(split.MeanSize / workPerCommand)
		pipe.Then(func() error {
			if len(members.Val()) > 0 {
				l.window = inPart.Append(l.window, part, members.Val())
				return nil
			}
			// The part is either empty, or has been split since the shape was read.
			l.set.readShape(pipe, func(now shape) {
				if int(part) < now.parts {
					l.readParts(pipe, inPart, now.parts)
				}
			})
			return nil
		})
	}
}

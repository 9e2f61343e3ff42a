package sets

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

const (
	fewMembers    = 8    // up to here, a script for each member costs less than a second round trip
	scriptMembers = 256  // the most members in a script or an SMISMEMBER
	tripCommands  = 1024 // the most commands in a round trip, roughly
	sharedTrip    = 64   // more commands than this get a connection of their own
)

var (
	//go:embed add.lua
	addSource string
	//go:embed remove.lua
	removeSource string

	addScript    = redisx.NewScript(redisx.Idempotent, addSource)
	removeScript = redisx.NewScript(redisx.Idempotent, removeSource)
)

// exchange sends b, and keeps a large batch out of the way of small calls.
func exchange(ctx context.Context, c *redisx.Client, b *redisx.Batch) error {
	if b.Len() > sharedTrip {
		return c.Bulk(ctx, b)
	}
	return c.Do(ctx, b)
}

// placed is a member with its place, and its index in the list that it came from.
type placed struct {
	place, index int
	member       string
}

// byPlace returns the members in the order of their places, equal ones together.
func byPlace(members []string) []placed {
	all := make([]placed, len(members))
	for i, member := range members {
		all[i] = placed{placeOf(member), i, member}
	}
	slices.SortFunc(all, func(a, b placed) int {
		if a.place != b.place {
			return cmp.Compare(a.place, b.place)
		}
		return strings.Compare(a.member, b.member)
	})
	return all
}

// sameNode returns how many leading members share a node on level and fit one command.
func sameNode(members []placed, level int) int {
	end, n := (members[0].place/width(level)+1)*width(level), 1
	for n < min(len(members), scriptMembers) && members[n].place < end {
		n++
	}
	return n
}

// depthFor returns the depth that a set of n members is likely to need.
func depthFor(n int) int {
	depth := 0
	for room := nodeRoom * 3 / 4; n > room && depth < maxDepth; room <<= levelBits {
		depth++
	}
	return depth
}

// change is members to add to or remove from one tree. depth is a guess: a
// script that needs longer paths says so, and the change is sent again.
type change struct {
	tree    tree
	ttl     int64
	depth   int
	members []string
}

// writer runs one script on any number of changes, in round trips of bounded size.
type writer struct {
	client *redisx.Client
	script *redisx.Script

	batch   redisx.Batch
	sent    []sentChange
	members int      // in batch
	again   []change // whose guess was too shallow
	wrote   bool
}

type sentChange struct {
	tree    tree
	ttl     int64
	members []placed
	reply   *redis.Cmd
}

// put queues c, and sends what is queued whenever that fills a round trip.
func (w *writer) put(ctx context.Context, c change) error {
	distinct := slices.CompactFunc(byPlace(c.members), func(a, b placed) bool { return a.member == b.member })
	for rest := distinct; len(rest) > 0; {
		n := sameNode(rest, c.depth)
		args := append(make([]any, 0, 1+n), c.ttl)
		for _, p := range rest[:n] {
			args = append(args, p.member)
		}
		reply := w.batch.Run(w.script, c.tree.path(rest[0].place, c.depth), args...)
		w.sent, rest = append(w.sent, sentChange{c.tree, c.ttl, rest[:n], reply}), rest[n:]
		if w.members += n; len(w.sent) >= tripCommands || w.members >= 16*tripCommands {
			if err := w.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// mirror queues the changes to the reverse index that go with a change of members in set.
func (w *writer) mirror(ctx context.Context, set source, at stamp, ttl int64, members []string) error {
	if !set.family.reverse {
		return nil
	}
	name := []string{set.owner}
	for _, member := range members {
		if err := w.put(ctx, change{set.family.tree(member, backward, at), ttl, 0, name}); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) flush(ctx context.Context) error {
	err := exchange(ctx, w.client, &w.batch)
	if err != nil {
		return redisx.HalfDone(w.wrote, err)
	}
	for _, s := range w.sent {
		switch depth, _ := s.reply.Int(); {
		case depth == 0:
			w.wrote = true
		case depth > maxDepth:
			err = redisx.Errorf(redisx.ErrInvalid, "%s is full: a set holds about %d members; divide it among several names", s.tree, MaxMembers)
		default:
			w.redo(s, depth)
		}
	}
	w.batch, w.sent, w.members = redisx.Batch{}, w.sent[:0], 0
	return redisx.HalfDone(w.wrote, err)
}

func (w *writer) redo(s sentChange, depth int) {
	members := make([]string, len(s.members))
	for i, p := range s.members {
		members[i] = p.member
	}
	w.again = append(w.again, change{s.tree, s.ttl, depth, members})
}

// finish sends all that is left.
func (w *writer) finish(ctx context.Context) error {
	for len(w.sent) > 0 || len(w.again) > 0 {
		again := w.again
		w.again = nil
		for _, c := range again {
			if err := w.put(ctx, c); err != nil {
				return err
			}
		}
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

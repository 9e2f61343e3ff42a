package signin

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// MaxPage is the highest limit of Page.
const MaxPage = 1_000_000

var errNotDense = redisx.Errorf(redisx.ErrInvalid, "mapped ids are stored in no order; this needs dense ids")

// Members yields the users in set: dense ids in rising order, mapped ids in a
// fixed one. It reads as it goes, so memory stays bounded, and a change made
// meanwhile may or may not show.
func (p *Population[ID]) Members(ctx context.Context, set Set) iter.Seq2[ID, error] {
	return func(yield func(ID, error) bool) {
		ctx, call := p.core.client.Begin(ctx, "signin.Members", p.core.name)
		plan := p.core.newPlan(ctx)
		err := p.members(ctx, plan, plan.add(set), idmap.Place{}, func(id ID, _ idmap.Place) bool { return yield(id, nil) })
		call.End(&err)
		if err != nil {
			yield(*new(ID), err)
		}
	}
}

// Cursor is a position in the order of Members. The empty Cursor is the start.
// It is safe in a URL and can be given to end users: it reveals nothing, and
// serves only the set that it was made for. It stays valid in any process.
type Cursor string

// Page returns up to limit members of set from cursor on, and the Cursor of the
// next page, which is empty after the last.
func (p *Population[ID]) Page(ctx context.Context, set Set, cursor Cursor, limit int) (page []ID, next Cursor, err error) {
	c := p.core
	ctx, call := c.client.Begin(ctx, "signin.Page", c.name)
	defer call.End(&err)
	if limit < 1 || limit > MaxPage {
		return nil, "", redisx.Errorf(redisx.ErrInvalid, "limit %d is outside 1 to %d", limit, MaxPage)
	}
	plan := c.newPlan(ctx)
	plan.description = new(strings.Builder)
	node := plan.add(set)
	description := plan.description.String() // It tells set from any other, and does not depend on the data.
	from, err := c.decodeCursor(description, cursor)
	if err := cmp.Or(plan.check(), err); err != nil {
		return nil, "", err
	}
	err = p.members(ctx, plan, node, from, func(id ID, place idmap.Place) bool {
		if len(page) == limit {
			next = c.encodeCursor(description, place)
			return false
		}
		page = append(page, id)
		return true
	})
	if err != nil {
		return nil, "", err
	}
	return page, next, nil
}

func (c *core) encodeCursor(description string, p idmap.Place) Cursor {
	return Cursor(c.cursors.Encode(description, binary.BigEndian.AppendUint64(nil, uint64(p.Shard)<<32|uint64(p.Offset))))
}

func (c *core) decodeCursor(description string, cursor Cursor) (idmap.Place, error) {
	if cursor == "" {
		return idmap.Place{}, nil
	}
	position, err := c.cursors.Decode(description, string(cursor))
	if err != nil {
		return idmap.Place{}, err
	}
	return idmap.Place{Shard: int(binary.BigEndian.Uint32(position)), Offset: int(binary.BigEndian.Uint32(position[4:]))}, nil
}

// Lowest returns the lowest id in set, and whether there is one. It needs dense ids.
func (p *Population[ID]) Lowest(ctx context.Context, set Set) (lowest ID, ok bool, err error) {
	ctx, call := p.core.client.Begin(ctx, "signin.Lowest", p.core.name)
	defer call.End(&err)
	if p.ids.Mapped() {
		return lowest, false, errNotDense
	}
	plan := p.core.newPlan(ctx)
	err = p.members(ctx, plan, plan.add(set), idmap.Place{}, func(id ID, _ idmap.Place) bool {
		lowest, ok = id, true
		return false
	})
	return lowest, ok, err
}

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// members passes the users of node to visit, from a place on, until it returns false.
func (p *Population[ID]) members(ctx context.Context, plan *plan, node circuit.Node, from idmap.Place, visit func(ID, idmap.Place) bool) error {
	q, err := plan.compile(circuit.Singles(node))
	if err != nil {
		return err
	}
	var offsets []int
	visitBlock := func(e *circuit.Evaluator, shard, firstOffset int) error {
		offsets = circuit.AppendOffsets(offsets[:0], firstOffset, circuit.Bytes(e.Result()))
		if shard == from.Shard {
			offsets = slices.DeleteFunc(offsets, func(offset int) bool { return offset < from.Offset })
		}
		ids, kept, err := p.ids.At(ctx, shard, offsets)
		for i, id := range ids {
			if !visit(id, idmap.Place{Shard: shard, Offset: kept[i]}) {
				return errEnough
			}
		}
		return err
	}
	// The caller may want few members, so the first reads are small.
	shards, firstWord := numbers(from.Shard, p.ids.Count), from.Offset/64
	atOnce, tripBytes := 1, min(fetchBytes, len(q.inputs)*mappedBitmapBytes)
	for len(shards) > 0 {
		atOnce = min(atOnce, len(shards), q.shardsAtOnce())
		err := q.scan(ctx, shards[:atOnce], firstWord, tripBytes, visitBlock)
		if errors.Is(err, errEnough) {
			break
		}
		if err != nil {
			return err
		}
		shards, firstWord = shards[atOnce:], 0
		atOnce, tripBytes = 4*atOnce, fetchBytes
	}
	return plan.check()
}

// CountRange returns the number of users in set with ids from low to high, both
// included and both in the dense range.
func (p *Population[ID]) CountRange(ctx context.Context, set Set, low, high ID) (_ int64, err error) {
	ctx, call := p.core.client.Begin(ctx, "signin.CountRange", p.core.name)
	defer call.End(&err)
	if p.ids.Mapped() {
		return 0, errNotDense
	}
	first, lowErr := p.ids.Place(low)
	last, highErr := p.ids.Place(high)
	if err := errors.Join(lowErr, highErr); err != nil {
		return 0, err
	}
	if low > high {
		return 0, redisx.Errorf(redisx.ErrInvalid, "the range %v to %v ends before it begins", low, high)
	}
	inRange := func(_ context.Context, shard, firstOffset int, out []byte) error {
		from, end := 0, 8*len(out)
		if shard == first.Shard {
			from = max(from, first.Offset-firstOffset)
		}
		if shard == last.Shard {
			end = min(end, last.Offset-firstOffset+1)
		}
		circuit.SetBits(out, from, end)
		return nil
	}
	// Only the shards at the ends of the range have users outside it.
	plan := p.core.newPlan(ctx)
	node, ends := plan.add(set), slices.Compact([]int{first.Shard, last.Shard})
	atEnds, err := plan.countIn(ctx, ends, []circuit.Pair{{A: node, B: plan.addInput(input{compute: inRange})}})
	if err != nil {
		return 0, err
	}
	between, err := plan.countIn(ctx, numbers(first.Shard+1, last.Shard), circuit.Singles(node))
	if err != nil {
		return 0, err
	}
	return atEnds[0] + between[0], nil
}

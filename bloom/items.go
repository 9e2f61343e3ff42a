package bloom

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

// marks is what a read or a write found, for one item or, ORed, for many.
type marks uint8

const (
	held       marks = 1 << iota // all the item's bits were set
	heldBefore                   // the same, in a rotating filter's previous generation
	superseded
	lost
)

// flagMarks decodes a block's two flags, given as a number.
func flagMarks(flags int64) marks {
	return [...]marks{lost, lost, 0, superseded}[flags&3]
}

// judge looks an item up in its block as Redis returned it.
func (g *generation) judge(block []byte, hash uint64) marks {
	if len(block) != g.blockBytes {
		return lost
	}
	found := flagMarks(int64(block[0] >> 6))
	if g.holds(block, hash) {
		found |= held
	}
	return found
}

// asPrevious translates what was found in the previous generation, which is always superseded.
func (m marks) asPrevious() marks { return m&lost | (m&held)<<1 }

// access is a read or a write of single blocks, with a command for each item.
type access struct {
	gen      *generation
	previous *generation // if set, it is read too
	mode     redisx.Mode // Read looks up, and the others add
	native   bool
}

// plan adds the commands for n items to b. Its result decodes the replies.
func (a access) plan(b *redisx.Batch, n int, hash func(i int) uint64) func(i int) marks {
	var found func(int) marks
	if a.mode == redisx.Read {
		found = a.gen.planReads(b, n, hash)
	} else {
		found = a.planWrites(b, n, hash)
	}
	if a.previous == nil {
		return found
	}
	before := a.previous.planReads(b, n, hash)
	return func(i int) marks { return found(i) | before(i).asPrevious() }
}

func (g *generation) planReads(b *redisx.Batch, n int, hash func(int) uint64) func(int) marks {
	cmds := make([]*redis.StringCmd, n)
	for i := range cmds {
		shard, offset := g.locate(hash(i))
		cmds[i] = redis.NewStringCmd(context.Background(), "getrange", g.keys[shard], offset, offset+g.blockBytes-1)
		b.Add(redisx.Read, g.keys[shard], cmds[i])
	}
	return func(i int) marks {
		block, _ := cmds[i].Bytes() // The batch succeeded.
		return g.judge(block, hash(i))
	}
}

func (a access) planWrites(b *redisx.Batch, n int, hash func(int) uint64) func(int) marks {
	g, cmds := a.gen, make([]*redis.Cmd, n)
	for i := range cmds {
		x := hash(i)
		shard, offset := g.locate(x)
		args := append(make([]any, 0, 5+4*g.hashes), "bitfield", g.keys[shard], "get", "u2", offset*8)
		for range g.hashes {
			args = append(args, "set", "u1", offset*8+g.nextBit(&x), "1")
		}
		if a.native {
			cmds[i] = redis.NewCmd(context.Background(), args...)
			b.Add(a.mode, g.keys[shard], cmds[i])
		} else {
			cmds[i] = b.Run(setBits[a.mode], g.keys[shard:shard+1], args[2:]...)
		}
	}
	return func(i int) marks {
		reply, _ := cmds[i].Int64Slice() // The batch succeeded.
		if len(reply) != 1+g.hashes {
			return lost
		}
		found := flagMarks(reply[0]) | held
		for _, old := range reply[1:] {
			if old == 0 {
				found &^= held
			}
		}
		return found
	}
}

func planCalls(b *redisx.Batch, a access, calls []*redisx.Call[uint64, marks]) func() error {
	found := a.plan(b, len(calls), func(i int) uint64 { return calls[i].In })
	return func() error {
		for i, call := range calls {
			call.Out = found(i)
		}
		return nil
	}
}

var (
	singleReads  = redisx.Merger[access, uint64, marks]{Plan: planCalls}
	singleWrites = redisx.Merger[access, uint64, marks]{Plan: planCalls, Writes: true}
)

// one accesses an item together with those of concurrent callers.
func (f *Filter) one(ctx context.Context, a access, hash uint64) (marks, error) {
	merger := &singleWrites
	if a.mode == redisx.Read {
		merger = &singleReads
	}
	shard, _ := a.gen.locate(hash)
	return merger.Do(ctx, f.client, a.gen.keys[shard], a, hash)
}

// itemsAFlight is how many items go in one round trip of a batch. With several
// such trips under way, the server works on one while the client reads another.
const itemsAFlight = 256

// each accesses the items one by one, and puts what it finds in found.
func (f *Filter) each(ctx context.Context, a access, hashes []uint64, found []marks) error {
	send := f.client.Bulk
	if len(hashes) <= itemsAFlight {
		send = f.client.Do
	}
	return inFlights(ctx, len(hashes), itemsAFlight, func(first, end int) error {
		var b redisx.Batch
		decode := a.plan(&b, end-first, func(i int) uint64 { return hashes[first+i] })
		if err := send(ctx, &b); err != nil {
			return err
		}
		for i := range end - first {
			found[first+i] = decode(i)
		}
		return nil
	})
}

func union(all []marks) (sum marks) {
	for _, m := range all {
		sum |= m
	}
	return sum
}

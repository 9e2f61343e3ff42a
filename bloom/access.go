package bloom

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
)

// itemsPerTrip is the most items that are planned together, and so may share a command.
const itemsPerTrip = 256

// access is a way to reach items block by block. It reads an item's block in each
// layer; if the policy writes, it sets the item's bits in the current layer instead.
type access struct {
	layers      *layerSet
	policy      conn.Policy
	hasBitfield bool
}

// accessBlocks reads or writes the items block by block, and returns each one's result.
// A single item joins those of concurrent calls, and more get round trips of their own.
func (f *Filter) accessBlocks(ctx context.Context, layers *layerSet, policy conn.Policy, hashes []uint64) ([]result, error) {
	a := access{layers: layers, policy: policy, hasBitfield: f.hasBitfield}
	if len(hashes) == 1 {
		merger := &singleReads
		if policy.Writes {
			merger = &singleWrites
		}
		shard, _ := layers.current.Locate(hashes[0])
		return merger.Do(ctx, f.client, layers.current.keys[shard], a, hashes[0])
	}
	found := make([]result, len(hashes))
	return found, inParallel(len(hashes), itemsPerTrip, func(first, end int) error {
		var b conn.Batch
		finish := a.plan(&b, hashes[first:end], found[first:end])
		if err := f.client.Do(ctx, &b); err != nil {
			return err
		}
		return finish()
	})
}

// With 256 callers, planning their items together makes adds 1.4 times and look-ups up to
// 1.2 times as fast as a batch for each call.
var (
	singleReads  = conn.Merger[access, uint64, []result]{Plan: planCalls, Max: itemsPerTrip}
	singleWrites = conn.Merger[access, uint64, []result]{Plan: planCalls, Max: itemsPerTrip, Writes: true}
)

func planCalls(b *conn.Batch, a access, calls []*conn.Call[uint64, []result]) func() error {
	hashes, found := make([]uint64, len(calls)), make([]result, len(calls))
	for i, call := range calls {
		hashes[i], call.Out = call.In, found[i:i+1]
	}
	return a.plan(b, hashes, found)
}

// plan adds the commands for the items to b. Once they have succeeded, finish ORs each item's result into found.
func (a access) plan(b *conn.Batch, hashes []uint64, found []result) (finish func() error) {
	var writes []shardWrite
	readFrom, policy := a.layers.all, a.policy
	if policy.Writes {
		writes = a.planWrites(b, hashes)
		readFrom, policy = a.layers.earlier(), conn.Read
	}
	reads := planReads(b, policy, readFrom, hashes)
	return func() error {
		for _, w := range writes {
			w.decode(a.layers.current.Hashes, found)
		}
		for i := range reads {
			r := &reads[i]
			block, _ := r.cmd.Bytes() // The batch succeeded.
			found[r.item] |= a.layers.resultForSet(r.layer, readFrom[r.layer].lookUpInBlock(block, hashes[r.item]))
		}
		return nil
	}
}

// blockRead is the GETRANGE of one item's block in one layer. It holds the command and
// its arguments itself, so that all reads of a round trip take one allocation.
type blockRead struct {
	layer, item         int
	firstByte, lastByte int
	args                [4]any
	cmd                 redis.StringCmd
}

func planReads(b *conn.Batch, policy conn.Policy, layers []*layer, hashes []uint64) []blockRead {
	reads := make([]blockRead, len(layers)*len(hashes))
	for i, l := range layers {
		for item, hash := range hashes {
			shard, offset := l.Locate(hash)
			r := &reads[i*len(hashes)+item]
			*r = blockRead{layer: i, item: item, firstByte: offset, lastByte: offset + l.BlockBytes - 1}
			r.args = [...]any{"getrange", l.keyArgs[shard], &r.firstByte, &r.lastByte}
			r.cmd = *redis.NewStringCmd(context.Background(), r.args[:]...)
			b.Add(policy, l.keys[shard], &r.cmd)
		}
	}
	return reads
}

// shardWrite is the BITFIELD for the items of one shard: GET u2 0, and then SET u1 bit 1 for
// each bit of each item. The reply is the shard's two flags, and then the old value of each bit.
type shardWrite struct {
	items []int
	cmd   *redis.IntSliceCmd
}

func (a access) planWrites(b *conn.Batch, hashes []uint64) (writes []shardWrite) {
	l := a.layers.current
	byShard := map[int][]int{}
	for item, hash := range hashes {
		shard, _ := l.Locate(hash)
		byShard[shard] = append(byShard[shard], item)
	}
	bits := make([]int, 0, len(hashes)*l.Hashes) // The arguments point into this, to save an allocation each.
	for shard, items := range byShard {
		args := make([]any, 0, 5+4*len(items)*l.Hashes)
		args = append(args, "bitfield", l.keyArgs[shard], "get", "u2", "0")
		for _, item := range items {
			hash := hashes[item]
			_, offset := l.Locate(hash)
			for range l.Hashes {
				// NextBit advances hash, so each turn yields another bit of the block.
				bits = append(bits, 8*offset+l.NextBit(&hash))
				args = append(args, "set", "u1", &bits[len(bits)-1], "1")
			}
		}
		if !a.hasBitfield {
			args = append([]any{"eval", bitfieldLua, 1}, args[1:]...)
		}
		cmd := redis.NewIntSliceCmd(context.Background(), args...)
		b.Add(a.policy, l.keys[shard], cmd)
		writes = append(writes, shardWrite{items: items, cmd: cmd})
	}
	return writes
}

func (w shardWrite) decode(bitsPerItem int, found []result) {
	flags, oldBits := flagsResult(w.cmd.Val()[0]), w.cmd.Val()[1:]
	for i, item := range w.items {
		outcome := held
		if slices.Contains(oldBits[i*bitsPerItem:][:bitsPerItem], 0) {
			outcome = notHeld
		}
		found[item] |= flags | outcome
	}
}

package bloom

import (
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/bloom/internal/blocks"
	"github.com/tallybit/tallybit/internal/conn"
)

// maxChunk is how many items are handled at once. It bounds a call's memory.
const maxChunk = 8 << 20

// MayContain reports whether item may have been added. False is certain; true
// is wrong for about ErrorRate of the items that never were.
func (f *Filter) MayContain(ctx context.Context, item string) (_ bool, err error) {
	ctx, call := f.client.Begin(ctx, "bloom.MayContain", f.name)
	defer call.End(&err)
	var maybe [1]bool
	_, err = f.lookUp(ctx, []uint64{xxhash.Sum64String(item)}, maybe[:])
	return maybe[0], err
}

// MayContainEach is MayContain for any number of items, with the answers in their order.
func (f *Filter) MayContainEach(ctx context.Context, items []string) (_ []bool, err error) {
	ctx, call := f.client.Begin(ctx, "bloom.MayContainEach", f.name)
	defer call.End(&err)
	answers := make([]bool, len(items))
	for first := 0; first < len(items); first += maxChunk {
		end := min(first+maxChunk, len(items))
		if _, err := f.lookUp(ctx, hashAll(items[first:end]), answers[first:end]); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// lookUp fills in the answers for the items, and reports whether they came from a filter that is built.
func (f *Filter) lookUp(ctx context.Context, hashes []uint64, answers []bool) (built bool, err error) {
	var each []result
	st, err := f.readCurrent(ctx, func(st *state) (_ result, err error) {
		if f.localBytes > 0 && st.windowsBehind(0) <= 0 {
			each, err = f.readWithCopy(ctx, st.layers, hashes)
		} else {
			each, err = f.read(ctx, st.layers, conn.Read, hashes)
		}
		return union(each), err
	})
	if err != nil {
		return false, err
	}
	remembered := st.remembered()
	for i, r := range each {
		answers[i] = r.has(remembered)
	}
	return st.built, nil
}

// remembered returns the results that mean "maybe". A client that only reads cannot
// rotate a filter, so it leaves out the layers that a rotation would have deleted.
func (st *state) remembered() result {
	switch behind := st.windowsBehind(0); {
	case behind <= 0:
		return held | heldLastWindow
	case behind == 1:
		return held
	}
	return 0
}

// read looks the items up in Redis: block by block, or in whole shards if that is cheaper.
func (f *Filter) read(ctx context.Context, layers *layerSet, policy conn.Policy, hashes []uint64) ([]result, error) {
	if int64(len(hashes)*len(layers.all))*bytesPerRead < totalBytes(layers.all) {
		return f.accessBlocks(ctx, layers, policy, hashes)
	}
	return f.readShards(ctx, layers, policy, hashes)
}

// readWithCopy is read for just the items that the local copy does not hold.
func (f *Filter) readWithCopy(ctx context.Context, layers *layerSet, hashes []uint64) ([]result, error) {
	var missing []uint64
	each, now := make([]result, len(hashes)), sinceStart()
	for i, hash := range hashes {
		if slices.ContainsFunc(layers.all, func(l *layer) bool { return l.heldLocally(hash, now) }) {
			each[i] = held
		} else {
			missing = append(missing, hash)
		}
	}
	if len(missing) == 0 {
		return each, ctx.Err()
	}
	fromRedis, err := f.read(ctx, layers, conn.Read, missing)
	if err != nil {
		return nil, err
	}
	for i := range each {
		if each[i] != held {
			each[i], fromRedis = fromRedis[0], fromRedis[1:]
		}
	}
	return each, nil
}

// lookUpInBlock looks an item up in its block as Redis returned it, and updates the local copy.
func (l *layer) lookUpInBlock(block []byte, hash uint64) result {
	if len(block) != l.BlockBytes || block[0]&blocks.Live == 0 {
		return lost
	}
	if local := l.local.Load(); local != nil {
		local.keep(hash, block)
	}
	found := flagsResult(int64(block[0] >> 6))
	if l.Holds(block, hash) {
		found |= held
	}
	return found
}

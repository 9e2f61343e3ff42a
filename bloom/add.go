package bloom

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/redisx"
)

// The usual add, of one item to a filter that has room, goes like this:
//
//	writer.add, admit    wait, if very many adds of this process are under way
//	onCurrent            takes the layers from the last layout that was read
//	addToCurrent         does not ask for room, as the batch is small
//	addUpTo, write       choose BITFIELD, as there are few items
//	accessBlocks         waits for the next round trip, with any concurrent calls
//	planWrites           turns each hash into a shard and bits, and builds the BITFIELD
//	onCurrent            sees from the flags in the reply that the layer was still the right one

// Add puts items in the filter, one or millions, and grows it if they need more room.
// After an error some of the items may be in the filter, and adding all again is harmless.
func (f *Filter) Add(ctx context.Context, items ...string) (err error) {
	ctx, call := f.client.Begin(ctx, "bloom.Add", f.name)
	defer call.End(&err)
	w := writer{filter: f}
	for chunk := range slices.Chunk(items, maxChunk) {
		if err := w.add(ctx, hashAll(chunk)); err != nil {
			return w.withUnknownOutcome(err)
		}
	}
	return nil
}

// Load is Add for a stream, in bounded memory. Items become visible a chunk at a
// time. A yielded error that matches redisx.ErrInvalid is reported by its
// position; any other ends the load. Running a load again is harmless.
func (f *Filter) Load(ctx context.Context, items iter.Seq2[string, error]) (_ redisx.LoadReport, err error) {
	ctx, call := f.client.Begin(ctx, "bloom.Load", f.name)
	defer call.End(&err)
	w := writer{filter: f}
	return loadChunks(ctx, items, totalCapacity(f.latest.Load().layers.present()), func(hashes []uint64) error {
		return w.withUnknownOutcome(w.add(ctx, hashes))
	})
}

// loadChunks passes the hashes of items to store. Each chunk may move the whole filter
// over the network, so a chunk is a quarter of its capacity, or of the items so far.
func loadChunks(ctx context.Context, items iter.Seq2[string, error], capacity int64, store func([]uint64) error) (redisx.LoadReport, error) {
	var (
		hashes []uint64
		stored int64
	)
	add := func(item string) (full bool, err error) {
		hashes = append(hashes, xxhash.Sum64String(item))
		return int64(len(hashes)) >= min(max(capacity/4, stored/4, maxChunk/32), maxChunk), nil
	}
	flush := func() error {
		chunk := hashes
		hashes = hashes[:0]
		stored += int64(len(chunk))
		return store(chunk)
	}
	return bulk.Load(ctx, items, add, flush)
}

// writer is one call that adds, which may take several writes.
type writer struct {
	filter *Filter
	wrote  bool
}

// withUnknownOutcome adds redisx.ErrUnknownOutcome to an error that came after a write,
// unless the error itself says what became of the items.
func (w *writer) withUnknownOutcome(err error) error {
	return errs.HalfDone(w.wrote && !errors.Is(err, ErrLost) && !errors.Is(err, ErrFull), err)
}

// add writes the items to the current layer. Those that do not fit go round again,
// and onCurrent then grows the filter first.
func (w *writer) add(ctx context.Context, hashes []uint64) error {
	done, err := w.filter.admit(ctx, len(hashes))
	if err != nil {
		return err
	}
	defer done()
	for len(hashes) > 0 {
		var rest []uint64
		st, found, err := w.filter.onCurrent(ctx, toWrite, func(st *state) (found result, err error) {
			rest, found, err = w.addToCurrent(ctx, st, hashes)
			return found, err
		})
		if err == nil && st.rebuilding() {
			// The layer that a Rebuild is filling gets the items too, and its flags are ignored.
			// If that layer is lost, it will never answer "no". If it is not allocated yet, the
			// Rebuild has not begun to read its source.
			_, err = w.write(ctx, st.next.alone, conn.Idempotent, hashes)
		}
		if err == nil {
			err = w.filter.checkLoss(st, found)
		}
		if err != nil {
			return err
		}
		hashes = rest
	}
	return nil
}

// addToCurrent returns the items that did not fit. A small batch is written without
// asking whether there is room, which keeps the usual add to one round trip.
func (w *writer) addToCurrent(ctx context.Context, st *state, hashes []uint64) (rest []uint64, found result, err error) {
	if len(hashes) > st.layers.current.smallBatch() {
		return w.addLargeBatch(ctx, st, hashes)
	}
	_, found, err = w.addUpTo(ctx, st.layers, hashes, len(hashes))
	if err == nil && found.has(notHeld) {
		w.filter.sometimesCheckFull(ctx, st, len(hashes))
	}
	return nil, found, err
}

// addUpTo writes at most room new items to the current layer, and returns those left over.
func (w *writer) addUpTo(ctx context.Context, layers *layerSet, hashes []uint64, room int) (rest []uint64, found result, err error) {
	if layers.grown() || len(hashes) > room {
		// Items that the filter holds already need no room, and must not fill a newer layer.
		hashes, found, err = w.filter.withoutHeld(ctx, layers, hashes)
		if err != nil {
			return nil, 0, err
		}
	}
	if len(hashes) > room {
		hashes = distinct(hashes)
	}
	fitting := min(len(hashes), room)
	written, err := w.write(ctx, layers.current.alone, conn.Idempotent, hashes[:fitting])
	return hashes[fitting:], found | written, err
}

// withoutHeld returns the items that no layer of the present window holds.
func (f *Filter) withoutHeld(ctx context.Context, layers *layerSet, hashes []uint64) (missing []uint64, found result, err error) {
	if layers.previous > 0 {
		layers = newLayerSet(nil, layers.present())
	}
	each, err := f.read(ctx, layers, conn.ReplicatedRead, hashes)
	for i, r := range each {
		if !r.has(held) {
			missing = append(missing, hashes[i])
		}
	}
	return missing, union(each), err
}

// write sets the items' bits in the current layer: by BITFIELD, or by merging whole shards if
// that is cheaper. For a single item, it reads any other layers in the same round trip.
func (w *writer) write(ctx context.Context, layers *layerSet, policy conn.Policy, hashes []uint64) (result, error) {
	if len(hashes) == 0 || ctx.Err() != nil {
		return 0, ctx.Err()
	}
	f, l := w.filter, layers.current
	if len(hashes) > 1 {
		w.wrote = true // One round trip may succeed where another is refused.
		// miniredis has no BITFIELD, and copies the shard for each bit that it sets.
		if !f.hasBitfield || int64(len(hashes))*bytesPerWrite >= l.Bytes() {
			return f.mergeShards(ctx, l, hashes)
		}
	}
	each, err := f.accessBlocks(ctx, layers, policy, hashes)
	w.wrote = w.wrote || err == nil
	found := union(each)
	if found.has(lost) {
		f.deleteStrayKeys(ctx, l, hashes)
	}
	return found, err
}

package bloom

import (
	"context"
	"crypto/rand"
	"math"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
)

// Nothing counts a layer's items, as that would cost every add a second command. The
// number follows from the share of bits that are set, which is counted now and then.
// Whoever finds the layer full says so in the layout, and the next add grows the filter.

// sampleShards returns how many shards are counted. They give the layer's items to within about 0.2%.
func (l *layer) sampleShards() int {
	const sampleBytes = 2 << 20
	return min(len(l.keys), sampleBytes/l.ShardBytes(0))
}

// room returns how many more items l should take.
func (f *Filter) room(ctx context.Context, l *layer) (int, error) {
	usage, err := f.measure(ctx, l, l.sampleShards())
	// The margin keeps a filter at its capacity from growing by an error of the estimate.
	limit := 1.01*float64(l.capacity) + 2*math.Sqrt(float64(l.capacity))
	return int(min(max(limit-usage.items, 0), math.MaxInt32)), err
}

// declareFull records that the current layer is full.
func (f *Filter) declareFull(ctx context.Context, st *state) error {
	name := st.layers.current.name
	_, err := f.swapLayout(ctx, fields{fieldID: st.id, fieldCurrent: name}, fields{fieldFull: name}, 0)
	return err
}

// sometimesCheckFull follows an add of new items. It leaves the check to chance, so
// that it works for any number of processes, even if each adds only one item.
func (f *Filter) sometimesCheckFull(ctx context.Context, st *state, added int) {
	l := st.layers.current
	// This is the expected number of checks in a layer's life. The more bits an item has, the faster
	// the error rate rises past the capacity. With this many checks it rises by about 2% on average.
	checks := 32 * int64(l.Hashes)
	if mathrand.Int64N(l.capacity) >= int64(added)*checks {
		return
	}
	// The items are in the filter, so a failure here is no error. A later add checks again.
	room, err := f.room(ctx, l)
	if err == nil && room == 0 {
		_ = f.declareFull(ctx, st)
	}
}

// smallBatch returns the most items that are written without asking whether there is room.
func (l *layer) smallBatch() int { return int(max(l.capacity/1000, 16)) }

// maxUnderWay is the most items that one process writes to a layer at a time without asking for room.
func maxUnderWay(capacity int64) int64 { return max(capacity/100, 64) }

// admit waits until the process may begin to add so many more items. Adds that are under way
// when a layer is found full still go into it, so without a limit a burst would overfill it.
// The caller must call done when it has added the items and made its check.
func (f *Filter) admit(ctx context.Context, items int) (done func(), err error) {
	st, err := f.ready(ctx, toWrite)
	if err != nil {
		return nil, err
	}
	l := st.layers.current
	weight := int64(min(items, l.smallBatch())) // A larger batch asks for room.
	return func() { l.underWay.Release(weight) }, l.underWay.Acquire(ctx, weight)
}

// addLargeBatch writes as many items as the current layer has room for, and returns the rest.
func (w *writer) addLargeBatch(ctx context.Context, st *state, hashes []uint64) (rest []uint64, found result, err error) {
	f := w.filter
	token := rand.Text()
	defer f.release(ctx, st.layers.current, token)
	room, err := f.reserve(ctx, st.layers.current, token, len(hashes))
	if err != nil {
		return nil, 0, err
	}
	rest, found, err = w.addUpTo(ctx, st.layers, hashes, room)
	if err == nil && len(rest) > 0 {
		err = f.declareFull(ctx, st)
	}
	return rest, found, err
}

// reserve announces a batch, and returns the layer's room. Concurrent batches must not
// all count on the same room, so one that does not fit beside the others waits for them.
func (f *Filter) reserve(ctx context.Context, l *layer, token string, items int) (int, error) {
	timeout := buildTimeout(l)
	for start := time.Now(); ; {
		others, err := f.client.Run(ctx, reserveScript, []string{l.pendingKey()}, token, items, timeout.Milliseconds()).Int()
		if err != nil {
			return 0, err
		}
		room, err := f.room(ctx, l)
		if err != nil || others == 0 || others+items <= room || time.Since(start) > 2*timeout {
			return room, err
		}
		f.release(ctx, l, token)
		pause(start)
	}
}

func (f *Filter) release(ctx context.Context, l *layer, token string) {
	var b conn.Batch
	b.Command(conn.Upkeep, "hdel", l.pendingKey(), token)
	f.cleanUp(ctx, &b)
}

// distinct removes repeats from hashes. It shuffles the rest, because in sorted order
// they go from block to block, and any part of them must spread over the whole layer.
func distinct(hashes []uint64) []uint64 {
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	mathrand.Shuffle(len(hashes), func(i, j int) { hashes[i], hashes[j] = hashes[j], hashes[i] })
	return hashes
}

package bloom

import (
	"context"
	"slices"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
)

// purpose says why a call needs the layout. A write must rely on no layout that a
// failover could take back, and must not go to a layer that is full.
type purpose bool

const (
	toRead  purpose = false
	toWrite purpose = true
)

// onCurrent runs op on the filter's layers, and again on the new ones if they were
// replaced meanwhile. It returns the newest state, and what op found the last time.
//
// The current layer gives way to another only after all its blocks are flagged as
// superseded, or are gone. So an unflagged block proves that op had the right layers,
// and the usual call takes one round trip. Otherwise the proof is a layout, read after
// op, that still names that layer.
func (f *Filter) onCurrent(ctx context.Context, why purpose, op func(*state) (result, error)) (*state, result, error) {
	for {
		used, err := f.ready(ctx, why)
		if err != nil {
			return nil, 0, err
		}
		found, err := op(used)
		if err != nil {
			return nil, 0, err
		}
		if !found.has(superseded|lost|lostEarlier) && used.next == nil && !f.mayBeOutdated(used) {
			return used, found, nil
		}
		st, err := f.readLayout(ctx, why)
		if err != nil {
			return nil, 0, err
		}
		if st.fields[fieldCurrent] == used.fields[fieldCurrent] && !f.outdated(st, 0) {
			return st, found, nil
		}
	}
}

// readCurrent is onCurrent for a read, followed by checkLoss.
func (f *Filter) readCurrent(ctx context.Context, op func(*state) (result, error)) (*state, error) {
	st, found, err := f.onCurrent(ctx, toRead, op)
	if err != nil {
		return nil, err
	}
	return st, f.checkLoss(st, found)
}

// ready returns a state that is fit for the purpose, which is nearly always the last one read.
// Otherwise it waits for ensureLayer, which concurrent callers share.
func (f *Filter) ready(ctx context.Context, why purpose) (*state, error) {
	if err := f.layout.Recheck(ctx); err != nil {
		return nil, err
	}
	st, err := f.stateOf(f.layout.Latest())
	if err != nil {
		return nil, err
	}
	if !f.mayBeOutdated(st) && (why == toRead || st.snapshot.Replicated() && !st.full) {
		return st, nil
	}
	conn.NoteReached(ctx)
	return f.layerWaits.Do(ctx, why, func(ctx context.Context) (*state, error) {
		// A new layer is finished even if every caller has a short deadline.
		limit := time.Minute + 4*growthFactor*timeToAllocate(totalBytes(st.layers.present()))
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		defer cancel()
		return f.ensureLayer(ctx, why)
	})
}

// outdated reports whether the filter needs its first layer or that of a new window,
// the given time after st was read. A client that only reads leaves windows to others.
func (f *Filter) outdated(st *state, after time.Duration) bool {
	return st.layers.current == nil || st.windowsBehind(after) > 0 && !f.client.ReadOnly()
}

// mayBeOutdated is outdated for the present moment. It reads the clock only if the filter rotates.
func (f *Filter) mayBeOutdated(st *state) bool {
	if st.config.Window == 0 {
		return st.layers.current == nil
	}
	return f.outdated(st, f.client.Since(st.asked))
}

// checkLoss returns ErrLost if what onCurrent returned shows a loss. A filter that somebody
// made anew under this name counts as one, since it lacks this one's items until it is built.
func (f *Filter) checkLoss(st *state, found result) error {
	switch {
	case st.id != f.openedID && !st.built:
		return errLost("the filter that was opened")
	case found.has(lost | lostEarlier):
		return errLost("a shard")
	}
	return nil
}

// readLayout returns the layout as it is at some time after the call began.
func (f *Filter) readLayout(ctx context.Context, why purpose) (*state, error) {
	snapshot, err := f.layout.Read(ctx, why == toWrite)
	if err != nil {
		return nil, err
	}
	return f.stateOf(snapshot)
}

// swapLayout is store.Layout.Swap, with the result decoded.
func (f *Filter) swapLayout(ctx context.Context, expected, changes fields, ttl time.Duration) (*state, error) {
	snapshot, err := f.layout.Swap(ctx, expected, changes, ttl)
	if err != nil {
		return nil, err
	}
	return f.stateOf(snapshot)
}

// stateOf decodes a snapshot of the layout. The state of the latest one is cached in f.latest.
func (f *Filter) stateOf(snapshot *store.Snapshot) (*state, error) {
	if last := f.latest.Load(); last.snapshot == snapshot {
		return last, nil
	}
	f.decoding.Lock()
	defer f.decoding.Unlock()
	last := f.latest.Load()
	st, err := parseState(f.space, snapshot.Fields(), last)
	if err != nil {
		return nil, err
	}
	st.snapshot = snapshot
	st.now, st.asked = snapshot.ServerTime()
	if snapshot == f.layout.Latest() {
		if f.localBytes > 0 && !slices.Equal(st.layers.all, last.layers.all) {
			resetCopies(st.layers.all, f.localBytes)
		}
		f.latest.Store(st)
	}
	return st, nil
}

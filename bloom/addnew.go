package bloom

import (
	"context"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

// AddNew adds item and reports whether it was new. Of all callers with one item,
// in any process, at most one gets true. As with MayContain, about ErrorRate of
// the new items are taken for old ones.
//
// It is sent once: if the reply is lost, the error is redisx.ErrUnknownOutcome. So it is
// where a Rebuild or a new window takes over during the call and leaves the answer unknown.
func (f *Filter) AddNew(ctx context.Context, item string) (isNew bool, err error) {
	ctx, call := f.client.Begin(ctx, "bloom.AddNew", f.name)
	defer call.End(&err)
	a := addNewCall{writer: writer{filter: f}, hashes: hashAll([]string{item})}
	isNew, err = a.run(ctx)
	return isNew && err == nil, a.writer.withUnknownOutcome(err)
}

// addNewCall is one call of AddNew. The caller who first sets the item's bits in the
// current layer wins. The rest of this file deals with a layer that is replaced during the call.
type addNewCall struct {
	writer writer
	hashes []uint64 // This holds just the one item.

	// wonIn is the newest layer in which this call was the first with the item.
	wonIn *layer
	// wonEarly says that this was before the layer was superseded. Every caller
	// who uses a later layer then sees the item in this one, and is told "old".
	wonEarly bool
}

func (a *addNewCall) run(ctx context.Context) (bool, error) {
	f := a.writer.filter
	done, err := f.admit(ctx, 1)
	if err != nil {
		return false, err
	}
	defer done()
	st, found, err := f.onCurrent(ctx, toWrite, func(st *state) (result, error) { return a.try(ctx, st.layers) })
	if err != nil {
		return false, err
	}
	isNew := !found.has(held | heldLastWindow)
	// If this call won in one layer and not in its successor, whoever came first there may
	// have been told "old" because of this call. Then nobody was told "new", and false would
	// lose the item. A growth cannot cause this: a caller who finds the item in an older layer writes nothing.
	outgrown := st.layers.earlier()[st.layers.previous:]
	unsure := a.wonIn != nil && !isNew && a.wonIn.in(outgrown) < 0
	if st.rebuilding() {
		raced, err := a.addToRebuild(ctx, st)
		if err != nil {
			return false, err
		}
		unsure = unsure || isNew && raced
	}
	if err := f.checkLoss(st, found); err != nil {
		return false, err
	}
	if unsure {
		return false, redisx.Errorf(redisx.ErrUnknownOutcome, "the item is in the filter, which was replaced during the call, so whether it was new is not known")
	}
	if found.has(notHeld) {
		f.sometimesCheckFull(ctx, st, 1)
	}
	return isNew, nil
}

// try adds the item to the current layer, unless an older one holds it.
func (a *addNewCall) try(ctx context.Context, all *layerSet) (found result, err error) {
	layers := all
	if a.wonIn != nil {
		layers = all.after(a.wonIn) // This call would find its own write there.
	}
	if all.grown() {
		each, err := a.writer.filter.read(ctx, layers, conn.ReplicatedRead, a.hashes)
		if err != nil {
			return 0, err
		}
		found = each[0]
		layers = layers.current.alone // The others have just been read.
	}
	if !found.has(held) {
		written, err := a.writer.write(ctx, layers, conn.Once, a.hashes)
		if err != nil {
			return 0, err
		}
		found |= written
	}
	if a.wonEarly && a.wonIn.in(all.earlier()) >= 0 {
		found &^= held // Whoever set these bits was told "old".
	}
	if !found.has(held | heldLastWindow | lost) { // A lost earlier layer may be one that a rotation has just deleted.
		a.wonIn, a.wonEarly = layers.current, !found.has(superseded)
	}
	return found, nil
}

// addToRebuild writes the item to the layer that a Rebuild is filling. It reports whether
// that layer has taken over, and another caller may have been told "new" there.
func (a *addNewCall) addToRebuild(ctx context.Context, st *state) (raced bool, err error) {
	found, err := a.writer.write(ctx, st.next.alone, conn.Once, a.hashes)
	if err != nil || found == notHeld || a.wonIn == nil {
		return false, err
	}
	after, err := a.writer.filter.readLayout(ctx, toRead)
	if err != nil {
		return false, err
	}
	return st.layers.current.in(after.layers.present()) < 0, nil
}

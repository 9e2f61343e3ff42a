package bloom

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strconv"

	"github.com/tallybit/tallybit/redisx"
)

// Rebuild replaces the filter's content with items, at the given size, while all
// processes go on using it. That is how a filter forgets items, recovers from ErrLost,
// and gets back to one layer after it has grown; with more items than the size has room
// for, it grows again. Rebuild marks the filter as built, which Guard waits for.
//
// Every add that begins after Rebuild has started to range over items survives;
// earlier ones must be among items. So let the iterator itself run the query, and
// have the application store a row before it adds the row's id.
//
// If Rebuild fails or its process dies, the old content stays in force. If a second
// Rebuild or Import begins meanwhile, the first fails with ErrOvertaken. Yielded
// errors are treated as by Load, but if items yields nothing else, Rebuild fails.
func (f *Filter) Rebuild(ctx context.Context, items iter.Seq2[string, error], size Size) (report redisx.LoadReport, err error) {
	ctx, call := f.client.Begin(ctx, "bloom.Rebuild", f.name)
	defer call.End(&err)
	if items == nil {
		return report, redisx.Errorf(redisx.ErrInvalid, "the iterator is nil")
	}
	if err := size.check(); err != nil {
		return report, err
	}
	st, err := f.rebuildable(ctx)
	if err != nil {
		return report, err
	}
	cfg := Config{Capacity: cmp.Or(size.Capacity, st.grownCapacity()), ErrorRate: cmp.Or(size.ErrorRate, st.config.ErrorRate)}
	first, err := f.firstLayer(cfg)
	if err != nil {
		return report, err
	}
	b := f.newRebuild(st, first, cfg.size())
	err = b.run(ctx, func() (err error) {
		report, err = loadChunks(ctx, items, cfg.Capacity, func(hashes []uint64) error { return b.add(ctx, cfg, hashes) })
		if err == nil && report.Stored == 0 && report.Rejected > 0 {
			// A query that was refused looks like this, and an empty filter would rule out every id.
			return fmt.Errorf("the source gave errors and no item, so the old content stays: %w", report.Rejections[0].Err)
		}
		if err != nil {
			return err
		}
		return b.checkErrorRate(ctx, cfg.ErrorRate)
	})
	return report, err
}

// grownCapacity returns how many items the filter has room for by now.
func (st *state) grownCapacity() int64 {
	if !st.layers.grown() {
		return st.config.Capacity
	}
	return min(totalCapacity(st.layers.present()), MaxCapacity)
}

// rebuildable returns the state that a Rebuild or Import starts from. It stores a lost layout again.
func (f *Filter) rebuildable(ctx context.Context) (*state, error) {
	st, err := f.readLayout(ctx, toRead)
	switch {
	case err != nil:
		return nil, err
	case st.config.Window != 0:
		return nil, errRotating
	case st.id == "":
		id, err := f.openLayout(ctx, st.config, true)
		if err != nil {
			return nil, err
		}
		// The Config that created the lost filter must open this one too.
		_, err = f.swapLayout(ctx, fields{fieldID: id, fieldSizes: ""}, fields{fieldSizes: formatSizes(st.sizes)}, 0)
		if err != nil {
			return nil, err
		}
	}
	return f.ensureLayer(ctx, toRead)
}

// newRebuild returns a build that replaces all layers, and gives the filter a size.
func (f *Filter) newRebuild(st *state, first *layer, size Size) *build {
	b := f.newBuild(st, fieldNext, first)
	b.changes[fieldCapacity] = strconv.FormatInt(size.Capacity, 10)
	b.changes[fieldRate] = formatRate(size.ErrorRate)
	b.changes[fieldSizes] = formatSizes(st.sizes)
	b.changes[fieldComplete] = "1"
	return b
}

// add writes items of a Rebuild's source, and makes further layers if they need them.
func (b *build) add(ctx context.Context, cfg Config, hashes []uint64) error {
	w := writer{filter: b.filter}
	for {
		room, err := b.filter.room(ctx, b.top())
		if err != nil {
			return err
		}
		rest, found, err := w.addUpTo(ctx, newLayerSet(nil, b.made), hashes, room)
		switch {
		case err != nil:
			return err
		case found.has(lost | lostEarlier):
			return errNewShardLost
		case len(rest) == 0:
			return nil
		}
		l, err := b.filter.addedLayer(cfg, b.made)
		if err != nil {
			return err
		}
		if err := b.extend(ctx, l); err != nil {
			return err
		}
		hashes = rest
	}
}

// checkErrorRate fails a Rebuild whose layers were overfilled by concurrent adds, which
// write to them without asking for room. The old layers have grown as they should.
func (b *build) checkErrorRate(ctx context.Context, asked float64) error {
	var rate float64
	for _, l := range b.made {
		usage, err := b.filter.measure(ctx, l, l.sampleShards())
		if err != nil {
			return err
		}
		rate += l.ErrorRate(l.Load(usage.fill))
	}
	if rate > 2*asked {
		return fmt.Errorf("so many items were added meanwhile that the error rate would be %.2g, not %v, so the old content stays; rebuild again, with room for them", rate, asked)
	}
	return nil
}

// MarkBuilt declares that the filter holds every item that exists, which Guard waits
// for. Call it after filling a filter by Add or Load; Rebuild and Import do it
// themselves. Other processes see it within a second. A loss of the filter undoes it.
func (f *Filter) MarkBuilt(ctx context.Context) (err error) {
	ctx, call := f.client.Begin(ctx, "bloom.MarkBuilt", f.name)
	defer call.End(&err)
	if f.latest.Load().config.Window != 0 {
		return errRotating
	}
	if _, err := f.stats(ctx); err != nil { // This finds any lost shard.
		return err
	}
	st, err := f.swapLayout(ctx, fields{fieldID: f.openedID}, fields{fieldComplete: "1"}, 0)
	if err != nil {
		return err
	}
	return f.checkLoss(st, 0)
}

package nearby

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/redisx"
)

// Load puts all items, with the same result as one Put after another, in
// bounded memory. It rejects an item that is ErrInvalid or ErrExpired, or comes
// with an error that matches one of them, and stores the rest. Any other error
// ends it. A Load that failed half way can be run again.
func (x *Index) Load(ctx context.Context, items iter.Seq2[Item, error]) (_ redisx.LoadReport, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Load", x.name)
	defer call.End(&err)
	defer x.counts.clear()

	l := loader{index: x}
	report, err := bulk.Load(ctx, l.numbered(items),
		func(item Item) (bool, error) { return l.add(ctx, item) },
		func() error { return l.flush(ctx) })
	report, err = l.writer.finish(report, err)
	for _, late := range l.late.Rejections {
		report.Reject(late.Position, late.Err)
	}
	report.Rejected += l.late.Rejected - int64(len(l.late.Rejections))
	return report, err
}

// loader is the state of an Index's Load.
type loader struct {
	index    *Index
	position int64 // of the item that is being added
	pending  []numberedUpdate
	late     redisx.LoadReport // the items that grew too old while they waited for the rest of the input
	writer   backgroundWriter
}

type numberedUpdate struct {
	update   update
	position int64
}

// numbered keeps l.position up to date.
func (l *loader) numbered(items iter.Seq2[Item, error]) iter.Seq2[Item, error] {
	if items == nil {
		return nil
	}
	return func(yield func(Item, error) bool) {
		for item, err := range items {
			if !yield(item, err) {
				return
			}
			l.position++
		}
	}
}

func (l *loader) add(ctx context.Context, item Item) (full bool, err error) {
	u, err := l.index.newUpdate(ctx, item)
	if err != nil {
		return false, err
	}
	if err := l.index.registerValue(ctx, u.tags); err != nil {
		return false, aboutItem(item.ID, err)
	}
	l.pending = append(l.pending, numberedUpdate{update: u, position: l.position})
	return len(l.pending) == itemsPerTrip, nil
}

// flush starts to store the pending updates. At most two of each id can decide the result: the
// last that has no time, since that always applies, and the latest of those that follow it.
func (l *loader) flush(ctx context.Context) error {
	withoutTime, withTime := make(updatesByID, len(l.pending)), make(updatesByID, len(l.pending))
	accepted := 0
	for i := range l.pending {
		u := &l.pending[i].update
		if u.hasTime {
			if err := l.index.checkTime(time.UnixMicro(u.stamp)); err != nil {
				l.late.Reject(l.pending[i].position, aboutItem(u.id, err))
				continue
			}
		}
		accepted++
		if !u.hasTime {
			u.stamp = max(u.stamp, withoutTime.stampOf(u.id), withTime.stampOf(u.id))
			withoutTime[u.id] = u
			delete(withTime, u.id)
		} else if u.stamp >= withTime.stampOf(u.id) {
			withTime[u.id] = u
		}
	}
	first, second := l.inOrderOfPlace(withoutTime), l.inOrderOfPlace(withTime)
	l.pending = l.pending[:0]
	return l.writer.start(accepted, func() error {
		if err := l.index.write(ctx, putNow, first...); err != nil {
			return err
		}
		return l.index.write(ctx, putAt, second...)
	})
}

type updatesByID map[string]*update

// stampOf returns 0 for an id that has no update.
func (m updatesByID) stampOf(id string) int64 {
	if u := m[id]; u != nil {
		return u.stamp
	}
	return 0
}

// inOrderOfPlace returns an operation for each update. Redis inserts neighbours much faster than scattered items.
func (l *loader) inOrderOfPlace(updates updatesByID) []*operation {
	ops := make([]*operation, len(updates))
	for i, u := range slices.SortedFunc(maps.Values(updates), func(a, b *update) int { return cmp.Compare(a.code, b.code) }) {
		ops[i] = l.index.operationFor(*u)
	}
	return ops
}

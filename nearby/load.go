package nearby

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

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
	err = cmp.Or(err, l.sending.Wait())
	report.Stored = l.stored
	for _, late := range l.late.Rejections {
		report.Reject(late.Position, late.Err)
	}
	report.Rejected += l.late.Rejected - int64(len(l.late.Rejections))
	return report, err
}

// loader reads the next items while Redis stores the last.
type loader struct {
	index    *Index
	position int64 // of the item that is being added
	pending  []numberedUpdate
	late     redisx.LoadReport // the items that grew too old while they waited for the rest of the input

	sending errgroup.Group // It owns stored until it is done.
	stored  int64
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
	return len(l.pending) == perTrip, nil
}

// flush starts to store the pending updates. At most two of each id can decide the result: the
// last that has no time, since that always applies, and the latest of those that follow it.
func (l *loader) flush(ctx context.Context) error {
	withoutTime, withTime := map[string]update{}, map[string]update{}
	accepted := int64(0)
	for _, pending := range l.pending {
		u := pending.update
		if u.hasTime {
			if err := l.index.checkTime(time.UnixMicro(u.stamp)); err != nil {
				l.late.Reject(pending.position, aboutItem(u.id, err))
				continue
			}
		}
		accepted++
		if !u.hasTime {
			u.stamp = max(u.stamp, withoutTime[u.id].stamp, withTime[u.id].stamp)
			withoutTime[u.id] = u
			delete(withTime, u.id)
		} else if u.stamp >= withTime[u.id].stamp {
			withTime[u.id] = u
		}
	}
	l.pending = l.pending[:0]
	first, second := l.inOrderOfPlace(withoutTime), l.inOrderOfPlace(withTime)

	if err := l.sending.Wait(); err != nil {
		return err
	}
	l.sending.Go(func() error {
		if err := l.index.write(ctx, putNow, first...); err != nil {
			return err
		}
		if err := l.index.write(ctx, putAt, second...); err != nil {
			return err
		}
		l.stored += accepted
		return nil
	})
	return nil
}

// inOrderOfPlace returns the operations in the order in which Redis inserts them much faster.
func (l *loader) inOrderOfPlace(updates map[string]update) []*operation {
	ops := make([]*operation, len(updates))
	for i, u := range slices.SortedFunc(maps.Values(updates), func(a, b update) int { return cmp.Compare(a.code, b.code) }) {
		ops[i] = l.index.operationFor(u)
	}
	return ops
}

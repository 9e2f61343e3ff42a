package nearby

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

// Load puts all items, with the same result as one Put after another, in
// bounded memory. It rejects an item that is ErrInvalid or ErrExpired, or comes
// with an error that matches ErrInvalid, and stores the rest. Any other error
// ends it. A Load that failed half way can be run again.
func (x *Index) Load(ctx context.Context, items iter.Seq2[Item, error]) (redisx.LoadReport, error) {
	l := loader{index: x}
	var err error
	for item, itemErr := range items {
		if err = l.take(ctx, item, itemErr); err != nil {
			break
		}
	}
	err = cmp.Or(err, l.flush(ctx), l.wait())
	l.report.Stored = l.stored
	return l.report, fail("load", x.name, err)
}

// loader reads the next items while Redis stores the last.
type loader struct {
	index   *Index
	report  redisx.LoadReport
	next    int64
	pending []numberedFix

	sending sync.WaitGroup // owns stored and err until it is done
	stored  int64
	err     error
}

type numberedFix struct {
	fix
	position int64
}

func (l *loader) take(ctx context.Context, item Item, err error) error {
	position := l.next
	l.next++
	if err != nil && !errors.Is(err, redisx.ErrInvalid) {
		return err
	}
	var f fix
	if err == nil {
		f, err = l.index.fixOf(item)
		err = fail("put", item.ID, err)
	}
	if err != nil {
		l.report.Reject(position, err)
	} else if l.pending = append(l.pending, numberedFix{f, position}); len(l.pending) == perTrip {
		return l.flush(ctx)
	}
	return ctx.Err()
}

// flush sends each id's first fix in order of place, in which Redis inserts
// them much faster, and then its other fixes in the order of the input.
func (l *loader) flush(ctx context.Context) error {
	x, now := l.index, l.index.client.Now()
	firsts, seen := make([]fix, 0, len(l.pending)), make(map[string]struct{}, len(l.pending))
	var repeats []fix
	for _, f := range l.pending {
		if f.rule == ifNewer { // It may have waited long for the rest of the input.
			if err := x.checkTime(time.UnixMicro(readStamp(f.record)), now); err != nil {
				l.report.Reject(f.position, fail("put", f.id, err))
				continue
			}
		}
		if seen[f.id] = struct{}{}; len(seen) > len(firsts) {
			firsts = append(firsts, f.fix)
		} else {
			repeats = append(repeats, f.fix)
		}
	}
	l.pending = l.pending[:0]
	slices.SortFunc(firsts, func(a, b fix) int { return cmp.Compare(a.code, b.code) })
	if err := l.wait(); err != nil {
		return err
	}
	l.sending.Go(func() {
		for _, fixes := range slices.AppendSeq([][]fix{firsts}, slices.Chunk(repeats, perScript)) {
			if l.err = x.write(ctx, fixes); l.err != nil {
				return
			}
			l.stored += int64(len(fixes))
		}
	})
	return nil
}

func (l *loader) wait() error {
	l.sending.Wait()
	return l.err
}

package rank

import (
	"context"
	"iter"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

var betweenOp = newOp(conn.Read, "between", 2)

// Len returns the number of members.
func (b Board) Len(ctx context.Context) (_ int64, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Len")
	defer call.End(&err)
	s, err := b.resolve(ctx)
	if err != nil {
		return 0, err
	}
	return s.list.read(ctx, "zcard", s.list.sorted).Int64()
}

// Count returns how many members have a score from low to high, both included.
// math.MinInt64 and math.MaxInt64 leave an end open.
func (b Board) Count(ctx context.Context, low, high int64) (_ int64, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Count")
	defer call.End(&err)
	low, high, err = b.boards.storedRange(low, high)
	if err != nil {
		return 0, err
	}
	s, err := b.resolve(ctx)
	if err != nil || low > high {
		return 0, err
	}
	return s.list.read(ctx, "zcount", s.list.sorted, low, high).Int64()
}

// storedRange turns a range of scores into one of stored scores. That ends before it begins if no score can be in it.
func (bs *Boards) storedRange(low, high int64) (storedLow, storedHigh int64, err error) {
	if low > high {
		return 0, 0, redisx.Errorf(redisx.ErrInvalid, "the range from %d to %d ends before it begins", low, high)
	}
	low, high = max(low, -MaxScore), min(high, MaxScore)
	if bs.sign < 0 && low <= high {
		return -high, -low, nil
	}
	return low, high, nil
}

// Between yields the entries with a score from low to high, both included, best
// first. It reads them in pages: a member whose score changes meanwhile may be
// missed or seen twice, and every other is seen exactly once.
func (b Board) Between(ctx context.Context, low, high int64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := b.between(ctx, low, high, yield); err != nil {
			yield(Entry{}, err)
		}
	}
}

func (b Board) between(ctx context.Context, low, high int64, yield func(Entry, error) bool) (err error) {
	ctx, call := b.boards.begin(ctx, "rank.Between")
	defer call.End(&err)
	low, high, err = b.boards.storedRange(low, high)
	if err != nil {
		return err
	}
	s, err := b.resolve(ctx)
	if err != nil || low > high {
		return err
	}
	lastStamp := "" // Each page starts after the last entry of the one before, whose score becomes high.
	for {
		reply, err := s.list.run(ctx, betweenOp, high, low, MaxPage, lastStamp)
		if err != nil {
			return err
		}
		entries, stored, err := s.decodeRange(reply)
		if err != nil {
			return err
		}
		// A board that expired meanwhile must not look like one that has ended.
		if err := s.checkKept(ctx); err != nil {
			return err
		}
		for _, e := range entries {
			if !yield(e, nil) {
				return nil
			}
		}
		if len(entries) < MaxPage {
			return nil
		}
		score, stamp := s.boards.sign*entries[MaxPage-1].Score, stored[MaxPage-1][:stampLen]
		if score > high || score == high && stamp == lastStamp {
			return s.list.foreignEntry() // The next page would be this one again.
		}
		high, lastStamp = score, stamp
	}
}

package rank

import (
	"context"
	"iter"

	"github.com/tallybit/tallybit/redisx"
)

const betweenPage = 500

var betweenScript = script(redisx.Read, "between.lua")

// Len returns the number of members.
func (b Board) Len(ctx context.Context) (int64, error) {
	t, err := b.table(ctx)
	if err != nil {
		return 0, b.failed("count", err)
	}
	n, err := counting{key: t.sorted}.do(ctx, b.boards.client)
	return n, b.failed("count", err)
}

// Count returns how many members have a score from low to high, both included.
// math.MinInt64 and math.MaxInt64 leave an end open.
func (b Board) Count(ctx context.Context, low, high int64) (int64, error) {
	v, low, high, err := b.storedRange(ctx, low, high)
	if err != nil || low > high {
		return 0, b.failed("count", err)
	}
	n, err := counting{v.sorted, true, low, high}.do(ctx, b.boards.client)
	return n, b.failed("count", err)
}

// storedRange turns a range of scores into stored ones. It comes out reversed if no score can be in it.
func (b Board) storedRange(ctx context.Context, low, high int64) (v view, from, to int64, err error) {
	if low > high {
		err = redisx.Errorf(redisx.ErrInvalid, "the range from %d to %d ends before it begins", low, high)
	}
	v, err = b.view(ctx, err)
	if low, high = max(low, -MaxScore), min(high, MaxScore); v.sign < 0 && low <= high {
		low, high = -high, -low
	}
	return v, low, high, err
}

// Between yields the entries with a score from low to high, both included, best
// first. It reads them in pages: a member whose score changes meanwhile may be
// missed or seen twice, and every other is seen exactly once.
func (b Board) Between(ctx context.Context, low, high int64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := b.between(ctx, low, high, yield); err != nil {
			yield(Entry{}, b.failed("list", err))
		}
	}
}

func (b Board) between(ctx context.Context, low, high int64, yield func(Entry, error) bool) error {
	v, low, high, err := b.storedRange(ctx, low, high)
	if err != nil || low > high {
		return err
	}
	if b.when == now {
		b = b.boards.On(b.grain, v.span.First)
	}
	for stamp := ""; ; {
		reply, err := b.boards.client.Run(ctx, betweenScript, []string{v.sorted}, high, low, betweenPage, stamp).Slice()
		if err != nil {
			return err
		}
		first, _ := reply[0].(int64)
		entries, err := v.run(reply[1], first)
		if err == nil {
			_, err = b.table(ctx) // A board that expired meanwhile must not look like one that has ended.
		}
		if err != nil {
			return err
		}
		for _, e := range entries {
			if !yield(e, nil) {
				return nil
			}
		}
		if len(entries) < betweenPage {
			return nil
		}
		flat, _ := reply[1].([]any)
		last, _ := flat[len(flat)-2].(string)
		high, stamp = v.sign*entries[len(entries)-1].Score, last[:stampLen]
	}
}

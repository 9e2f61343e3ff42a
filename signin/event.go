package signin

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Event is something that users do on days: log in, buy, post.
type Event[ID redisx.AnyID] struct {
	users *Population[ID]
	t     *topic
}

// Event returns the event called name. It sends nothing: an event exists once it is marked.
func (p *Population[ID]) Event(name string) Event[ID] { return Event[ID]{p, p.topic(eventKind, name)} }

// Mark records that id was active on day. It is idempotent, and days may arrive in any order.
func (e Event[ID]) Mark(ctx context.Context, id ID, day period.Day) (err error) {
	defer explain(&err, "mark", e.t.name)
	p, err := e.users.locate(ctx, e.t, id)
	if err != nil {
		return err
	}
	if err := e.t.checkDay(day); err != nil {
		return err
	}
	return e.t.mark(ctx, p, day)
}

// Unmark takes back a Mark. The user leaves the month too, unless active on another of its days.
func (e Event[ID]) Unmark(ctx context.Context, id ID, day period.Day) (err error) {
	defer explain(&err, "unmark", e.t.name)
	p, err := e.users.locate(ctx, e.t, id)
	if err != nil {
		return err
	}
	if err := e.t.checkDay(day); err != nil {
		return err
	}
	keys := e.t.markKeys(p.Shard, day)
	for other := range day.Month().Days() {
		if other != day {
			keys = append(keys, e.t.key(p.Shard, e.t.daySuffix(other)))
		}
	}
	_, err = e.t.runAlone(ctx, unmarkScript, userCall{Place: p, keys: keys})
	return err
}

// Days returns, in order, the days of span on which id was active.
func (e Event[ID]) Days(ctx context.Context, id ID, span period.Span) (days []period.Day, err error) {
	defer explain(&err, "days of", e.t.name)
	p, err := e.users.locate(ctx, e.t, id)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(redisx.CheckSpan(span), e.t.checkKept(span.First)); err != nil {
		return nil, err
	}
	err = e.t.fresh(ctx, func(v *view) error {
		days, err = e.t.activeDays(ctx, v, p, v.narrow(e.t, span))
		return err
	})
	return days, err
}

// Presence sums up one user's activity in a span. First and Last are zero if Days is.
type Presence struct {
	Days        int
	First, Last period.Day
}

// Presence returns on how many days of span id was active, and the first and last of them.
func (e Event[ID]) Presence(ctx context.Context, id ID, span period.Span) (Presence, error) {
	days, err := e.Days(ctx, id, span)
	if err != nil || len(days) == 0 {
		return Presence{}, err
	}
	return Presence{len(days), days[0], days[len(days)-1]}, nil
}

// Drop deletes the event's history. Stop its writers first. It takes over a
// second, so that any process can use the name again when it returns.
func (e Event[ID]) Drop(ctx context.Context) error { return e.t.drop(ctx) }

func (t *topic) activeDays(ctx context.Context, v *view, p redisx.Place, span period.Span) ([]period.Day, error) {
	suffixes := make([]string, 0, span.Len())
	for day := range span.Days() {
		suffixes = append(suffixes, t.daySuffix(day))
	}
	bits, err := t.peek(ctx, v, oneBit, suffixes, p)
	var days []period.Day
	for i, bit := range bits {
		if bit != 0 {
			days = append(days, span.First+period.Day(i))
		}
	}
	return days, err
}

// markSuffixes returns the bitmaps in which a mark sets a bit: the day's and
// the month's, or a segment's only one.
func (t *topic) markSuffixes(day period.Day) []string {
	if t.kind == segmentKind {
		return []string{t.segmentSuffix()}
	}
	daily := t.daySuffix(day)
	return []string{daily, daily[:len(daily)-len("-02")]}
}

func (t *topic) markKeys(shard int, day period.Day) []string {
	keys := t.markSuffixes(day)
	for i, suffix := range keys {
		keys[i] = t.key(shard, suffix)
	}
	return keys
}

func (t *topic) markTTL(day period.Day) int64 {
	if t.kind == segmentKind {
		return 0
	}
	return t.ttl(day)
}

// mark sends the first mark of a bitmap as a script, which creates it with its
// length and TTL at once. Later ones are plain commands.
func (t *topic) mark(ctx context.Context, p redisx.Place, day period.Day) error {
	if err := t.list(ctx, day.Span()); err != nil {
		return err
	}
	size := t.bitmapSize(p)
	if !t.shards.Mapped() && t.sizes.has(t.sizedBitmap(day, p), size) {
		_, err := markMerger.Do(ctx, t.client, t.key(p.Shard, ""), dayGroup{t.store, t.kind, t.name, day}, spotOf(p))
		return err
	}
	reply, err := t.run(ctx, markScript, p, t.markKeys(p.Shard, day), size, t.markTTL(day))
	if err == nil && !t.shards.Mapped() {
		t.sizes.set(t.sizedBitmap(day, p), reply[0])
	}
	return err
}

// dayGroup is the plain writes to one day of one topic. It holds the name, not
// the topic, so that calls through different handles merge.
type dayGroup struct {
	*store
	kind, name string
	day        period.Day
}

// spot is the place of a dense id in one number, which sorts by shard.
type spot uint64

func spotOf(p redisx.Place) spot   { return spot(p.Shard)<<32 | spot(p.Offset) }
func (s spot) place() redisx.Place { return redisx.Place{Shard: int(s >> 32), Offset: int(uint32(s))} }

func spotsOf[Out any](calls []*redisx.Call[spot, Out]) []spot {
	spots := make([]spot, len(calls))
	for i, c := range calls {
		spots[i] = c.In
	}
	return spots
}

var markMerger = redisx.Merger[dayGroup, spot, struct{}]{
	Writes: true, Max: 1000,
	Plan: func(b *redisx.Batch, g dayGroup, calls []*redisx.Call[spot, struct{}]) func() error {
		g.topic(g.kind, g.name).addMarks(b, g.day, spotsOf(calls))
		return nil
	},
}

// addMarks adds one command for each bitmap that the spots fall in.
func (t *topic) addMarks(b *redisx.Batch, day period.Day, spots []spot) {
	suffixes, ttl := t.markSuffixes(day), t.markTTL(day)
	slices.Sort(spots)
	for len(spots) > 0 {
		shard, n := spots[0].place().Shard, 1
		for t.native && n < len(spots) && spots[n].place().Shard == shard {
			n++
		}
		name, args := "setbit", []any{nil, nil, spots[0].place().Offset, "1"}
		if n > 1 {
			name, args = "bitfield", make([]any, 2, 2+4*n)
			for _, s := range spots[:n] {
				args = append(args, "set", "u1", s.place().Offset, "1")
			}
		}
		for i, suffix := range suffixes {
			if i > 0 {
				args = slices.Clone(args)
			}
			key := t.key(shard, suffix)
			args[0], args[1] = name, key
			if n > 1 {
				b.Add(redisx.Idempotent, key, redis.NewIntSliceCmd(context.Background(), args...))
			} else {
				b.Write(args...)
			}
			if i == 0 && ttl > 0 {
				b.Expire(key, ttl) // It has one already, unless it was evicted and has just been made again.
			}
		}
		spots = spots[n:]
	}
}

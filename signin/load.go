package signin

import (
	"context"
	"errors"
	"iter"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// loadBytes is how much a load gathers before it writes: bits of dense ids,
	// or mapped ids and their records.
	loadBytes = 64 << 20
	// idBytes is what a distinct mapped id costs beyond its text.
	idBytes = 120
	// recordsPerLook is how often a load looks whether its context has ended.
	recordsPerLook = 1 << 12
)

// Record says that a user was active on a day.
type Record[ID redisx.AnyID] struct {
	ID  ID
	Day period.Day
}

// Load marks many records, in any order and in bounded memory. It builds
// bitmaps in Go and has the server OR them in, so concurrent marks survive it,
// and a load that was interrupted can simply be run again.
//
// A bad or expired record, or an error of records that matches
// redisx.ErrInvalid, is rejected by its position, and the rest are stored. Any
// other error of records ends the load.
func (e Event[ID]) Load(ctx context.Context, records iter.Seq2[Record[ID], error]) (redisx.LoadReport, error) {
	return e.users.load(ctx, target{marks: e.t}, records)
}

// Backfill is Load for history that reaches past KeepDays. A record whose day
// has expired marks only its month, which is all that "new" needs.
func (e Event[ID]) Backfill(ctx context.Context, records iter.Seq2[Record[ID], error]) (redisx.LoadReport, error) {
	return e.users.load(ctx, target{marks: e.t, backfill: true}, records)
}

// target is what a load writes.
type target struct {
	marks      *topic // an event or a segment
	calendars  *topic // or nil
	backfill   bool   // an expired day marks its month
	monthsOnly bool   // any day does
}

// loader gathers records as a cell of bits for each day and shard.
type loader struct {
	*store
	target
	rows      []*row // by day
	days      []period.Day
	bytes     int              // held by rows
	widths    []int            // by shard: how many offsets it has
	witnesses [][]redisx.Place // by shard, for mapped ids
	report    redisx.LoadReport
	position  int64 // of the present record
}

type row struct{ cells []cell }

func (p *Population[ID]) load(ctx context.Context, to target, records iter.Seq2[Record[ID], error]) (_ redisx.LoadReport, err error) {
	defer explain(&err, "load", to.marks.name)
	for _, t := range []*topic{to.marks, to.calendars} {
		if t != nil && t.err != nil {
			return redisx.LoadReport{}, t.err
		}
	}
	if err := p.layout.Check(ctx); err != nil {
		return redisx.LoadReport{}, err
	}
	l := &loader{
		store: p.store, target: to, rows: make([]*row, redisx.MaxDay+1),
		widths: make([]int, p.shards.Count), witnesses: make([][]redisx.Place, p.shards.Count),
	}
	if p.shards.Mapped() {
		err = loadMapped(ctx, l, p.ids, records)
	} else {
		err = loadDense(ctx, l, p.ids, records)
	}
	return l.report, err
}

func loadDense[ID redisx.AnyID](ctx context.Context, l *loader, ids *redisx.IDMap[ID], records iter.Seq2[Record[ID], error]) error {
	for shard := range l.widths {
		l.widths[shard] = ids.Len(shard)
	}
	size := uint64(ids.Size)
	for r, err := range records {
		n, ok := ids.Number(r.ID)
		if err == nil && !ok {
			_, err = ids.Place(r.ID)
		}
		if err != nil || !l.hasRow(r.Day) {
			if ok, err = l.admit(r.Day, err); err != nil {
				return err
			}
		}
		if ok {
			shard, offset := n/size, uint32(n%size)
			if c := &l.rows[r.Day].cells[shard]; !c.set(offset) {
				l.bytes += c.grow(offset, l.widths[shard])
			}
		}
		if l.position++; l.position%recordsPerLook == 0 || l.bytes >= loadBytes {
			if err = ctx.Err(); err == nil && l.bytes >= loadBytes {
				err = l.flush(ctx)
			}
			if err != nil {
				return err
			}
		}
	}
	return l.flush(ctx)
}

// loadMapped looks each distinct id up once for all the records gathered.
func loadMapped[ID redisx.AnyID](ctx context.Context, l *loader, ids *redisx.IDMap[ID], records iter.Seq2[Record[ID], error]) error {
	var (
		index   = map[ID]int32{}
		places  []redisx.Place
		entries []entry
	)
	for r, err := range records {
		user, known := index[r.ID]
		var place redisx.Place
		if err == nil && !known {
			place, err = ids.Place(r.ID)
		}
		ok, err := l.admit(r.Day, err)
		if err != nil {
			return err
		}
		if ok {
			if !known {
				user, places = int32(len(places)), append(places, place)
				index[r.ID] = user
				l.bytes += idBytes + len(place.Stored)
			}
			entries = append(entries, entry{user, r.Day})
			l.bytes += 16 // Here, and then in a cell.
		}
		if l.position++; l.position%recordsPerLook == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if l.bytes >= loadBytes {
			if err := l.flushMapped(ctx, places, entries); err != nil {
				return err
			}
			clear(index)
			places, entries = places[:0], entries[:0]
		}
	}
	return l.flushMapped(ctx, places, entries)
}

// entry is a record whose id has no offset yet.
type entry struct {
	user int32 // index of its place
	day  period.Day
}

func (l *loader) flushMapped(ctx context.Context, places []redisx.Place, entries []entry) error {
	byShard := make([][]*redisx.Place, l.shards.Count)
	for i := range places {
		byShard[places[i].Shard] = append(byShard[places[i].Shard], &places[i])
	}
	err := inParallel(ctx, len(byShard), func(ctx context.Context, _, shard int) (err error) {
		if len(byShard[shard]) > 0 {
			l.witnesses[shard], err = l.shards.Allot(ctx, byShard[shard])
		}
		l.widths[shard] = 0
		for _, p := range byShard[shard] {
			l.widths[shard] = max(l.widths[shard], p.Offset+1)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, e := range entries {
		p := &places[e.user]
		l.rows[e.day].cells[p.Shard].add(uint32(p.Offset), l.widths[p.Shard])
	}
	return l.flush(ctx)
}

func (l *loader) hasRow(day period.Day) bool {
	return uint(day) < uint(len(l.rows)) && l.rows[day] != nil
}

// admit reports whether the present record is good, and makes the row for its
// day. err is what is known against it so far.
func (l *loader) admit(day period.Day, err error) (bool, error) {
	if err != nil && !errors.Is(err, redisx.ErrInvalid) {
		return false, err
	}
	if err == nil && !l.hasRow(day) {
		if err = redisx.CheckSpan(day.Span()); err == nil && !l.backfill && l.marks.kind == eventKind {
			err = l.checkKept(day)
		}
		if err == nil {
			l.rows[day], l.days = &row{make([]cell, l.shards.Count)}, append(l.days, day)
			l.bytes += cellBytes * l.shards.Count
		}
	}
	if err != nil {
		l.report.Reject(l.position, err)
	}
	return err == nil, nil
}

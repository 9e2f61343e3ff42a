package signin

import (
	"context"
	"iter"
	"slices"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// loadBytes is how much a load gathers before it writes. Each write sends every
// bitmap that the records touch, so more would be quicker for records in no order.
const loadBytes = 128 << 20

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
// other error of records ends the load, once the records before it are stored.
func (e Event[ID]) Load(ctx context.Context, records iter.Seq2[Record[ID], error]) (_ redisx.LoadReport, err error) {
	ctx, call := e.data.begin(ctx, "signin.Load")
	defer call.End(&err)
	return e.users.load(ctx, target{marks: e.data}, records)
}

// Backfill is Load for history that reaches past KeepDays. A record whose day
// has expired marks only its month, which is all that "new" needs.
func (e Event[ID]) Backfill(ctx context.Context, records iter.Seq2[Record[ID], error]) (_ redisx.LoadReport, err error) {
	ctx, call := e.data.begin(ctx, "signin.Backfill")
	defer call.End(&err)
	return e.users.load(ctx, target{marks: e.data, backfill: true}, records)
}

// target is what a load writes.
type target struct {
	marks      *dataset // An event or a segment.
	calendars  *dataset // A programme, or nil.
	backfill   bool     // An expired day marks its month.
	monthsOnly bool     // Every day marks only its month.
}

// loader checks the records of a load, gathers them, and writes them shard by shard.
type loader[ID redisx.AnyID] struct {
	core     *core
	ids      *idmap.IDMap[ID]
	to       target
	gathered gatherer[ID]           // This is nil until there is a record.
	days     []period.Day           // Those that the gathered records are on.
	hasDay   [store.MaxDay + 1]bool // The same, by day.
}

func (p *Population[ID]) load(ctx context.Context, to target, records iter.Seq2[Record[ID], error]) (redisx.LoadReport, error) {
	l, err := p.newLoader(ctx, to)
	if err != nil {
		return redisx.LoadReport{}, err
	}
	return bulk.Load(ctx, records, l.add, func() error { return l.flush(ctx) })
}

func (p *Population[ID]) newLoader(ctx context.Context, to target) (*loader[ID], error) {
	for _, d := range to.datasets() {
		if d.err != nil {
			return nil, d.err
		}
	}
	return &loader[ID]{core: p.core, ids: p.ids, to: to}, p.core.layout.Check(ctx)
}

func (to target) datasets() []*dataset {
	if to.calendars == nil {
		return []*dataset{to.marks}
	}
	return []*dataset{to.marks, to.calendars}
}

// add gathers a record, and reports whether it is time to write.
func (l *loader[ID]) add(r Record[ID]) (full bool, err error) {
	newDay := uint(r.Day) >= uint(len(l.hasDay)) || !l.hasDay[r.Day]
	if newDay {
		if err := l.checkDay(r.Day); err != nil {
			return false, err
		}
		if l.gathered == nil {
			l.gathered = newGatherer(l.ids)
		}
	}
	bytes, err := l.gathered.add(r.ID, r.Day)
	if err == nil && newDay {
		l.days, l.hasDay[r.Day] = append(l.days, r.Day), true
	}
	return bytes >= loadBytes, err
}

func (l *loader[ID]) checkDay(day period.Day) error {
	if l.to.marks.kind == segmentKind {
		return nil
	}
	if err := checkWritable(day); err != nil || l.to.backfill {
		return err
	}
	return l.core.checkKept(day)
}

// flush writes all that was gathered.
func (l *loader[ID]) flush(ctx context.Context) error {
	shards := l.gathered.finish()
	slices.Sort(l.days)
	var months []month
	for _, day := range l.days {
		months, l.hasDay[day] = append(months, monthOf(day)), false
	}
	if err := l.core.layout.Recheck(ctx); err != nil {
		return err
	}
	for _, d := range l.to.datasets() {
		if err := d.addToListing(ctx, months...); err != nil {
			return err
		}
	}
	err := inParallel(ctx, shards, l.writeShard)
	l.days, l.gathered = nil, nil
	return err
}

func (l *loader[ID]) writeShard(ctx context.Context, shard int) error {
	if err := l.core.shards.Markers.Make(ctx, shard); err != nil {
		return err
	}
	w := &shardWriter{core: l.core, shard: shard, days: l.days}
	if err := l.gathered.fill(ctx, w); err != nil {
		return err
	}
	if err := w.writeMarks(ctx, l.to); err != nil {
		return err
	}
	if l.to.calendars != nil {
		if err := w.writeCalendars(ctx, l.to.calendars); err != nil {
			return err
		}
	}
	return w.flush(ctx)
}

package sets

import (
	"context"
	"errors"
	"iter"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// loadBuffer is about how many bytes Load gathers before it writes. The
	// more it has, the more members share a part, and so a script.
	loadBuffer = 64 << 20
	memberCost = 48  // beyond its text
	changeCost = 160 // beyond its owner's text
)

// Record is one member of one set.
type Record struct {
	Set, Member string
	// Day picks the period in a dated family. Zero is the present one.
	Day period.Day
}

// Load adds the records, in any order and in bounded memory. A bad or expired
// record is reported and the rest are stored. It is idempotent, so a load that
// was interrupted can be run again.
func (f *Family) Load(ctx context.Context, records iter.Seq2[Record, error]) (redisx.LoadReport, error) {
	l := loader{family: f, changes: map[address]*[]string{}, periods: map[period.Day]stamp{}}
	err := l.run(ctx, records)
	return l.report, failed("load", f.name, err)
}

type address struct {
	owner     string
	direction direction
	at        stamp
}

type loader struct {
	family  *Family
	report  redisx.LoadReport
	changes map[address]*[]string
	periods map[period.Day]stamp // as of today
	today   period.Day
	records int64 // in changes
	bytes   int
}

func (l *loader) run(ctx context.Context, records iter.Seq2[Record, error]) error {
	if err := l.family.layout.Check(ctx); err != nil {
		return err
	}
	position := int64(-1)
	for r, err := range records {
		if position++; position%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !errors.Is(err, redisx.ErrInvalid) {
			return err
		}
		if err == nil {
			err = l.take(r)
		}
		if err != nil {
			l.report.Reject(position, err)
		}
		if l.bytes >= loadBuffer {
			if err := l.flush(ctx); err != nil {
				return err
			}
		}
	}
	return l.flush(ctx)
}

func (l *loader) take(r Record) error {
	if err := errors.Join(checkID("set's name", r.Set), checkID("member", r.Member)); err != nil {
		return err
	}
	if f := l.family; f.by != Undated && f.Today() != l.today {
		l.today = f.Today() // Midnight ends the present period, and makes another expire.
		clear(l.periods)
	}
	at, known := l.periods[r.Day]
	if !known {
		var err error
		if at, err = (source{l.family, r.Set, forward, r.Day, r.Day != 0}).locate(); err != nil {
			return err
		}
		l.periods[r.Day] = at
	}
	l.gather(address{r.Set, forward, at}, r.Member)
	if l.family.reverse {
		l.gather(address{r.Member, backward, at}, r.Set)
	}
	l.records++
	return nil
}

func (l *loader) gather(a address, member string) {
	members := l.changes[a]
	if members == nil {
		members = new([]string)
		l.changes[a] = members
		l.bytes += changeCost + len(a.owner)
	}
	*members = append(*members, member)
	l.bytes += memberCost + len(member)
}

func (l *loader) flush(ctx context.Context) error {
	f := l.family
	if err := f.layout.Recheck(ctx); err != nil {
		return err
	}
	r := run{client: f.client, verb: add}
	for a, members := range l.changes {
		if err := r.change(ctx, f.tree(a.owner, a.direction, a.at), *members); err != nil {
			return err
		}
	}
	if err := r.finish(ctx); err != nil {
		return err
	}
	l.report.Stored += l.records
	l.records, l.bytes = 0, 0
	clear(l.changes)
	clear(l.periods)
	return nil
}

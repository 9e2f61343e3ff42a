package sets

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets/internal/split"
)

// Set is one named set. In a dated family it is the set of the present period,
// at the time of each call, unless On chose another. A set that was never added
// to is empty and takes no memory.
type Set struct{ Query }

// Set returns the set called name. It sends nothing.
func (f *Family) Set(name string) Set {
	return Set{Query: Query{source: source{family: f, owner: name, direction: forward}}}
}

// On returns the set of the day, week or month that holds day.
func (s Set) On(day period.Day) Set { return Set{Query: s.on(day)} }

// Any returns those who are in the set in at least one period of span. The span
// must be whole periods, except that it may end today.
func (s Set) Any(span period.Span) Query { return s.over(or, span) }

// Every returns those who are in the set in each period of span.
func (s Set) Every(span period.Span) Query { return s.over(and, span) }

// Add puts members into the set: one, or millions. It is idempotent, so after an
// error it can be called again.
func (s Set) Add(ctx context.Context, members ...string) (err error) {
	ctx, call := s.source.family.begin(ctx, "sets.Add")
	defer call.End(&err)
	return s.source.change(ctx, add, members)
}

// Remove takes members out of the set. It is idempotent, as Add is.
func (s Set) Remove(ctx context.Context, members ...string) (err error) {
	ctx, call := s.source.family.begin(ctx, "sets.Remove")
	defer call.End(&err)
	return s.source.change(ctx, remove, members)
}

// Drop deletes the set, and its name from the reverse index. Stop the set's
// writers first. If it is interrupted, call it again.
func (s Set) Drop(ctx context.Context) (err error) {
	f := s.source.family
	ctx, call := f.begin(ctx, "sets.Set.Drop")
	defer call.End(&err)

	p, err := compile(ctx, s.Query)
	if err != nil {
		return err
	}
	p.sizeOnly = !f.reverse
	if err := start(ctx, p); err != nil {
		return err
	}
	set := p.leaves[0].set
	if f.reverse {
		err := p.walk(ctx, p.leaves, func(members []string) error {
			return send(ctx, remove, f.requests(s.source.pairs(set.lastDay, members), reverse))
		})
		if err != nil {
			return err
		}
	}
	return set.unlink(ctx, p.leaves[0].shape.parts)
}

// unlink deletes the parts and then the root, which says what parts there are.
func (s storedSet) unlink(ctx context.Context, parts int) error {
	const keysPerCommand = 512 // UNLINK frees packed parts on the server's main thread.
	pipe := bulk.NewPipe(ctx, s.family.client, bulk.DefaultWeight/8)
	for first := max(parts, 2); first < 2*parts; first += keysPerCommand {
		args := []any{"unlink"}
		for p := first; p < min(first+keysPerCommand, 2*parts); p++ {
			args = append(args, s.partKey(split.Part(p)))
		}
		pipe.Batch().Write(args...)
		pipe.Then(nil)
	}
	err := pipe.Flush()
	if err == nil {
		s.rememberParts(1)
		var b conn.Batch
		b.Write("unlink", s.root)
		err = s.family.client.Do(ctx, &b)
	}
	return errs.HalfDone(parts > 1, err)
}

// Holders is the names of the sets that hold one member. It is dated as a Set is.
type Holders struct{ Query }

// SetsOf returns the names of the sets that hold member. The family needs
// Config.Reverse. While they are at most 512 a period, reading them is one round trip.
func (f *Family) SetsOf(member string) Holders {
	return Holders{Query: Query{source: source{family: f, owner: member, direction: reverse}}}
}

// On returns the sets that hold the member in the period that holds day.
func (h Holders) On(day period.Day) Query { return h.on(day) }

// Any returns the sets that hold the member in at least one period of span.
func (h Holders) Any(span period.Span) Query { return h.over(or, span) }

// Every returns the sets that hold the member in each period of span.
func (h Holders) Every(span period.Span) Query { return h.over(and, span) }

// source is how the application named a set, or one member's entry in the reverse index.
type source struct {
	family    *Family
	owner     string
	direction direction
	day       period.Day
	hasDay    bool // Without a day, a dated family means the present period.
}

// resolve returns the last day of the period that s means now, under the layout as it is now.
func (s source) resolve(ctx context.Context) (period.Day, error) {
	if s.family == nil {
		return undated, errZero
	}
	if err := s.family.layout.Recheck(ctx); err != nil {
		return undated, err
	}
	return s.lastDay()
}

// lastDay checks s, and returns the last day of the period that it means now, if that is kept.
func (s source) lastDay() (period.Day, error) {
	f, what := s.family, "set's name"
	if s.direction == reverse {
		if !f.reverse {
			return undated, redisx.Errorf(redisx.ErrInvalid, "family %q has no reverse index; create one with Config.Reverse", f.name)
		}
		what = "member"
	}
	if err := checkIDs(what, s.owner); err != nil {
		return undated, err
	}
	if !s.hasDay {
		if f.by == Undated {
			return undated, nil
		}
		s.day = f.Today()
	}
	if err := f.checkDates(s.day.Span()); err != nil {
		return undated, err
	}
	last := byGrains[f.by].Of(s.day).Last
	return last, f.checkKept(last)
}

func (s source) storedSet(lastDay period.Day) storedSet {
	return s.family.storedSet(s.owner, s.direction, lastDay)
}

func (s source) pairs(lastDay period.Day, members []string) []pair {
	pairs := make([]pair, len(members))
	for i, member := range members {
		pairs[i] = pair{set: s.owner, member: member, lastDay: lastDay}
	}
	return pairs
}

func (s source) change(ctx context.Context, cmd command, members []string) error {
	const membersAtOnce = 500_000 // This bounds the memory of a huge call.
	if err := checkIDs("member", members...); err != nil {
		return err
	}
	if cmd == add && s.hasDay && s.day == 0 {
		return redisx.Errorf(redisx.ErrInvalid, "the day is the zero Day, 1970-01-01; give On a date, or leave it out for the present period")
	}
	lastDay, err := s.resolve(ctx)
	if err != nil {
		return err
	}
	begun := false
	for some := range slices.Chunk(members, membersAtOnce) {
		if err := s.family.write(ctx, cmd, s.pairs(lastDay, some)); err != nil {
			return errs.HalfDone(begun, err)
		}
		begun = true
	}
	return s.family.checkKept(lastDay)
}

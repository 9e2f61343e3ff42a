package sets

import (
	"context"
	"iter"
	"slices"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets/internal/split"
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
func (f *Family) Load(ctx context.Context, records iter.Seq2[Record, error]) (_ redisx.LoadReport, err error) {
	ctx, call := f.begin(ctx, "sets.Load")
	defer call.End(&err)
	if err := f.layout.Check(ctx); err != nil {
		return redisx.LoadReport{}, err
	}

	// The more is gathered, the more members share a part, and so a command.
	const bufferBytes, pairBytes = 64 << 20, 48
	var (
		pairs []pair
		bytes int
	)
	gather := func(r Record) (full bool, err error) {
		if err := checkIDs("member", r.Member); err != nil {
			return false, err
		}
		lastDay, err := source{family: f, owner: r.Set, direction: forward, day: r.Day, hasDay: r.Day != 0}.lastDay()
		if err != nil {
			return false, err
		}
		pairs = appendDoubling(pairs, pair{set: r.Set, member: r.Member, lastDay: lastDay})
		bytes += pairBytes + len(r.Set) + len(r.Member)
		if f.reverse {
			bytes += 4 * pairBytes // Nearly every pair becomes a request of its own.
		}
		return bytes >= bufferBytes, nil
	}
	flush := func() error {
		err := f.write(ctx, add, pairs)
		pairs, bytes = pairs[:0], 0
		return err
	}
	return bulk.Load(ctx, records, gather, flush)
}

// pair is a checked Record.
type pair struct {
	set, member string
	lastDay     period.Day
}

// write adds or removes the pairs, in the reverse index too.
func (f *Family) write(ctx context.Context, cmd command, pairs []pair) error {
	if !f.reverse {
		return send(ctx, cmd, f.requests(pairs, forward))
	}
	requests := f.requests(pairs, forward, reverse)
	if err := send(ctx, cmd, requests); err != nil {
		return err
	}
	return errs.HalfDone(true, f.reconcile(ctx, pairs, requests))
}

// reconcile makes the reverse index agree with the sets about the pairs, whose requests for both are given.
//
// The two sides lie in different slots, so an Add and a Remove of one pair can reach
// them in different orders. Therefore whoever writes to either side goes on to read
// both, and stops only on finding them equal. That includes the last writer of all.
func (f *Family) reconcile(ctx context.Context, pairs []pair, requests []request) error {
	if err := send(ctx, lookUp, requests); err != nil {
		return err
	}
	inSet, inIndex := make([]bool, len(pairs)), make([]bool, len(pairs))
	for _, r := range requests {
		side := inSet
		if r.set.direction == reverse {
			side = inIndex
		}
		for _, i := range r.found {
			side[i] = true
		}
	}
	var missing, extra []pair
	for i, p := range pairs {
		switch {
		case inSet[i] == inIndex[i] || f.checkKept(p.lastDay) != nil:
		case inSet[i]:
			missing = append(missing, p)
		default:
			extra = append(extra, p)
		}
	}
	differing := slices.Concat(missing, extra)
	if len(differing) == 0 {
		return nil
	}
	if err := send(ctx, add, f.requests(missing, reverse)); err != nil {
		return err
	}
	if err := send(ctx, remove, f.requests(extra, reverse)); err != nil {
		return err
	}
	return f.reconcile(ctx, differing, f.requests(differing, forward, reverse))
}

// requests groups the pairs by the stored sets that hold them, in each of the directions.
// A member's Index is the position of the first pair that it stands for.
func (f *Family) requests(pairs []pair, directions ...direction) []request {
	type address struct {
		owner   string
		lastDay period.Day
	}
	requests := make([]request, 0, len(directions))
	for _, d := range directions {
		positions := map[address]int{}
		for i, p := range pairs {
			owner, member := p.set, p.member
			if d == reverse {
				owner, member = member, owner
			}
			at := address{owner: owner, lastDay: p.lastDay}
			n, known := positions[at]
			if !known {
				n = len(requests)
				positions[at] = n
				requests = appendDoubling(requests, request{set: f.storedSet(owner, d, p.lastDay)})
			}
			requests[n].members = appendDoubling(requests[n].members, split.NewMember(member, i))
		}
	}
	for i := range requests {
		requests[i].members = split.Distinct(split.Sort(requests[i].members))
	}
	return requests
}

// appendDoubling is append for a list that may get millions of items. append grows such
// a list by only a quarter at a time, and so copies each item several times more often.
func appendDoubling[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = slices.Grow(list, len(list))
	}
	return append(list, item)
}

package signin

import (
	"cmp"
	"context"

	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// Point is the number of users who were active in a period.
type Point struct {
	Period period.Span
	Users  int64
	// Partial says that the period is not over, or has not begun, so that Users may still grow.
	Partial bool
}

// Series returns the active users in each whole day, week or month that span
// touches: DAU, WAU or MAU.
func (e Event[ID]) Series(ctx context.Context, span period.Span, grain period.Grain) (_ []Point, err error) {
	ctx, call := e.data.begin(ctx, "signin.Series")
	defer call.End(&err)
	periods, err := e.data.periods(span, grain)
	if err != nil {
		return nil, err
	}
	p, nodes := e.users.core.newPlan(ctx), make([]circuit.Node, len(periods))
	for i, span := range periods {
		nodes[i] = p.anyDay(e.data, span)
	}
	return p.points(ctx, periods, nodes)
}

// Rolling returns, for each day of span, the users who were active in the
// window of days that ends on it. A window of 7 is rolling WAU, and 30 rolling MAU.
func (e Event[ID]) Rolling(ctx context.Context, span period.Span, window int) (_ []Point, err error) {
	ctx, call := e.data.begin(ctx, "signin.Rolling")
	defer call.End(&err)
	periods, err := e.data.periods(span, period.Daily)
	if err != nil {
		return nil, err
	}
	if window < 1 || window > allDays.Len() {
		return nil, redisx.Errorf(redisx.ErrInvalid, "a window of %d days is outside 1 to %d", window, allDays.Len())
	}
	for i := range periods {
		periods[i].First -= period.Day(window - 1)
	}
	p := e.users.core.newPlan(ctx)
	days := p.days(e.data, period.Span{First: periods[0].First, Last: span.Last})
	return p.points(ctx, periods, circuit.Windows(days, window, p.gates.Or))
}

// points counts the node of each period.
func (p *plan) points(ctx context.Context, periods []period.Span, nodes []circuit.Node) (points []Point, err error) {
	today := p.core.keep.Today()
	counts, err := p.count(ctx, circuit.Singles(nodes...))
	if err != nil {
		return nil, err
	}
	for i, span := range periods {
		points = append(points, Point{Period: span, Users: counts[i], Partial: span.Last >= today})
	}
	return points, nil
}

// Stickiness returns the mean daily users of span over its unique users, from 0
// to 1: DAU/MAU, for a month. Days after today are left out. It is 0 if nobody was active.
func (e Event[ID]) Stickiness(ctx context.Context, span period.Span) (_ float64, err error) {
	ctx, call := e.data.begin(ctx, "signin.Stickiness")
	defer call.End(&err)
	if err := cmp.Or(e.data.err, store.CheckSpan(span)); err != nil {
		return 0, err
	}
	span.Last = min(span.Last, e.users.Today())
	p := e.users.core.newPlan(ctx)
	days := p.days(e.data, span)
	counts, err := p.count(ctx, append(circuit.Singles(p.gates.Or(days...)), circuit.Singles(days...)...))
	if err != nil || counts[0] == 0 {
		return 0, err
	}
	unique, userDays := counts[0], int64(0)
	for _, n := range counts[1:] {
		userDays += n
	}
	return float64(userDays) / float64(span.Len()) / float64(unique), nil
}

// Frequency returns, at index k, the number of users who were active on exactly
// k days of span. Index 0 is always 0, and the last index is span.Len().
func (e Event[ID]) Frequency(ctx context.Context, span period.Span) (_ []int64, err error) {
	ctx, call := e.data.begin(ctx, "signin.Frequency")
	defer call.End(&err)
	if err := cmp.Or(e.data.err, store.CheckSpan(span)); err != nil {
		return nil, err
	}
	p := e.users.core.newPlan(ctx)
	return p.count(ctx, circuit.Singles(p.gates.Exactly(p.days(e.data, span))...))
}

// LifecycleRow divides the users of one period. Active is New + Returning + Resurrected.
type LifecycleRow struct {
	Period period.Span
	Active int64
	// New were never active before.
	New int64
	// Returning were active in the period before too.
	Returning int64
	// Resurrected were active earlier, but not in the period before.
	Resurrected int64
	// Dormant were active in the period before, and not in this one.
	Dormant int64
	// Partial says that the period is not over, or has not begun, so that the dormant may still return.
	Partial bool
}

// Lifecycle returns a row for each whole day, week or month that span touches.
// New looks at all history, whatever span is.
func (e Event[ID]) Lifecycle(ctx context.Context, span period.Span, grain period.Grain) (_ []LifecycleRow, err error) {
	ctx, call := e.data.begin(ctx, "signin.Lifecycle")
	defer call.End(&err)
	periods, err := e.data.periods(span, grain)
	if err != nil {
		return nil, err
	}
	p, today := e.users.core.newPlan(ctx), e.users.Today()
	last, seen := p.anyDay(e.data, grain.Add(span.First, -1)), p.before(e.data, periods[0].First)
	pairs := circuit.Singles(last)
	for _, span := range periods {
		active := p.anyDay(e.data, span)
		// The smallest comes first, so that a mark made between two counts makes no difference negative.
		pairs = append(pairs, circuit.Pair{A: active, B: last}, circuit.Pair{A: active, B: seen}, circuit.Pair{A: active, B: active})
		last, seen = active, p.gates.Or(seen, active)
	}
	counts, err := p.count(ctx, pairs)
	if err != nil {
		return nil, err
	}
	rows := make([]LifecycleRow, len(periods))
	activeBefore, counts := counts[0], counts[1:]
	for i, span := range periods {
		returning, seenBefore, active := counts[0], counts[1], counts[2]
		rows[i] = LifecycleRow{
			Period: span, Active: active, New: active - seenBefore, Returning: returning,
			Resurrected: seenBefore - returning, Dormant: activeBefore - returning, Partial: span.Last >= today,
		}
		activeBefore, counts = active, counts[3:]
	}
	return rows, nil
}

// periods checks a report's arguments, and returns its periods.
func (d *dataset) periods(span period.Span, grain period.Grain) ([]period.Span, error) {
	if !grain.Valid() {
		return nil, redisx.Errorf(redisx.ErrInvalid, "%v is not Daily, Weekly or Monthly", grain)
	}
	if err := cmp.Or(d.err, store.CheckSpan(span)); err != nil {
		return nil, err
	}
	return span.Periods(grain), nil
}

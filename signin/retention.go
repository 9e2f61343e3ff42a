package signin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// maxCells is the most cells in all the tables of one RetentionBy.
const maxCells = 2_000_000

// RetentionMode says who counts as retained n periods after a cohort's own.
type RetentionMode int

// The modes.
const (
	// InPeriod counts those who were active in period n.
	InPeriod RetentionMode = iota
	// InOrAfter counts those who were active in period n or at any time after it.
	InOrAfter
	// InEvery counts those who were active in each of the periods 1 to n.
	InEvery
)

// RetentionQuery describes a retention table.
type RetentionQuery struct {
	// Cohorts has a cohort for each whole day, week or month that it touches.
	Cohorts period.Span
	Grain   period.Grain
	// Periods is for how many periods each cohort is followed, at least 1.
	Periods int
	Mode    RetentionMode
	// Everyone puts in a cohort all who did the event in its period, not only the new users.
	Everyone bool
	// Within, if set, keeps to the users in it, such as a segment.
	Within Set
	// Return names the event that counts as coming back. The default is the same event.
	Return string
	// Today is the first day that is not over. The default is the population's today.
	Today period.Day
}

// RetentionTable is the answer to a RetentionQuery.
type RetentionTable struct {
	Cohorts []Cohort
	// Average[i] is the share, from 0 to 1, retained i+1 periods later, weighted
	// by the cohorts' sizes. It leaves out Partial cells, and so ends where no
	// user has a whole one.
	Average []float64
}

// Cohort is one row of a RetentionTable.
type Cohort struct {
	Period period.Span
	Size   int64
	// Retained has RetentionQuery.Periods cells. Retained[0] is one period later.
	Retained []Cell
}

// Cell is the users of a cohort who were retained in a later period.
type Cell struct {
	Period period.Span
	Users  int64
	// Partial says that the period is not over, or has not begun, so that Users may still grow.
	Partial bool
}

// Retention follows cohorts of this event's users.
func (e Event[ID]) Retention(ctx context.Context, q RetentionQuery) (_ RetentionTable, err error) {
	ctx, call := e.data.begin(ctx, "signin.Retention")
	defer call.End(&err)
	tables, err := e.data.retention(ctx, q, []*Set{nil})
	if err != nil {
		return RetentionTable{}, err
	}
	return tables[0], nil
}

// RetentionBy returns a table for each of groups, whose cohorts keep to the users
// in that group. Groups may overlap. They share one pass over the data.
func (e Event[ID]) RetentionBy(ctx context.Context, q RetentionQuery, groups map[string]Set) (_ map[string]RetentionTable, err error) {
	ctx, call := e.data.begin(ctx, "signin.RetentionBy")
	defer call.End(&err)
	names := slices.Sorted(maps.Keys(groups))
	sets := make([]*Set, len(names))
	for i, name := range names {
		sets[i] = new(groups[name])
	}
	tables, err := e.data.retention(ctx, q, sets)
	if err != nil {
		return nil, err
	}
	return byName(names, tables), nil
}

// retention returns a table for each of groups. A nil group is all users.
func (d *dataset) retention(ctx context.Context, q RetentionQuery, groups []*Set) ([]RetentionTable, error) {
	periods, err := d.periods(q.Cohorts, q.Grain)
	if err != nil {
		return nil, err
	}
	cohorts := len(periods)
	if err := q.check(cohorts, len(groups)); err != nil {
		return nil, err
	}
	for range q.Periods {
		periods = append(periods, q.Grain.Of(periods[len(periods)-1].Last+1))
	}
	q.Today = cmp.Or(q.Today, d.core.keep.Today())
	p := d.core.newPlan(ctx)
	returned := p.returned(d.core.dataset(eventKind, cmp.Or(q.Return, d.name)), q.Mode, periods[1:])
	started := p.cohorts(d, q, periods[:cohorts])
	var pairs []circuit.Pair
	for _, group := range groups {
		inGroup := started
		if group != nil {
			inGroup = p.gates.AndEach(started, p.add(*group))
		}
		for i, cohort := range inGroup {
			pairs = append(pairs, circuit.Pair{A: cohort, B: cohort})
			for _, later := range returned[i:][:q.Periods] {
				pairs = append(pairs, circuit.Pair{A: cohort, B: later})
				if q.Mode == InEvery {
					cohort = p.gates.And(cohort, later)
				}
			}
		}
	}
	counts, err := p.count(ctx, pairs)
	if err != nil {
		return nil, err
	}
	var tables []RetentionTable
	for tableCounts := range slices.Chunk(counts, cohorts*(1+q.Periods)) {
		tables = append(tables, q.table(periods, tableCounts))
	}
	return tables, nil
}

func (q RetentionQuery) check(cohorts, tables int) error {
	most := min(circuit.MaxSteps/cohorts, allDays.Len())
	switch {
	case q.Periods < 1 || q.Periods > most:
		return redisx.Errorf(redisx.ErrInvalid, "Periods is %d, and must be from 1 to %d for %d cohorts", q.Periods, most, cohorts)
	case tables > maxCells/(cohorts*q.Periods):
		return redisx.Errorf(redisx.ErrInvalid, "%d groups of %d cells are more than %d cells; ask for fewer at a time", tables, cohorts*q.Periods, maxCells)
	case q.Mode < InPeriod || q.Mode > InEvery:
		return redisx.Errorf(redisx.ErrInvalid, "Mode %d is not InPeriod, InOrAfter or InEvery", q.Mode)
	}
	return store.CheckSpan(q.Today.Span())
}

// cohorts returns the users who start in each of periods.
func (p *plan) cohorts(start *dataset, q RetentionQuery, periods []period.Span) []circuit.Node {
	cohorts, seen := make([]circuit.Node, len(periods)), circuit.Nobody
	if !q.Everyone {
		seen = p.before(start, periods[0].First)
	}
	for i, span := range periods {
		active := p.anyDay(start, span)
		cohorts[i] = p.gates.Minus(active, seen)
		if !q.Everyone {
			seen = p.gates.Or(seen, active)
		}
	}
	return p.within(q.Within, cohorts)
}

// returned returns the users who count as back in each of periods.
func (p *plan) returned(back *dataset, mode RetentionMode, periods []period.Span) []circuit.Node {
	p.fail(back.err)
	nodes := make([]circuit.Node, len(periods))
	for i, span := range periods {
		nodes[i] = p.anyDay(back, span)
	}
	if mode == InOrAfter {
		after := p.after(back, periods[len(periods)-1].Last)
		for i := range slices.Backward(nodes) {
			after = p.gates.Or(nodes[i], after)
			nodes[i] = after
		}
	}
	return nodes
}

// table arranges counts, which has for each cohort its size and then its cells.
func (q RetentionQuery) table(periods []period.Span, counts []int64) (table RetentionTable) {
	retained, sizes := make([]int64, q.Periods), make([]int64, q.Periods)
	for row := range slices.Chunk(counts, 1+q.Periods) {
		cohort := Cohort{Period: periods[0], Size: row[0], Retained: make([]Cell, q.Periods)}
		periods = periods[1:]
		for n, users := range row[1:] {
			cell := Cell{Period: periods[n], Users: users, Partial: periods[n].Last >= q.Today}
			cohort.Retained[n] = cell
			if !cell.Partial {
				retained[n] += users
				sizes[n] += cohort.Size
			}
		}
		table.Cohorts = append(table.Cohorts, cohort)
	}
	for n := 0; n < q.Periods && sizes[n] > 0; n++ {
		table.Average = append(table.Average, float64(retained[n])/float64(sizes[n]))
	}
	return table
}

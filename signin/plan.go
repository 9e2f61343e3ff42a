package signin

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// plan is a query on its way to being answered: a circuit, and what its inputs stand for.
// Building it can fail at many points, so it keeps the first error, and check returns that.
type plan struct {
	ctx   context.Context // Listings are read with it while the plan is built.
	core  *core
	gates *circuit.Circuit
	err   error

	inputs      map[circuit.Node]input
	bySuffix    map[string]circuit.Node
	listings    map[string][]month // These are by the dataset's field.
	oldest      period.Day         // This is the earliest day whose own key is needed.
	description *strings.Builder   // If it is not nil, each Set writes here what it is.

	checkedLayout atomic.Bool
}

// input is a key of each shard, which has a suffix, or else a set that is computed in Go.
type input struct {
	suffix string
	// compute sets the bits of a shard's users in out, which is zeroed and starts at firstOffset.
	// It may be called concurrently.
	compute func(ctx context.Context, shard, firstOffset int, out []byte) error
	// has reports whether one user is in the computed set.
	has func(ctx context.Context, place idmap.Place) (bool, error)
}

func (in input) isStored() bool { return in.suffix != "" }

func (c *core) newPlan(ctx context.Context) *plan {
	return &plan{
		ctx: ctx, core: c, gates: circuit.New(), err: c.layout.Recheck(ctx), oldest: allDays.Last,
		inputs: map[circuit.Node]input{}, bySuffix: map[string]circuit.Node{}, listings: map[string][]month{},
	}
}

func (p *plan) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// check returns the plan's first error, or ErrExpired. A long query asks again
// at its end, since a day may expire under it.
func (p *plan) check() error {
	if p.err != nil {
		return p.err
	}
	if p.gates.TooLarge() {
		return redisx.Errorf(redisx.ErrInvalid, "the query takes more than %d steps; use fewer days, cohorts, periods or groups", circuit.MaxSteps)
	}
	return p.core.checkKept(p.oldest)
}

// newPipe returns a pipe for the query's commands. The first also checks that the population is still there.
func (p *plan) newPipe(ctx context.Context, maxWeight int) *bulk.Pipe {
	pipe := bulk.NewPipe(ctx, p.core.client, maxWeight)
	isFirst := p.checkedLayout.CompareAndSwap(false, true)
	if isFirst {
		pipe.Then(p.core.layout.CheckWith(pipe.Batch()))
	}
	return pipe
}

func (p *plan) add(set Set) circuit.Node {
	if set.build == nil {
		return circuit.Nobody
	}
	p.gates.Spend(1)
	if p.gates.TooLarge() {
		return circuit.Nobody
	}
	return set.build(p)
}

// within returns those users of each node who are in set. The zero Set leaves the nodes as they are.
func (p *plan) within(set Set, nodes []circuit.Node) []circuit.Node {
	if set.build == nil {
		return nodes
	}
	return p.gates.AndEach(nodes, p.add(set))
}

// stored returns the node for the key with this suffix.
func (p *plan) stored(suffix string) circuit.Node {
	node, ok := p.bySuffix[suffix]
	if !ok {
		node = p.addInput(input{suffix: suffix})
		p.bySuffix[suffix] = node
	}
	return node
}

func (p *plan) addInput(in input) circuit.Node {
	node := p.gates.Input()
	p.inputs[node] = in
	return node
}

// query is a finished plan.
type query struct {
	core    *core
	plan    *plan
	program *circuit.Program
	inputs  []input // These are in the program's order.
}

// compile returns the query for pairs, or the plan's first error.
func (p *plan) compile(pairs []circuit.Pair) (query, error) {
	if err := p.check(); err != nil {
		return query{}, err
	}
	q := query{core: p.core, plan: p, program: p.gates.Compile(pairs...)}
	for _, node := range q.program.Inputs {
		q.inputs = append(q.inputs, p.inputs[node])
	}
	return q, nil
}

func (q query) onlyStored() bool {
	return !slices.ContainsFunc(q.inputs, func(in input) bool { return !in.isStored() })
}

// months returns the months that d may have data in, sorted.
func (p *plan) months(d *dataset) []month {
	months, known := p.listings[d.field]
	if !known && p.err == nil {
		months, p.err = d.readMonths(p.ctx)
		p.listings[d.field] = months
	}
	return months
}

// shortSpan is the longest span for which asking for every day costs less than reading the listing first.
const shortSpan = 31

// monthsIn returns the months of span that d may have data in.
func (p *plan) monthsIn(d *dataset, span period.Span) []month {
	if span.Len() <= shortSpan {
		return monthsOf(span.Intersect(allDays))
	}
	months := monthsUntil(p.months(d), span.Last)
	first, _ := slices.BinarySearch(months, monthOf(span.First))
	return months[first:]
}

// storedDays returns the days of span on which d may have data.
func (p *plan) storedDays(d *dataset, span period.Span) (days []period.Day) {
	p.oldest = min(p.oldest, max(span.First, allDays.First))
	for _, m := range p.monthsIn(d, span) {
		days = slices.AppendSeq(days, m.span().Intersect(span).Days())
	}
	return days
}

// days returns a node for each day of span.
func (p *plan) days(d *dataset, span period.Span) []circuit.Node {
	p.gates.Spend(span.Len())
	if p.gates.TooLarge() {
		return nil
	}
	nodes := make([]circuit.Node, span.Len())
	for _, day := range p.storedDays(d, span) {
		nodes[day-span.First] = p.stored(d.daySuffix(day))
	}
	return nodes
}

// anyDay returns the users who were active in span, from months' keys where it can.
func (p *plan) anyDay(d *dataset, span period.Span) circuit.Node {
	var nodes []circuit.Node
	for _, m := range p.monthsIn(d, span) {
		part := m.span().Intersect(span)
		if part == m.span() {
			nodes = append(nodes, p.stored(d.monthSuffix(m)))
		} else {
			nodes = append(nodes, p.days(d, part)...)
		}
	}
	return p.gates.Or(nodes...)
}

// before returns the users who were active before day.
func (p *plan) before(d *dataset, day period.Day) circuit.Node {
	return p.anyDay(d, period.Span{First: allDays.First, Last: day - 1})
}

// after returns the users who were active after day.
func (p *plan) after(d *dataset, day period.Day) circuit.Node {
	return p.anyDay(d, period.Span{First: day + 1, Last: allDays.Last})
}

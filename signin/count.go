package signin

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// Count returns the number of users in set.
func (p *Population[ID]) Count(ctx context.Context, set Set) (_ int64, err error) {
	ctx, call := p.core.client.Begin(ctx, "signin.Count", p.core.name)
	defer call.End(&err)
	plan := p.core.newPlan(ctx)
	counts, err := plan.count(ctx, circuit.Singles(plan.add(set)))
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// CountBy returns, for each of groups, how many users of set are in it. Groups
// may overlap. They share one pass over the data.
func (p *Population[ID]) CountBy(ctx context.Context, set Set, groups map[string]Set) (_ map[string]int64, err error) {
	ctx, call := p.core.client.Begin(ctx, "signin.CountBy", p.core.name)
	defer call.End(&err)
	plan, names := p.core.newPlan(ctx), slices.Sorted(maps.Keys(groups))
	counted, pairs := plan.add(set), make([]circuit.Pair, len(names))
	for i, name := range names {
		pairs[i] = circuit.Pair{A: counted, B: plan.add(groups[name])}
	}
	counts, err := plan.count(ctx, pairs)
	if err != nil {
		return nil, err
	}
	return byName(names, counts), nil
}

func byName[T any](names []string, values []T) map[string]T {
	named := make(map[string]T, len(names))
	for i, name := range names {
		named[name] = values[i]
	}
	return named
}

// Has reports whether id is in set. It reads only what is stored about that user.
func (p *Population[ID]) Has(ctx context.Context, set Set, id ID) (_ bool, err error) {
	ctx, call := p.core.client.Begin(ctx, "signin.Has", p.core.name)
	defer call.End(&err)
	place, err := p.ids.Place(id)
	if err != nil {
		return false, err
	}
	plan := p.core.newPlan(ctx)
	q, err := plan.compile(circuit.Singles(plan.add(set)))
	if err != nil {
		return false, err
	}
	var columns []column
	for _, in := range q.inputs {
		if in.isStored() {
			columns = append(columns, flagColumn(in.suffix))
		}
	}
	stored, err := p.core.readEntries(ctx, columns, place)
	if err != nil {
		return false, err
	}
	isIn := make([]bool, len(q.inputs))
	for i, in := range q.inputs {
		if in.isStored() {
			isIn[i] = stored[0].nextFlag()
			continue
		}
		isIn[i], err = in.has(ctx, place)
		if err != nil {
			return false, err
		}
	}
	return q.program.Has(isIn), nil
}

// count returns the number of users in each pair.
func (p *plan) count(ctx context.Context, pairs []circuit.Pair) ([]int64, error) {
	return p.countIn(ctx, p.core.allShards(), pairs)
}

// countIn adds each pair's users up over shards. Each group of shards is counted on the
// server, which moves no bitmap, or in Go, whichever is quicker over this link.
func (p *plan) countIn(ctx context.Context, shards []int, pairs []circuit.Pair) ([]int64, error) {
	q, err := p.compile(pairs)
	if err != nil {
		return nil, err
	}
	var (
		scripts, serverCost = q.serverScripts()
		groups              = slices.Collect(slices.Chunk(shards, q.shardsAtOnce()))
		totals              = make([]int64, len(pairs))
		adding              sync.Mutex
	)
	err = inParallel(ctx, groups, func(ctx context.Context, left []int) (err error) {
		counts := make([]int64, len(pairs))
		if scripts != nil && serverCost <= q.fetchCost() {
			left, err = q.countOnServer(ctx, scripts, left, counts)
		}
		if err == nil && len(left) > 0 {
			err = q.scan(ctx, left, 0, fetchBytes, func(e *circuit.Evaluator, _, _ int) error {
				e.AddCounts(counts)
				return nil
			})
		}
		adding.Lock()
		defer adding.Unlock()
		for i, n := range counts {
			totals[i] += n
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return totals, p.check()
}

package sets

import (
	"context"
	"fmt"
	"slices"
)

// Count returns the number of members. A stored set knows its own. A computed
// set is read as Members reads it, except that a set far larger than all the others is not read.
func (q Query) Count(ctx context.Context) (_ int64, err error) {
	ctx, call := q.source.family.begin(ctx, "sets.Count")
	defer call.End(&err)
	p, err := compile(ctx, q)
	if err != nil {
		return 0, err
	}
	counts, err := appendCounts(ctx, nil, p)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// CountEach is Count for many sets, such as one for each hotel, with hundreds in a round trip.
func CountEach(ctx context.Context, sets ...Expr) (_ []int64, err error) {
	const leavesAtOnce = 1024
	all := Or(sets...)
	ctx, call := all.source.family.begin(ctx, "sets.CountEach")
	defer call.End(&err)
	var (
		counts   = make([]int64, 0, len(sets))
		families []*Family
		waiting  []*plan // These share a client.
		leaves   int
	)
	for i, q := range all.operands {
		p, err := compile(ctx, q)
		if err != nil {
			return nil, fmt.Errorf("set %d: %w", i, err)
		}
		if len(waiting) > 0 && (p.client != waiting[0].client || leaves >= leavesAtOnce) {
			counts, err = appendCounts(ctx, counts, waiting...)
			if err != nil {
				return nil, err
			}
			waiting, leaves = waiting[:0], 0
		}
		waiting, leaves = append(waiting, p), leaves+len(p.leaves)
		families = p.appendFamilies(families)
	}
	counts, err = appendCounts(ctx, counts, waiting...)
	if err != nil {
		return nil, err
	}
	if err := checkNothingLost(ctx, families); err != nil {
		return nil, err
	}
	return counts, nil
}

func appendCounts(ctx context.Context, counts []int64, plans ...*plan) ([]int64, error) {
	for _, p := range plans {
		p.sizeOnly = p.root.operator == stored
	}
	if err := start(ctx, plans...); err != nil {
		return nil, err
	}
	for _, p := range plans {
		n, err := p.count(ctx)
		if err != nil {
			return nil, err
		}
		counts = append(counts, n)
	}
	return counts, nil
}

// count counts the result of a started plan.
func (p *plan) count(ctx context.Context) (n int64, err error) {
	if p.sizeOnly {
		return p.root.leaf.shape.size, nil
	}
	if largest := p.leafToSkip(); largest != nil {
		n, sure, err := p.countSkipping(ctx, largest)
		if sure || err != nil {
			return n, err
		}
		if err := start(ctx, p); err != nil {
			return 0, err
		}
	}
	err = p.walk(ctx, p.root.sources(), func(members []string) error {
		n += int64(len(members))
		return nil
	})
	return n, err
}

// leafToSkip returns the largest leaf if it need not be read, and otherwise nil. That takes two
// things: looking the others' members up in it is cheaper than reading it, and the members
// that only it holds are in the result.
func (p *plan) leafToSkip() *leaf {
	var largest *leaf
	for _, l := range p.leaves {
		if largest == nil || l.shape.size > largest.shape.size {
			largest = l
		}
	}
	if largest == nil || !largest.shape.cheaperToLookUp(totalSize(p.leaves)-largest.shape.size) {
		return nil
	}
	// Try the query on a member that only the largest holds.
	largest.window = []string{"member"}
	if len(p.root.evaluate()) == 0 {
		return nil
	}
	return largest
}

// countSkipping walks the other leaves, and takes the number of members that only the
// largest holds from its size. That is sure only if the largest has not changed meanwhile.
func (p *plan) countSkipping(ctx context.Context, largest *leaf) (n int64, sure bool, err error) {
	others := slices.DeleteFunc(slices.Clone(p.leaves), func(l *leaf) bool { return l == largest })
	n = largest.shape.size
	err = p.walk(ctx, others, func(members []string) error {
		n += int64(len(members) - len(largest.window))
		return nil
	})
	if err != nil {
		return 0, false, err
	}
	pipe := newReadPipe(ctx, p.client)
	largest.set.readShape(pipe, func(now shape) { sure = now.size == largest.shape.size && now.changes == largest.shape.changes })
	err = pipe.Flush()
	return n, sure, err
}

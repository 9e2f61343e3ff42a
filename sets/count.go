package sets

import (
	"context"
	"slices"
)

// Count returns the number of members. A stored set knows its own. A computed
// set is read as Members reads it, but for a set far larger than all the others.
func (q Query) Count(ctx context.Context) (int64, error) {
	var counts []int64
	p, err := compile(ctx, q)
	if err == nil {
		counts, err = appendCounts(ctx, nil, p)
	}
	if err != nil {
		return 0, failed("count", q.name(), err)
	}
	return counts[0], nil
}

// CountEach is Count for many sets, such as one for each hotel, with hundreds in a round trip.
func CountEach(ctx context.Context, sets ...Expr) ([]int64, error) {
	var (
		counts   = make([]int64, 0, len(sets))
		families []*Family
		plans    []*plan
		leaves   int
	)
	flush := func() (err error) {
		counts, err = appendCounts(ctx, counts, plans...)
		plans, leaves = plans[:0], 0
		return err
	}
	for i, set := range sets {
		p, err := compile(ctx, set)
		if err == nil && len(plans) > 0 && (p.client != plans[0].client || leaves >= tripCommands) {
			err = flush()
		}
		for _, f := range p.families {
			if !slices.Contains(families, f) {
				families = append(families, f)
			}
		}
		plans, leaves = append(plans, p), leaves+len(p.leaves)
		if err == nil && i == len(sets)-1 {
			if err = flush(); err == nil {
				err = checkLayouts(ctx, families)
			}
		}
		if err != nil {
			return nil, failed("count each, up to", Or(set).name(), err)
		}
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
	switch {
	case p.sizeOnly:
		return p.root.leaf.size, nil
	case p.known:
		return int64(len(p.direct)), nil
	}
	if p.spared = p.giant(); p.spared != nil {
		if n, sure, err := p.countAround(ctx, p.spared); sure || err != nil {
			return n, err
		}
		p.spared = nil
		for _, l := range p.leaves {
			*l = leaf{tree: l.tree}
		}
		if err := start(ctx, p); err != nil {
			return 0, err
		}
	}
	for members, err := range p.walk(ctx) {
		if err != nil {
			return 0, err
		}
		n += int64(len(members))
	}
	return n, nil
}

// giant returns the leaf, if any, whose members are in the result unless another
// leaf has them too, and that is cheaper to ask about all the others' than to read.
func (p *plan) giant() *leaf {
	var (
		largest = &leaf{}
		total   int64
	)
	for _, l := range p.leaves {
		if total += l.size; l.size > largest.size {
			largest = l
		}
	}
	if !largest.worthProbing(total - largest.size) {
		return nil
	}
	alone := []bool{false}
	largest.hits = []int{0}
	p.root.mark(alone)
	if largest.hits = nil; !alone[0] {
		return nil
	}
	return largest
}

// countAround walks the other leaves, and takes the number of members that only
// giant holds from its size. That is sure only if giant has not changed meanwhile.
func (p *plan) countAround(ctx context.Context, giant *leaf) (n int64, sure bool, err error) {
	n = giant.size
	for members, err := range p.walk(ctx) {
		if err != nil {
			return 0, false, err
		}
		n += int64(len(members) - len(giant.hits))
	}
	now := &leaf{tree: giant.tree}
	err = start(ctx, &plan{client: p.client, leaves: []*leaf{now}, sizeOnly: true})
	return n, now.size == giant.size && now.changes == giant.changes, err
}

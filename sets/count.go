package sets

import (
	"context"
	"slices"
)

// Count returns the number of members. For one stored set that is one round
// trip at any size; a computed set is read as Members reads it.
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
		if p.sizeOnly {
			counts = append(counts, p.root.leaf.size)
			continue
		}
		var n int64
		for members, err := range p.walk(ctx) {
			if err != nil {
				return nil, err
			}
			n += int64(len(members))
		}
		counts = append(counts, n)
	}
	return counts, nil
}

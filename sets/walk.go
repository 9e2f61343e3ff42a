package sets

import (
	"context"
	"iter"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

const (
	// windowSize is about how many members are read and combined at once.
	windowSize = 16 << 10
	// nodeCost and probeCost are what an SMEMBERS and the look-up of one member
	// cost, counted in members read.
	nodeCost  = 8
	probeCost = 16
)

// walk yields the result of a started plan, a window of places at a time.
//
// The members of the sets that bound the result are its candidates. Each other
// set is read too or, if it is far larger, asked about the candidates alone.
func (p *plan) walk(ctx context.Context) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		if p.known {
			yield(p.result, nil)
			return
		}
		drivers, candidates := p.root.bound()
		read, probed, step := p.divide(drivers, candidates)
		deep := len(probed) > 0 || slices.ContainsFunc(read, func(l *leaf) bool { return l.depth > 0 })
		index := make(map[string]int, min(candidates, windowSize))
		next := fetch(ctx, p.client, read, 0, step)
		for to := step; to <= places; to += step {
			err := next()
			if err == nil && to < places {
				next = fetch(ctx, p.client, read, to, to+step)
			}
			var members []string
			if err == nil {
				members, err = p.combine(ctx, read, probed, index)
			}
			if err == nil && deep && to == places {
				err = p.stillThere(ctx)
			}
			if !yield(members, err) || err != nil {
				return
			}
		}
	}
}

// divide chooses which leaves to read and which to probe, and how many places make a window.
func (p *plan) divide(drivers []*leaf, candidates int64) (read, probed []*leaf, step int) {
	if candidates == 0 {
		return nil, nil, places
	}
	for _, l := range drivers {
		l.drives = true
	}
	var total int64
	for _, l := range p.leaves {
		cost := l.size + nodeCost*int64(places/width(l.depth))
		if !l.drives && l.depth > 0 && cost > probeCost*candidates {
			probed = append(probed, l)
		} else {
			read, total = append(read, l), total+cost
		}
	}
	for step = places; step > 1 && total > windowSize; total /= 2 {
		step /= 2
	}
	if step < places {
		for _, l := range read {
			l.later, l.window = byPlace(l.window), nil
		}
	}
	return read, probed, step
}

// combine returns the result among the leaves' windows, and empties them. index is scratch space.
func (p *plan) combine(ctx context.Context, read, probed []*leaf, index map[string]int) ([]string, error) {
	clear(index)
	var candidates []string
	for _, drives := range []bool{true, false} {
		for _, l := range read {
			if l.drives != drives {
				continue
			}
			l.hits = l.hits[:0]
			for _, member := range l.window {
				i, known := index[member]
				if !known && drives {
					i, known, candidates = len(candidates), true, append(candidates, member)
					index[member] = i
				}
				if known {
					l.hits = append(l.hits, i)
				}
			}
			l.window = l.window[:0]
		}
	}
	if err := probe(ctx, p.client, probed, candidates); err != nil {
		return nil, err
	}
	in := make([]bool, len(candidates))
	p.root.mark(in)
	result := candidates[:0]
	for i, member := range candidates {
		if in[i] {
			result = append(result, member)
		}
	}
	return result, nil
}

// fetch starts to read the places from up to to, so that the server works while
// the client does. The function that it returns waits, and fills the leaves' windows.
func fetch(ctx context.Context, c *redisx.Client, leaves []*leaf, from, to int) func() error {
	type node struct {
		leaf    *leaf
		members *redis.StringSliceCmd
		wide    bool // it reaches into later windows
	}
	var (
		b     redisx.Batch
		nodes []node
	)
	for _, l := range leaves {
		for level := 1; level <= l.depth; level++ {
			for place := from; place < to && place%width(level) == 0; place += width(level) {
				nodes = append(nodes, node{l, readStrings(&b, "smembers", l.tree.node(level, place)), width(level) > to-from})
			}
		}
	}
	done := make(chan error, 1)
	if len(nodes) == 0 {
		done <- ctx.Err()
	} else {
		go func() { done <- c.Bulk(ctx, &b) }()
	}
	return func() error {
		if err := <-done; err != nil {
			return err
		}
		for _, n := range nodes {
			if l := n.leaf; n.wide {
				l.later = append(l.later, byPlace(n.members.Val())...)
				slices.SortFunc(l.later, func(a, b placed) int { return a.place - b.place })
			} else {
				l.window = append(l.window, n.members.Val()...)
			}
		}
		for _, l := range leaves {
			for ; len(l.later) > 0 && l.later[0].place < to; l.later = l.later[1:] {
				l.window = append(l.window, l.later[0].member)
			}
		}
		return nil
	}
}

// probe sets each leaf's hits to the candidates that it holds.
func probe(ctx context.Context, c *redisx.Client, leaves []*leaf, candidates []string) error {
	if len(leaves) == 0 {
		return nil
	}
	type question struct {
		leaf  *leaf
		about []placed
		found *redis.BoolSliceCmd
	}
	var (
		b      redisx.Batch
		asked  []question
		sorted = byPlace(candidates)
	)
	flush := func() error {
		if err := exchange(ctx, c, &b); err != nil {
			return err
		}
		for _, q := range asked {
			for i, found := range q.found.Val() {
				if found {
					q.leaf.hits = append(q.leaf.hits, q.about[i].index)
				}
			}
		}
		b, asked = redisx.Batch{}, asked[:0]
		return nil
	}
	for _, l := range leaves {
		l.hits = l.hits[:0]
		for level := range l.depth + 1 {
			for rest := sorted; len(rest) > 0; {
				n, key := sameNode(rest, level), l.tree.node(level, rest[0].place)
				args := append(make([]any, 0, 2+n), "smismember", key)
				for _, p := range rest[:n] {
					args = append(args, p.member)
				}
				cmd := redis.NewBoolSliceCmd(ctx, args...)
				b.Add(redisx.Read, key, cmd)
				asked, rest = append(asked, question{l, rest[:n], cmd}), rest[n:]
			}
		}
		if b.Len() >= (maxDepth+1)*MaxTerms {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

// stillThere fails a long walk during which a set expired or the server was flushed.
func (p *plan) stillThere(ctx context.Context) error {
	if err := checkLayouts(ctx, p.families); err != nil {
		return err
	}
	for _, l := range p.leaves {
		if last, dated := lastDayOf(string(l.tree)); dated {
			if err := l.family.keep.Check(last); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkLayouts(ctx context.Context, families []*Family) error {
	for _, f := range families {
		if err := f.layout.Check(ctx); err != nil {
			return err
		}
	}
	return nil
}

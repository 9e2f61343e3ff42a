package sets

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/redisx"
)

// plan is one run of a query, with its dates resolved into stored sets.
type plan struct {
	client   *redisx.Client // nil if there are no leaves
	families []*Family
	root     *term
	leaves   []*leaf
	terms    int

	sizeOnly bool // start need not read members
	started  bool
	known    bool     // start found the whole result
	result   []string // if known
}

// term is a stored set, or an operator on terms.
type term struct {
	leaf     *leaf
	operator operator
	args     []*term
}

// leaf is a stored set while it is read.
type leaf struct {
	family *Family
	tree   tree
	depth  int
	size   int64

	drives bool     // its members are candidates for the result
	window []string // its members among the places being read
	later  []placed // members read ahead of their place, in order
	hits   []int    // the candidates that it holds
}

func compile(ctx context.Context, e Expr) (*plan, error) {
	p := &plan{}
	var err error
	p.root, err = p.term(ctx, e)
	return p, err
}

func (p *plan) term(ctx context.Context, e Expr) (*term, error) {
	if p.terms++; p.terms > MaxTerms {
		return nil, redisx.Errorf(redisx.ErrInvalid, "the query has more than %d sets and operators; shorten its spans or ask in parts", MaxTerms)
	}
	if e == nil {
		return nil, errZero
	}
	q := e.query()
	if q.operator == stored {
		return p.leaf(ctx, q.source)
	}
	args, err := q.operands()
	if err != nil {
		return nil, err
	}
	t := &term{operator: q.operator, args: make([]*term, len(args))}
	for i, arg := range args {
		if t.args[i], err = p.term(ctx, arg); err != nil {
			return nil, err
		}
	}
	if len(t.args) == 1 {
		return t.args[0], nil
	}
	return t, nil
}

func (q Query) operands() ([]Expr, error) {
	switch {
	case q.span == nil && q.operator == and && len(q.args) == 0:
		return nil, redisx.Errorf(redisx.ErrInvalid, "And needs at least one set")
	case q.span == nil:
		return q.args, nil
	case q.source.family == nil:
		return nil, errZero
	}
	periods, err := q.source.family.periods(*q.span)
	args := make([]Expr, len(periods))
	for i, p := range periods {
		args[i] = Query{source: q.source}.on(max(p.First, redisx.MinDay))
	}
	return args, err
}

func (p *plan) leaf(ctx context.Context, s source) (*term, error) {
	at, err := s.ready(ctx)
	if err != nil {
		return nil, err
	}
	if f := s.family; !slices.Contains(p.families, f) {
		if p.client != nil && p.client != f.client {
			return nil, redisx.Errorf(redisx.ErrInvalid, "families %q and %q were opened on different clients; open both on one", p.families[0].name, f.name)
		}
		p.client, p.families = f.client, append(p.families, f)
	}
	l := &leaf{family: s.family, tree: s.family.tree(s.owner, s.direction, at), depth: maxDepth}
	p.leaves = append(p.leaves, l)
	return &term{leaf: l}, nil
}

// bound returns the fewest stored sets that are sure to hold all of t's members, and their total size.
func (t *term) bound() (leaves []*leaf, size int64) {
	switch t.operator {
	case stored:
		return []*leaf{t.leaf}, t.leaf.size
	case minus:
		return t.args[0].bound()
	}
	for i, arg := range t.args {
		own, n := arg.bound()
		if t.operator != and {
			leaves, size = append(leaves, own...), size+n
		} else if i == 0 || n < size {
			leaves, size = own, n
		}
	}
	return leaves, size
}

// mark sets in[i] for each candidate i that is in t, and leaves the others as they are.
func (t *term) mark(in []bool) {
	switch t.operator {
	case stored:
		for _, i := range t.leaf.hits {
			in[i] = true
		}
		return
	case or:
		for _, arg := range t.args {
			arg.mark(in)
		}
		return
	}
	left, right := make([]bool, len(in)), make([]bool, len(in))
	t.args[0].mark(left)
	for _, arg := range t.args[1:] {
		clear(right)
		arg.mark(right)
		for i := range left {
			left[i] = t.operator.keeps(left[i], right[i])
		}
	}
	for i := range in {
		in[i] = in[i] || left[i]
	}
}

func (op operator) keeps(left, right bool) bool {
	switch op {
	case and:
		return left && right
	case minus:
		return left && !right
	default:
		return left != right
	}
}

package sets

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

// plan is one run of a query, with its dates resolved into stored sets.
type plan struct {
	client *conn.Client // It is nil if there are no leaves.
	root   *term
	leaves []*leaf
	terms  int

	sizeOnly bool // The query is one stored set, of which start need not read the members.
	answered bool // The server has worked out the whole result, which is answer.
	answer   []string
}

// term is a stored set, or an operator on terms.
type term struct {
	leaf     *leaf
	operator operator
	operands []*term
}

// leaf is a stored set while it is read.
type leaf struct {
	set   storedSet
	shape shape
	all   []string // These are the members of a small set.
	// window is its members among those that the query is working on: a range of hashes, or those that were looked up.
	window []string
}

// compile checks q and returns its plan. It sends nothing but a layout's recheck.
func compile(ctx context.Context, q Query) (p *plan, err error) {
	p = &plan{}
	p.root, err = p.addTerm(ctx, q)
	return p, err
}

func (p *plan) addTerm(ctx context.Context, q Query) (*term, error) {
	p.terms++
	if p.terms > MaxTerms {
		return nil, redisx.Errorf(redisx.ErrInvalid, "the query has more than %d sets and operators; shorten its spans or ask in parts", MaxTerms)
	}
	if q.operator == stored {
		return p.addLeaf(ctx, q.source)
	}
	operands, err := q.allOperands()
	if err != nil {
		return nil, err
	}
	t := &term{operator: q.operator, operands: make([]*term, len(operands))}
	for i, operand := range operands {
		t.operands[i], err = p.addTerm(ctx, operand)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case len(t.operands) == 0 && t.operator == and:
		return nil, redisx.Errorf(redisx.ErrInvalid, "And needs at least one set")
	case len(t.operands) == 1:
		return t.operands[0], nil
	}
	return t, nil
}

func (p *plan) addLeaf(ctx context.Context, s source) (*term, error) {
	lastDay, err := s.resolve(ctx)
	if err != nil {
		return nil, err
	}
	if p.client != nil && p.client != s.family.client {
		return nil, redisx.Errorf(redisx.ErrInvalid, "families %q and %q were opened on different clients; open both on one", p.leaves[0].set.family.name, s.family.name)
	}
	l := &leaf{set: s.storedSet(lastDay)}
	p.client, p.leaves = s.family.client, append(p.leaves, l)
	return &term{leaf: l}, nil
}

// appendFamilies appends those of p's families that the list lacks.
func (p *plan) appendFamilies(families []*Family) []*Family {
	for _, l := range p.leaves {
		if !slices.Contains(families, l.set.family) {
			families = append(families, l.set.family)
		}
	}
	return families
}

// checkKept returns ErrExpired if one of the sets has expired since the plan was made.
func (p *plan) checkKept() error {
	for _, l := range p.leaves {
		if err := l.set.family.checkKept(l.set.lastDay); err != nil {
			return err
		}
	}
	return nil
}

// sources returns the smallest stored sets that are sure to hold all of t's members.
func (t *term) sources() (leaves []*leaf) {
	switch t.operator {
	case stored:
		return []*leaf{t.leaf}
	case minus:
		return t.operands[0].sources()
	}
	for i, operand := range t.operands {
		own := operand.sources()
		if t.operator != and {
			leaves = append(leaves, own...)
		} else if i == 0 || totalSize(own) < totalSize(leaves) {
			leaves = own
		}
	}
	return leaves
}

func totalSize(leaves []*leaf) (size int64) {
	for _, l := range leaves {
		size += l.shape.size
	}
	return size
}

// evaluate works out t from the windows of its leaves. The caller must not change the result.
func (t *term) evaluate() []string {
	if t.operator == stored {
		return t.leaf.window
	}
	lists := make([][]string, len(t.operands))
	for i, operand := range t.operands {
		lists[i] = operand.evaluate()
	}
	return t.operator.apply(lists)
}

// apply combines lists of members, none of which has repeats.
func (op operator) apply(lists [][]string) (result []string) {
	if len(lists) < 2 {
		return slices.Concat(lists...)
	}
	holders := make(map[string]int, len(lists[0])) // This says how many of the lists hold a member.
	for _, list := range lists {
		for _, member := range list {
			holders[member]++
		}
	}
	if op == minus {
		return slices.DeleteFunc(slices.Clone(lists[0]), func(member string) bool { return holders[member] > 1 })
	}
	for member, n := range holders {
		if op == or || op == and && n == len(lists) || op == xor && n == 1 {
			result = append(result, member)
		}
	}
	return result
}

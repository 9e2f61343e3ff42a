package sets

import (
	"context"
	"iter"
	"slices"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// MaxTerms is the most sets and operators in a query. Each period of a span is a set.
const MaxTerms = 10_000

var errZero = redisx.Errorf(redisx.ErrInvalid, "the set or query is nil or zero; get one from Family.Set")

type operator uint8

const (
	stored operator = iota // no operator: one stored set
	or
	and
	minus
	xor
)

// Expr is a Set, Holders or a Query.
type Expr interface{ query() Query }

// Query describes a set that is stored, or computed from stored ones. Making one
// sends nothing, and any mistake in it is reported when it is asked.
//
// A query reads small sets in one round trip. It reads large ones piece by
// piece, and is no snapshot: a member that is added or removed meanwhile may or
// may not be seen, and every other is seen exactly once.
type Query struct {
	operator operator
	args     []Expr
	source   source
	span     *period.Span // if set, the operands are source's periods in it
}

func (q Query) query() Query { return q }

func (q Query) on(day period.Day) Query {
	q.source.day, q.source.dated = day, true
	return q
}

func (q Query) over(op operator, span period.Span) Query {
	return Query{operator: op, source: q.source, span: &span}
}

// Or returns the union. The union of no sets is empty.
func Or(sets ...Expr) Query { return Query{operator: or, args: slices.Clone(sets)} }

// And returns the intersection of one or more sets. Its cost follows the smallest.
func And(sets ...Expr) Query { return Query{operator: and, args: slices.Clone(sets)} }

// Minus returns the members of from that are in none of the others.
func Minus(from Expr, others ...Expr) Query {
	return Query{operator: minus, args: []Expr{from, Or(others...)}}
}

// Xor returns those who are in exactly one of a and b.
func Xor(a, b Expr) Query { return Query{operator: xor, args: []Expr{a, b}} }

// name returns the name of q's first set, for errors.
func (q Query) name() string {
	for len(q.args) > 0 && q.args[0] != nil {
		q = q.args[0].query()
	}
	return q.source.owner
}

// Has reports whether member is in the set.
func (q Query) Has(ctx context.Context, member string) (bool, error) {
	if q.operator != stored {
		found, err := q.HasEach(ctx, []string{member})
		return err == nil && found[0], err
	}
	found, err := q.source.has(ctx, member)
	return found, failed("look in", q.name(), err)
}

func (s source) has(ctx context.Context, member string) (bool, error) {
	if err := checkID("member", member); err != nil {
		return false, err
	}
	at, err := s.ready(ctx)
	if err != nil {
		return false, err
	}
	return s.family.tree(s.owner, s.direction, at).one(ctx, look, member)
}

// HasEach is Has for many members.
func (q Query) HasEach(ctx context.Context, members []string) ([]bool, error) {
	found, err := q.hasEach(ctx, members)
	if err != nil {
		return nil, failed("look in", q.name(), err)
	}
	return found, nil
}

func (q Query) hasEach(ctx context.Context, members []string) ([]bool, error) {
	for _, member := range members {
		if err := checkID("member", member); err != nil {
			return nil, err
		}
	}
	p, err := compile(ctx, q)
	if err != nil {
		return nil, err
	}
	found := make([]bool, len(members))
	for from := 0; from < len(members); from += windowSize {
		to := min(from+windowSize, len(members))
		if err := probe(ctx, p.client, p.leaves, byPlace(members[from:to])); err != nil {
			return nil, err
		}
		p.root.mark(found[from:to])
	}
	return found, allKept(p.leaves)
}

// Members yields each member once, in no useful order and in bounded memory.
func (q Query) Members(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		p, err := compile(ctx, q)
		if err == nil {
			err = start(ctx, p)
		}
		if err != nil {
			yield("", failed("list", q.name(), err))
			return
		}
		for members, err := range p.walk(ctx) {
			if err != nil {
				yield("", failed("list", q.name(), err))
				return
			}
			for _, member := range members {
				if !yield(member, nil) {
					return
				}
			}
		}
	}
}

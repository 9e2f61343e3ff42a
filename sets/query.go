package sets

import (
	"cmp"
	"context"
	"errors"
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
	stored operator = iota // This is no operator, but one stored set.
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
	operands []Query
	// source is the stored set. If there are operands, only its family is set, to the first of theirs.
	source source
	span   *period.Span // If this is set, the operands are the periods of source in it.
}

func (q Query) query() Query { return q }

func (q Query) on(day period.Day) Query {
	q.source.day, q.source.hasDay = day, true
	return q
}

func (q Query) over(op operator, span period.Span) Query {
	return Query{operator: op, source: q.source, span: &span}
}

func combine(op operator, sets ...Expr) Query {
	q := Query{operator: op, operands: make([]Query, len(sets))}
	for i, set := range sets {
		if set != nil { // A nil one stays the zero Query, which is reported when q is asked.
			q.operands[i] = set.query()
		}
		q.source.family = cmp.Or(q.source.family, q.operands[i].source.family)
	}
	return q
}

// allOperands returns q's operands. Those of Any and Every are the periods of the span.
func (q Query) allOperands() ([]Query, error) {
	if q.span == nil {
		return q.operands, nil
	}
	if q.source.family == nil {
		return nil, errZero
	}
	periods, err := q.source.family.periods(*q.span)
	operands := make([]Query, len(periods))
	for i, days := range periods {
		operands[i] = Query{source: q.source}.on(days.First)
	}
	return operands, err
}

// Or returns the union. The union of no sets is empty.
func Or(sets ...Expr) Query { return combine(or, sets...) }

// And returns the intersection of one or more sets. Its cost follows the smallest.
func And(sets ...Expr) Query { return combine(and, sets...) }

// Minus returns the members of from that are in none of the others.
func Minus(from Expr, others ...Expr) Query { return combine(minus, from, Or(others...)) }

// Xor returns those who are in exactly one of a and b.
func Xor(a, b Expr) Query { return combine(xor, a, b) }

// Has reports whether member is in the set.
func (q Query) Has(ctx context.Context, member string) (_ bool, err error) {
	ctx, call := q.source.family.begin(ctx, "sets.Has")
	defer call.End(&err)
	in, err := q.hasEach(ctx, []string{member})
	return err == nil && in[0], err
}

// HasEach is Has for many members.
func (q Query) HasEach(ctx context.Context, members []string) (_ []bool, err error) {
	ctx, call := q.source.family.begin(ctx, "sets.HasEach")
	defer call.End(&err)
	return q.hasEach(ctx, members)
}

func (q Query) hasEach(ctx context.Context, members []string) ([]bool, error) {
	if err := checkIDs("member", members...); err != nil {
		return nil, err
	}
	p, err := compile(ctx, q)
	if err != nil {
		return nil, err
	}
	in := make([]bool, 0, len(members))
	for some := range slices.Chunk(members, windowSize) {
		if err := lookUpIn(ctx, p.leaves, some); err != nil {
			return nil, err
		}
		inResult := map[string]bool{}
		for _, member := range p.root.evaluate() {
			inResult[member] = true
		}
		for _, member := range some {
			in = append(in, inResult[member])
		}
	}
	if err := p.checkKept(); err != nil {
		return nil, err
	}
	return in, nil
}

// Members yields each member once, in no useful order and in bounded memory.
func (q Query) Members(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := q.members(ctx, yield); err != nil {
			yield("", err)
		}
	}
}

// errStopped ends a walk whose reader has had enough.
var errStopped = errors.New("stopped")

func (q Query) members(ctx context.Context, yield func(string, error) bool) (err error) {
	ctx, call := q.source.family.begin(ctx, "sets.Members")
	defer call.End(&err)
	p, err := compile(ctx, q)
	if err != nil {
		return err
	}
	if err := start(ctx, p); err != nil {
		return err
	}
	err = p.walk(ctx, p.root.sources(), func(members []string) error {
		for _, member := range members {
			if !yield(member, nil) {
				return errStopped
			}
		}
		return nil
	})
	if errors.Is(err, errStopped) {
		return nil
	}
	return err
}

package signin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// Set describes a set of users. Making one sends nothing; Population's Count,
// Members and Has evaluate it, and report any bad argument. The zero Set is empty.
type Set struct{ build func(*plan) circuit.Node }

// Any returns the users who were active on at least one day of span. Whole
// months in span need not have their days kept.
func (e Event[ID]) Any(span period.Span) Set {
	return e.data.set("any", 0, span, func(p *plan) circuit.Node { return p.anyDay(e.data, span) })
}

// Every returns the users who were active on every day of span.
func (e Event[ID]) Every(span period.Span) Set {
	return e.data.set("every", 0, span, func(p *plan) circuit.Node { return p.gates.And(p.days(e.data, span)...) })
}

// First returns the users whose first active day ever lies in span.
func (e Event[ID]) First(span period.Span) Set {
	return e.data.set("first", 0, span, func(p *plan) circuit.Node {
		return p.gates.Minus(p.anyDay(e.data, span), p.before(e.data, span.First))
	})
}

// AtLeast returns the users who were active on k or more days of span.
func (e Event[ID]) AtLeast(k int, span period.Span) Set {
	return e.data.set("at least", k, span, func(p *plan) circuit.Node {
		p.fail(checkDayCount(k))
		return p.gates.AtLeast(k, p.days(e.data, span))
	})
}

// InARow returns the users who were active on k consecutive days within span.
func (e Event[ID]) InARow(k int, span period.Span) Set {
	return e.data.set("in a row", k, span, func(p *plan) circuit.Node {
		p.fail(checkDayCount(k))
		return p.gates.Or(circuit.Windows(p.days(e.data, span), max(k, 1), p.gates.And)...)
	})
}

// And returns the users who are in all of the sets.
func And(first Set, rest ...Set) Set { return join(circuit.And, (*circuit.Circuit).And, first, rest) }

// Or returns the users who are in any of the sets.
func Or(first Set, rest ...Set) Set { return join(circuit.Or, (*circuit.Circuit).Or, first, rest) }

// Xor returns the users who are in an odd number of the sets: of two, in exactly one.
func Xor(first Set, rest ...Set) Set { return join(circuit.Xor, (*circuit.Circuit).Xor, first, rest) }

// Minus returns the users of from who are in none of the others. There is no
// bare Not, which would count ids that no user has.
func Minus(from Set, others ...Set) Set {
	minus := func(c *circuit.Circuit, nodes ...circuit.Node) circuit.Node {
		return c.Minus(nodes[0], c.Or(nodes[1:]...))
	}
	return join(circuit.Minus, minus, from, others)
}

func join(name circuit.Gate, combine func(*circuit.Circuit, ...circuit.Node) circuit.Node, first Set, rest []Set) Set {
	sets := slices.Concat([]Set{first}, rest)
	return Set{build: func(p *plan) circuit.Node {
		if p.description != nil {
			fmt.Fprintln(p.description, name, len(sets))
		}
		nodes := make([]circuit.Node, len(sets))
		for i, set := range sets {
			nodes[i] = p.add(set)
		}
		return combine(p.gates, nodes...)
	}}
}

// set returns a Set on d. The name, k and span must tell it from d's other sets.
func (d *dataset) set(name string, k int, span period.Span, build func(*plan) circuit.Node) Set {
	return Set{build: func(p *plan) circuit.Node {
		p.fail(cmp.Or(d.checkOwner(p.core), d.err, store.CheckSpan(span)))
		if p.err != nil {
			return circuit.Nobody
		}
		if p.description != nil {
			fmt.Fprintln(p.description, d.field, name, k, span)
		}
		return build(p)
	}}
}

func checkDayCount(k int) error {
	if k < 1 {
		return redisx.Errorf(redisx.ErrInvalid, "the number of days is %d, and must be at least 1", k)
	}
	return nil
}

// Package circuit describes a query as gates that combine bitmaps, and
// evaluates it. It knows nothing of Redis.
//
// Every set and report of signin is such a circuit. The same circuit can run
// here on fetched bitmaps or on one user's bits, or on the server as BITOPs.
package circuit

import "slices"

// MaxSteps bounds a query's time and memory. A year of daily cohorts, each
// followed for a year, takes about half of it.
const MaxSteps = 300_000

// Node is a set of users in a Circuit: an input, or the result of a gate.
type Node int

// Nobody is the empty set, which gates fold away.
const Nobody Node = 0

// Gate is a way to combine nodes. All but Minus have the names that BITOP uses.
type Gate string

// The gates. Minus takes two nodes, and the others two or more.
const (
	And   Gate = "AND"
	Or    Gate = "OR"
	Xor   Gate = "XOR"
	Minus Gate = "MINUS"
)

// Step is a gate, the nodes that it combines, and the node that is its result.
type Step struct {
	Gate Gate
	In   []Node
	Out  Node
}

// Pair stands for the users who are in both of two nodes, which may be the same.
type Pair struct{ A, B Node }

// Singles returns a Pair for each node by itself.
func Singles(nodes ...Node) []Pair {
	pairs := make([]Pair, len(nodes))
	for i, n := range nodes {
		pairs[i] = Pair{A: n, B: n}
	}
	return pairs
}

// Circuit is a query under construction. Once it has taken more than MaxSteps,
// every new node is Nobody, and TooLarge says so.
type Circuit struct {
	steps []Step // This has the step that makes each node. That of an input has no gate.
	spent int
}

// New returns a circuit that has only Nobody.
func New() *Circuit { return &Circuit{steps: make([]Step, 1, 8)} }

// Spend counts n steps towards MaxSteps.
func (c *Circuit) Spend(n int) { c.spent += n }

// TooLarge reports whether the circuit has taken more than MaxSteps.
func (c *Circuit) TooLarge() bool { return c.spent > MaxSteps }

func (c *Circuit) push(s Step) Node {
	c.Spend(max(1, len(s.In)-1))
	if c.TooLarge() {
		return Nobody
	}
	s.Out = Node(len(c.steps))
	c.steps = append(c.steps, s)
	return s.Out
}

// Input returns a new node whose bitmap the caller will supply.
func (c *Circuit) Input() Node { return c.push(Step{}) }

// And returns the users who are in all of the nodes.
func (c *Circuit) And(nodes ...Node) Node {
	if slices.Contains(nodes, Nobody) {
		return Nobody
	}
	return c.combine(And, nodes)
}

// AndEach returns, for each of the nodes, those of its users who are in other too.
func (c *Circuit) AndEach(nodes []Node, other Node) []Node {
	both := make([]Node, len(nodes))
	for i, node := range nodes {
		both[i] = c.And(node, other)
	}
	return both
}

// Or returns the users who are in any of the nodes.
func (c *Circuit) Or(nodes ...Node) Node { return c.combine(Or, nodes) }

// Xor returns the users who are in an odd number of the nodes.
func (c *Circuit) Xor(nodes ...Node) Node { return c.combine(Xor, nodes) }

// Minus returns the users of from who are not in other.
func (c *Circuit) Minus(from, other Node) Node {
	if from == Nobody {
		return Nobody
	}
	return c.combine(Minus, []Node{from, other})
}

func (c *Circuit) combine(gate Gate, nodes []Node) Node {
	in := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n == Nobody })
	switch len(in) {
	case 0:
		return Nobody
	case 1:
		return in[0]
	}
	return c.push(Step{Gate: gate, In: in})
}

package circuit

import "slices"

// Count takes the place of a gate in a Schedule. It counts the users of its one input, and has no result.
const Count Gate = "COUNT"

// Schedule returns p as steps for a machine that keeps whole bitmaps. The counts come in the
// order of p's pairs. Each gate comes just before its result is first needed, so that few results
// are held at once. A gate with more than maxInputs is split into several, by way of new nodes.
func (p *Program) Schedule(maxInputs int) []Step {
	var (
		schedule []Step
		lastNode = Node(len(p.steps) - 1)
		done     = make([]bool, len(p.steps))
		compute  func(Node)
	)
	compute = func(node Node) {
		step := p.steps[node]
		if step.Gate == "" || done[node] {
			return
		}
		done[node] = true
		var soFar []Node
		for chunk := range slices.Chunk(step.In, maxInputs-1) {
			for _, in := range chunk {
				compute(in)
			}
			lastNode++
			schedule = append(schedule, Step{Gate: step.Gate, In: append(soFar, chunk...), Out: lastNode})
			soFar = []Node{lastNode}
		}
		schedule[len(schedule)-1].Out = node
	}
	for _, pair := range p.Pairs {
		compute(pair.A)
		compute(pair.B)
		counted := pair.A
		if pair.B != pair.A {
			lastNode++
			counted = lastNode
			schedule = append(schedule, Step{Gate: And, In: []Node{pair.A, pair.B}, Out: counted})
		}
		schedule = append(schedule, Step{Gate: Count, In: []Node{counted}})
	}
	return schedule
}

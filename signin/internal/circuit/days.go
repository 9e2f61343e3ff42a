package circuit

import (
	"math/bits"
	"slices"
)

// Sum adds the nodes up for each user, and returns the binary digits, lowest first.
func (c *Circuit) Sum(nodes []Node) (digits []Node) {
	column := slices.Clone(nodes)
	for len(column) > 0 {
		var carries []Node
		for len(column) > 1 {
			// A full adder takes three nodes of a column, and gives one back and a carry.
			var in [3]Node
			column = column[copy(in[:], column):]
			odd := c.Xor(in[0], in[1])
			carries = append(carries, c.Or(c.And(in[0], in[1]), c.And(odd, in[2])))
			column = append(column, c.Xor(odd, in[2]))
		}
		digits = append(digits, column[0])
		column = carries
	}
	return digits
}

// AtLeast returns the users who are in k or more of the nodes, for k from 1.
func (c *Circuit) AtLeast(k int, nodes []Node) Node {
	digits := c.Sum(nodes)
	if k < 1 || bits.Len(uint(k)) > len(digits) {
		return Nobody
	}
	// The sum is compared with k from the lowest digit that k has set.
	lowest := bits.TrailingZeros(uint(k))
	result := digits[lowest]
	for i := lowest + 1; i < len(digits); i++ {
		if k>>i&1 == 1 {
			result = c.And(digits[i], result)
		} else {
			result = c.Or(digits[i], result)
		}
	}
	return result
}

// Exactly returns, at index k, the users who are in exactly k of the nodes.
// Index 0 is left empty, and the last index is len(nodes).
func (c *Circuit) Exactly(nodes []Node) []Node {
	digits := c.Sum(nodes)
	groups := []Node{c.Or(digits...)}
	for _, digit := range slices.Backward(digits) {
		var halves []Node
		for _, group := range groups {
			halves = append(halves, c.Minus(group, digit), c.And(group, digit))
		}
		groups = halves
	}
	return groups[:len(nodes)+1]
}

// shortRun is the longest run for which one gate costs less than Windows' three.
const shortRun = 8

// Windows combines each run of k consecutive nodes, by And or by Or.
//
// A long run takes three small gates, whatever k is: with the nodes cut into
// blocks of k, a run is the end of one block and the start of the next.
func Windows(nodes []Node, k int, combine func(...Node) Node) []Node {
	runs := make([]Node, max(0, len(nodes)-k+1))
	if k <= shortRun || len(runs) == 0 {
		for i := range runs {
			runs[i] = combine(nodes[i : i+k]...)
		}
		return runs
	}
	fromBlockStart, toBlockEnd := slices.Clone(nodes), slices.Clone(nodes)
	for i := 1; i < len(nodes); i++ {
		if i%k != 0 {
			fromBlockStart[i] = combine(fromBlockStart[i-1], nodes[i])
		}
	}
	for i := len(nodes) - 1; i > 0; i-- {
		if i%k != 0 {
			toBlockEnd[i-1] = combine(nodes[i-1], toBlockEnd[i])
		}
	}
	for i := range runs {
		runs[i] = toBlockEnd[i]
		if i%k != 0 {
			runs[i] = combine(toBlockEnd[i], fromBlockStart[i+k-1])
		}
	}
	return runs
}

// Funnel returns the users who entered, and then those who reached each later step.
//
// entries has the first step's users for each day on which one can enter.
// later has each other step's users for those days and for window days more.
//
// The days are cut into blocks of window+1, so that an entry's window is the
// rest of its own block and the start of the next. Each half is worked out
// once for all entries, and the gates do not grow in number with the window.
func (c *Circuit) Funnel(entries []Node, later [][]Node, window int) []Node {
	byEntry := make([][]Node, len(later)) // For each later step, this has who reached it from each day of entry.
	for start := 0; start < len(entries); start += window + 1 {
		end := start + window + 1

		rest := c.restsOfBlock(later, start, end)
		next := newProgress(len(later))
		for day := start; day < min(end, len(entries)); day++ {
			if day > start {
				c.advance(next, later, day+window)
			}
			for last := range later {
				// The steps are done in this block, or in the next, or some in each.
				ways := []Node{rest[day-start][0][last], next[0][last]}
				for split := range last {
					ways = append(ways, c.And(rest[day-start][0][split], next[split+1][last]))
				}
				byEntry[last] = append(byEntry[last], c.And(entries[day], c.Or(ways...)))
			}
		}
	}
	reached := []Node{c.Or(entries...)}
	for _, nodes := range byEntry {
		reached = append(reached, c.Or(nodes...))
	}
	return reached
}

// progress has, at [first][last], the users who did those steps and all between
// them, in order, within some run of days.
type progress [][]Node

func newProgress(steps int) progress {
	p := make(progress, steps)
	for i := range p {
		p[i] = make([]Node, steps)
	}
	return p
}

// advance adds a day at the end of p's run.
func (c *Circuit) advance(p progress, steps [][]Node, day int) {
	for first := range steps {
		for last := first; last < len(steps); last++ {
			done := steps[last][day]
			if last > first {
				done = c.And(p[first][last-1], done)
			}
			p[first][last] = c.Or(p[first][last], done)
		}
	}
}

// restsOfBlock returns, for each day from start up to end, the progress from
// that day up to end. It works backwards, and adds each day at the run's start.
func (c *Circuit) restsOfBlock(steps [][]Node, start, end int) []progress {
	rests := make([]progress, end-start+1)
	rests[end-start] = newProgress(len(steps))
	for day := end - 1; day >= start; day-- {
		p, after := newProgress(len(steps)), rests[day+1-start]
		for last := range steps {
			for first := last; first >= 0; first-- {
				done := steps[first][day]
				if first < last {
					done = c.And(done, p[first+1][last])
				}
				p[first][last] = c.Or(after[first][last], done)
			}
		}
		rests[day-start] = p
	}
	return rests
}

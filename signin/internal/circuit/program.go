package circuit

import (
	"iter"
	"slices"
	"unsafe"

	"github.com/tallybit/tallybit/internal/popcount"
)

// Program is the part of a circuit that some pairs depend on.
type Program struct {
	Inputs []Node
	// Gates come after those whose results they need.
	Gates []Step
	Pairs []Pair

	steps []Step // These are all the circuit's.
}

// Compile returns the program for pairs.
func (c *Circuit) Compile(pairs ...Pair) *Program {
	p, needed := &Program{Pairs: make([]Pair, len(pairs)), steps: c.steps}, make([]bool, len(c.steps))
	for i, pair := range pairs {
		if pair.A != Nobody && pair.B != Nobody {
			p.Pairs[i], needed[pair.A], needed[pair.B] = pair, true, true
		}
	}
	for _, step := range slices.Backward(c.steps) {
		for _, in := range step.In {
			needed[in] = needed[in] || needed[step.Out]
		}
	}
	for _, step := range c.steps {
		if needed[step.Out] && step.Gate == "" {
			p.Inputs = append(p.Inputs, step.Out)
		} else if needed[step.Out] {
			p.Gates = append(p.Gates, step)
		}
	}
	return p
}

// Has reports whether a user is in the one node that p was compiled for, given which inputs the user is in.
func (p *Program) Has(isIn []bool) bool {
	justOne, inputs := []uint64{1}, make([][]uint64, len(isIn))
	for i := range inputs {
		if isIn[i] {
			inputs[i] = justOne
		}
	}
	var e Evaluator
	for range e.Run(p, inputs, len(justOne)) {
		return slices.Equal(e.Result(), justOne)
	}
	return false
}

// blockWords returns how many words an Evaluator takes at once: few enough that all
// results stay in the processor's cache or, for a large program, within a few
// megabytes, and enough to be worth a loop.
func (p *Program) blockWords() int {
	const inCache, atMost = 32 << 10, 1 << 20 // words
	nodes := 1 + len(p.Inputs) + len(p.Gates)
	return max(8, min(512, max(128, inCache/nodes), atMost/nodes)&^7)
}

// Evaluator runs Programs, and keeps its memory from one run to the next. The zero value is ready
// for use. Throughout, a nil bitmap or block stands for zeros, and costs nothing.
type Evaluator struct {
	program *Program
	storage []uint64   // This has a block for each gate.
	values  [][]uint64 // This has the present block of each node.
}

// Run evaluates p a block at a time, on inputs that are nil or have so many words. After each block
// in which some input has users, it yields the block's first word, and AddCounts and Result can be called.
func (e *Evaluator) Run(p *Program, inputs [][]uint64, words int) iter.Seq[int] {
	return func(yield func(int) bool) {
		block := min(p.blockWords(), words)
		e.program = p
		e.values = slices.Grow(e.values[:0], len(p.steps))[:len(p.steps)]
		e.storage = slices.Grow(e.storage[:0], len(p.Gates)*block)[:len(p.Gates)*block]
		for first := 0; first < words; first += block {
			end, anyone := min(first+block, words), false
			for i, bitmap := range inputs {
				node := p.Inputs[i]
				e.values[node] = nil
				if bitmap != nil && hasUsers(bitmap[first:end]) {
					e.values[node], anyone = bitmap[first:end], true
				}
			}
			if !anyone {
				continue
			}
			e.runGates(end - first)
			if !yield(first) {
				return
			}
		}
	}
}

func hasUsers(block []uint64) bool {
	return slices.ContainsFunc(block, func(word uint64) bool { return word != 0 })
}

func (e *Evaluator) runGates(words int) {
	for i, step := range e.program.Gates {
		out := e.storage[i*words:][:words]
		value := e.values[step.In[0]]
		for _, in := range step.In[1:] {
			value = step.Gate.apply(out, value, e.values[in])
		}
		e.values[step.Out] = value
	}
}

// AddCounts adds to counts the users of each pair in the block that was just run.
func (e *Evaluator) AddCounts(counts []int64) {
	for i, pair := range e.program.Pairs {
		counts[i] += int64(popcount.And(e.values[pair.A], e.values[pair.B]))
	}
}

// Result returns the block just run of a program that has one node as its only pair.
func (e *Evaluator) Result() []uint64 { return e.values[e.program.Pairs[0].A] }

// apply returns a combined with b: in out, or as one of them where the other is nil.
func (g Gate) apply(out, a, b []uint64) []uint64 {
	switch {
	case b == nil && g != And:
		return a
	case a == nil && (g == Or || g == Xor):
		return b
	case a == nil || b == nil:
		return nil
	}
	a, b = a[:len(out)], b[:len(out)]
	switch g {
	case And:
		for i := range out {
			out[i] = a[i] & b[i]
		}
	case Or:
		for i := range out {
			out[i] = a[i] | b[i]
		}
	case Xor:
		for i := range out {
			out[i] = a[i] ^ b[i]
		}
	case Minus:
		for i := range out {
			out[i] = a[i] &^ b[i]
		}
	}
	return out
}

// Bytes shows words as the bytes that Redis holds. Gates and counts work on
// words whatever the machine's byte order; offsets are read from the bytes.
func Bytes(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}

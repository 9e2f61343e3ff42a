package circuit_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// sample is a circuit whose inputs each hold 64 random users.
type sample struct {
	*circuit.Circuit
	rand  *rand.Rand
	words map[circuit.Node]uint64
}

func newSample(seed uint64) sample {
	return sample{Circuit: circuit.New(), rand: rand.New(rand.NewPCG(seed, 1)), words: map[circuit.Node]uint64{}}
}

// days returns n inputs, of which some are Nobody.
func (s sample) days(n int) []circuit.Node {
	nodes := make([]circuit.Node, n)
	for i := range nodes {
		if s.rand.IntN(8) > 0 {
			nodes[i] = s.Input()
			s.words[nodes[i]] = s.rand.Uint64() & s.rand.Uint64()
		}
	}
	return nodes
}

func (s sample) has(n circuit.Node, user int) bool { return s.words[n]>>user&1 == 1 }

// check fails unless the node has just the users for whom want is true.
func (s sample) check(t *testing.T, n circuit.Node, want func(user int) bool) {
	t.Helper()
	var e circuit.Evaluator
	program := s.Compile(circuit.Singles(n)...)
	inputs, got := make([][]uint64, len(program.Inputs)), uint64(0)
	for i, input := range program.Inputs {
		inputs[i] = []uint64{s.words[input]}
	}
	for range e.Run(program, inputs, 1) {
		got = append(slices.Clone(e.Result()), 0)[0]
	}
	for user := range 64 {
		if (got>>user&1 == 1) != want(user) {
			t.Fatalf("user %d should be in the result: %v", user, want(user))
		}
	}
	isIn := make([]bool, len(program.Inputs))
	for i, input := range program.Inputs {
		isIn[i] = s.has(input, 0)
	}
	if program.Has(isIn) != want(0) {
		t.Fatalf("Has should say %v", want(0))
	}
}

func TestCountsOfDays(t *testing.T) {
	for n := 1; n < 30; n++ {
		s := newSample(uint64(n))
		days := s.days(n)
		active := func(user int, days []circuit.Node) (count int) {
			for _, day := range days {
				if s.has(day, user) {
					count++
				}
			}
			return count
		}
		exactly := s.Exactly(days)
		for k := 1; k <= n; k++ {
			s.check(t, exactly[k], func(user int) bool { return active(user, days) == k })
			s.check(t, s.AtLeast(k, days), func(user int) bool { return active(user, days) >= k })
			for i, run := range circuit.Windows(days, k, s.Or) {
				s.check(t, run, func(user int) bool { return active(user, days[i:i+k]) > 0 })
			}
		}
	}
}

func TestFunnel(t *testing.T) {
	for seed := range uint64(300) {
		s := newSample(seed)
		window, entries := s.rand.IntN(9), s.days(1+s.rand.IntN(12))
		later := make([][]circuit.Node, s.rand.IntN(5))
		for i := range later {
			later[i] = s.days(len(entries) + window)
		}
		// stepsFrom takes each step on the earliest day that it can.
		stepsFrom := func(user, entry int) (steps int) {
			for day := entry; day <= entry+window; day++ {
				for steps < len(later) && s.has(later[steps][day], user) {
					steps++
				}
			}
			return steps
		}
		for step, reached := range s.Funnel(entries, later, window) {
			s.check(t, reached, func(user int) bool {
				for day, entry := range entries {
					if s.has(entry, user) && stepsFrom(user, day) >= step {
						return true
					}
				}
				return false
			})
		}
	}
}

package uv

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
)

// The registers and ranks are those that PFDEBUG GETREG shows after PFADD.
func TestMarks(t *testing.T) {
	for visitor, want := range map[string]mark{
		"a":                   newMark(12711, 2),
		"u1":                  newMark(9395, 2),
		"u12":                 newMark(11497, 2),
		"u123":                newMark(1811, 1),
		"u1001":               newMark(1786, 8),
		"user123":             newMark(1610, 3),
		"12345678":            newMark(10579, 3),
		"203.0.113.7":         newMark(10960, 1),
		"1790000000000000001": newMark(6374, 1),
	} {
		suite.Equal(t, markOf(visitor), want)
	}
}

func TestElementsHaveTheirMark(t *testing.T) {
	for register := 0; register < registers; register += 127 {
		for rank := uint8(1); rank <= maxRank; rank++ {
			m := newMark(register, rank)
			suite.Equal(t, markOf(m.element()), m)
		}
	}
}

func TestStoredForms(t *testing.T) {
	suite.Equal(t, string(encode([]mark{newMark(70, 2)}, true)), "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x40\x45\x84\x7f\xb8")
	r := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{0, 1, 100, 1400, 5000, 100_000} {
		for _, highest := range []int{maxSparseRank, maxRank} {
			var want, scratch sketch
			marks := make([]mark, n)
			for i := range marks {
				marks[i] = newMark(r.IntN(registers), uint8(1+r.IntN(highest)))
				want.add(marks[i])
			}
			suite.Equal(t, slices.Equal(scratch.winners(marks), want.marks()), true)
			for _, native := range []bool{true, false} {
				var got sketch
				half := len(want.marks()) / 2
				suite.OK(t, got.merge(string(encode(want.marks()[:half], native)), native))
				suite.OK(t, got.merge(string(encode(want.marks()[half:], native)), native))
				suite.Equal(t, got == want && scratch == sketch{}, true)
			}
		}
	}
}

func FuzzRollups(f *testing.F) {
	s := sum{union: new(sketch)}
	s.union.add(markOf("a"))
	f.Add(string(s.encode(true)), true)
	f.Add(string(s.encode(false)), false)
	s.union.add(newMark(registers-1, maxRank))
	f.Add(string(s.encode(true)), true)
	f.Add(string(table{"=/a": 3, otherLabel: 1}.encode()), true)
	f.Add("\x00\x02"+sparseHeader+"\x7f", true)
	f.Fuzz(func(t *testing.T, stored string, native bool) {
		var first, again sum
		if first.merge(stored, native) == nil {
			suite.OK(t, again.merge(string(first.encode(native)), native))
			suite.Equal(t, again, first)
			suite.Equal(t, first.visitors() >= 0, true)
		}
		if first, again := (table{}), (table{}); first.merge(stored) == nil {
			suite.OK(t, again.merge(string(first.encode())))
			suite.Equal(t, again, first)
		}
	})
}

package popcount

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAnd(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for n := range 100 {
		a, b, want := make([]uint64, n), make([]uint64, n+n%3), 0
		for i := range n {
			a[i], b[i] = r.Uint64(), r.Uint64()
			for bit := range 64 {
				want += int(a[i] >> bit & (b[i] >> bit) & 1)
			}
		}
		if got, swapped := And(a, b), And(b, a); got != want || swapped != want {
			t.Fatalf("%d words: got %d and %d, want %d", n, got, swapped, want)
		}
	}
	ones := slices.Repeat([]uint64{math.MaxUint64}, 100_001)
	if got := And(ones, ones); got != 64*len(ones) {
		t.Fatalf("got %d of %d bits", got, 64*len(ones))
	}
}

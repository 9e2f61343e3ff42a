package split

import (
	"slices"
	"testing"
)

func TestPartsCoverEachHashOnce(t *testing.T) {
	for parts := 1; parts < 300; parts++ {
		seen, next := map[Part]bool{}, 0
		for p, r := range (Range{To: Hashes}).Parts(parts) {
			exists := parts <= int(p) && int(p) < 2*parts
			if !exists || seen[p] || r != p.Range() || r.From != next || PartOf(r.To-1, parts) != p {
				t.Fatalf("of %d parts, hash %d is in part %d, which holds %+v", parts, next, p, r)
			}
			seen[p], next = true, r.To
		}
		if len(seen) != parts || next != Hashes {
			t.Fatalf("%d of %d parts hold the hashes before %d", len(seen), parts, next)
		}
	}
}

func TestDistinctLooksPastEqualHashes(t *testing.T) {
	a, b, c := Member{Text: "a", Hash: 1}, Member{Text: "b", Hash: 1}, Member{Text: "c", Hash: 2}
	if got := Distinct([]Member{a, b, a, c, c}); !slices.Equal(got, []Member{a, b, c}) {
		t.Fatalf("got %v", got)
	}
}

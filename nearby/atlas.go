package nearby

import (
	"slices"
	"sync/atomic"
)

const (
	leafItems = 8       // a square with more is cut into quarters
	maxForks  = 1 << 14 // bounds an atlas at about 1.5 MB
)

// atlas remembers how many items earlier searches saw where. It decides only
// which cells are read together: a cell that it takes for empty is still read.
type atlas struct{ root atomic.Pointer[square] }

// square is a node of a quadtree over the codes. It never changes, so searches share it without a lock.
type square struct {
	items, known float32    // that many items were seen in that many of its codes
	forks        int32      // how many squares in it have quarters
	quarters     *[4]square // nil if nothing finer is known
}

// expect returns about how many items have the codes from up to end, counted from the square's first.
// Codes that no search has read take the spacing, in codes to an item, that is known round them, or else the one given.
func (s *square) expect(bits int, from, end code, spacing float64) (items float64) {
	for ; ; bits-- {
		size := code(1) << (2 * bits)
		spacing = (spacing + float64(s.known)) * float64(1/(s.items+1))
		if s.quarters == nil || end-from == size {
			return items + (float64(s.items)+max(0, float64(size)-float64(s.known))/spacing)*float64(end-from)/float64(size)
		}
		quarter, i := size/4, from>>(2*bits-2)
		for from, end = from-i*quarter, end-i*quarter; end > quarter; i, from, end = i+1, 0, end-quarter {
			items += s.quarters[i].expect(bits-1, from, quarter, spacing)
		}
		s = &s.quarters[i]
	}
}

// note records that the codes from up to end held that many items. The sample
// has the first, the last and any others; the rest are taken to lie evenly between.
func (a *atlas) note(from, end code, items int, sample []code) {
	if rest := items - len(sample); rest > 0 {
		first := slices.Min(sample)
		step := (slices.Max(sample) - first) / code(rest+1)
		for i := range code(rest) {
			sample = append(sample, first+(i+1)*step)
		}
	}
	slices.Sort(sample)
	for {
		old := a.root.Load()
		root := old.with(0, gridBits, from, end, sample)
		for root.forks > maxForks {
			root = root.coarser()
		}
		if a.root.CompareAndSwap(old, &root) {
			return
		}
	}
}

// with returns the square that begins at first, with these items in place of what it knew from up to end.
func (s square) with(first code, bits int, from, end code, items []code) square {
	size := code(1) << (2 * bits)
	switch {
	case end <= first || first+size <= from:
		return s
	case from <= first && first+size <= end && (len(items) <= leafItems || bits == 0):
		return square{items: float32(len(items)), known: float32(size)}
	}
	return s.fork(func(q square) square {
		n, _ := slices.BinarySearch(items, first+size/4)
		q, first, items = q.with(first, bits-1, from, end, items[:n]), first+size/4, items[n:]
		return q
	})
}

// coarser forgets the finest squares.
func (s square) coarser() square {
	if s.forks <= 4 {
		return square{items: s.items, known: s.known}
	}
	return s.fork(square.coarser)
}

// fork returns a square made of s's quarters, each changed in turn.
func (s square) fork(change func(square) square) square {
	f := square{forks: 1, quarters: new([4]square)}
	if s.quarters != nil {
		*f.quarters = *s.quarters
	}
	for i, q := range f.quarters {
		q = change(q)
		f.quarters[i], f.items, f.known, f.forks = q, f.items+q.items, f.known+q.known, f.forks+q.forks
	}
	return f
}

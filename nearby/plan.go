package nearby

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// Nothing here bears on a search's result, only on how much it reads and in how many rounds.
const (
	maxRun   = 800  // items that one command may read: about 2 ms with a filter
	maxWant  = 4000 // items that a round aims at
	maxReads = 256  // commands in a round, unless one cell needs more
	maxCuts  = 160  // cells that a round may quarter
)

// cell is a square of the grid that has not been read.
type cell struct {
	best  Distance // no item in it has a lower rank
	first code
	from  code // the codes before it have been read
	bits  int  // it is 2^bits columns wide
	fine  int  // if above zero, it proved crowded, and is to be cut until bits is below this
}

func (c cell) end() code { return c.first + 1<<(2*c.bits) }

// run is neighbouring cells, read by one command in each shard that holds any of them.
type run struct {
	from, end code
	after     string // an item at from, up to which all have been read
	limit     int
	cells     []cell

	read, passed int
	cut          *cut // if the limit was reached
}

// cut is where a read stopped.
type cut struct {
	first, last code
	id          string
	items       int
}

// plan chooses what a search reads. GEOSEARCH measures every item in nine cells
// that are each as large as the radius. A plan takes the nearest cells only, each
// small enough to hold a few items at the density seen so far.
type plan struct {
	*search
	unread []cell          // the best is last
	piles  map[code]string // where a point has more items than a command reads, the last that was read
	rounds int
	want   float64 // matching items that the next round should hold
	guess
	hint *atomic.Uint64 // where to leave the first sound guess, until that is done
}

// guess is what a search expects of the data.
type guess struct {
	density float64 // items for each code
	passing float64 // the share of them that pass the filter
}

// hints remembers guesses by neighbourhood and filter, which saves most searches a round trip.
type hints struct {
	slots [1 << hintBits]atomic.Uint64
	last  atomic.Uint64
}

const hintBits = 11

func (s *search) newPlan() *plan {
	p := &plan{search: s, unread: make([]cell, 0, 24), want: maxWant}
	if k := float64(s.Limit); k > 0 {
		p.want = k + 2*math.Sqrt(k) + 1 // By chance a circle holds fewer than its share.
	}
	const neighbourhood = 2 * 12 // bits of a code: 2.4 km by 1.2 km
	key := uint64(s.Center.code()>>neighbourhood) + uint64(s.MaxAge)
	for _, tag := range s.filter.tags {
		key += xxhash.Sum64String(tag)
	}
	p.hint = &s.hints.slots[key*0x9E3779B97F4A7C15>>(64-hintBits)]
	p.guess = guess{density: 8 / s.region.size(), passing: 1}
	if packed := cmp.Or(p.hint.Load(), s.hints.last.Load()); packed != 0 {
		p.guess = guess{float64(math.Float32frombits(uint32(packed >> 32))), float64(math.Float32frombits(uint32(packed)))}
	}
	if !s.filter.any() {
		p.passing = 1
	}
	firsts, bits := s.region.cover()
	for _, first := range firsts {
		p.add(cell{first: first, from: first, bits: bits})
	}
	return p
}

// add keeps c for later, unless it can hold no hit.
func (p *plan) add(c cell) {
	var possible bool
	if c.best, possible = p.region.bound(c.first, c.bits); possible {
		i := len(p.unread)
		for p.unread = append(p.unread, c); i > 0 && p.unread[i-1].best < c.best; i-- {
			p.unread[i] = p.unread[i-1]
		}
		p.unread[i] = c
	}
}

// next returns the runs of the next round, or none if no unread item can rank as low as worst.
func (p *plan) next(worst Distance, budget int) []run {
	want := min(p.want/p.passing, maxWant, float64(budget/4+1))
	// Smaller cells read fewer items in vain, and a command costs as much as several items.
	small := max(5, 1.2*math.Sqrt(min(want, p.density*p.region.size())))
	expect := func(c cell) float64 {
		if c.fine > 0 {
			return max(small, p.density*float64(c.end()-c.from))
		}
		return p.density * float64(c.end()-c.from)
	}
	cells, total := make([]cell, 0, 16), 0.0
	for cuts, reads := 0, 0; len(p.unread) > 0 && p.unread[len(p.unread)-1].best <= worst && reads < maxReads; {
		c := p.unread[len(p.unread)-1]
		p.unread = p.unread[:len(p.unread)-1]
		items := expect(c)
		if c.bits > 0 && cuts < maxCuts && (items > small || c.fine > 0 && c.bits >= c.fine) {
			p.quarter(c)
			cuts++
			continue
		}
		cells, total, reads = append(cells, c), total+items, reads+p.shardsIn(c.from, c.end())
		// The cells that touch a circle hold its items, a strip along its rim, and one cell more.
		if total >= want+2.2*math.Sqrt(want*items)+items {
			break
		}
	}
	return p.join(cells, expect, budget)
}

func (p *plan) quarter(c cell) {
	for c.bits--; ; c.first = c.end() {
		if c.from = max(c.from, c.first); c.from < c.end() {
			p.add(c)
		}
		if c.first>>(2*c.bits)&3 == 3 {
			return
		}
	}
}

// join makes runs of cells whose codes follow each other.
func (p *plan) join(cells []cell, expect func(cell) float64, budget int) []run {
	slices.SortFunc(cells, func(a, b cell) int { return cmp.Compare(a.from, b.from) })
	runs := make([]run, 0, len(cells))
	for len(cells) > 0 {
		n, items := 1, expect(cells[0])
		for ; n < len(cells) && items < maxRun/3 && p.joins(cells[n-1], cells[n]); n++ {
			items += expect(cells[n])
		}
		r := run{from: cells[0].from, end: cells[n-1].end(), after: p.piles[cells[0].from], cells: cells[:n]}
		if r.after != "" {
			items = maxRun
		}
		r.limit = int(min(2*items+32, maxRun, float64(budget)+2))
		runs, cells = append(runs, r), cells[n:]
	}
	return runs
}

// joins reports whether one command should read both a and b, which comes later.
// It may cross a gap of a few items, but only while nothing has belied the guess.
func (p *plan) joins(a, b cell) bool {
	gap := b.from - a.end()
	if gap == 0 {
		return p.piles[b.from] == ""
	}
	return p.rounds == 0 && float64(gap)*p.density <= 8 && gap <= 4*(b.end()-b.from) && p.shardsIn(a.from, b.end()) == 1
}

// learn takes back what the runs left unread, improves the guess, and returns what they cost.
func (p *plan) learn(runs []run) (cost int) {
	var read, passed, covered, atCenter float64
	growth := 2.0
	for _, r := range runs {
		cost += r.read + p.shardsIn(r.from, r.end) - 1
		read, passed = read+float64(r.read), passed+float64(r.passed)
		if r.cut == nil {
			covered += float64(r.end - r.from)
			continue
		}
		covered += float64(r.cut.last - r.from + 1)
		growth = 1 // In a crowd, smaller cells help and more of them do not.
		if slices.ContainsFunc(r.cells, func(c cell) bool { return c.best == 0 }) {
			atCenter = float64(r.cut.items) / float64(r.cut.last-r.cut.first+1)
		}
		p.resume(r)
	}
	p.want, p.rounds = p.want*growth, p.rounds+1
	p.guess = guess{density: max((read+0.5)/covered, atCenter), passing: (passed + 1) / (read + 1)}
	if p.hint != nil && atCenter == 0 {
		packed := uint64(math.Float32bits(float32(p.density)))<<32 | uint64(math.Float32bits(float32(p.passing)))
		p.hint.Store(packed)
		p.hints.last.Store(packed)
		p.hint = nil
	}
	return cost
}

// resume takes back the cells after a run's cut. The last code is read again if
// it may have more hits: Redis keeps the items of one point in order of id.
func (p *plan) resume(r run) {
	from := r.cut.last
	if p.beaten(from, r.cut.id) {
		from++
	} else if from == r.from {
		if p.piles == nil {
			p.piles = map[code]string{}
		}
		p.piles[from] = r.cut.id
	}
	for _, c := range r.cells {
		if c.from <= r.cut.last {
			c.from, c.fine = from, max(1, c.bits-1)
		}
		if c.from < c.end() {
			p.add(c)
		}
	}
}

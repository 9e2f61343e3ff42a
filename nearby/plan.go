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
	maxReads = 256  // commands in a round, besides three to each part
	maxCuts  = 160  // cells that a round may quarter
)

// cell is a square of the grid that has not been read.
type cell struct {
	best  Distance // no item in it has a lower rank
	first code
	from  code    // the codes before it have been read
	bits  int     // it is 2^bits columns wide
	items float64 // expected, once it has been chosen
}

func (c cell) end() code { return c.first + 1<<(2*c.bits) }

// run is neighbouring cells, read by one command in each shard that holds any of them.
type run struct {
	from, end code
	after     string // an item at from, up to which all have been read
	cells     []cell
	items     float64 // expected
	limit     int

	read, passed int
	sample       []code // of the items read: the first, the last and those that passed
	cut          *cut   // if the limit was reached
}

// cut is the item at which a read stopped.
type cut struct {
	code code
	id   string
}

// plan chooses what a search reads. GEOSEARCH measures every item in nine cells
// that are each as large as the radius. A plan takes the nearest cells only, each
// small enough to hold a few items, as far as the atlas knows.
type plan struct {
	*search
	unread  []cell          // the best is last
	piles   map[code]string // where a point has more items than a command reads, the last that was read
	size    float64         // of the region, in codes
	want    float64         // matching items that the next round should hold
	passing float64         // the share of items that pass the filter
	crowd   float64         // items for each code, where the last round was cut short in a cell at the center
	doubt   float64         // divides what the atlas says; it doubles with each full round that finds little
	full    bool            // the last round wanted and expected as many items as a round may
	share   *atomic.Uint64  // where passing is remembered, if there is a filter
}

func (s *search) newPlan() *plan {
	p := &plan{search: s, unread: s.room.unread[:0], size: s.region.size(), want: maxWant, passing: 1, doubt: 1}
	if k := float64(s.Limit); k > 0 {
		p.want = k + 1.5*math.Sqrt(k) + 1 // By chance a circle holds fewer than its share.
	}
	if s.filter.any() {
		key := uint64(s.MaxAge) * 0x9E3779B97F4A7C15 >> 32
		for _, tag := range s.filter.tags {
			key += xxhash.Sum64String(tag)
		}
		p.share = &s.shares[key%uint64(len(s.shares))]
		p.passing = cmp.Or(math.Float64frombits(p.share.Load()), 1)
	}
	firsts, bits := s.region.cover()
	for _, first := range firsts {
		p.add(cell{first: first, from: first, bits: bits})
	}
	return p
}

// expect takes a region of which nothing is known to hold a few items.
func (p *plan) expect(from, end code) float64 {
	return max(p.atlas.root.Load().expect(gridBits, from, end, p.size/8)/p.doubt, p.crowd*float64(end-from))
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

// open reports whether an unread cell can hold a hit.
func (p *plan) open() bool { return len(p.unread) > 0 && p.unread[len(p.unread)-1].best <= p.worst }

// next returns the runs of the next round. There are none if the open cells prove to lie outside the region.
func (p *plan) next(budget int) []run {
	most := min(maxWant, float64(budget/4+1))
	want := min(p.want/p.passing, most)
	cells, total := p.room.chosen[:0], 0.0
	for cuts, reads := 0, 0; p.open() && reads < maxReads+3*len(p.parts) && total < most; {
		c := p.unread[len(p.unread)-1]
		if total >= want && p.within(cells, c.best) >= want || cuts == maxCuts && len(cells) > 0 {
			break
		}
		p.unread = p.unread[:len(p.unread)-1]
		c.items = p.expect(c.from, c.end())
		// Smaller cells read fewer items in vain, and a command costs as much as several items.
		small := max(5, 1.2*math.Sqrt(min(want, c.items/float64(c.end()-c.from)*p.size)))
		if c.items > small && c.bits > 0 && cuts < maxCuts {
			p.quarter(c)
			cuts++
			continue
		}
		cells, total, reads = append(cells, c), total+c.items, reads+p.shardsIn(c.from, c.end())
	}
	p.full = want == most && total >= most
	return p.join(cells, budget)
}

// within returns about how many of the cells' items can be hits and rank lower than rank.
func (p *plan) within(cells []cell, rank Distance) (items float64) {
	r := &p.region
	lowest, side := max(r.past, -r.radius), columnWidth*Distance(r.cosLat+MaxLat/180)/2
	for _, c := range cells {
		depth := side * Distance(int(1)<<c.bits)
		items += c.items * float64(max(0, min(rank, c.best+depth)-max(lowest, c.best))/depth)
	}
	return items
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

// join makes runs of cells whose codes follow each other, or nearly.
func (p *plan) join(cells []cell, budget int) []run {
	slices.SortFunc(cells, func(a, b cell) int { return cmp.Compare(a.from, b.from) })
	runs := p.room.runs[:0]
	for len(cells) > 0 {
		n, items := 1, cells[0].items
		for ; n < len(cells) && items < maxRun/3; n++ {
			between, ok := p.gap(cells[n-1], cells[n])
			if !ok {
				break
			}
			items += between + cells[n].items
		}
		r := run{from: cells[0].from, end: cells[n-1].end(), after: p.piles[cells[0].from], cells: cells[:n], items: items}
		if r.after != "" {
			items = maxRun
		}
		r.limit = int(min(2*items+16, maxRun, float64(budget)+2))
		runs, cells = append(runs, r), cells[n:]
	}
	return runs
}

// gap returns how many items may lie between a and b, and whether one command should read across them.
func (p *plan) gap(a, b cell) (items float64, cross bool) {
	if a.end() == b.from || p.piles[b.from] != "" {
		return 0, p.piles[b.from] == ""
	}
	items = p.expect(a.end(), b.from)
	return items, items <= 8 && p.shardsIn(a.from, b.end()) < p.shardsIn(a.from, a.end())+p.shardsIn(b.from, b.end())
}

// learn takes back what the runs left unread, notes what they found, and returns what they cost.
func (p *plan) learn(runs []run) (cost int) {
	var read, passed, expected float64
	growth := 1.5
	p.crowd = 0
	for _, r := range runs {
		cost += r.read + p.shardsIn(r.from, r.end) - 1
		read, passed, expected = read+float64(r.read), passed+float64(r.passed), expected+r.items
		if r.cut != nil {
			growth, p.doubt = 1, 1 // In a crowd, smaller cells help and more of them do not.
			if slices.ContainsFunc(r.cells, func(c cell) bool { return c.best == 0 }) {
				p.crowd = float64(min(r.read, r.limit)) / float64(r.cut.code-slices.Min(r.sample)+1)
			}
			p.resume(r)
		}
	}
	if p.full && 4*read < expected {
		p.doubt *= 2 // Or the rounds would grow with the number of items that have left.
	}
	if p.want *= growth; p.share != nil {
		p.passing = (passed + 1) / (read + 1/p.passing)
		p.share.Store(math.Float64bits(p.passing))
	}
	// Where the atlas was about right it is left alone, which keeps it small.
	if p.open() || read > 1.4*expected+5 || expected > 1.4*read+5 {
		for _, r := range runs {
			if r.cut != nil {
				r.end = r.cut.code + 1
			}
			p.atlas.note(r.from, r.end, r.read, r.sample)
		}
	}
	return cost
}

// resume takes back the cells after a run's cut. The last code is read again if
// it may have more hits: Redis keeps the items of one point in order of id.
func (p *plan) resume(r run) {
	from := r.cut.code
	if p.beaten(from, r.cut.id) {
		from++
	} else if from == r.from {
		if p.piles == nil {
			p.piles = map[code]string{}
		}
		p.piles[from] = r.cut.id
	}
	for _, c := range r.cells {
		if c.from = max(c.from, from); c.from < c.end() {
			p.add(c)
		}
	}
}

// Package tally sums up the visits of a bulk load in memory, a chunk at a time.
//
// A load that is run again must cut the same chunks, or it would not find the
// receipts of the first run. So where a chunk ends depends on the input alone,
// and every size in this package is a part of the stored format.
package tally

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv/internal/hll"
)

// PagePrefix and a page make up the page's label.
const PagePrefix = "="

const (
	// MaxItems is the most items of the input in a chunk, rejected ones included.
	MaxItems = 1 << 24

	// A chunk is also full when its pages take maxBytes. A page takes its length and
	// pageWeight more, once for each stamp at which it has visits.
	maxBytes   = 64 << 20
	pageWeight = 256
)

// Among many pages, nearly every visit would miss the processor's caches. So from
// manyPages on, visits wait in bins, and the few pages of a bin are counted together.
// That makes a load of 100,000 pages 2.1 times as fast.
const (
	manyPages = 1 << 15
	bins      = 256
	binBytes  = 64 << 10
)

// Stamp is the time of a visit, as finely as a counter keeps it.
type Stamp struct {
	Day  period.Day
	Hour int // This counts from the start of the day. It is 0 if hours are not kept.
}

// Chunk holds visits until they are stored. The zero value is empty.
type Chunk struct {
	tallies []*Tally
	byStamp map[Stamp]*Tally
	pages   int
	bytes   int
	bins    [bins][]byte
}

// Tally is a chunk's visits at one stamp.
type Tally struct {
	Stamp Stamp
	// Rejection, which the caller may set, says why these visits cannot be stored.
	Rejection error
	// Pages holds the visits by page. Those that have no page are under "".
	Pages map[string]*Visits
	// Site is all the visits together. Chunk.Finish fills it in.
	Site Visits
	// Digest tells these visits from any others. Chunk.Finish fills it in.
	Digest string

	index  int     // This is its place in Chunk.tallies.
	newest *Visits // This saves the look-up while there is just one page.
}

// Visits is the visits to one page, or to the site.
type Visits struct {
	Label string
	Views int64
	// Entries are the visitors. After Chunk.Finish they are one to a register, in order.
	Entries []hll.Entry

	sketch *hll.Sketch // This takes the further visitors once Entries needs as much memory as a sketch.
}

func (v *Visits) page() string { return v.Label[len(PagePrefix):] }

func (v *Visits) add(visitor hll.Entry) {
	v.Views++
	if v.sketch != nil {
		v.sketch.Add(visitor)
		return
	}
	v.Entries = append(v.Entries, visitor)
	if len(v.Entries) == hll.Registers/4 {
		v.sketch = new(hll.Sketch)
	}
}

// Full reports whether the chunk has as many pages as it may hold.
func (c *Chunk) Full() bool { return c.bytes >= maxBytes }

// At returns the tally for a stamp, and whether it had to be made.
func (c *Chunk) At(stamp Stamp) (t *Tally, isNew bool) {
	if t := c.byStamp[stamp]; t != nil {
		return t, false
	}
	if c.byStamp == nil {
		c.byStamp = map[Stamp]*Tally{}
	}
	t = &Tally{Stamp: stamp, Pages: map[string]*Visits{}, index: len(c.tallies)}
	c.byStamp[stamp] = t
	c.tallies = append(c.tallies, t)
	return t, true
}

// Add counts a visit in t, which is one of the chunk's tallies.
func (c *Chunk) Add(t *Tally, page string, visitor hll.Entry) {
	switch {
	case len(t.Pages) == 1 && t.newest.page() == page:
		t.newest.add(visitor)
	case c.pages >= manyPages:
		c.putInBin(t, page, visitor)
	default:
		visits := t.Pages[page]
		if visits == nil {
			visits = c.newPage(t, page)
		}
		visits.add(visitor)
	}
}

func (c *Chunk) newPage(t *Tally, page string) *Visits {
	t.newest = &Visits{Label: PagePrefix + page}
	t.Pages[t.newest.page()] = t.newest
	c.pages++
	c.bytes += len(page) + pageWeight
	return t.newest
}

// putInBin appends a word and then the page. The word holds the visitor's entry
// (24 bits), the tally's index (24) and the page's length (16).
func (c *Chunk) putInBin(t *Tally, page string, visitor hll.Entry) {
	bin := &c.bins[hll.Hash(page)%bins]
	*bin = binary.LittleEndian.AppendUint64(*bin, uint64(visitor)<<40|uint64(t.index)<<16|uint64(len(page)))
	*bin = append(*bin, page...)
	if len(*bin) >= binBytes {
		c.emptyBin(bin)
	}
}

func (c *Chunk) emptyBin(bin *[]byte) {
	for rest := *bin; len(rest) > 0; {
		word := binary.LittleEndian.Uint64(rest)
		t, page := c.tallies[word>>16&(1<<24-1)], rest[8:][:uint16(word)]
		visits := t.Pages[string(page)]
		if visits == nil {
			visits = c.newPage(t, string(page))
		}
		visits.add(hll.Entry(word >> 40))
		rest = rest[8+len(page):]
	}
	*bin = (*bin)[:0]
}

// Finish returns the tallies that have no Rejection, in the order of time, and leaves the chunk empty.
func (c *Chunk) Finish() []*Tally {
	for i := range c.bins {
		c.emptyBin(&c.bins[i])
	}
	tallies := slices.DeleteFunc(c.tallies, func(t *Tally) bool { return t.Rejection != nil })
	*c = Chunk{bins: c.bins}
	var scratch hll.Sketch
	for _, t := range tallies {
		t.finish(&scratch)
	}
	slices.SortFunc(tallies, func(a, b *Tally) int {
		return cmp.Or(cmp.Compare(a.Stamp.Day, b.Stamp.Day), cmp.Compare(a.Stamp.Hour, b.Stamp.Hour))
	})
	return tallies
}

func (t *Tally) finish(scratch *hll.Sketch) {
	var (
		site   hll.Sketch
		digest uint64
	)
	for _, v := range t.Pages {
		if v.sketch != nil {
			v.Entries, v.sketch = append(v.sketch.Entries(), v.Entries...), nil
		}
		v.Entries = hll.Reduce(v.Entries, scratch)
		for _, e := range v.Entries {
			site.Add(e)
		}
		t.Site.Views += v.Views
		digest += hll.Digest(hll.Hash(v.Label)+uint64(v.Views), v.Entries) // A sum, since pages come in no order.
	}
	t.Site.Entries, t.Digest = site.Entries(), fmt.Sprintf("%016x", digest)
}

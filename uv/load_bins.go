package uv

import "encoding/binary"

// Among many pages, nearly every visit would miss the processor's caches. So visits
// then wait in bins, by page, and a bin's few pages are counted together. An entry is
// a word, of the mark (24 bits), the tally's number (24) and the page's length (16),
// and then the page.
const (
	manyPages = 1 << 15
	bins      = 256
	binBytes  = 64 << 10
)

func (l *loader) putInBin(t *tally, page string, m mark) {
	bin := &l.bins[murmur(page)%bins]
	*bin = binary.LittleEndian.AppendUint64(*bin, uint64(m)<<40|uint64(t.number)<<16|uint64(len(page)))
	if *bin = append(*bin, page...); len(*bin) >= binBytes {
		l.empty(bin)
	}
}

func (l *loader) empty(bin *[]byte) {
	for rest := *bin; len(rest) > 0; {
		word := binary.LittleEndian.Uint64(rest)
		t, page := l.numbered[word>>16&(1<<24-1)], rest[8:][:uint16(word)]
		c := t.cells[string(page)]
		if c == nil {
			c = l.newCell(t, string(page))
		}
		c.add(mark(word >> 40))
		rest = rest[8+len(page):]
	}
	*bin = (*bin)[:0]
}

package signin

import "slices"

const (
	// cellBytes is the size of an empty cell.
	cellBytes = 80
	// chunkLength is the most offsets in one chunk of a cell's list.
	chunkLength = 1024
)

// cell is bits on their way to one string: a list of offsets while that is
// smaller, and then a bitmap. The list is in chunks, so that growing copies
// nothing. Beside a bitmap it stays as a buffer: bits set many at a time find
// the bitmap in the cache.
type cell struct {
	tail   []uint32
	full   [][]uint32
	inFull int
	bitmap []byte
}

// set lists a bit, unless the cell must grow for it.
func (c *cell) set(offset uint32) bool {
	if len(c.tail) == cap(c.tail) {
		return false
	}
	c.tail = append(c.tail, offset)
	return true
}

// grow lists a bit in a cell of width bits, and returns how many bytes that took.
func (c *cell) grow(offset uint32, width int) (bytes int) {
	switch n := c.listed(); {
	case c.bitmap != nil:
		c.settle()
	case 32*n >= width:
		*c = cell{bitmap: c.paint(make([]byte, (width+63)/64*8)), tail: make([]uint32, 0, width/128+1)}
		bytes = len(c.bitmap) + 4*cap(c.tail) - 4*n
	default:
		if n > 0 {
			c.full, c.inFull = append(c.full, c.tail), n
		}
		c.tail = make([]uint32, 0, min(max(n, 8), chunkLength))
		bytes = 4*cap(c.tail) + 32
	}
	c.set(offset)
	return bytes
}

func (c *cell) add(offset uint32, width int) {
	if !c.set(offset) {
		c.grow(offset, width)
	}
}

// settle leaves all bits in the bitmap, if there is one.
func (c *cell) settle() {
	if c.bitmap != nil {
		c.paint(c.bitmap)
		c.tail = c.tail[:0]
	}
}

// listed returns the length of the list.
func (c *cell) listed() int { return c.inFull + len(c.tail) }

func (c *cell) empty() bool { return c.tail == nil }

// paint sets the list's bits in bitmap.
func (c *cell) paint(bitmap []byte) []byte {
	c.list(func(offsets []uint32) {
		for _, offset := range offsets {
			bitmap[offset/8] |= 0x80 >> (offset % 8)
		}
	})
	return bitmap
}

// highest settles the cell, and returns the highest offset, or another in its byte.
func (c *cell) highest() (high int) {
	if c.settle(); c.bitmap == nil {
		c.list(func(offsets []uint32) { high = max(high, int(slices.Max(offsets))) })
		return high
	}
	i := len(c.bitmap) - 1
	for c.bitmap[i] == 0 {
		i--
	}
	return 8 * i
}

// list passes the list to visit, a chunk at a time.
func (c *cell) list(visit func(offsets []uint32)) {
	for _, chunk := range c.full {
		visit(chunk)
	}
	visit(c.tail)
}

// each passes all offsets to visit, some at a time.
func (c *cell) each(visit func(offsets []uint32)) {
	c.list(visit)
	var offsets []uint32
	for at := 0; at < len(c.bitmap); at += 512 {
		offsets = appendOffsets(offsets[:0], uint32(8*at), c.bitmap[at:min(at+512, len(c.bitmap))])
		visit(offsets)
	}
}

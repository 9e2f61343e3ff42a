package signin

import "slices"

const (
	// cellBytes is the size of an empty cell.
	cellBytes = 80
	// chunkLength is the most offsets in one chunk of a cell's list.
	chunkLength = 1024
)

// cell is bits on their way to one string: a list of offsets while that is
// smaller, and then a bitmap. The list is in chunks, so that growing copies nothing.
type cell struct {
	bitmap []byte
	tail   []uint32
	full   [][]uint32
	inFull int
}

// set sets a bit, unless the cell must grow for it.
func (c *cell) set(offset uint32) bool {
	if i := int(offset / 8); i < len(c.bitmap) {
		c.bitmap[i] |= 0x80 >> (offset % 8)
		return true
	}
	if len(c.tail) == cap(c.tail) {
		return false
	}
	c.tail = append(c.tail, offset)
	return true
}

// grow sets a bit in a cell of width bits, and returns how many bytes that took.
func (c *cell) grow(offset uint32, width int) int {
	n := c.listed()
	if 32*n >= width {
		*c = cell{bitmap: c.paint(make([]byte, (width+63)/64*8))}
		c.set(offset)
		return len(c.bitmap) - 4*n
	}
	if n > 0 {
		c.full, c.inFull = append(c.full, c.tail), n
	}
	c.tail = append(make([]uint32, 0, min(max(n, 8), chunkLength)), offset)
	return 4*cap(c.tail) + 32
}

func (c *cell) add(offset uint32, width int) {
	if !c.set(offset) {
		c.grow(offset, width)
	}
}

// listed returns the length of the list.
func (c *cell) listed() int { return c.inFull + len(c.tail) }

func (c *cell) empty() bool { return c.bitmap == nil && c.tail == nil }

// paint sets the list's bits in bitmap.
func (c *cell) paint(bitmap []byte) []byte {
	c.chunks(func(offsets []uint32) {
		for _, offset := range offsets {
			bitmap[offset/8] |= 0x80 >> (offset % 8)
		}
	})
	return bitmap
}

// highest returns the highest offset, or another in its byte.
func (c *cell) highest() (high int) {
	if c.bitmap == nil {
		c.chunks(func(offsets []uint32) { high = max(high, int(slices.Max(offsets))) })
		return high
	}
	i := len(c.bitmap) - 1
	for c.bitmap[i] == 0 {
		i--
	}
	return 8 * i
}

// chunks passes all offsets to visit, some at a time.
func (c *cell) chunks(visit func(offsets []uint32)) {
	for _, chunk := range c.full {
		visit(chunk)
	}
	if c.tail != nil {
		visit(c.tail)
	}
	var offsets []uint32
	for at := 0; at < len(c.bitmap); at += 512 {
		offsets = appendOffsets(offsets[:0], uint32(8*at), c.bitmap[at:min(at+512, len(c.bitmap))])
		visit(offsets)
	}
}

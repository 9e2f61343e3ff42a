package signin

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// mergeBytes is how much work one run of mergeScript is given, counted in
	// bytes of bitmap. It takes about a millisecond.
	mergeBytes = 512 << 10
	// bitBytes is what one SETBIT in a script costs, in the same unit.
	bitBytes = 512
	// cellBytes is the size of an empty cell.
	cellBytes = 48
)

// cell is bits on their way to one string: a list of offsets while that is
// small, and then a bitmap.
type cell struct {
	bitmap []byte
	list   []uint32
}

// set sets a bit, unless the cell must grow for it.
func (c *cell) set(offset uint32) bool {
	if i := int(offset / 8); i < len(c.bitmap) {
		c.bitmap[i] |= 0x80 >> (offset % 8)
		return true
	}
	if len(c.list) == cap(c.list) {
		return false
	}
	c.list = append(c.list, offset)
	return true
}

// grow sets a bit in a cell of width bits, and returns how many bytes that took.
func (c *cell) grow(offset uint32, width int) int {
	before := 4 * cap(c.list)
	if 4*before < width/8 {
		c.list = append(slices.Grow(c.list, max(4, len(c.list)/4)), offset)
		return 4*cap(c.list) - before
	}
	c.bitmap, c.list = c.paint(make([]byte, (width+63)/64*8)), nil
	c.set(offset)
	return len(c.bitmap) - before
}

func (c *cell) add(offset uint32, width int) {
	if !c.set(offset) {
		c.grow(offset, width)
	}
}

func (c *cell) paint(bitmap []byte) []byte {
	for _, offset := range c.list {
		bitmap[offset/8] |= 0x80 >> (offset % 8)
	}
	return bitmap
}

func (c *cell) empty() bool { return c.bitmap == nil && len(c.list) == 0 }

// highest returns the highest offset, or another in its byte.
func (c *cell) highest() int {
	if c.bitmap == nil {
		return int(slices.Max(c.list))
	}
	i := len(c.bitmap) - 1
	for c.bitmap[i] == 0 {
		i--
	}
	return 8 * i
}

// each calls visit for each offset.
func (c *cell) each(visit func(offset int)) {
	for _, offset := range c.list {
		visit(int(offset))
	}
	var offsets []int
	for at := 0; at < len(c.bitmap); at += 512 {
		offsets = appendOffsets(offsets[:0], 8*at, c.bitmap[at:min(at+512, len(c.bitmap))])
		for _, offset := range offsets {
			visit(offset)
		}
	}
}

// flush writes all that was gathered.
func (l *loader) flush(ctx context.Context) error {
	if len(l.days) > 0 {
		slices.Sort(l.days)
		span := period.Span{First: l.days[0], Last: l.days[len(l.days)-1]}
		err := l.layout.Recheck(ctx)
		for _, t := range []*topic{l.marks, l.calendars} {
			if t != nil && err == nil {
				err = t.list(ctx, span)
			}
		}
		if err == nil {
			err = inParallel(ctx, l.shards.Count, func(ctx context.Context, _, shard int) error { return l.flushShard(ctx, shard) })
		}
		if err != nil {
			return err
		}
	}
	for _, day := range l.days {
		l.rows[day] = nil
	}
	l.days, l.bytes, l.stored = l.days[:0], 0, l.gathered
	return nil
}

func (l *loader) flushShard(ctx context.Context, shard int) error {
	m := &merge{store: l.store, shard: shard, witnesses: l.witnesses[shard]}
	for days := l.days; len(days) > 0 && m.err == nil; {
		n, _ := slices.BinarySearch(days, days[0].Month().Last+1)
		l.addMarks(ctx, m, days[:n])
		if l.calendars != nil {
			l.addCalendars(ctx, m, days[:n])
		}
		days = days[n:]
	}
	m.send(ctx)
	return m.err
}

// addMarks adds the bitmaps of some days of one month.
func (l *loader) addMarks(ctx context.Context, m *merge, days []period.Day) {
	skip, ttl := 0, l.marks.markTTL(days[0])
	if l.marks.kind == eventKind && (l.monthsOnly || l.checkKept(days[0]) != nil) {
		skip, ttl = 1, 0
	}
	for _, day := range days {
		if c := &l.rows[day].cells[m.shard]; !c.empty() {
			high := c.highest()
			size := int(l.bitmapSize(redisx.Place{Shard: m.shard, Offset: high}))
			m.add(ctx, c, l.marks.markKeys(m.shard, day)[skip:], size, max(size, high/8+1), ttl)
		}
	}
}

// addCalendars turns the bitmaps of some days of one month into its pages.
func (l *loader) addCalendars(ctx context.Context, m *merge, days []period.Day) {
	users, month := l.widths[m.shard], monthOf(days[0])
	pages := make([]cell, users/pageUsers+1)
	for _, day := range days {
		bit := 31 - int(day-month.first())
		l.rows[day].cells[m.shard].each(func(offset int) {
			if l.shards.Mapped() {
				pages[0].add(uint32(32*offset+bit), 32*users)
			} else {
				pages[offset/pageUsers].add(uint32(32*(offset%pageUsers)+bit), 32*min(users, pageUsers))
			}
		})
	}
	for i := range pages {
		if c := &pages[i]; !c.empty() {
			word := c.highest() / 32
			size := int(l.pageSize(redisx.Place{Shard: m.shard, Offset: i*pageUsers + word}))
			key := l.pageKey(redisx.Place{Shard: m.shard, Offset: i * pageUsers}, l.calendars.calendarSuffix(month))
			m.add(ctx, c, []string{key}, size, max(size, 4*word+4), 0)
		}
	}
}

// merge packs one shard's cells into runs of mergeScript.
type merge struct {
	*store
	shard     int
	witnesses []redisx.Place
	keys      []string
	args      []any
	cost      int
	err       error
}

// add has c ORed into keys, of which the first gets ttl. size is the length that
// the keys are given, or zero; length is that of c as a bitmap.
func (m *merge) add(ctx context.Context, c *cell, keys []string, size, length int, ttl int64) {
	// On miniredis each SETBIT copies the whole string.
	listed := c.bitmap == nil && len(c.list)*bitBytes < length && (m.native || len(c.list) < 4)
	cost := length + 8*bitBytes
	if listed {
		cost = length/2 + (8+len(c.list))*bitBytes // The keys may have to be created.
	}
	if m.cost+cost > mergeBytes {
		m.send(ctx)
	}
	m.cost += cost
	m.keys, m.args = append(m.keys, keys...), append(m.args, len(keys), ttl)
	switch {
	case listed:
		m.args = append(m.args, len(c.list), size)
		for _, offset := range c.list {
			m.args = append(m.args, offset)
		}
	case c.bitmap == nil:
		m.args = append(m.args, 0, c.paint(make([]byte, length)))
	default:
		m.args = append(m.args, 0, c.bitmap[:length])
	}
}

func (m *merge) send(ctx context.Context) {
	if m.err == nil && len(m.keys) > 0 {
		args := []any{len(m.witnesses)}
		for _, w := range m.witnesses {
			args = append(args, w.Offset, w.Stored)
		}
		var b redisx.Batch
		keys := append(m.keys, m.shards.ListKey(m.shard), m.key(m.shard, scratchSuffix(0))) //nolint:gocritic // m.keys is dropped below.
		cmd := b.Run(mergeScript, keys, append(args, m.args...)...)
		if m.err = m.client.Bulk(ctx, &b); m.err == nil && cmd.Val() != int64(1) {
			m.err = m.shards.Lost(m.shard)
		}
	}
	m.keys, m.args, m.cost = nil, nil, 0
}

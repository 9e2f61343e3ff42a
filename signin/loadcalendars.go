package signin

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/internal/idmap"
)

// writeCalendars checks the loaded days in the calendars of the shard's users.
//
// Their summaries are made stale afterwards, since a check-in may rebuild one at any
// moment. They are also made stale before, so that a load that is killed leaves none that is wrong.
func (w *shardWriter) writeCalendars(ctx context.Context, calendars *dataset) error {
	var (
		seen  = make([]bool, w.width)
		stale = newPageBits(w, calendars.summaryColumn())
	)
	for _, day := range w.days {
		for _, offset := range w.offsets(day) {
			if seen[offset] {
				continue
			}
			seen[offset] = true
			for bit := range staleBits {
				stale.add(int(offset), bit)
			}
		}
	}
	if err := stale.write(ctx); err != nil {
		return err
	}
	for days := w.days; len(days) > 0; {
		m := monthOf(days[0])
		n, _ := slices.BinarySearch(days, (m + 1).first())
		checked := newPageBits(w, calendars.checkedColumn(m))
		for _, day := range days[:n] {
			bit := 8*wordBytes - 1 - int(day-m.first()) // Redis counts bits from the highest.
			for _, offset := range w.offsets(day) {
				checked.add(int(offset), bit)
			}
		}
		if err := checked.write(ctx); err != nil {
			return err
		}
		days = days[n:]
	}
	return stale.write(ctx)
}

// pageBits gathers the bits to be set in the pages of one column, in one shard.
type pageBits struct {
	writer *shardWriter
	column column
	byPage [][]uint32
}

func newPageBits(w *shardWriter, col column) *pageBits {
	last, _ := w.core.locateEntry(w.width)
	return &pageBits{writer: w, column: col, byPage: make([][]uint32, last+1)}
}

// add notes a bit of the entry at offset.
func (b *pageBits) add(offset, bit int) {
	page, index := b.writer.core.locateEntry(offset)
	b.byPage[page] = append(b.byPage[page], uint32(8*b.column.width*index+bit))
}

// write returns once the bits are stored.
func (b *pageBits) write(ctx context.Context) error {
	w := b.writer
	for page, bits := range b.byPage {
		if len(bits) == 0 {
			continue
		}
		key := w.core.entryKey(idmap.Place{Shard: w.shard, Offset: page * pageUsers}, b.column)
		users := pageUsers
		if page == 0 {
			users = int(slices.Max(bits))/(8*b.column.width) + 1
		}
		if err := w.setBits(ctx, key, bits, users*b.column.width); err != nil {
			return err
		}
	}
	return w.flush(ctx)
}

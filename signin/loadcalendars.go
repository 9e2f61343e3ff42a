package signin

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// writeCalendars checks the loaded days in the calendars of the shard's users.
//
// Their summaries are made stale afterwards, since a check-in may rebuild one at any
// moment. They are also made stale before, so that a load that is killed leaves none that is wrong.
func (w *shardWriter) writeCalendars(ctx context.Context, calendars *dataset) error {
	var (
		loaded  = make([]byte, (w.width+63)/64*8) // This is a bitmap of the users on any of the days.
		months  []*pageBits
		offsets []uint32
	)
	for i, day := range w.days {
		m := monthOf(day)
		if i == 0 || m != monthOf(w.days[i-1]) {
			months = append(months, newPageBits(w, calendars.checkedColumn(m)))
		}
		users := w.users[day]
		if users == nil {
			continue
		}
		offsets = users.appendOffsets(offsets[:0])
		months[len(months)-1].add(offsets, 8*wordBytes-1-int(day-m.first())) // Redis counts bits from the highest.
		circuit.SetEach(loaded, offsets)
	}
	stale := newPageBits(w, calendars.summaryColumn())
	offsets = circuit.AppendOffsets(offsets[:0], 0, loaded)
	for bit := range staleBits {
		stale.add(offsets, bit)
	}
	for _, bits := range slices.Concat([]*pageBits{stale}, months, []*pageBits{stale}) {
		if err := bits.write(ctx); err != nil {
			return err
		}
	}
	return nil
}

// pageBits gathers the bits to be set in the pages of one column, in one shard.
type pageBits struct {
	writer      *shardWriter
	column      column
	byPage      []offsetSet
	usersInPage int
	highest     int // This is the highest offset in page 0.
}

func newPageBits(w *shardWriter, col column) *pageBits {
	lastPage, lastIndex := w.core.locateEntry(w.width)
	return &pageBits{writer: w, column: col, byPage: make([]offsetSet, lastPage+1), usersInPage: max(pageUsers, lastIndex)}
}

// add notes one bit in the entry of each of offsets.
func (b *pageBits) add(offsets []uint32, bit int) {
	core, entryBits := b.writer.core, 8*b.column.width
	for _, offset := range offsets {
		page, index := core.locateEntry(int(offset))
		if page == 0 {
			b.highest = max(b.highest, index)
		}
		bits := &b.byPage[page]
		if bits.isFull() {
			bits.makeRoom(entryBits * b.usersInPage)
		}
		bits.add(uint32(entryBits*index + bit))
	}
}

// write returns once the bits are stored.
func (b *pageBits) write(ctx context.Context) error {
	w := b.writer
	for page := range b.byPage {
		bits := &b.byPage[page]
		if bits.isEmpty() {
			continue
		}
		key := w.core.entryKey(idmap.Place{Shard: w.shard, Offset: page * pageUsers}, b.column)
		users := pageUsers
		if page == 0 {
			users = b.highest + 1
		}
		if err := w.setBits(ctx, key, bits, users*b.column.width); err != nil {
			return err
		}
	}
	return w.flush(ctx)
}

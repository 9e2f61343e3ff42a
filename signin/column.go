package signin

import (
	"encoding/binary"
	"strconv"

	"github.com/tallybit/tallybit/internal/idmap"
)

// A column has one entry of a fixed width for each user. There are two kinds.
//
// A day, a month or a segment is one key in each shard, which lua/bitmaps.lua describes.
// A user's entry is read as one byte, which is 1 if the user is in it.
//
// A counter, a month of calendars and the summaries are stored in pages, which are strings
// of entries. The first two have big-endian 32-bit words. In a calendar, the word's lowest
// bit is the 1st. This user checked in on the 1st, 2nd and 10th:
//
//	offset 0                              offset 1
//	00000000 00000000 00000010 00000011   …
//	 ^31st                  ^10th     ^1st
//
// A shard of dense ids has a page for each pageUsers offsets. A shard of mapped ids
// has only page 0, because a script must name its keys before it has the offset.
// Page 0 grows with its users. The others are made whole, because each growth is a copy.
type column struct {
	suffix string // A page's key has its number after this.
	width  int
}

const (
	flagBytes = 1
	wordBytes = 4
	// pageUsers words fill 128 KiB together with Redis's string header.
	pageUsers = 32_764
)

// flagColumn returns the column of the day, month or segment that has this suffix.
func flagColumn(suffix string) column { return column{suffix: suffix, width: flagBytes} }

func (col column) isFlag() bool { return col.width == flagBytes }

// widthOf returns the length of one user's entries in columns.
func widthOf(columns []column) (width int) {
	for _, col := range columns {
		width += col.width
	}
	return width
}

func (d *dataset) counterColumn() column { return column{suffix: d.prefix, width: wordBytes} }

func (d *dataset) summaryColumn() column {
	return column{suffix: d.prefix + "summary:", width: summaryBytes}
}

func (d *dataset) checkedColumn(m month) column { return d.calendarColumn(m, ":") }
func (d *dataset) madeUpColumn(m month) column  { return d.calendarColumn(m, ":up:") }
func (d *dataset) frozenColumn(m month) column  { return d.calendarColumn(m, ":frozen:") }

func (d *dataset) calendarColumn(m month, kind string) column {
	return column{suffix: d.prefix + m.String() + kind, width: wordBytes}
}

// locateEntry returns the number of the page that holds an offset, and the index of its entry there.
func (c *core) locateEntry(offset int) (page, index int) {
	if c.shards.Mapped() {
		return 0, offset
	}
	return offset / pageUsers, offset % pageUsers
}

// entryKey returns the key that holds the user's entry in a column.
func (c *core) entryKey(place idmap.Place, col column) string {
	if col.isFlag() {
		return c.key(place.Shard, col.suffix)
	}
	page, _ := c.locateEntry(place.Offset)
	return string(c.shards.Slot(place.Shard)) + col.suffix + strconv.Itoa(page)
}

// entries is one user's entries in a list of columns, joined.
type entries []byte

// next removes the first entry and returns it.
func (e *entries) next(width int) []byte {
	entry := (*e)[:width]
	*e = (*e)[width:]
	return entry
}

func (e *entries) nextFlag() bool   { return e.next(flagBytes)[0] == 1 }
func (e *entries) nextWord() uint32 { return binary.BigEndian.Uint32(e.next(wordBytes)) }

package signin

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"unsafe"

	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// gatherer holds a load's records by shard until they are written.
type gatherer[ID redisx.AnyID] interface {
	// add returns about how many bytes are held now.
	add(id ID, day period.Day) (bytes int, err error)
	// finish follows the last add, and returns the shards that have records.
	finish() []int
	// fill gives w the users of its shard. It is called for several shards at once.
	fill(ctx context.Context, w *shardWriter) error
}

func newGatherer[ID redisx.AnyID](ids *idmap.IDMap[ID]) gatherer[ID] {
	if ids.Mapped() {
		return &mappedGatherer[ID]{ids: ids, records: make([][]byte, ids.Count)}
	}
	return &denseGatherer[ID]{ids: ids, used: make([]bool, ids.Count)}
}

// recordsPerBatch is how many dense records are sorted into their shards at a time.
const recordsPerBatch = 1 << 16

// denseGatherer knows each id's offset at once. While one batch of records is being
// read, another goroutine sorts the batch before it, which makes a load over 1.5 times as fast.
type denseGatherer[ID redisx.AnyID] struct {
	ids   *idmap.IDMap[ID]
	batch []denseRecord
	bytes int
	byDay [store.MaxDay + 1]*[]dayUsers // For each day that has records, the users of each shard.

	// These, and the users of byDay, belong to the other goroutine until sorting is over.
	sorting     sync.WaitGroup
	sortedBatch []denseRecord
	sortedBytes int
	used        []bool // By shard.
}

// denseRecord is an id's distance from the lowest, and then its day in 16 bits.
type denseRecord uint64

func (g *denseGatherer[ID]) add(id ID, day period.Day) (int, error) {
	number, ok := g.ids.Number(id)
	if !ok {
		_, err := g.ids.Place(id)
		return 0, err
	}
	if g.byDay[day] == nil {
		g.byDay[day] = new(make([]dayUsers, g.ids.Count))
		g.bytes += g.ids.Count * int(unsafe.Sizeof(dayUsers{}))
	}
	g.batch = append(g.batch, denseRecord(number)<<16|denseRecord(day))
	if len(g.batch) == recordsPerBatch {
		g.startSorting()
	}
	return g.bytes, nil
}

func (g *denseGatherer[ID]) startSorting() {
	g.sorting.Wait()
	g.bytes += g.sortedBytes
	g.batch, g.sortedBatch = g.sortedBatch[:0], g.batch
	g.sorting.Go(func() {
		size, bytes := uint64(g.ids.Size), 0
		for _, record := range g.sortedBatch {
			number, day := uint64(record>>16), uint16(record)
			shard, offset := int(number/size), uint32(number%size)
			if users := &(*g.byDay[day])[shard]; !users.tryAdd(offset) {
				bytes += users.add(offset, g.ids.Len(shard))
				g.used[shard] = true
			}
		}
		g.sortedBytes = bytes
	})
}

func (g *denseGatherer[ID]) finish() []int {
	g.startSorting()
	g.sorting.Wait()
	return slices.DeleteFunc(numbers(0, g.ids.Count), func(shard int) bool { return !g.used[shard] })
}

func (g *denseGatherer[ID]) fill(_ context.Context, w *shardWriter) error {
	w.width, w.users = g.ids.Len(w.shard), map[period.Day]*dayUsers{}
	for _, day := range w.days {
		if users := &(*g.byDay[day])[w.shard]; users.recent != nil {
			w.users[day] = users
		}
	}
	return nil
}

// mappedGatherer keeps ids as Redis stores them, and finds their offsets when it writes.
type mappedGatherer[ID redisx.AnyID] struct {
	ids *idmap.IDMap[ID]
	// Each shard's records are packed together: two bytes of day, the id's length as a varint, and the id.
	records [][]byte
	bytes   int
	stored  []byte // The id being added.
}

func (g *mappedGatherer[ID]) finish() []int {
	return slices.DeleteFunc(numbers(0, g.ids.Count), func(shard int) bool { return g.records[shard] == nil })
}

func (g *mappedGatherer[ID]) add(id ID, day period.Day) (_ int, err error) {
	g.stored, err = idmap.AppendStored(g.stored[:0], id)
	if err != nil {
		return 0, err
	}
	records := &g.records[g.ids.ShardOf(g.stored)]
	g.bytes -= len(*records)
	*records = binary.AppendUvarint(binary.BigEndian.AppendUint16(*records, uint16(day)), uint64(len(g.stored)))
	*records = append(*records, g.stored...)
	g.bytes += len(*records)
	return g.bytes, nil
}

func (g *mappedGatherer[ID]) fill(ctx context.Context, w *shardWriter) error {
	const usualRecordBytes = 16
	var (
		packed = g.records[w.shard]
		text   = string(packed) // One copy, of which each id is a part.
		ids    = make([]string, 0, len(packed)/usualRecordBytes)
		days   = make([]period.Day, 0, cap(ids))
	)
	for at := 0; at < len(packed); {
		length, lengthBytes := binary.Uvarint(packed[at+2:])
		start := at + 2 + lengthBytes
		days = append(days, period.Day(binary.BigEndian.Uint16(packed[at:])))
		at = start + int(length)
		ids = append(ids, text[start:at])
	}
	offsets, checks, err := g.ids.Allot(ctx, w.shard, ids)
	if err != nil {
		return err
	}
	w.width, w.offsetChecks, w.users = int(slices.Max(offsets))+1, checks, map[period.Day]*dayUsers{}
	for i, day := range days {
		users := w.users[day]
		if users == nil {
			users = new(dayUsers)
			w.users[day] = users
		}
		if !users.tryAdd(offsets[i]) {
			users.add(offsets[i], w.width)
		}
	}
	return nil
}

// dayUsers is the users of one shard and day on their way to Redis: a list of offsets
// while that is smaller, and then a bitmap. The list is in chunks, so that growing copies
// nothing. Beside a bitmap one chunk stays as a buffer, because bits that are set many
// at a time find the bitmap in the cache.
type dayUsers struct {
	recent []uint32
	full   [][]uint32
	inFull int
	bitmap []byte
}

// tryAdd lists an offset if there is room.
func (u *dayUsers) tryAdd(offset uint32) bool {
	if len(u.recent) == cap(u.recent) {
		return false
	}
	u.recent = append(u.recent, offset)
	return true
}

// add makes room for an offset of a shard that has width of them, and returns how many more bytes are held.
func (u *dayUsers) add(offset uint32, width int) (bytes int) {
	const leastChunk, mostChunk = 8, 1024
	listed := u.inFull + len(u.recent)
	switch {
	case u.bitmap != nil:
		u.paint(u.bitmap)
		u.recent = u.recent[:0]
	case 32*listed >= width:
		*u = dayUsers{bitmap: u.paint(make([]byte, (width+63)/64*8)), recent: make([]uint32, 0, width/128+1)}
		bytes = len(u.bitmap) + 4*cap(u.recent) - 4*listed
	default:
		u.full, u.inFull = append(u.full, u.recent), listed
		u.recent = make([]uint32, 0, min(max(listed, leastChunk), mostChunk))
		bytes = 4*cap(u.recent) + int(unsafe.Sizeof(u.recent))
	}
	u.recent = append(u.recent, offset)
	return bytes
}

// paint sets the bits of the listed offsets in bitmap.
func (u *dayUsers) paint(bitmap []byte) []byte {
	for _, chunk := range u.full {
		circuit.SetEach(bitmap, chunk)
	}
	return circuit.SetEach(bitmap, u.recent)
}

// offsets returns all the offsets, in no order. Some may repeat.
func (u *dayUsers) offsets() []uint32 {
	offsets := make([]uint32, 0, u.inFull+len(u.recent))
	for _, chunk := range u.full {
		offsets = append(offsets, chunk...)
	}
	return circuit.AppendOffsets(append(offsets, u.recent...), 0, u.bitmap)
}

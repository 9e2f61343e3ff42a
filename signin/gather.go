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
		return &mappedGatherer[ID]{ids: ids, byShard: make([]packedRecords, ids.Count), record: make([]byte, recordHeaderBytes)}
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
	byDay [store.MaxDay + 1]*[]offsetSet // For each day that has records, the users of each shard.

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
		g.byDay[day] = new(make([]offsetSet, g.ids.Count))
		g.bytes += g.ids.Count * int(unsafe.Sizeof(offsetSet{}))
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
			users := &(*g.byDay[day])[shard]
			if users.isFull() {
				bytes += users.makeRoom(g.ids.Len(shard))
				g.used[shard] = true
			}
			users.add(offset)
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
	w.width, w.users = g.ids.Len(w.shard), map[period.Day]*offsetSet{}
	for _, day := range w.days {
		if users := &(*g.byDay[day])[w.shard]; !users.isEmpty() {
			w.users[day] = users
		}
	}
	return nil
}

// chunkBytes is the size of a full chunk of mapped records. Growing one buffer for each
// shard would copy the records five times, and take a third of a load's time.
const chunkBytes = 32 << 10

// mappedGatherer keeps ids as Redis stores them, and finds their offsets when it writes.
type mappedGatherer[ID redisx.AnyID] struct {
	ids     *idmap.IDMap[ID]
	byShard []packedRecords
	bytes   int
	record  []byte // This is the memory for the record that is being added.
}

// packedRecords is one shard's records. Each is its day and its id's length, in two bytes each, and then the id.
type packedRecords struct {
	count int
	full  [][]byte
	last  []byte
}

const recordHeaderBytes = 4

func (g *mappedGatherer[ID]) add(id ID, day period.Day) (int, error) {
	record, err := idmap.AppendStored(g.record[:recordHeaderBytes], id)
	if err != nil {
		return 0, err
	}
	stored := record[recordHeaderBytes:]
	binary.BigEndian.PutUint16(record, uint16(day))
	binary.BigEndian.PutUint16(record[2:], uint16(len(stored)))

	packed := &g.byShard[g.ids.ShardOf(stored)]
	if len(packed.last)+len(record) > chunkBytes {
		packed.full, packed.last = append(packed.full, packed.last), make([]byte, 0, chunkBytes)
	}
	packed.last = append(packed.last, record...)
	packed.count++
	g.record, g.bytes = record, g.bytes+len(record)
	return g.bytes, nil
}

func (g *mappedGatherer[ID]) finish() []int {
	return slices.DeleteFunc(numbers(0, g.ids.Count), func(shard int) bool { return g.byShard[shard].count == 0 })
}

func (g *mappedGatherer[ID]) fill(ctx context.Context, w *shardWriter) error {
	packed := g.byShard[w.shard]
	ids, days := make([]string, 0, packed.count), make([]period.Day, 0, packed.count)
	for _, chunk := range append(packed.full, packed.last) {
		for len(chunk) > 0 {
			day, length := binary.BigEndian.Uint16(chunk), int(binary.BigEndian.Uint16(chunk[2:]))
			id := unsafe.String(&chunk[recordHeaderBytes], length) // The chunk does not change again, and no id is empty.
			ids, days = append(ids, id), append(days, period.Day(day))
			chunk = chunk[recordHeaderBytes+length:]
		}
	}
	offsets, checks, err := g.ids.Allot(ctx, w.shard, ids)
	if err != nil {
		return err
	}
	w.width, w.offsetChecks, w.users = int(slices.Max(offsets))+1, checks, map[period.Day]*offsetSet{}
	for i, day := range days {
		users := w.users[day]
		if users == nil {
			users = new(offsetSet)
			w.users[day] = users
		}
		if users.isFull() {
			users.makeRoom(w.width)
		}
		users.add(offsets[i])
	}
	return nil
}

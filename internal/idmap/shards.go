package idmap

import (
	"context"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/internal/store"
)

// Shards is how a structure's users are divided. All keys of a shard share its
// Slot, and a user has one offset in all of them.
type Shards struct {
	// Count is the number of shards.
	Count int
	// Size is the number of offsets in a shard of dense ids, and zero for mapped ids.
	Size int
	// Markers show whether a shard has lost its data. Make the marker before each write to a shard.
	Markers store.Markers

	client  *conn.Client
	layout  *store.Layout
	ids     uint64 // This is the number of ids in the dense range.
	buckets int    // This is the number of buckets in each mapped shard.
}

// Mapped reports whether only Redis knows an id's offset.
func (s *Shards) Mapped() bool { return s.Size == 0 }

// Len returns the number of dense ids in a shard, which is Size for all but the last.
func (s *Shards) Len(shard int) int {
	return int(min(uint64(s.Size), s.ids-uint64(shard)*uint64(s.Size)))
}

// Slot returns the start of a shard's keys.
func (s *Shards) Slot(shard int) store.Slot { return s.layout.Space().Shard(shard) }

// Place is where one user's data is.
type Place struct {
	Shard int
	// Offset is known at once for a dense id. For a mapped id, a script finds
	// it (see Lua), or Allot does.
	Offset int
	// Stored is a mapped id as Redis holds it.
	Stored string

	bucket int
}

// IDMap takes a stored structure's ids to their places, and back.
type IDMap[ID AnyID] struct {
	*Shards
	ids IDs[ID]
}

// Bind returns the map of a layout that was opened with ids.Fields.
func (ids IDs[ID]) Bind(l *store.Layout) (*IDMap[ID], error) {
	s := &Shards{client: l.Space().Client(), layout: l, ids: ids.count}
	if ids.number != nil {
		size, err := l.Int("shard-size", 8*(minShardBytes-stringHeader), 8*maxShardBytes)
		if err != nil {
			return nil, err
		}
		s.Size, s.Count = int(size), int((ids.count-1)/uint64(size))+1
		s.Markers = l.Markers(s.Count)
		return &IDMap[ID]{Shards: s, ids: ids}, nil
	}
	shards, err := l.Int("shards", 1, MaxExpected/usersPerShard)
	if err != nil {
		return nil, err
	}
	buckets, err := l.Int("buckets", 1, usersPerShard)
	s.Count, s.buckets = int(shards), int(buckets)
	s.Markers = l.IDMapMarkers(s.Count, s.buckets)
	return &IDMap[ID]{Shards: s, ids: ids}, err
}

// Number returns a dense id's distance from the lowest, and whether it is in the range.
func (m *IDMap[ID]) Number(id ID) (uint64, bool) {
	n := m.ids.number(id)
	return n, n < m.ids.count
}

// The high half of a mapped id's hash chooses its shard, and the low half its bucket.
func (s *Shards) shardOf(hash uint64) int { return int(hash >> 32 * uint64(s.Count) >> 32) }
func (s *Shards) bucketOf(hash uint64) int {
	return int(uint64(uint32(hash)) * uint64(s.buckets) >> 32)
}

// ShardOf returns the shard of a mapped id as Redis holds it.
func (s *Shards) ShardOf(stored []byte) int { return s.shardOf(xxhash.Sum64(stored)) }

// Place returns where id's data is, or ErrInvalid. It sends nothing.
func (m *IDMap[ID]) Place(id ID) (Place, error) {
	if m.Mapped() {
		stored, err := AppendStored(make([]byte, 0, 32), id)
		hash := xxhash.Sum64(stored)
		return Place{Shard: m.shardOf(hash), Stored: string(stored), bucket: m.bucketOf(hash)}, err
	}
	n, ok := m.Number(id)
	if !ok {
		return Place{}, errs.Errorf(errs.ErrInvalid, "id %v is outside the dense range %v to %v; use Mapped for ids that fill no range",
			id, m.ids.id(0), m.ids.id(m.ids.count-1))
	}
	return Place{Shard: int(n / uint64(m.Size)), Offset: int(n % uint64(m.Size))}, nil
}

// FromBit returns the id that bit n stands for in a bitmap indexed by raw ids.
func (m *IDMap[ID]) FromBit(n uint64) (ID, error) {
	if !m.Mapped() {
		// The dense range's own arithmetic converts without going through text.
		if zero := m.ids.number(*new(ID)); zero+n < m.ids.count {
			return m.ids.id(zero + n), nil
		}
	}
	id, ok := decodeID[ID](strconv.FormatUint(n, 10))
	if !ok {
		return id, errs.Errorf(errs.ErrInvalid, "id %d does not fit the type %T", n, id)
	}
	return id, nil
}

// At returns the ids at a shard's offsets, which must rise. Erased ones are
// left out, of both results.
func (m *IDMap[ID]) At(ctx context.Context, shard int, offsets []int) (ids []ID, kept []int, err error) {
	ids = make([]ID, 0, len(offsets))
	if !m.Mapped() {
		for _, offset := range offsets {
			ids = append(ids, m.ids.id(uint64(shard)*uint64(m.Size)+uint64(offset)))
		}
		return ids, offsets, nil
	}
	stored, err := m.storedAt(ctx, shard, offsets)
	if err != nil {
		return nil, nil, err
	}
	for i, s := range stored {
		if s == "" {
			continue
		}
		id, ok := decodeID[ID](s)
		if !ok {
			return nil, nil, errs.Errorf(errs.ErrLayout, "the stored id %.40q does not fit the type %T", s, id)
		}
		ids, kept = append(ids, id), append(kept, offsets[i])
	}
	return ids, kept, nil
}

package idmap

import (
	"cmp"
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/internal/conn"
)

const (
	// idsPerAllot takes about 2 ms where each id is new and has a bucket to itself.
	idsPerAllot = 400
	// listedPerLookUp is how many ids of the list can be read in the time that one takes to look up in its bucket.
	listedPerLookUp = 10
	// idsPerTrip is how much of the list one round trip brings.
	idsPerTrip = 8 * idsPerRange
)

// Allot returns the offsets of some mapped ids of one shard, as Redis holds them, and
// gives one to those that have none. The shard must have its marker.
//
// A failover can take offsets back. So a script that uses them must first see that
// ListKey still has the id of each of checks at its offset, or has it erased.
func (s *Shards) Allot(ctx context.Context, shard int, stored []string) (offsets []uint32, checks []Place, err error) {
	a := allotment{shards: s, shard: shard, numbers: make(map[string]uint32, min(len(stored), usersPerShard))}
	offsets = make([]uint32, len(stored))
	for i, id := range stored {
		number, seen := a.numbers[id]
		if !seen {
			number = uint32(len(a.places))
			a.numbers[id] = number
			a.places = append(a.places, Place{Shard: shard, Offset: StatusUnknown, Stored: id})
		}
		offsets[i] = number
	}
	if err := a.searchList(ctx); err != nil {
		return nil, nil, err
	}
	if err := a.askBuckets(ctx); err != nil {
		return nil, nil, err
	}
	for i, number := range offsets {
		offsets[i] = uint32(a.places[number].Offset)
	}
	return offsets, a.checks, nil
}

// allotment is the search for the offsets of distinct ids of one shard.
type allotment struct {
	shards  *Shards
	shard   int
	places  []Place
	numbers map[string]uint32 // From an id to its index in places.
	checks  []Place           // The highest offset that each command found.
}

// searchList reads the shard's whole list of ids, if enough of it is wanted. That makes a
// load of known users three times as fast as asking the buckets alone.
func (a *allotment) searchList(ctx context.Context) error {
	if len(a.places) < idsPerAllot {
		return nil
	}
	var b conn.Batch
	width := a.shards.WidthWith(&b, a.shard)
	if err := a.shards.client.Do(ctx, &b); err != nil {
		return err
	}
	if width() > listedPerLookUp*len(a.places) {
		return nil
	}
	for first := 0; first < width(); first += idsPerTrip {
		if err := a.searchPart(ctx, first, min(first+idsPerTrip, width())); err != nil {
			return err
		}
	}
	return nil
}

// searchPart reads the list from the offset first up to end.
func (a *allotment) searchPart(ctx context.Context, first, end int) error {
	offsets := make([]int, end-first)
	for i := range offsets {
		offsets[i] = first + i
	}
	stored, err := a.shards.storedAt(ctx, a.shard, offsets)
	if err != nil {
		return err
	}
	for ids := range slices.Chunk(stored, idsPerRange) { // Each chunk came from one command.
		var highest *Place
		for i, id := range ids {
			if number, wanted := a.numbers[id]; wanted {
				highest = &a.places[number]
				highest.Offset = first + i
			}
		}
		if highest != nil {
			a.checks = append(a.checks, *highest)
		}
		first += len(ids)
	}
	return nil
}

// askBuckets finds or allots the offsets that are still unknown.
func (a *allotment) askBuckets(ctx context.Context) error {
	var unknown []*Place
	for i := range a.places {
		if p := &a.places[i]; p.Offset == StatusUnknown {
			p.bucket = a.shards.bucketOf(xxhash.Sum64String(p.Stored))
			unknown = append(unknown, p)
		}
	}
	slices.SortStableFunc(unknown, func(p, q *Place) int { return cmp.Compare(p.bucket, q.bucket) })
	for chunk := range slices.Chunk(unknown, idsPerAllot) {
		if err := a.runAllot(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// runAllot runs the script once, for places that are sorted by bucket.
func (a *allotment) runAllot(ctx context.Context, places []*Place) error {
	list := a.shards.ListKey(a.shard)
	keys, args := []string{list, a.shards.Markers.Key(a.shard)}, make([]any, 0, 2*len(places))
	for rest := places; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].bucket == rest[0].bucket {
			n++
		}
		keys, args = append(keys, bucketKey(list, rest[0].bucket)), append(args, n)
		for _, p := range rest[:n] {
			args = append(args, p.Stored)
		}
		rest = rest[n:]
	}
	var b conn.Batch
	cmd := b.Run(allotScript, keys, args...)
	b.AddWork(len(places))
	if err := a.shards.client.Do(ctx, &b); err != nil {
		return err
	}
	offsets, err := cmd.Int64Slice()
	if err != nil || len(offsets) != len(places) {
		return a.shards.Markers.Lost(a.shard)
	}
	for i, p := range places {
		p.Offset = int(offsets[i])
	}
	a.checks = append(a.checks, *places[slices.Index(offsets, slices.Max(offsets))])
	return nil
}

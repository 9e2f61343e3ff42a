package nearby

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// A split index is many plain ones, the parts, each with some of the areas. No
// script can span two of them, so each id also has a home, chosen by its hash.
// The home judges the id's writes, and gives each winner a higher version:
//
//	[version, 7 bytes] [record] [code, 7 bytes] [shard, 2 bytes]
//
// A part stores the version and the record, and takes a copy only if it has no
// later version, so it follows the home's order. A write has up to four steps:
//
//	decide   at the home, which lists the shard that the item leaves
//	copy     into the new part
//	remove   from the listed parts, with a tombstone that stops slower writers
//	settle   at the home, which clears the list
//
// A move within a shard ends after the copy. Every writer, even one whose write
// has lost, carries out the home's newest version, and so finishes the work of any
// that died. The copy comes before the removal so that the item is always somewhere.
const (
	shardSize = 2
	placeSize = stampSize + shardSize
)

// version is what a home knows about an id.
type version struct {
	record    string // the version and the item's record, or only the version of a removal
	code      geohash.Code
	isRemoval bool
	oldShards string // those that may hold an older version
}

func encodeHomePlace(c geohash.Code, shard int) string {
	return encodeStamp(int64(c)) + string(binary.BigEndian.AppendUint16(nil, uint16(shard)))
}

func decodeVersion(value, oldShards string) version {
	if len(value) < 2*stampSize+placeSize {
		return version{record: value, isRemoval: true, oldShards: oldShards}
	}
	end := len(value) - placeSize
	return version{record: value[:end], code: geohash.Code(readStamp(value[end:])), oldShards: oldShards}
}

// versionSize returns how many bytes come before an item's own record in a part.
func (x *Index) versionSize() int {
	if x.isSplit() {
		return stampSize
	}
	return 0
}

// ownRecord returns an item's record without the version that a split index puts before it.
func (x *Index) ownRecord(stored string) string { return stored[min(x.versionSize(), len(stored)):] }

// updateParts makes the parts agree with what the homes have answered to the operations.
func (x *Index) updateParts(ctx context.Context, decided []*operation) error {
	var copies, removals, settled []*operation
	for _, op := range decided {
		newest := op.result.newest
		var target *part
		if !newest.isRemoval {
			target = x.partAt(newest.code)
			args := []string{target.encodePlace(newest.code), newest.record}
			copies = append(copies, &operation{part: target, id: op.id, args: args, tags: tagsOf(op.result.item.record)})
		}
		number := newest.record[:stampSize]
		for shard := range slices.Chunk([]byte(newest.oldShards), shardSize) {
			old := int(binary.BigEndian.Uint16(shard))
			if old < len(x.parts) && x.parts[old] != target {
				removals = append(removals, &operation{part: x.parts[old], id: op.id, args: []string{"", number}})
			}
		}
		if newest.oldShards != "" {
			settled = append(settled, &operation{part: op.part, id: op.id, args: []string{number}})
		}
	}
	if err := x.send(ctx, copyVersion, copies...); err != nil {
		return err
	}
	if err := x.send(ctx, copyVersion, removals...); err != nil {
		return err
	}
	return x.send(ctx, settle, settled...)
}

// unfinishedMoves returns the newest version of those items that may be in more than one part.
func (x *Index) unfinishedMoves(ctx context.Context, ids []string) (map[string]version, error) {
	ops := x.operationsOn(ids)
	if err := x.send(ctx, get, ops...); err != nil {
		return nil, err
	}
	versions := map[string]version{}
	for _, op := range ops {
		if op.result.newest.oldShards != "" {
			versions[op.id] = op.result.newest
		}
	}
	return versions, nil
}

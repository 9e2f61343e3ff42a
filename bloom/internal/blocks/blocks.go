// Package blocks is the arithmetic of a blocked Bloom filter: where an item's
// bits lie, and how large a filter must be for an error rate.
//
// A layer of a filter is a run of blocks, cut into shards. All bits of an item
// lie in one block, so one short read answers a look-up.
//
//	shard   [block][block] … [block][owner: 8 bytes]
//	block   [live][superseded][bit 2][bit 3] …         bit 0 is 0x80 of byte 0
//
// The live flag is set when the shard is allocated and by nothing else, so a key
// that an add made anew after an eviction lacks it. The superseded flag says that
// another layer is taking over, and owner says which. Each flag is the same
// throughout a shard.
package blocks

import (
	"math/bits"
	"slices"
)

// The flags in a block's first byte, and the length of a shard's owner.
const (
	Live       = 0x80
	Superseded = 0x40
	OwnerBytes = 8
)

// The limits of a shape.
const (
	MaxBytes      = 16 << 30
	MaxShardBytes = 512 << 10

	minShardBytes = 32 << 10
	minBlockBytes = 64
	maxBlockBytes = 512
	maxShards     = 1 << 16
	maxHashes     = 40
)

const flagBits = 2

// Shape says where an item's bits lie. It is stored, so the sizing rule may change.
type Shape struct {
	Blocks     int // in all
	PerShard   int // blocks in a shard; the last may have fewer
	BlockBytes int
	Hashes     int // bits that an item sets
}

// Valid reports whether s is within the limits.
func (s Shape) Valid() bool {
	return s.BlockBytes >= minBlockBytes && s.BlockBytes <= maxBlockBytes &&
		s.Hashes >= 1 && s.Hashes <= maxHashes &&
		s.Blocks >= 1 && int64(s.Blocks) <= MaxBytes/int64(s.BlockBytes) &&
		s.PerShard >= 1 && s.PerShard <= MaxShardBytes/s.BlockBytes && s.Shards() <= maxShards
}

// Shards returns the number of shards.
func (s Shape) Shards() int { return (s.Blocks + s.PerShard - 1) / s.PerShard }

// Bytes returns the length of all blocks.
func (s Shape) Bytes() int64 { return int64(s.Blocks) * int64(s.BlockBytes) }

// ShardBytes returns the length of a shard without its owner.
func (s Shape) ShardBytes(shard int) int {
	return min(s.PerShard, s.Blocks-shard*s.PerShard) * s.BlockBytes
}

// ItemBits returns how many bits of a block are not flags.
func (s Shape) ItemBits() int { return s.BlockBytes*8 - flagBits }

// Block returns the number of an item's block, counted through all shards.
func (s Shape) Block(hash uint64) int {
	block, _ := bits.Mul64(hash, uint64(s.Blocks))
	return int(block)
}

// Locate returns the shard of an item, and the offset in bytes of its block there.
func (s Shape) Locate(hash uint64) (shard, offset int) {
	block := s.Block(hash)
	shard = int(uint32(block) / uint32(s.PerShard))
	return shard, (block - shard*s.PerShard) * s.BlockBytes
}

// BlockIn returns an item's block, given the blocks of its shard. A nil shard has nil blocks.
func (s Shape) BlockIn(shard []byte, hash uint64) []byte {
	if shard == nil {
		return nil
	}
	_, offset := s.Locate(hash)
	return shard[offset:][:s.BlockBytes]
}

// NextBit steps x, which starts as the item's hash, and returns the next of the
// item's bits within its block. Double hashing would be cheaper, but a block has
// so few progressions that items would share them, and low rates would be missed.
func (s Shape) NextBit(x *uint64) int {
	*x = *x*0xD1342543DE82EF95 + 1
	return flagBits + int((*x>>32)*uint64(s.ItemBits())>>32)
}

// Set sets an item's bits in its block.
func (s Shape) Set(block []byte, hash uint64) {
	for range s.Hashes {
		bit := s.NextBit(&hash)
		block[bit>>3] |= 0x80 >> (bit & 7)
	}
}

// Holds reports whether all of an item's bits are set in its block.
func (s Shape) Holds(block []byte, hash uint64) bool {
	all := byte(0x80)
	for range s.Hashes { // An early exit would be a branch that cannot be predicted.
		bit := s.NextBit(&hash)
		all &= block[bit>>3] << (bit & 7)
	}
	return all != 0
}

// SetFlags gives every block of data just these flags.
func (s Shape) SetFlags(data []byte, flags byte) {
	for i := 0; i < len(data); i += s.BlockBytes {
		data[i] = data[i]&^(Live|Superseded) | flags
	}
}

// Group is the items of a batch that fall in one shard.
type Group struct {
	Shard     int
	Hashes    []uint64
	Positions []int32 // where each of them stands in the batch
}

// ByShard sorts a batch into groups, none of them empty.
func (s Shape) ByShard(hashes []uint64) []Group {
	// Hashes are even, so a little room over the mean nearly always suffices.
	mean := int(int64(len(hashes)) * int64(s.ShardBytes(0)) / s.Bytes())
	room := mean + mean/16
	groups := make([]Group, s.Shards())
	for shard := range groups {
		groups[shard] = Group{Shard: shard, Hashes: make([]uint64, 0, room), Positions: make([]int32, 0, room)}
	}
	for position, hash := range hashes {
		shard, _ := s.Locate(hash)
		g := &groups[shard]
		g.Hashes, g.Positions = append(g.Hashes, hash), append(g.Positions, int32(position))
	}
	return slices.DeleteFunc(groups, func(g Group) bool { return len(g.Hashes) == 0 })
}

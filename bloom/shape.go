package bloom

import (
	"math"
	"math/bits"

	"github.com/tallybit/tallybit/redisx"
)

// A generation is a run of blocks, cut into shards. All bits of an item lie in
// one block, so one GETRANGE answers a look-up.
//
//	shard   [block][block] … [block][owner: 8 bytes]
//	block   [live][superseded][bit 2][bit 3] …         bit 0 is 0x80 of byte 0
//
// live is set when the shard is made and by nothing else, so a key that an add
// made anew after an eviction lacks it. superseded says that a successor is
// being built, and owner says by whom. Each flag is the same throughout a shard.
const (
	liveBit       = 0x80
	supersededBit = 0x40
	flagBits      = 2
	ownerBytes    = 8
)

const (
	minBlockBytes, maxBlockBytes = 64, 512
	minShardBytes, maxShardBytes = 32 << 10, 512 << 10
	maxShards                    = 1 << 16
	maxHashes                    = 40
	// With manyShards, each node of a Cluster gets a nearly equal share. A single
	// server is better off with fewShards: more concurrent adds share a command.
	manyShards, fewShards = 31, 12
	// Filters are sized for this share of the asked rate, to cover what errorRate leaves out.
	margin = 0.96
)

// shape says where an item's bits lie. It is stored, so the sizing rule may change.
type shape struct {
	blocks     int // in all
	perShard   int // blocks; the last shard may have fewer
	blockBytes int
	hashes     int // bits an item
}

func (s shape) valid() bool {
	return s.blockBytes >= minBlockBytes && s.blockBytes <= maxBlockBytes &&
		s.hashes >= 1 && s.hashes <= maxHashes &&
		s.blocks >= 1 && int64(s.blocks) <= MaxBytes/int64(s.blockBytes) &&
		s.perShard >= 1 && s.perShard <= maxShardBytes/s.blockBytes && s.shards() <= maxShards
}

func (s shape) shards() int  { return (s.blocks + s.perShard - 1) / s.perShard }
func (s shape) bytes() int64 { return int64(s.blocks) * int64(s.blockBytes) }

// itemBits returns how many bits of a block are for items.
func (s shape) itemBits() int { return s.blockBytes*8 - flagBits }

// shardBytes returns the length of a shard without its owner.
func (s shape) shardBytes(shard int) int {
	return min(s.perShard, s.blocks-shard*s.perShard) * s.blockBytes
}

// locate returns the shard of an item, and the offset in bytes of its block.
func (s shape) locate(hash uint64) (shard, offset int) {
	block, _ := bits.Mul64(hash, uint64(s.blocks))
	shard = int(uint32(block) / uint32(s.perShard))
	return shard, (int(block) - shard*s.perShard) * s.blockBytes
}

// nextBit steps x, which starts as the item's hash, and returns the next of the
// item's bits within its block. Double hashing would be cheaper, but a block has
// so few progressions that items would share them, and low rates would be missed.
func (s shape) nextBit(x *uint64) int {
	*x = *x*0xD1342543DE82EF95 + 1
	return flagBits + int((*x>>32)*uint64(s.itemBits())>>32)
}

func (s shape) set(block []byte, hash uint64) {
	for range s.hashes {
		bit := s.nextBit(&hash)
		block[bit>>3] |= 0x80 >> (bit & 7)
	}
}

func (s shape) holds(block []byte, hash uint64) bool {
	all := byte(0x80)
	for range s.hashes { // An early exit would be a branch that cannot be predicted.
		bit := s.nextBit(&hash)
		all &= block[bit>>3] << (bit & 7)
	}
	return all != 0
}

// setFlags gives every block of data just these flags.
func (s shape) setFlags(data []byte, flags byte) {
	for i := 0; i < len(data); i += s.blockBytes {
		data[i] = data[i]&^(liveBit|supersededBit) | flags
	}
}

// shapeFor returns the shape with the smallest blocks, and then the fewest bits
// an item, that holds the rate in little more memory than a classic filter.
// Blocks fill unevenly, which costs the more the lower the rate and the smaller
// the block; and each bit of an item is an operation of an add. The shards are as
// large as they can be while there are at least so many.
func shapeFor(size Size, shards int) (shape, error) {
	n := float64(size.Capacity)
	// The last term is the chance that an item has the very hash of another.
	rate := margin*min(size.ErrorRate, 0.5) - n/(1<<64)
	budget := 1.075
	if size.Capacity < 1_000_000 {
		budget = 1.055 // Redis's own overhead counts for more.
	}
	s, load := cheapest(max(rate, MinErrorRate/10), budget) // Only a filter far past MaxBytes goes below that.
	for step := load / 32; step > load/4096; step /= 2 {
		for s.errorRate(load+step) <= rate {
			load += step
		}
	}
	// A small filter's rate varies with the luck of its items.
	blocks := math.Ceil((n + 2*math.Sqrt(n)) / load)
	if bytes := blocks * float64(s.blockBytes); bytes > MaxBytes {
		return shape{}, redisx.Errorf(redisx.ErrInvalid, "capacity %d at error rate %v needs %.1f GiB, and the limit is %d GiB; split the items over several filters",
			size.Capacity, size.ErrorRate, bytes/(1<<30), MaxBytes>>30)
	}
	s.blocks = int(blocks)
	shardBytes := minShardBytes
	for int64(2*shardBytes*shards) <= s.bytes() && shardBytes < maxShardBytes {
		shardBytes *= 2
	}
	// One block less leaves room for the owner and Redis's header within the allocator's size class.
	s.perShard = shardBytes/s.blockBytes - 1
	return s, nil
}

// cheapest picks the block size and the bits an item, with a load that they can
// bear. It exceeds budget, a multiple of the classic size, only if it must.
func cheapest(rate, budget float64) (s shape, load float64) {
	classic := -math.Log(rate/margin) / (math.Ln2 * math.Ln2)
	for bitsEach := budget * classic; ; bitsEach *= 1.01 {
		for s.blockBytes = minBlockBytes; s.blockBytes <= maxBlockBytes; s.blockBytes *= 2 {
			load = float64(s.blockBytes*8) / bitsEach
			for s.hashes = 1; s.hashes <= min(maxHashes, int(classic)); s.hashes++ {
				if s.errorRate(load) <= rate {
					return s, load
				}
			}
		}
	}
}

// errorRate returns the chance of a false positive at a mean of load items a
// block: the classic formula, averaged over the Poisson law of a block's items.
func (s shape) errorRate(load float64) float64 {
	if load == 0 {
		return 0
	}
	var rate float64
	missed, spread := s.missed(), 10*math.Sqrt(load)+10
	for items := max(0, math.Floor(load-spread)); items < load+spread; items++ {
		logFactorial, _ := math.Lgamma(items + 1)
		chance := math.Exp(items*math.Log(load) - load - logFactorial)
		rate += chance * math.Pow(1-math.Pow(missed, items), float64(s.hashes))
	}
	return min(rate, 1)
}

// missed returns the chance that an item leaves a given bit of its block alone.
func (s shape) missed() float64 { return math.Pow(1-1/float64(s.itemBits()), float64(s.hashes)) }

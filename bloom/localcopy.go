package bloom

import (
	"sync"
	"sync/atomic"
	"time"
)

// trustFor is how long the copy answers for a shard after Redis last showed that
// the shard is there. Then one look-up goes to Redis again, and notices a loss.
const trustFor = time.Second

// localCopy keeps blocks of one layer that look-ups have read. A layer's bits are
// only ever set, so a copy that holds an item is right for as long as the layer is
// part of the filter. A copy that lacks the item proves nothing.
//
// Block n has slot n modulo the number of slots, and takes it from any other block.
type localCopy struct {
	layer    *layer
	data     []byte
	occupant []int32        // for each slot, its block's number plus one
	seenAt   []atomic.Int64 // for each shard, a sinceStart
	locks    [256]sync.Mutex
}

var processStart = time.Now()

// sinceStart is the monotonic clock as a number, which is never less than trustFor.
func sinceStart() time.Duration { return trustFor + time.Since(processStart) }

// resetCopies gives each layer an empty copy. They share the budget by their sizes.
func resetCopies(layers []*layer, budget int64) {
	const occupantBytes = 4
	var whole int64
	for _, l := range layers {
		whole += l.Bytes() + occupantBytes*int64(l.Blocks)
	}
	share := min(1, float64(budget)/float64(whole))
	for _, l := range layers {
		slots := int(share * float64(l.Blocks))
		if slots == 0 {
			l.local.Store(nil)
			continue
		}
		l.local.Store(&localCopy{
			layer:    l,
			data:     make([]byte, slots*l.BlockBytes),
			occupant: make([]int32, slots),
			seenAt:   make([]atomic.Int64, l.Shards()),
		})
	}
}

// keep stores the block of an item, as Redis has just returned it.
func (c *localCopy) keep(hash uint64, block []byte) {
	number := c.layer.Block(hash)
	slot := number % len(c.occupant)
	lock := &c.locks[slot%len(c.locks)]
	lock.Lock()
	c.occupant[slot] = int32(number + 1)
	copy(c.data[slot*len(block):], block)
	lock.Unlock()
	c.seenAt[number/c.layer.PerShard].Store(int64(sinceStart()))
}

// heldLocally reports whether the layer has a copy that holds the item and may be trusted.
func (l *layer) heldLocally(hash uint64, now time.Duration) bool {
	c, number := l.local.Load(), l.Block(hash)
	if c == nil || now-time.Duration(c.seenAt[number/l.PerShard].Load()) >= trustFor {
		return false
	}
	slot := number % len(c.occupant)
	lock := &c.locks[slot%len(c.locks)]
	lock.Lock()
	defer lock.Unlock()
	return c.occupant[slot] == int32(number+1) && l.Holds(c.data[slot*l.BlockBytes:], hash)
}

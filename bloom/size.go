package bloom

import (
	"math"

	"github.com/tallybit/tallybit/bloom/internal/blocks"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// Each new layer makes the filter's capacity this many times as large.
	growthFactor = 3
	// The first added layer gets this share of the filter's error rate, and each later one
	// rateRatio times the one before. All added layers together stay below 0.63 of the rate.
	addedRateShare = 0.25
	rateRatio      = 0.6
	// minCapacity is the least capacity of a layer. Concurrent adds would overrun a
	// smaller one before anybody could see that it is full.
	minCapacity = 512
	// With manyShards, each node of a Cluster gets a nearly equal share. A single
	// server is better off with fewShards: more concurrent adds share a command.
	manyShards, fewShards = 31, 12
)

// firstLayer returns a new layer, not yet allocated, for an empty filter.
func (f *Filter) firstLayer(cfg Config) (*layer, error) {
	capacity := atLeastMinCapacity(cfg.Capacity)
	s := f.shapeFor(cfg, capacity, cfg.ErrorRate)
	if s.Bytes() > f.maxBytes {
		return nil, redisx.Errorf(redisx.ErrInvalid, "capacity %d at error rate %v needs %d bytes, and MaxBytes is %d (the limit is %d GiB); split the items over several filters",
			cfg.Capacity, cfg.ErrorRate, s.Bytes(), f.maxBytes, MaxBytes>>30)
	}
	if cfg.Window != 0 && cfg.Window < timeToAllocate(s.Bytes()) { // Each layer could be out of date before it is ready.
		return nil, redisx.Errorf(redisx.ErrInvalid, "window %v is too short to allocate %d MiB in each; make it at least %v, or lower the capacity",
			cfg.Window, s.Bytes()>>20, timeToAllocate(s.Bytes()))
	}
	return newLayer(f.space, s, capacity), nil
}

// addedLayer returns a new layer, not yet allocated, to go on top of layers that are full.
// Close to MaxBytes it is smaller than usual.
func (f *Filter) addedLayer(cfg Config, layers []*layer) (*layer, error) {
	rate := cfg.ErrorRate * addedRateShare * math.Pow(rateRatio, float64(len(layers)-1))
	total := atLeastMinCapacity(totalCapacity(layers))
	for capacity := min((growthFactor-1)*total, MaxCapacity); capacity >= max(total/16, minCapacity); capacity /= 2 {
		s := f.shapeFor(cfg, capacity, rate)
		if totalBytes(layers)+s.Bytes() <= f.maxBytes {
			return newLayer(f.space, s, capacity), nil
		}
	}
	return nil, redisx.Errorf(ErrFull, "the filter is full: it takes %d bytes for about %d items, and cannot grow within MaxBytes, %d; raise that, or rebuild the filter with fewer items or a higher error rate",
		totalBytes(layers), totalCapacity(layers), f.maxBytes)
}

// atLeastMinCapacity returns the capacity that a tiny filter would have after it had grown a few times.
func atLeastMinCapacity(capacity int64) int64 {
	for capacity < minCapacity {
		capacity *= growthFactor
	}
	return capacity
}

func (f *Filter) shapeFor(cfg Config, capacity int64, rate float64) blocks.Shape {
	if cfg.Window != 0 {
		rate /= 2 // A look-up asks two windows.
	}
	if f.hasBitfield && !f.client.Slotted() { // miniredis copies a shard for each bit that it sets.
		return blocks.For(capacity, rate, fewShards)
	}
	return blocks.For(capacity, rate, manyShards)
}

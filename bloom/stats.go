package bloom

import (
	"context"
	"math"
)

// Stats describes a filter as it is now.
type Stats struct {
	// Config holds the stored settings. Growth does not change them.
	Config Config
	// Layers is 1 until the filter grows. Bytes is the size of all layers, and Shards the
	// keys that they are cut into. All three include a rotating filter's last window.
	Layers int
	Bytes  int64
	Shards int
	// Fill is the share of the newest layer's bits that are set: a little under half when it is full.
	Fill float64
	// Items estimates the number of distinct items, in the present window if the filter rotates.
	Items int64
	// ErrorRate is the present chance that an absent item gets "maybe".
	ErrorRate float64
	// Built says that a Rebuild, an Import or MarkBuilt has finished, and Rebuilding
	// that a Rebuild or Import is under way or was killed.
	Built, Rebuilding bool
}

// Stats counts the bits of every shard, so it also finds any that is lost.
func (f *Filter) Stats(ctx context.Context) (_ Stats, err error) {
	ctx, call := f.client.Begin(ctx, "bloom.Stats", f.name)
	defer call.End(&err)
	return f.stats(ctx)
}

func (f *Filter) stats(ctx context.Context) (stats Stats, err error) {
	if _, err := f.readLayout(ctx, toRead); err != nil {
		return Stats{}, err
	}
	st, err := f.readCurrent(ctx, func(st *state) (found result, err error) {
		stats, found, err = f.measureAll(ctx, st)
		return found, err
	})
	if err != nil {
		return Stats{}, err
	}
	stats.Config, stats.Built, stats.Rebuilding = st.config, st.built, st.rebuilding()
	return stats, nil
}

func (f *Filter) measureAll(ctx context.Context, st *state) (stats Stats, found result, err error) {
	for i, l := range st.layers.all {
		u, err := f.measure(ctx, l, len(l.keys))
		if err != nil {
			return Stats{}, 0, err
		}
		found |= st.layers.resultForSet(i, u.found)
		stats.Layers++
		stats.Bytes += l.Bytes()
		stats.Shards += len(l.keys)
		stats.Fill = u.fill // The newest layer comes last.
		if st.layers.resultForSet(i, held).has(st.remembered()) {
			stats.ErrorRate += l.ErrorRate(l.Load(u.fill)) * (1 - stats.ErrorRate)
		}
		if i >= st.layers.previous && st.windowsBehind(0) <= 0 {
			stats.Items += int64(math.Round(u.items))
		}
	}
	return stats, found, nil
}

// usage is how full a layer is.
type usage struct {
	fill  float64 // the share of bits that are set
	items float64 // the number of items that this implies
	found result
}

// measure counts the bits in a layer's first n shards, as far as they are not lost.
func (f *Filter) measure(ctx context.Context, l *layer, n int) (usage, error) {
	var (
		u        usage
		set, all int64
	)
	pipe := f.newShardPipe(ctx)
	for shard, key := range l.keys[:n] {
		cmd := pipe.Batch().Run(countShardScript, []string{key})
		pipe.Batch().ExpectBytes(l.ShardBytes(shard))
		pipe.Then(func() error {
			reply, err := cmd.Int64Slice()
			if err != nil {
				return err
			}
			flags, bitsSet := flagsResult(reply[0]), reply[1]
			u.found |= flags
			if flags.has(lost) {
				return nil
			}
			shardBlocks := int64(l.ShardBytes(shard) / l.BlockBytes)
			set += bitsSet - shardBlocks // The live flags are no items.
			if flags.has(superseded) {
				set -= shardBlocks
			}
			all += shardBlocks * int64(l.ItemBits())
			return nil
		})
	}
	err := pipe.Flush()
	if all > 0 {
		u.fill = float64(set) / float64(all)
		u.items = l.Load(u.fill) * float64(l.Blocks)
	}
	return u, err
}

package bloom

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

const (
	maxFlights   = 4
	bytesAFlight = 512 << 10
)

// inFlights cuts 0 to n into runs of step, and calls fly for a few at a time,
// until one fails. The error says so if another flight's write is in doubt.
func inFlights(ctx context.Context, n, step int, fly func(first, end int) error) error {
	if n <= step {
		return fly(0, n)
	}
	var (
		wg     sync.WaitGroup
		taken  atomic.Int64
		failed atomic.Bool
		errs   [maxFlights]error
	)
	for i := range errs {
		wg.Go(func() {
			for !failed.Load() {
				first := int(taken.Add(int64(step))) - step
				if first >= n {
					return
				}
				if errs[i] = cmp.Or(ctx.Err(), fly(first, min(first+step, n))); errs[i] != nil {
					failed.Store(true)
				}
			}
		})
	}
	wg.Wait()
	return cmp.Or(errs[:]...)
}

// eachShard lets plan add commands for each of g's shards, and sends them in
// bounded batches. What plan returns, unless nil, runs when they have succeeded.
// Both run on several goroutines.
func (f *Filter) eachShard(ctx context.Context, g *generation, plan func(b *redisx.Batch, shard int) func()) error {
	return inFlights(ctx, len(g.keys), bytesAFlight/g.shardBytes(0), func(first, end int) error {
		var (
			b     redisx.Batch
			after []func()
		)
		for shard := first; shard < end; shard++ {
			if done := plan(&b, shard); done != nil {
				after = append(after, done)
			}
		}
		if err := f.client.Bulk(ctx, &b); err != nil {
			return err
		}
		for _, done := range after {
			done()
		}
		return nil
	})
}

// byShard returns, for each shard, the positions in hashes of its items.
func (g *generation) byShard(hashes []uint64) [][]int32 {
	counts := make([]int, len(g.keys))
	for _, hash := range hashes {
		shard, _ := g.locate(hash)
		counts[shard]++
	}
	groups, room := make([][]int32, len(counts)), make([]int32, len(hashes))
	for shard, n := range counts {
		groups[shard], room = room[:0:n], room[n:]
	}
	for i, hash := range hashes {
		shard, _ := g.locate(hash)
		groups[shard] = append(groups[shard], int32(i))
	}
	return groups
}

// planFetch adds a read of a shard to b. Its result returns the blocks, or nil if the shard is lost.
func (g *generation) planFetch(b *redisx.Batch, shard int) func() []byte {
	cmd := redis.NewStringCmd(context.Background(), "get", g.keys[shard])
	b.Add(redisx.Read, g.keys[shard], cmd)
	return func() []byte {
		data, err := cmd.Bytes()
		if errors.Is(err, redis.Nil) || len(data) != g.shardBytes(shard)+ownerBytes || data[0]&liveBit == 0 {
			return nil
		}
		return data[:g.shardBytes(shard)]
	}
}

// readShards looks the items up in copies of their shards.
func (f *Filter) readShards(ctx context.Context, g *generation, hashes []uint64, found []marks) error {
	groups := g.byShard(hashes)
	return f.eachShard(ctx, g, func(b *redisx.Batch, shard int) func() {
		if len(groups[shard]) == 0 {
			return nil
		}
		fetched := g.planFetch(b, shard)
		return func() {
			data := fetched()
			for _, i := range groups[shard] {
				if found[i] = lost; data != nil {
					_, offset := g.locate(hashes[i])
					found[i] = g.judge(data[offset:offset+g.blockBytes], hashes[i])
				}
			}
		}
	})
}

// mergeShards sets the items' bits in blank shards here, and ORs those into the stored ones.
func (f *Filter) mergeShards(ctx context.Context, g *generation, hashes []uint64) (marks, error) {
	groups, found := g.byShard(hashes), make([]marks, len(g.keys))
	err := f.eachShard(ctx, g, func(b *redisx.Batch, shard int) func() {
		if len(groups[shard]) == 0 {
			return nil
		}
		data := make([]byte, g.shardBytes(shard))
		for _, i := range groups[shard] {
			_, offset := g.locate(hashes[i])
			g.set(data[offset:], hashes[i])
		}
		merged := g.planMerge(b, shard, data)
		return func() { found[shard] = merged() }
	})
	return union(found), err
}

// planMerge adds to b the OR of data, which has no flags, into a shard.
func (g *generation) planMerge(b *redisx.Batch, shard int, data []byte) func() marks {
	cmd := b.Run(mergeShard, g.withScratch(shard), data)
	return func() marks {
		flags, _ := cmd.Int64() // The batch succeeded.
		return flagMarks(flags)
	}
}

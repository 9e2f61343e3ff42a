package bloom

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/bloom/internal/blocks"
	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
)

// An item's own command costs about as much as moving this many bytes of a whole shard. A batch
// moves whole shards where that is cheaper, which for 2M items is more than 30 times as fast.
const (
	bytesPerRead  = 512
	bytesPerWrite = 768
)

// newShardPipe returns a pipe whose round trips carry about 2 MB of shards.
func (f *Filter) newShardPipe(ctx context.Context) *bulk.Pipe {
	return bulk.NewPipe(ctx, f.client, bulk.DefaultWeight/2)
}

// eachShard lets visit send commands for each of n shards, which have about the given
// size. Small shards share a round trip. visit runs on several goroutines.
func (f *Filter) eachShard(ctx context.Context, n, shardBytes int, visit func(pipe *bulk.Pipe, i int)) error {
	return inParallel(n, blocks.MaxShardBytes/shardBytes, func(first, end int) error {
		pipe := f.newShardPipe(ctx)
		for i := first; i < end; i++ {
			visit(pipe, i)
		}
		return pipe.Flush()
	})
}

// fetchShard calls then with a shard's blocks, which it must not change, or with nil if the shard is lost.
func (l *layer) fetchShard(pipe *bulk.Pipe, policy conn.Policy, shard int, then func(data []byte) error) {
	size := l.ShardBytes(shard)
	cmd := redis.NewStringCmd(context.Background(), "get", l.keys[shard])
	pipe.Batch().Add(policy, l.keys[shard], cmd)
	pipe.Batch().ExpectBytes(size)
	pipe.Then(func() error {
		data, _ := cmd.Bytes() // The only error left is that of a missing key.
		if len(data) != size+blocks.OwnerBytes || data[0]&blocks.Live == 0 {
			return then(nil)
		}
		return then(data[:size])
	})
}

// readShards looks the items up in copies of their shards, and returns each one's result.
func (f *Filter) readShards(ctx context.Context, layers *layerSet, policy conn.Policy, hashes []uint64) ([]result, error) {
	type shardRead struct {
		layer   int
		group   blocks.Group
		results []result
	}
	var reads []shardRead
	for i, l := range layers.all {
		for _, group := range l.ByShard(hashes) {
			reads = append(reads, shardRead{layer: i, group: group, results: make([]result, len(group.Hashes))})
		}
	}
	err := f.eachShard(ctx, len(reads), layers.current.ShardBytes(0), func(pipe *bulk.Pipe, i int) {
		r, l := reads[i], layers.all[reads[i].layer]
		l.fetchShard(pipe, policy, r.group.Shard, func(data []byte) error {
			for n, hash := range r.group.Hashes {
				r.results[n] = layers.resultForSet(r.layer, l.lookUpInBlock(l.BlockIn(data, hash), hash))
			}
			return nil
		})
	})
	found := make([]result, len(hashes))
	for _, r := range reads {
		for n, position := range r.group.Positions {
			found[position] |= r.results[n]
		}
	}
	return found, err
}

// mergeShards sets the items' bits in blank shards here, and ORs those into the stored ones.
func (f *Filter) mergeShards(ctx context.Context, l *layer, hashes []uint64) (result, error) {
	groups := l.ByShard(hashes)
	found := make([]result, len(groups))
	err := f.eachShard(ctx, len(groups), l.ShardBytes(0), func(pipe *bulk.Pipe, i int) {
		data := make([]byte, l.ShardBytes(groups[i].Shard))
		for _, hash := range groups[i].Hashes {
			l.Set(l.BlockIn(data, hash), hash)
		}
		mergeScript.Add(pipe, l.merge(groups[i].Shard, data), func(flags int64) error {
			found[i] = flagsResult(flags)
			return nil
		})
	})
	return union(found) | notHeld, err
}

// merge returns the input of mergeScript for blocks that have no flags.
func (l *layer) merge(shard int, data []byte) bulk.Merge {
	return bulk.Merge{Keys: []string{l.keys[shard]}, Bitmaps: [][]byte{data}}
}

// deleteStrayKeys deletes the keys that BITFIELD made where shards were missing.
// They have no TTL, and take memory. They mislead nobody, so a failure is no error.
func (f *Filter) deleteStrayKeys(ctx context.Context, l *layer, hashes []uint64) {
	var b conn.Batch
	for _, group := range l.ByShard(hashes) {
		b.Run(discardShardScript, []string{l.keys[group.Shard]})
	}
	f.cleanUp(ctx, &b)
}

// cleanUp sends b even if ctx has ended. Nobody relies on it, so it reports no error.
func (f *Filter) cleanUp(ctx context.Context, b *conn.Batch) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = f.client.Do(ctx, b)
}

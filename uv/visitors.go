package uv

import (
	"fmt"
	"slices"

	"github.com/tallybit/tallybit/uv/internal/hll"
)

const (
	// maxJoined is the most sketches in one PFCOUNT or PFMERGE, which then takes up to 2 ms.
	maxJoined = 64
	// minMerged is the number of sketches in a slot from which PFMERGE joins them before they travel.
	// Over a link of 1 ms, that makes a count of two busy pages' 30 days twice as fast as GETs alone.
	minMerged = 16
	// usualSketchLen is the guess by which a round trip's replies are kept to a bounded size.
	usualSketchLen = hll.DenseLen / 3
)

// sketchKeys holds the keys of sketches by their shard.
type sketchKeys map[int][]string

// redisCanJoin reports whether PFCOUNT and PFMERGE may be used. Both write: PFCOUNT stores its count in the sketch.
func (c *Counter) redisCanJoin() bool { return c.sketches == hyperLogLogs && c.reportsWrite }

// countVisitors gives a sum the size of the sketches' union. Inside one slot that is a PFCOUNT.
func (r *reader) countVisitors(into *sum, sketches sketchKeys) {
	for shard, keys := range sketches {
		if len(sketches) == 1 && len(keys) <= maxJoined && r.counter.redisCanJoin() {
			r.countInRedis(into, shard, keys)
			return
		}
	}
	r.joinVisitors(into, sketches)
}

func (r *reader) countInRedis(into *sum, shard int, keys []string) {
	args := []any{"pfcount"}
	for _, key := range keys {
		args = append(args, key)
	}
	cmd := r.batchFor(shard).Read(args...)
	r.pipe.Batch().AddWork(len(keys) / 2)
	r.pipe.Then(func() (err error) {
		into.visitors, err = cmd.Int64()
		return err
	})
}

// joinVisitors fetches sketches and joins them to a sum's own, which works across slots.
// Many sketches of one slot are first merged there.
func (r *reader) joinVisitors(into *sum, sketches sketchKeys) {
	for shard, all := range sketches {
		for keys := range slices.Chunk(all, maxJoined) {
			if len(keys) >= minMerged && r.counter.redisCanJoin() {
				r.fetchUnion(into, shard, keys)
				continue
			}
			for _, key := range keys {
				cmd := r.batchFor(shard).Read("get", key)
				r.pipe.Batch().ExpectBytes(usualSketchLen)
				r.pipe.Then(func() error { return joinReply(into, key, cmd.Val()) })
			}
		}
	}
}

func (r *reader) fetchUnion(into *sum, shard int, keys []string) {
	cmd := r.batchFor(shard).Run(unionScript, append([]string{r.counter.scratchKey(shard)}, keys...), hll.DenseLen)
	r.pipe.Batch().AddWork(2 * len(keys))
	r.pipe.Then(func() error {
		replies, err := cmd.Slice()
		for i := 0; i < len(replies) && err == nil; i++ {
			err = joinReply(into, keys[i], replies[i])
		}
		return err
	})
}

// joinReply joins the value of a key, which is nil if there is no such key, to a sum.
func joinReply(into *sum, key string, reply any) error {
	stored, _ := reply.(string)
	if err := into.join(stored); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

package signin

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

const (
	// fetchBytes is about what one round trip brings, of all bitmaps together. More
	// would fall out of the caches, the server's and ours.
	fetchBytes = 2 << 20
	// minRangeWords is the fewest words of a bitmap that are worth a command.
	minRangeWords = 64
	// maxShardsAtOnce bounds a group of shards whose bitmaps are short.
	maxShardsAtOnce = 128
)

// shardsAtOnce returns how many shards the query reads together.
func (q query) shardsAtOnce() int {
	return min(maxShardsAtOnce, max(1, 2*fetchBytes/(max(1, len(q.inputs))*q.core.bitmapBytes())))
}

// A blockVisitor is called after each block of a shard's users has been evaluated, with the
// offset of the block's first bit. It is not called for a block in which no input has users.
type blockVisitor func(e *circuit.Evaluator, shard, firstOffset int) error

// scan evaluates shards in Go and in order, the first of them from the word firstWord on.
// It asks what each key is, and then fetches the bitmaps a range of words at a time. The first
// round trip brings about tripBytes, and later ones grow up to fetchBytes.
func (q query) scan(ctx context.Context, shards []int, firstWord, tripBytes int, visit blockVisitor) error {
	described, err := q.describe(ctx, shards)
	if err != nil {
		return err
	}
	var (
		trip  []wordRange
		bytes int
	)
	for i, contents := range described {
		present, end := 0, 0
		for _, in := range contents {
			if in.words > 0 {
				present, end = present+1, max(end, in.words)
			}
		}
		for from := firstWord; from < end; {
			words := min(end-from, max(minRangeWords, tripBytes/8/present))
			trip = append(trip, wordRange{shard: shards[i], contents: contents, from: from, words: words})
			from += words
			bytes += 8 * words * present
			if bytes < tripBytes*3/4 {
				continue
			}
			if err := q.evaluate(ctx, trip, visit); err != nil {
				return err
			}
			trip, bytes, tripBytes = nil, 0, min(fetchBytes, 4*tripBytes)
		}
		firstWord = 0
	}
	return q.evaluate(ctx, trip, visit)
}

// content is what one input is in one shard.
type content struct {
	words   int      // No user lies beyond so many 64-bit words.
	offsets []uint32 // These are all the users, if the key is a Redis set.
}

// describe returns the content of each input in each shard.
func (q query) describe(ctx context.Context, shards []int) ([][]content, error) {
	pipe := q.plan.newPipe(ctx, readsPerTrip)
	described := make([][]content, len(shards))
	for i, shard := range shards {
		var (
			contents = make([]content, len(q.inputs))
			keys     []string
			stored   []*content
		)
		for n, in := range q.inputs {
			if in.isStored() {
				keys, stored = append(keys, q.core.key(shard, in.suffix)), append(stored, &contents[n])
				continue
			}
			width := q.core.shards.WidthWith(pipe.Batch(), shard)
			pipe.Then(func() error {
				contents[n].words = (width() + 63) / 64 // A computed set can have any of the shard's users.
				return nil
			})
		}
		q.describeKeys(pipe, shard, keys, stored)
		described[i] = contents
	}
	return described, pipe.Flush()
}

// describeKeys has pipe fill in the contents of some keys of a shard.
func (q query) describeKeys(pipe *bulk.Pipe, shard int, keys []string, contents []*content) {
	if len(keys) == 0 {
		pipe.Then(q.core.shards.Markers.CheckWith(pipe.Batch(), shard))
		return
	}
	cmd := pipe.Batch().Run(describeScript, keys[:min(len(keys), keysPerScript)])
	pipe.Then(q.core.shards.Markers.CheckWith(pipe.Batch(), shard))
	pipe.Then(func() error {
		replies, err := cmd.Slice()
		if err != nil {
			return err
		}
		for i, reply := range replies {
			if err := contents[i].parse(reply); err != nil {
				return fmt.Errorf("the set %s: %w", keys[i], err)
			}
		}
		if done := len(replies); done < len(keys) {
			q.describeKeys(pipe, shard, keys[done:], contents[done:])
		}
		return nil
	})
}

// parse reads what lua/describe.lua returned for one key.
func (c *content) parse(reply any) error {
	members, isSet := reply.(string)
	if !isSet {
		length, _ := reply.(int64)
		c.words = int(length+7) / 8
		return nil
	}
	for member := range strings.SplitSeq(members, ",") {
		offset, err := strconv.ParseUint(member, 10, 31)
		if err != nil {
			return fmt.Errorf("it holds %.40q, which is no offset", member)
		}
		c.offsets, c.words = append(c.offsets, uint32(offset)), max(c.words, int(offset/64)+1)
	}
	return nil
}

// wordRange is some consecutive words of all of a shard's inputs.
type wordRange struct {
	shard       int
	contents    []content
	from, words int
}

// scanMemory is pooled, because allocating it would take most of a small report's time.
type scanMemory struct {
	evaluator circuit.Evaluator
	buffer    []uint64
}

var scanMemories = sync.Pool{New: func() any { return new(scanMemory) }}

// evaluate fetches some ranges in one round trip, and runs the program on them.
func (q query) evaluate(ctx context.Context, trip []wordRange, visit blockVisitor) error {
	memory, _ := scanMemories.Get().(*scanMemory)
	bitmaps, err := q.fetch(ctx, trip, memory)
	if err != nil {
		return err // An abandoned command may still write to the memory, so it is not used again.
	}
	defer scanMemories.Put(memory)
	for i, part := range trip {
		for firstWord := range memory.evaluator.Run(q.program, bitmaps[i], part.words) {
			if err := visit(&memory.evaluator, part.shard, 64*(part.from+firstWord)); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetch returns the bitmap of each input in each range. It is nil if the input has ended before the range.
func (q query) fetch(ctx context.Context, trip []wordRange, memory *scanMemory) ([][][]uint64, error) {
	var (
		pipe     = q.plan.newPipe(ctx, math.MaxInt)
		bitmaps  = make([][][]uint64, len(trip))
		received int
	)
	memory.buffer = memory.buffer[:0]
	for i, part := range trip {
		bitmaps[i] = make([][]uint64, len(q.inputs))
		for n, in := range q.inputs {
			if part.contents[n].words <= part.from {
				continue
			}
			// go-redis reads quickest with room for the line's end, so there is a word to spare.
			room := memory.take(part.words + 1)
			bitmaps[i][n] = room[:part.words]
			bitmap := circuit.Bytes(bitmaps[i][n])
			switch offsets := part.contents[n].offsets; {
			case offsets != nil:
				clear(bitmap)
				circuit.SetThoseWithin(bitmap, 64*part.from, offsets)
			case !in.isStored():
				clear(bitmap)
				if err := in.compute(ctx, part.shard, 64*part.from, bitmap); err != nil {
					return nil, err
				}
			default:
				key := q.core.key(part.shard, in.suffix)
				cmd := redis.NewZeroCopyStringCmd(ctx, circuit.Bytes(room), "getrange", key, 8*part.from, 8*(part.from+part.words)-1)
				pipe.Batch().Add(conn.Read, key, cmd)
				pipe.Batch().ExpectBytes(len(bitmap))
				pipe.Then(func() error {
					received += cmd.Val()
					clear(bitmap[cmd.Val():])
					return nil
				})
			}
		}
		if pipe.Batch().Len() > 0 || !q.onlyStored() {
			pipe.Then(q.core.shards.Markers.CheckWith(pipe.Batch(), part.shard))
		}
	}
	start := time.Now()
	err := pipe.Flush()
	q.core.noteFetch(received, time.Since(start))
	return bitmaps, err
}

// take returns so many words, which are not zeroed.
func (m *scanMemory) take(words int) []uint64 {
	used := len(m.buffer)
	m.buffer = slices.Grow(m.buffer, words)[:used+words]
	return m.buffer[used:]
}

package signin

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

// width is what a user has in a string: a bit in a bitmap, or a word in a page.
type width int

const (
	oneBit  width = 1
	oneWord width = 32
)

const (
	keysPerScript = 500  // about a millisecond
	readsPerTrip  = 4000 // likewise, for the whole round trip
)

func (s *store) keyOf(p redisx.Place, w width, suffix string) string {
	if w == oneWord {
		return s.pageKey(p, suffix)
	}
	return s.key(p.Shard, suffix)
}

// userCalls returns the calls of a script that visits one user's part of many strings.
func (s *store) userCalls(p redisx.Place, w width, suffixes []string) []userCall {
	var calls []userCall
	for chunk := range slices.Chunk(suffixes, keysPerScript) {
		keys := make([]string, len(chunk))
		for i, suffix := range chunk {
			keys[i] = s.keyOf(p, w, suffix)
		}
		calls = append(calls, userCall{p, keys, []any{int(w)}, s.shards.Begun(p.Shard)})
	}
	return calls
}

// peek returns, user after user, what each has under each suffix. v may be nil.
func (s *store) peek(ctx context.Context, v *view, w width, suffixes []string, places ...redisx.Place) ([]uint32, error) {
	values := make([]uint32, 0, len(places)*len(suffixes))
	for chunk := range slices.Chunk(places, max(1, readsPerTrip/(len(suffixes)+1))) {
		var (
			b     redisx.Batch
			cmds  = make([]*redis.Cmd, 0, len(chunk)*len(suffixes))
			calls []userCall
		)
		for _, p := range chunk {
			if s.shards.Mapped() {
				for _, c := range s.userCalls(p, w, suffixes) {
					cmds, calls = append(cmds, s.addScript(&b, peekScript, c)), append(calls, c)
				}
				continue
			}
			for _, suffix := range suffixes {
				cmds = append(cmds, s.addPeek(&b, p, w, suffix))
			}
		}
		v.guard(&b)
		if err := s.client.Do(ctx, &b); err != nil {
			return nil, err
		}
		for i, cmd := range cmds {
			if calls == nil {
				values = append(values, peeked(cmd))
				continue
			}
			numbers, err := s.answer(cmd, 0, calls[i])
			if err != nil {
				return nil, err
			}
			for _, n := range numbers {
				values = append(values, uint32(n))
			}
			values = append(values, make([]uint32, len(calls[i].keys)-len(numbers))...)
		}
	}
	return values, nil
}

// addPeek adds the command that reads the bit or word of a dense id.
func (s *store) addPeek(b *redisx.Batch, p redisx.Place, w width, suffix string) *redis.Cmd {
	if w == oneBit {
		return b.Read("getbit", s.key(p.Shard, suffix), p.Offset)
	}
	at := 4 * (p.Offset % pageUsers)
	return b.Read("getrange", s.pageKey(p, suffix), at, at+3)
}

func peeked(cmd *redis.Cmd) uint32 {
	if bit, ok := cmd.Val().(int64); ok {
		return uint32(bit)
	}
	var word [4]byte // The string may end inside the word.
	text, _ := cmd.Val().(string)
	copy(word[:], text)
	return binary.BigEndian.Uint32(word[:])
}

// addOnce adds a command that must not be sent twice. Its key follows its name.
func addOnce(b *redisx.Batch, args ...any) *redis.Cmd {
	cmd := redis.NewCmd(context.Background(), args...)
	key, _ := args[1].(string)
	b.Add(redisx.Once, key, cmd)
	return cmd
}

// firstNumber returns the first result of a BITFIELD.
func firstNumber(cmd *redis.Cmd) (n int64) {
	if results, _ := cmd.Val().([]any); len(results) > 0 {
		n, _ = results[0].(int64)
	}
	return n
}

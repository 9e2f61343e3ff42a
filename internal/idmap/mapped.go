package idmap

import (
	"context"
	_ "embed"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
)

// A shard of mapped ids has these keys. None expires, and no offset is reused.
//
//	ids         list    the id at each offset; its length is the next offset
//	ids:7       hash    id to offset, for the ids that hash to bucket 7
//	ids:made    string  the shard's marker; bit 7 says that bucket 7 was made
//
// Each kind shows which of the others must exist, so that a lost key is noticed before
// an offset is handed out again. The layout shows that the marker must exist; see store.Markers.
const (
	idsPerRange = 2000 // The most ids in one LRANGE.
	idsSkipped  = 16   // Reading past this many ids costs less than another command.
)

// The functions in ids.lua return these in place of an offset: the id has none, or part
// of the map was lost.
const (
	StatusUnknown = -1
	StatusLost    = -2
)

var (
	// Lua defines find and allot, for scripts that look an id up and use its offset at once.
	//
	//go:embed ids.lua
	Lua string
	//go:embed allot.lua
	allotSource string
	//go:embed forget.lua
	forgetSource string

	allotScript  = conn.NewScript(conn.Idempotent, Lua, allotSource)
	forgetScript = conn.NewScript(conn.Idempotent, forgetSource)
)

// ListKey returns the key of a shard's list of ids.
func (s *Shards) ListKey(shard int) string { return string(s.Slot(shard)) + ":ids" }

func bucketKey(list string, bucket int) string { return list + ":" + strconv.Itoa(bucket) }

// AppendKeys appends the keys that a script needs for one user: for a mapped id the
// three that find and allot take, and for a dense id the shard's marker.
func (s *Shards) AppendKeys(keys []string, p Place) []string {
	if !s.Mapped() {
		return append(keys, s.Markers.Key(p.Shard))
	}
	list := s.ListKey(p.Shard)
	return append(keys, list, s.Markers.Key(p.Shard), bucketKey(list, p.bucket))
}

// WidthWith appends to b what it takes to know how many offsets a shard has. Call width once b has succeeded.
func (s *Shards) WidthWith(b *conn.Batch, shard int) (width func() int) {
	if !s.Mapped() {
		return func() int { return s.Len(shard) }
	}
	cmd := b.Read("llen", s.ListKey(shard))
	return func() int {
		n, _ := cmd.Int()
		return n
	}
}

// Forget removes a mapped id from both directions of the map. Its offset stays unused for ever.
func (s *Shards) Forget(ctx context.Context, p Place) error {
	return s.client.Run(ctx, forgetScript, s.AppendKeys(nil, p), p.Stored).Err()
}

// storedAt reads the list at rising offsets.
func (s *Shards) storedAt(ctx context.Context, shard int, offsets []int) ([]string, error) {
	var (
		b    conn.Batch
		runs [][]int
		cmds []*redis.StringSliceCmd
		key  = s.ListKey(shard)
	)
	for rest := offsets; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n]-rest[n-1] <= idsSkipped && rest[n]-rest[0] < idsPerRange {
			n++
		}
		cmd := redis.NewStringSliceCmd(ctx, "lrange", key, rest[0], rest[n-1])
		b.Add(conn.Read, key, cmd)
		runs, cmds, rest = append(runs, rest[:n]), append(cmds, cmd), rest[n:]
	}
	b.AddWork(len(offsets) / idsSkipped)
	if err := s.client.Do(ctx, &b); err != nil {
		return nil, err
	}
	stored := make([]string, 0, len(offsets))
	for i, run := range runs {
		got := cmds[i].Val()
		if len(got) <= run[len(run)-1]-run[0] {
			return nil, s.Markers.Lost(shard)
		}
		for _, offset := range run {
			stored = append(stored, got[offset-run[0]])
		}
	}
	return stored, nil
}

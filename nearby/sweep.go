package nearby

import (
	"context"
	_ "embed"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

var (
	//go:embed sweep.lua
	sweepSource string

	// It deletes only what no call can see any more.
	sweepScript = redisx.NewScript(redisx.Read, commonSource, sweepSource)
)

// How many records a sweep looks at. A key ordered by time would find expired
// items without looking, and would take as much memory as the GEO set.
const (
	sweepWithWrite = 200
	sweepInCount   = 1500
)

// sweeper paces the sweeps that travel with the writes to a part: one record
// for two writes, at least one sweep a second, and one with each write while
// they find much.
type sweeper struct {
	mu     sync.Mutex
	cursor int64
	writes int
	last   time.Time
}

// sweepIfDue may add a sweep to the batch of some writes. Call swept when it has succeeded.
func (p *part) sweepIfDue(b *redisx.Batch, now time.Time, writes int) (swept func()) {
	if p.index.ttl == 0 {
		return func() {}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last.IsZero() {
		p.cursor = int64(rand.Int32()) // Short-lived processes must not all sweep the same stretch.
	}
	if p.writes += writes; p.writes < 2*sweepWithWrite && now.Sub(p.last).Abs() < time.Second {
		return func() {}
	}
	p.writes, p.last = 0, now
	cmd := p.sweep(b, now, p.cursor, sweepWithWrite)
	return func() {
		cursor, deleted, _ := sweepResult(cmd)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.cursor = cursor; deleted > sweepWithWrite/8 {
			p.writes = 2 * sweepWithWrite
		}
	}
}

func (p *part) sweep(b *redisx.Batch, now time.Time, cursor int64, records int) *redis.Cmd {
	kind := "part"
	if p.home {
		kind = "home"
	}
	return b.Run(sweepScript, p.sweepKeys(), p.index.staleBefore(now), cursor, records, kind)
}

func sweepResult(cmd *redis.Cmd) (cursor, deleted, left int64) {
	var reply [3]int64
	numbers, _ := cmd.Int64Slice() // The script has succeeded, and returns nothing else.
	copy(reply[:], numbers)
	return reply[0], reply[1], reply[2]
}

// Count returns the number of items. In an index with a TTL it first deletes all
// that have expired, in short steps, so its time grows with the index.
func (x *Index) Count(ctx context.Context) (int64, error) {
	n, err := x.count(ctx)
	return n, fail("count", x.name, err)
}

func (x *Index) count(ctx context.Context) (total int64, err error) {
	if err := x.layout.Check(ctx); err != nil {
		return 0, err
	}
	parts := x.parts
	if x.split() {
		parts = x.homes // An item may be in two parts while it moves.
	}
	now, cursors := x.client.Now(), map[*part]int64{}
	for _, p := range parts {
		cursors[p] = 0
	}
	for len(cursors) > 0 {
		var b redisx.Batch
		cmds := map[*part]*redis.Cmd{}
		for p, cursor := range cursors {
			if cmds[p] = p.sweep(&b, now, cursor, sweepInCount); x.ttl > 0 && len(cmds) == 4 {
				break // Redis would run a whole pipeline of sweeps before it served anyone else.
			}
		}
		if err := send(ctx, x.client, &b, x.ttl > 0 || x.split()); err != nil {
			return 0, err
		}
		for p, cmd := range cmds {
			cursor, _, left := sweepResult(cmd)
			if cursors[p] = cursor; cursor == 0 {
				total += left
				delete(cursors, p)
			}
		}
	}
	return total, nil
}

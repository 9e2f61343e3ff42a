package uv

import (
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/period"
)

const (
	scanStep     = 1000 // This keeps one HSCAN near a millisecond.
	tablesAtOnce = 32
)

// table is the table of a shard's day, or of an hour of that day.
type table struct {
	shard int
	day   period.Day
	key   string
}

func (c *Counter) dayTables(shard int, days []period.Day) (tables []table) {
	for _, day := range days {
		tables = append(tables, table{shard: shard, day: day, key: c.dayTableKey(shard, day)})
	}
	return tables
}

// readTables calls use, in order, with all the fields of each table. Most tables need
// only one HSCAN, so many tables share the round trip of their first.
func (r *reader) readTables(tables []table, use func(t table, views map[string]int64)) error {
	for some := range slices.Chunk(tables, tablesAtOnce) {
		var (
			lengths    []*redis.Cmd
			firstSteps []*redis.ScanCmd
		)
		for _, t := range some {
			lengths = append(lengths, r.batchFor(t.shard).Read("hlen", t.key))
			firstSteps = append(firstSteps, r.queueScanStep(t, 0))
		}
		if err := r.pipe.Flush(); err != nil {
			return err
		}
		for i, t := range some {
			views, err := r.finishScan(t, lengths[i], firstSteps[i])
			if err != nil {
				return err
			}
			use(t, views)
		}
	}
	return nil
}

func (r *reader) queueScanStep(t table, cursor uint64) *redis.ScanCmd {
	cmd := redis.NewScanCmd(r.ctx, nil, "hscan", t.key, cursor, "count", scanStep)
	r.batchFor(t.shard).Add(conn.Read, t.key, cmd)
	r.pipe.Batch().AddWork(scanStep / 32)
	return cmd
}

// finishScan returns a table's fields, given the replies to HLEN and to the first HSCAN.
func (r *reader) finishScan(t table, length *redis.Cmd, step *redis.ScanCmd) (map[string]int64, error) {
	views := map[string]int64{}
	for {
		pairs, cursor := step.Val()
		for pair := range slices.Chunk(pairs, 2) {
			n, err := parseViews(t.key, pair[1])
			if err != nil {
				return nil, err
			}
			views[pair[0]] = n
		}
		if cursor == 0 {
			atLeast, err := length.Int()
			if err != nil || len(views) >= atLeast {
				return views, err
			}
			// After a failover, a cursor means nothing to the new master and may skip fields. So start over.
			length = r.pipe.Batch().Read("hlen", t.key)
		}
		step = r.queueScanStep(t, cursor)
		if err := r.pipe.Flush(); err != nil {
			return nil, err
		}
	}
}

package nearby

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/golang/geo/s2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
)

// At returns the ids of the zones that hold p, sorted. It reads only the zones that pass near p.
func (z *Zones) At(ctx context.Context, p Point) (_ []string, err error) {
	ctx, call := z.client.Begin(ctx, "nearby.Zones.At", z.name)
	defer call.End(&err)
	if err := p.ValidateCenter(); err != nil {
		return nil, err
	}
	if err := z.layout.Recheck(ctx); err != nil {
		return nil, err
	}
	point := onSphere(p)
	for {
		var b conn.Batch
		known := *z.state.Load()
		stateBefore := z.addStateRead(&b)
		reads := z.addCellReads(&b, point, known)
		stateAfter := z.addStateRead(&b)
		if err := z.client.Do(ctx, &b); err != nil {
			return nil, err
		}
		before, after := stateBefore(), stateAfter()
		if after != known {
			z.state.Store(new(after))
		}
		if after.levels == 0 { // Either no zone was ever stored, or all has been lost.
			return nil, z.layout.Check(ctx)
		}
		// A zone can have been missed if it is at a level that is new to this process,
		// or if it moved to another level between the reads of two cells.
		if after.levels == known.levels && before.resized == after.resized {
			return z.holders(reads, point)
		}
	}
}

// zoneState is the stored summary of all zones.
type zoneState struct {
	levels    int // It has a bit for each level that has ever held a zone.
	resized   int // This counts the times that a zone has changed its level.
	cellBytes int // This is about the most that a cell has ever held.
}

func (z *Zones) addStateRead(b *conn.Batch) func() zoneState {
	key := z.stateKey()
	reply := redis.NewStringSliceCmd(context.Background(), "hmget", key, "levels", "resized", "cell-bytes")
	b.Add(conn.Read, key, reply)
	field := func(i int) int {
		if reply.Val()[i] == "" {
			return 0
		}
		n, _ := strconv.Atoi(reply.Val()[i]) // Only the script writes it.
		return n
	}
	return func() zoneState { return zoneState{levels: field(0), resized: field(1), cellBytes: field(2)} }
}

// zoneRead is some or all buckets of a cell.
type zoneRead struct {
	cell    s2.CellID
	buckets *redis.StringSliceCmd
}

// addCellReads adds the commands that read the cell around p at each level in use.
func (z *Zones) addCellReads(b *conn.Batch, p s2.Point, state zoneState) (reads []zoneRead) {
	const bytesPerCommand = 1 << 20
	commandsPerCell := min(1+state.cellBytes/bytesPerCommand, zoneBuckets)
	smallest := s2.CellFromPoint(p).ID()
	for level := range zoneFinestLevel + 1 {
		if state.levels&(1<<level) == 0 {
			continue
		}
		cell := smallest.Parent(level)
		key := z.cellKey(cell.ToToken())
		for i := range commandsPerCell {
			args := []any{"hvals", key}
			if commandsPerCell > 1 {
				args[0] = "hmget"
				for bucket := i; bucket < zoneBuckets; bucket += commandsPerCell {
					args = append(args, bucket)
				}
			}
			buckets := redis.NewStringSliceCmd(context.Background(), args...)
			b.Add(conn.Read, key, buckets)
			reads = append(reads, zoneRead{cell: cell, buckets: buckets})
		}
	}
	b.ExpectBytes(state.cellBytes / 2)
	return reads
}

// holders returns the sorted ids of the zones in reads that hold p.
func (z *Zones) holders(reads []zoneRead, p s2.Point) (ids []string, err error) {
	for _, read := range reads {
		line := s2.NewEdgeCrosser(read.cell.Point(), p)
		for _, bucket := range read.buckets.Val() {
			for bucket != "" {
				entry, rest, ok := cutZoneEntry(bucket)
				if !ok {
					return nil, errForeignData(z.cellKey(read.cell.ToToken()))
				}
				if entry.holds(line) {
					ids = append(ids, strings.Clone(entry.id)) // The caller must not keep the whole bucket alive.
				}
				bucket = rest
			}
		}
	}
	slices.Sort(ids)
	return ids, nil
}

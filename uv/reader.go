package uv

import (
	"context"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
)

// reader is the state of one report. Its methods queue commands on the pipe, each with
// a step that takes the reply. The steps have all run once a flush has returned nil.
type reader struct {
	counter   *Counter
	ctx       context.Context
	pipe      *bulk.Pipe
	cachePipe *bulk.Pipe // This takes the report's writes, whose failure is no failure of the report.

	// These are as they were when the report began.
	today      period.Day
	siteShards int

	calendar    []period.Day
	hasCalendar bool

	layoutChecked bool
	unchecked     [maxShards]bool // These shards were read after the last look at their markers.
}

// read runs a report over span, and returns its result only if all those days are still kept.
func read[T any](ctx context.Context, c *Counter, span period.Span, report func(*reader) (T, error)) (none T, err error) {
	if err := store.CheckSpan(span); err != nil {
		return none, err
	}
	if c.keep.Check(span.First) != nil {
		// Another process may have raised keep-days since the layout was last read.
		if err := c.layout.Check(ctx); err != nil {
			return none, err
		}
		if err := c.keep.Check(span.First); err != nil {
			return none, err
		}
	}
	result, err := withReader(ctx, c, report)
	if err == nil {
		err = c.keep.Check(span.First) // The day may have expired during the report.
	}
	if err != nil {
		return none, err
	}
	return result, nil
}

// withReader runs a report, and runs it again if the site turns out to be in more shards than were read.
func withReader[T any](ctx context.Context, c *Counter, report func(*reader) (T, error)) (T, error) {
	for {
		r := c.newReader(ctx)
		result, err := report(r)
		if err == nil {
			err = r.flushChecked()
		}
		if err != nil || r.siteShards == c.siteShards() {
			_ = r.cachePipe.Flush() // The next report makes again what was not stored.
			return result, err
		}
	}
}

func (c *Counter) newReader(ctx context.Context) *reader {
	return &reader{
		counter:    c,
		ctx:        ctx,
		pipe:       bulk.NewPipe(ctx, c.client, bulk.DefaultWeight),
		cachePipe:  bulk.NewPipe(ctx, c.client, bulk.DefaultWeight),
		today:      c.Today(),
		siteShards: c.siteShards(),
	}
}

// batchFor returns the batch for a read of a shard, and notes that the shard's marker must be checked.
func (r *reader) batchFor(shard int) *conn.Batch {
	r.unchecked[shard] = true
	return r.pipe.Batch()
}

// flushChecked sends what is queued. The same round trip checks that the layout is still there,
// and that no shard that was read has lost its data. A loss stays visible, so a report need not
// check before its last round trip.
func (r *reader) flushChecked() error {
	if !r.layoutChecked {
		r.layoutChecked = true
		r.pipe.Then(r.counter.layout.CheckWith(r.pipe.Batch()))
	}
	for shard := range r.counter.shards {
		if r.unchecked[shard] {
			r.unchecked[shard] = false
			r.pipe.Then(r.counter.markers.CheckWith(r.pipe.Batch(), shard))
		}
	}
	return r.pipe.Flush()
}

// writeCache queues a write that the report can do without.
func (r *reader) writeCache(args ...any) {
	r.cachePipe.Batch().Command(conn.Upkeep, args...)
	r.cachePipe.Then(nil)
}

package uv

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv/internal/hll"
	"github.com/tallybit/tallybit/uv/internal/tally"
)

// Load counts many visits, in any order, and leaves what Hit would. Each needs
// its At. A bad visit, or an error from visits that matches redisx.ErrInvalid,
// is rejected and the rest are stored; any other error stops the load.
//
// id names the input: a digest of the file, say. Running a load again with the
// same id and the same visits in the same order counts nothing twice, whether
// it had finished or not; Stored then includes what was there. Other visits
// under a used id are redisx.ErrInvalid where they meet the earlier ones.
func (c *Counter) Load(ctx context.Context, id string, visits iter.Seq2[Visit, error]) (_ redisx.LoadReport, err error) {
	ctx, call := c.client.Begin(ctx, "uv.Load", c.name)
	defer call.End(&err)
	if id == "" || visits == nil {
		return redisx.LoadReport{}, redisx.Errorf(redisx.ErrInvalid, "a load needs visits, and an id that names them, such as a digest of their file")
	}
	if err := c.layout.Check(ctx); err != nil {
		return redisx.LoadReport{}, err
	}
	digest := sha256.Sum256([]byte(id))
	l := &loader{counter: c, id: base64.RawURLEncoding.EncodeToString(digest[:15])}
	err = l.run(ctx, visits)
	return l.report, err
}

// contextCheckEvery is the number of items after which a load looks at its context.
const contextCheckEvery = 1024

// loader sums up visits in memory, a chunk at a time. A chunk's views are then
// sent in batches, each of which leaves a receipt so that it is counted once.
type loader struct {
	counter  *Counter
	id       string
	report   redisx.LoadReport
	position int64 // This is how many items the input has given.

	chunk      tally.Chunk
	chunkStart int64

	// Most visits are in the same second as the one before, and so in the same tally.
	lastSecond int64
	lastTally  *tally.Tally
}

// run differs from bulk.Load because a second run must cut the same chunks to find their
// receipts. So rejected items count towards a chunk's end, and after an error from the
// input, the chunk that it cut short is not stored.
func (l *loader) run(ctx context.Context, visits iter.Seq2[Visit, error]) error {
	for v, err := range visits {
		if err == nil {
			err = l.add(&v)
		}
		if err != nil {
			if !errors.Is(err, redisx.ErrInvalid) && !errors.Is(err, redisx.ErrExpired) {
				return err
			}
			l.report.Reject(l.position, err)
		}
		l.position++
		if l.position%contextCheckEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if l.position-l.chunkStart == tally.MaxItems || l.chunk.Full() {
			if err := l.storeChunk(ctx); err != nil {
				return err
			}
		}
	}
	return l.storeChunk(ctx)
}

// add counts a visit in the chunk, or returns why it is rejected.
func (l *loader) add(v *Visit) error {
	if v.Visitor == "" || len(v.Page) > MaxPageLen {
		return v.check()
	}
	if l.lastTally == nil || v.At.Unix() != l.lastSecond {
		if v.At.IsZero() {
			return redisx.Errorf(redisx.ErrInvalid, "the visit to %.40q has no time, which a load needs", v.Page)
		}
		l.lastSecond, l.lastTally = v.At.Unix(), l.tallyAt(l.counter.stampOf(v.At))
	}
	// An expired visit takes room in the chunk like any other, since an earlier run may have stored it.
	l.chunk.Add(l.lastTally, v.Page, hll.EntryOf(v.Visitor))
	return l.lastTally.Rejection
}

func (l *loader) tallyAt(stamp tally.Stamp) *tally.Tally {
	t, isNew := l.chunk.At(stamp)
	if isNew {
		t.Rejection = l.counter.checkDay(stamp.Day)
	}
	return t
}

// storeChunk stores the chunk, and starts the next.
func (l *loader) storeChunk(ctx context.Context) error {
	w := &chunkWriter{
		counter:       l.counter,
		pipe:          bulk.NewPipe(ctx, l.counter.client, bulk.DefaultWeight),
		receiptPrefix: fmt.Sprintf("%s.%d", l.id, l.chunkStart),
		visitors:      map[place]entriesByLabel{},
	}
	if err := w.write(l.chunk.Finish()); err != nil {
		return err
	}
	l.report.Stored = l.position - l.report.Rejected
	l.chunkStart, l.lastTally = l.position, nil
	return nil
}

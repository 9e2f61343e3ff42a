package signin

import (
	"context"
	"iter"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// undated is the day under which segments and counters are listed and loaded.
const undated period.Day = redisx.MinDay

// Segment is a standing group of users with no date: premium, ios.
type Segment[ID redisx.AnyID] struct {
	users *Population[ID]
	t     *topic
}

// Segment returns the segment called name. It sends nothing.
func (p *Population[ID]) Segment(name string) Segment[ID] {
	return Segment[ID]{p, p.topic(segmentKind, name)}
}

// Add puts id in the segment.
func (s Segment[ID]) Add(ctx context.Context, id ID) (err error) {
	defer explain(&err, "add to", s.t.name)
	p, err := s.users.locate(ctx, s.t, id)
	if err != nil {
		return err
	}
	return s.t.mark(ctx, p, undated)
}

// Remove takes id out of the segment.
func (s Segment[ID]) Remove(ctx context.Context, id ID) (err error) {
	defer explain(&err, "remove from", s.t.name)
	p, err := s.users.locate(ctx, s.t, id)
	if err != nil {
		return err
	}
	listed := s.t.listed().span.Contains(undated) // Another process may have dropped it.
	if listed && !s.t.shards.Mapped() && s.t.sizes.has(s.t.sizedBitmap(undated, p)) {
		_, err = s.t.setBit(ctx, p, undated, 0)
	} else { // SETBIT would create or lengthen the bitmap.
		_, err = s.t.runShared(ctx, eraseScript, p, s.t.markKeys(p.Shard, undated), int64(oneBit))
	}
	return err
}

// Load adds many users, as Event.Load does.
func (s Segment[ID]) Load(ctx context.Context, ids iter.Seq2[ID, error]) (redisx.LoadReport, error) {
	return s.users.load(ctx, target{marks: s.t}, func(yield func(Record[ID], error) bool) {
		for id, err := range ids {
			if !yield(Record[ID]{id, undated}, err) {
				return
			}
		}
	})
}

// All returns the segment's users as a Set.
func (s Segment[ID]) All() Set {
	return s.t.set(undated.Span(), func(p *plan) node { return p.leaf(s.t.segmentSuffix()) })
}

// Drop deletes the segment, as Event.Drop does.
func (s Segment[ID]) Drop(ctx context.Context) error { return s.t.drop(ctx) }

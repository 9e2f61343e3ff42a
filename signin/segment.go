package signin

import (
	"context"
	"iter"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// Segment is a standing group of users with no date: premium, ios.
type Segment[ID redisx.AnyID] struct {
	users *Population[ID]
	data  *dataset
}

// Segment returns the segment called name. It sends nothing.
func (p *Population[ID]) Segment(name string) Segment[ID] {
	return Segment[ID]{users: p, data: p.core.dataset(segmentKind, name)}
}

// Add puts id in the segment.
func (s Segment[ID]) Add(ctx context.Context, id ID) (err error) {
	ctx, call := s.data.begin(ctx, "signin.Segment.Add")
	defer call.End(&err)
	place, err := s.users.locate(ctx, s.data, id)
	if err != nil {
		return err
	}
	const noTTL = 0
	return s.data.mark(ctx, place, undated.first(), noTTL)
}

// Remove takes id out of the segment.
func (s Segment[ID]) Remove(ctx context.Context, id ID) (err error) {
	ctx, call := s.data.begin(ctx, "signin.Segment.Remove")
	defer call.End(&err)
	c := s.users.core
	place, err := s.users.locate(ctx, s.data, id)
	if err != nil {
		return err
	}
	_, err = c.run(ctx, eraseOp, place, c.entriesCall(place, []column{flagColumn(s.data.segmentSuffix())}))
	return err
}

// Load adds many users, as Event.Load does.
func (s Segment[ID]) Load(ctx context.Context, ids iter.Seq2[ID, error]) (_ redisx.LoadReport, err error) {
	ctx, call := s.data.begin(ctx, "signin.Segment.Load")
	defer call.End(&err)
	l, err := s.users.newLoader(ctx, target{marks: s.data})
	if err != nil {
		return redisx.LoadReport{}, err
	}
	day := undated.first()
	return bulk.Load(ctx, ids, func(id ID) (bool, error) { return l.add(Record[ID]{ID: id, Day: day}) }, func() error { return l.flush(ctx) })
}

// All returns the segment's users as a Set.
func (s Segment[ID]) All() Set {
	return s.data.set("all", 0, undated.span(), func(p *plan) circuit.Node { return p.stored(s.data.segmentSuffix()) })
}

// Drop deletes the segment, as Event.Drop does.
func (s Segment[ID]) Drop(ctx context.Context) (err error) {
	ctx, call := s.data.begin(ctx, "signin.Segment.Drop")
	defer call.End(&err)
	return s.users.core.drop(ctx, s.data)
}

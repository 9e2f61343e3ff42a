package signin

import (
	"cmp"
	"context"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Event is something that users do on days: log in, buy, post.
type Event[ID redisx.AnyID] struct {
	users *Population[ID]
	data  *dataset
}

// Event returns the event called name. It sends nothing: an event exists once it is marked.
func (p *Population[ID]) Event(name string) Event[ID] {
	return Event[ID]{users: p, data: p.core.dataset(eventKind, name)}
}

// Mark records that id was active on day. It is idempotent, and days may arrive in any order.
func (e Event[ID]) Mark(ctx context.Context, id ID, day period.Day) (err error) {
	ctx, call := e.data.begin(ctx, "signin.Mark")
	defer call.End(&err)
	c := e.users.core
	place, err := e.locateForWrite(ctx, id, day)
	if err != nil {
		return err
	}
	return e.data.mark(ctx, place, day, c.ttl(day))
}

// locateForWrite checks the arguments of Mark or Unmark, and returns where the user's data is.
func (e Event[ID]) locateForWrite(ctx context.Context, id ID, day period.Day) (idmap.Place, error) {
	place, err := e.users.locate(ctx, e.data, id)
	if err != nil {
		return place, err
	}
	return place, cmp.Or(checkWritable(day), e.users.core.checkKept(day))
}

// mark puts a user in a day and its month, or in a segment.
func (d *dataset) mark(ctx context.Context, place idmap.Place, day period.Day, ttl int64) error {
	if err := d.addToListing(ctx, monthOf(day)); err != nil {
		return err
	}
	call := conn.OpCall{Keys: d.markKeys(place.Shard, day), Args: []any{d.core.bitmapLimit(place.Shard), ttl}}
	_, err := d.core.write(ctx, markOp, place, call)
	return err
}

// Unmark takes back a Mark. The user leaves the month too, unless active on another of its days.
func (e Event[ID]) Unmark(ctx context.Context, id ID, day period.Day) (err error) {
	ctx, call := e.data.begin(ctx, "signin.Unmark")
	defer call.End(&err)
	c := e.users.core
	place, err := e.locateForWrite(ctx, id, day)
	if err != nil {
		return err
	}
	keys := append(e.data.markKeys(place.Shard, day), c.keys(place.Shard, e.data.daySuffixes(day.Month()))...)
	_, err = c.run(ctx, unmarkOp, place, conn.OpCall{Keys: keys})
	return err
}

// Days returns, in order, the days of span on which id was active.
func (e Event[ID]) Days(ctx context.Context, id ID, span period.Span) (_ []period.Day, err error) {
	ctx, call := e.data.begin(ctx, "signin.Days")
	defer call.End(&err)
	return e.activeDays(ctx, id, span)
}

// Presence sums up one user's activity in a span. First and Last are zero if Days is.
type Presence struct {
	Days        int
	First, Last period.Day
}

// Presence returns on how many days of span id was active, and the first and last of them.
func (e Event[ID]) Presence(ctx context.Context, id ID, span period.Span) (_ Presence, err error) {
	ctx, call := e.data.begin(ctx, "signin.Presence")
	defer call.End(&err)
	days, err := e.activeDays(ctx, id, span)
	if err != nil || len(days) == 0 {
		return Presence{}, err
	}
	return Presence{Days: len(days), First: days[0], Last: days[len(days)-1]}, nil
}

func (e Event[ID]) activeDays(ctx context.Context, id ID, span period.Span) (active []period.Day, err error) {
	c := e.users.core
	place, err := e.users.locate(ctx, e.data, id)
	if err != nil {
		return nil, err
	}
	if err := store.CheckSpan(span); err != nil {
		return nil, err
	}
	p := c.newPlan(ctx)
	days := p.storedDays(e.data, span)
	if err := p.check(); err != nil {
		return nil, err
	}
	columns := make([]column, len(days))
	for i, day := range days {
		columns[i] = flagColumn(e.data.daySuffix(day))
	}
	stored, err := c.readEntries(ctx, columns, place)
	if err != nil {
		return nil, err
	}
	for _, day := range days {
		onDay := stored[0].nextFlag()
		if onDay {
			active = append(active, day)
		}
	}
	return active, nil
}

// Drop deletes the event's history. Stop its writers first. It takes over a
// second, so that any process can use the name again when it returns.
func (e Event[ID]) Drop(ctx context.Context) (err error) {
	ctx, call := e.data.begin(ctx, "signin.Event.Drop")
	defer call.End(&err)
	return e.users.core.drop(ctx, e.data)
}

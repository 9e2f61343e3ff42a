package nearby

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/nearby/internal/geohash"
	"github.com/tallybit/tallybit/redisx"
)

// itemsPerTrip is how many items of a bulk call travel together.
const itemsPerTrip = 1 << 15

// A Put or a Move goes like this:
//
//	newUpdate      checks the item and its time
//	operationFor   encodes it for the part or the home that owns its id
//	write, send    join it to concurrent calls, in one run of the action's script
//	put.lua        compares the times, and stores the item
//	decode         takes the item's result from the reply
//	updateParts    follows only in a split index; see split.go

// Put stores an item, or replaces the position, time and tags of the one with
// its id. If that has a later time, or was removed at the item's time or later,
// nothing changes and the error is nil. An item without a time always applies.
//
// A time older than Config.MaxDelay or Config.TTL is ErrExpired.
func (x *Index) Put(ctx context.Context, item Item) (err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Put", x.name)
	defer call.End(&err)

	_, err = x.writeItem(ctx, item, putAt, putNow)
	return err
}

// Moved is the result of a Move.
type Moved struct {
	// Applied is false if the item has a later time, or was removed at the move's time or later.
	Applied bool
	// From is where the item was. It is nil if the item was not stored, or had expired.
	From *Point
}

// Move changes an item's position and time, and keeps its tags. An item that is
// not stored is created without tags. The time follows the rules of Put.
//
// After ErrUnknownOutcome the call can be repeated, but From may then be the new place.
func (x *Index) Move(ctx context.Context, id string, to Point, at time.Time) (_ Moved, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Move", x.name)
	defer call.End(&err)

	r, err := x.writeItem(ctx, Item{ID: id, Point: to, At: at}, moveAt, moveNow)
	if err != nil {
		return Moved{}, err
	}
	moved := Moved{Applied: r.outcome == applied}
	if r.wasThere {
		moved.From = new(pointAt(r.item.code))
	}
	return moved, nil
}

// Remove deletes the items with the given ids, and refuses positions for them from
// before now. An id that is not stored is no error.
func (x *Index) Remove(ctx context.Context, ids ...string) (err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Remove", x.name)
	defer call.End(&err)

	for _, id := range ids {
		if err := validateID(id); err != nil {
			return aboutItem(id, err)
		}
	}
	begun := false
	for some := range slices.Chunk(ids, itemsPerTrip) {
		if err := x.write(ctx, remove, x.operationsOn(some)...); err != nil {
			return errs.HalfDone(begun, err)
		}
		begun = true
	}
	return nil
}

// writeItem writes an item with one action if it has a time, or else with the other.
func (x *Index) writeItem(ctx context.Context, item Item, withTime, withoutTime *action) (result, error) {
	u, err := x.newUpdate(ctx, item)
	if err != nil {
		return result{}, err
	}
	a, op := withoutTime, x.operationFor(u)
	if u.hasTime {
		a = withTime
	}
	if err := x.write(ctx, a, op); err != nil {
		return result{}, err
	}
	return op.result, nil
}

// update is a valid item that is ready to be put or moved.
type update struct {
	id      string
	code    geohash.Code
	stamp   int64
	hasTime bool   // If the item had none, stamp is the time of the call.
	tags    string // These are encoded.
}

func (x *Index) newUpdate(ctx context.Context, item Item) (update, error) {
	if err := item.Validate(); err != nil {
		return update{}, err
	}
	u := update{id: item.ID, code: item.Point.code(), stamp: item.At.UnixMicro(), hasTime: !item.At.IsZero(), tags: encodeTags(item.Tags)}
	if !u.hasTime {
		u.stamp = x.client.Now().UnixMicro()
		return u, nil
	}
	if err := x.layout.Recheck(ctx); err != nil { // The server's clock comes with the layout.
		return update{}, err
	}
	return u, aboutItem(item.ID, x.checkTime(item.At))
}

func (x *Index) operationFor(u update) *operation {
	owner := x.ownerOf(u.id)
	return &operation{part: owner, id: u.id, args: []string{owner.encodePlace(u.code), encodeStamp(u.stamp) + u.tags}, tags: u.tags}
}

func (x *Index) checkTime(at time.Time) error {
	at = at.Truncate(time.Microsecond)
	age, limit := x.layout.SafeNow().Truncate(time.Microsecond).Sub(at), min(x.maxDelay, cmp.Or(x.ttl, x.maxDelay))
	switch {
	case age > limit:
		return redisx.Errorf(redisx.ErrExpired, "time %s is %v ago, and MaxDelay and TTL allow %v", at.Format(time.RFC3339Nano), age, limit)
	case age < -MaxAhead && at.Sub(x.client.Now()) > MaxAhead:
		return redisx.Errorf(redisx.ErrInvalid, "time %s is more than %v in the future; check the clock that gave it", at.Format(time.RFC3339Nano), MaxAhead)
	}
	return nil
}

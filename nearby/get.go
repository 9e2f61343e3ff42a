package nearby

import (
	"context"

	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// Get returns an item, or ErrNotFound. Its Point is the middle of the 0.6 m
// square in which it was put, as GEOPOS gives it, and its time is in UTC.
func (x *Index) Get(ctx context.Context, id string) (_ Item, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Get", x.name)
	defer call.End(&err)

	items, err := x.get(ctx, id)
	if err != nil {
		return Item{}, err
	}
	at, tags := decodeRecord(items[0].record)
	return Item{ID: id, Point: pointAt(items[0].code), At: at, Tags: tags}, nil
}

// Distance returns how far apart two items are, or ErrNotFound if either is missing.
func (x *Index) Distance(ctx context.Context, a, b string) (_ Distance, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Distance", x.name)
	defer call.End(&err)

	items, err := x.get(ctx, a, b)
	if err != nil {
		return 0, err
	}
	return pointAt(items[0].code).DistanceTo(pointAt(items[1].code)), nil
}

// Geohash returns an item's geohash of 11 characters, as GEOHASH gives it, or ErrNotFound.
func (x *Index) Geohash(ctx context.Context, id string) (_ string, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Geohash", x.name)
	defer call.End(&err)

	items, err := x.get(ctx, id)
	if err != nil {
		return "", err
	}
	return geohash.Text(items[0].code.Decode()), nil
}

// storedItem is an item as Redis holds it. Its record is empty if it was not read.
type storedItem struct {
	id     string
	code   geohash.Code
	record string
}

// get returns all the items, or an error.
func (x *Index) get(ctx context.Context, ids ...string) ([]storedItem, error) {
	for _, id := range ids {
		if err := validateID(id); err != nil {
			return nil, err
		}
	}
	if err := x.layout.Recheck(ctx); err != nil {
		return nil, err
	}
	ops := x.operationsOn(ids)
	if err := x.send(ctx, get, ops...); err != nil {
		return nil, err
	}
	items, expiredBefore := make([]storedItem, len(ids)), x.expiredBefore()
	for i, op := range ops {
		items[i] = op.result.item
		hasExpired := len(items[i].record) >= stampSize && readStamp(items[i].record) < expiredBefore
		if !op.result.wasThere || hasExpired {
			return nil, errNoItem(op.id)
		}
	}
	return items, nil
}

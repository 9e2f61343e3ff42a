package nearby

import (
	"context"
	"strconv"

	"github.com/tallybit/tallybit/redisx"
)

// Get returns an item, or ErrNotFound. Its Point is the middle of the 0.6 m
// square in which it was put, as GEOPOS gives it, and its time is in UTC.
func (x *Index) Get(ctx context.Context, id string) (Item, error) {
	items, err := x.get(ctx, id)
	if err != nil {
		return Item{}, fail("get from", x.name, err)
	}
	return items[0], nil
}

// Distance returns how far apart two items are, or ErrNotFound if either is missing.
func (x *Index) Distance(ctx context.Context, a, b string) (Distance, error) {
	items, err := x.get(ctx, a, b)
	if err != nil {
		return 0, fail("distance in", x.name, err)
	}
	return items[0].Point.DistanceTo(items[1].Point), nil
}

// Geohash returns an item's geohash of 11 characters, as GEOHASH gives it, or ErrNotFound.
func (x *Index) Geohash(ctx context.Context, id string) (string, error) {
	items, err := x.get(ctx, id)
	if err != nil {
		return "", fail("geohash in", x.name, err)
	}
	return items[0].Point.geohash(), nil
}

// get returns all the items, or an error.
func (x *Index) get(ctx context.Context, ids ...string) ([]Item, error) {
	for _, id := range ids {
		if err := validateID(id); err != nil {
			return nil, err
		}
	}
	if err := x.layout.Recheck(ctx); err != nil {
		return nil, err
	}
	fixes, err := x.newest(ctx, ids)
	if err != nil {
		return nil, err
	}
	items, stale := make([]Item, len(ids)), x.staleBefore(x.client.Now())
	for i, f := range fixes {
		items[i] = x.item(f.id, f.code, f.record)
		if f.removal || stale > 0 && items[i].At.UnixMicro() < stale {
			return nil, redisx.Errorf(redisx.ErrNotFound, "there is no item %s", quote(f.id))
		}
	}
	return items, nil
}

// newest returns each id's last write. That of an unknown id is a removal.
func (x *Index) newest(ctx context.Context, ids []string) ([]fix, error) {
	fixes := make([]fix, len(ids))
	if x.split() {
		claims, err := x.look(ctx, ids)
		for i, c := range claims {
			fixes[i] = c.fix
		}
		return fixes, err
	}
	ops := make([]op, len(ids))
	for i, id := range ids {
		ops[i] = op{part: x.parts[0], id: id}
	}
	answers, err := getStep.run(ctx, ops)
	for i, a := range answers {
		fixes[i] = fix{id: ids[i], code: parseScore(a[0]), record: a[1], removal: a[0] == ""}
	}
	return fixes, err
}

func (x *Index) item(id string, c code, record string) Item {
	at, tags := decodeRecord(record[min(x.versionSize(), len(record)):])
	return Item{ID: id, Point: c.point(), At: at, Tags: tags}
}

// parseScore reads a score, which some servers write with an exponent.
func parseScore(score string) code {
	n, _ := strconv.ParseFloat(score, 64) // The server wrote it, or it is empty.
	return code(n)
}

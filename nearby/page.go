package nearby

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// Cursor marks the end of a page, in text that is safe in a URL. It is encrypted,
// so it can be given to end users, and it is valid only for the query that it came
// from. Between pages, only that query's Limit, Details, Budget and Keep may change.
type Cursor string

// Page is Search that also returns the Query.After of the next page, or an empty
// cursor after the last. Pages neither repeat nor skip an item that stood still.
func (x *Index) Page(ctx context.Context, q Query) (hits []Hit, next Cursor, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Page", x.name)
	defer call.End(&err)

	limit := q.Limit
	if limit > 0 && limit < math.MaxInt {
		q.Limit++ // One more hit shows that there is another page.
	}
	s, unrepaired, err := x.searchRepaired(ctx, q)
	if err != nil {
		return nil, "", err
	}
	hits = s.hits()
	if limit > 0 && len(hits) > limit {
		hits = hits[:limit]
		next = x.encodeCursor(&q, pageEnd{center: s.region.center, last: s.found[limit-1].item})
	}
	return slices.DeleteFunc(hits, func(hit Hit) bool {
		newest, isMoving := unrepaired[hit.ID]
		return isMoving && (newest.isRemoval || hit.Point != pointAt(newest.code))
	}), next, nil
}

// searchRepaired is search for a page. A writer that died may have left an item in two parts of a split
// index, and so on two pages. It finishes such moves, or returns their newest versions if it cannot write.
func (x *Index) searchRepaired(ctx context.Context, q Query) (s *search, unrepaired map[string]version, err error) {
	s, err = x.search(ctx, q)
	if err != nil || !x.isSplit() {
		return s, nil, err
	}
	var ids []string
	for _, c := range s.found {
		ids = append(ids, c.item.id)
	}
	moving, err := x.unfinishedMoves(ctx, ids)
	if err != nil || len(moving) == 0 || x.client.ReadOnly() {
		return s, moving, err
	}
	err = x.write(ctx, rewrite, x.operationsOn(slices.Collect(maps.Keys(moving)))...)
	if takesNoWrites(err) {
		return s, moving, nil
	}
	if err == nil {
		s, err = x.search(ctx, q)
	}
	return s, nil, err
}

// pageEnd is what a Cursor holds. With the center in it, the pages round an item
// stay in step when that item moves. With the last hit's position in place of its
// distance, they do so when processors round differently.
type pageEnd struct {
	center Point
	last   storedItem
}

// cursorHead comes before the last hit's id, which is padded so that a cursor's length says little about it.
type cursorHead struct {
	Center Point
	Code   geohash.Code
	IDSize uint16
}

const cursorPadding = 32

func (x *Index) encodeCursor(q *Query, end pageEnd) Cursor {
	id := end.last.id
	// Fields of a fixed size cannot fail.
	data, _ := binary.Append(nil, binary.BigEndian, cursorHead{Center: end.center, Code: end.last.code, IDSize: uint16(len(id))})
	data = append(append(data, id...), make([]byte, cursorPadding-len(id)%cursorPadding)...)
	return Cursor(x.cursors.Encode(q.identity(), data))
}

func (x *Index) decodeCursor(q *Query) (pageEnd, error) {
	data, err := x.cursors.Decode(q.identity(), string(q.After))
	if err != nil {
		return pageEnd{}, err
	}
	// Only encodeCursor can have made what decrypts.
	var head cursorHead
	size, err := binary.Decode(data, binary.BigEndian, &head)
	if err != nil {
		return pageEnd{}, err
	}
	return pageEnd{center: head.Center, last: storedItem{id: string(data[size:][:head.IDSize]), code: head.Code}}, nil
}

// identity returns the fields that a cursor is bound to, as text.
func (q *Query) identity() string {
	return fmt.Sprintf("%v %q %g %g %g %v %q %d %t", q.Center, q.Around, float64(q.Radius), float64(q.Box.Width), float64(q.Box.Height),
		q.Within, encodeTags(q.Tags), q.MaxAge, q.Farthest)
}

package nearby

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

// Search returns the items that match q, nearest first. The result is complete,
// or the error is ErrBudget. A missing Query.Around is ErrNotFound.
//
// A search is no snapshot. An item that moves during it may be found at either
// place or missed, and is never returned twice.
func (x *Index) Search(ctx context.Context, q Query) ([]Hit, error) {
	hits, _, err := x.search(ctx, q)
	return hits, fail("search", x.name, err)
}

// Page is Search that also returns the Query.After of the next page, or an empty
// cursor after the last. Pages neither repeat nor skip an item that stood still.
func (x *Index) Page(ctx context.Context, q Query) (hits []Hit, next Cursor, err error) {
	limit := q.Limit
	if limit > 0 && limit < math.MaxInt {
		q.Limit++
	}
	hits, center, err := x.search(ctx, q)
	var unfinished []claim
	if err == nil && x.split() {
		// A writer that died may have left an item in two parts, and so on two pages.
		if unfinished, err = x.finishMoves(ctx, hits); redis.IsOOMError(err) {
			err = nil // A full server refuses the repair, so old places are left out below.
		} else if err == nil && len(unfinished) > 0 {
			hits, center, err = x.search(ctx, q)
			unfinished = nil
		}
	}
	if err != nil {
		return nil, "", fail("search", x.name, err)
	}
	if limit > 0 && len(hits) > limit {
		hits = hits[:limit]
		next = mark{q.Farthest, center, hits[limit-1].Point.code(), hits[limit-1].ID}.cursor()
	}
	for _, c := range unfinished {
		hits = slices.DeleteFunc(hits, func(hit Hit) bool { return hit.ID == c.id && (c.removal || hit.Point != c.code.point()) })
	}
	return hits, next, nil
}

// search is the state of one call. It reads the nearest cells of the map, round
// by round, until no unread cell can hold a better hit than those it has.
type search struct {
	*Index
	Query
	room   *room
	region region
	filter filter
	after  *candidate
	found  []candidate
	worst  Distance // the highest rank that can still be a hit
}

// room is where a search's slices begin. Reusing it saves a small search 40% of its garbage.
type room struct {
	unread, chosen [48]cell
	runs           [8]run
	found          [96]candidate
}

var rooms = sync.Pool{New: func() any { return new(room) }}

// candidate is an item in the region. Its rank is its distance, negated for Farthest.
type candidate struct {
	rank       Distance
	code       code
	id, record string
}

func (a candidate) compare(b candidate) int {
	switch {
	case a.rank < b.rank:
		return -1
	case a.rank > b.rank:
		return 1
	}
	return strings.Compare(a.id, b.id)
}

func (x *Index) search(ctx context.Context, q Query) ([]Hit, Point, error) {
	s := &search{Index: x, Query: q, worst: Distance(math.Inf(1))}
	if err := s.begin(ctx); err != nil {
		return nil, Point{}, err
	}
	s.room, _ = rooms.Get().(*room)
	defer rooms.Put(s.room)
	s.found = s.room.found[:0]
	plan, budget := s.newPlan(), cmp.Or(q.Budget, DefaultBudget)
	for spent := 0; plan.open(); {
		runs := plan.next(budget - spent)
		if len(runs) == 0 {
			break
		}
		if err := s.read(ctx, runs); err != nil {
			return nil, Point{}, err
		}
		if q.Limit > 0 && len(s.found) >= q.Limit {
			s.trim()
		}
		if spent += plan.learn(runs); spent > budget {
			return nil, Point{}, redisx.Errorf(redisx.ErrInvalid, "%w of %d items read; narrow the area, lower Limit or raise Budget", ErrBudget, budget)
		}
	}
	return s.hits(), s.Center, nil
}

// begin checks the query and settles its center.
func (s *search) begin(ctx context.Context) error {
	if err := s.validate(); err != nil {
		return err
	}
	var from mark
	switch {
	case s.After != "":
		var err error
		if from, err = s.After.mark(); err != nil {
			return err
		}
		if from.farthest != s.Farthest || s.Around == "" && from.center != s.Center {
			return redisx.Errorf(redisx.ErrInvalid, "the cursor is from a search with another center or order")
		}
		s.Center = from.center
	case s.Around != "":
		items, err := s.get(ctx, false, s.Around)
		if err != nil {
			return fmt.Errorf("around: %w", err)
		}
		s.Center = items[0].Point
	}
	s.region, s.filter = newRegion(&s.Query), s.newFilter()
	if s.After != "" {
		rank, _ := s.region.rank(from.code.point())
		s.after, s.region.past = &candidate{rank: rank, id: from.id}, rank
	}
	return s.layout.Recheck(ctx)
}

// offer takes an item that has passed the filter.
func (s *search) offer(id string, c code, record string) {
	rank, inside := s.region.rank(c.point())
	item := candidate{rank, c, id, record}
	if inside && rank <= s.worst && id != s.Around && (s.after == nil || item.compare(*s.after) > 0) {
		s.found = append(s.found, item)
	}
}

// beaten reports whether the search has all its hits without any item at c from id on.
func (s *search) beaten(c code, id string) bool {
	rank, inside := s.region.rank(c.point())
	return !inside || rank > s.worst || rank == s.worst && id >= s.found[len(s.found)-1].id
}

// trim sorts the candidates, and keeps the best of each id up to the limit.
func (s *search) trim() {
	slices.SortFunc(s.found, candidate.compare)
	limit := min(len(s.found), cmp.Or(s.Limit, math.MaxInt))
	kept, seen := s.found[:0], make(map[string]struct{}, limit)
	for _, item := range s.found {
		if seen[item.id] = struct{}{}; len(seen) > len(kept) {
			kept = append(kept, item)
		}
		if len(kept) == s.Limit {
			s.worst = item.rank
			break
		}
	}
	s.found = kept
}

func (s *search) hits() []Hit {
	if s.Limit == 0 || len(s.found) < s.Limit {
		s.trim()
	}
	hits := make([]Hit, len(s.found))
	for i, c := range s.found {
		item := s.item(c.id, c.code, c.record)
		hits[i] = Hit{item.ID, item.Point, max(c.rank, -c.rank), item.At, item.Tags}
	}
	return hits
}

package nearby

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// The usual search goes like this:
//
//	newSearch     checks the query, and makes its region and its filter
//	firstRadius   guesses from the hints how large a circle holds enough matches
//	readCircle    has Index.read send one GEOSEARCH to each part that the circle touches
//	offer, trim   measure the items, and keep the nearest
//
// If the circle held too few, a wider one follows. Where GEOSEARCH cannot be used, walk reads the circle.

// Search returns the items that match q, nearest first. The result is complete,
// or the error is ErrBudget. A missing Query.Around is ErrNotFound.
//
// A search is no snapshot. An item that moves during it may be found at either
// place or missed, and is never returned twice.
func (x *Index) Search(ctx context.Context, q Query) (_ []Hit, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Search", x.name)
	defer call.End(&err)

	s, err := x.search(ctx, q)
	if err != nil {
		return nil, err
	}
	return s.hits(), nil
}

// search is the state of one call.
type search struct {
	index  *Index
	query  Query
	region region
	filter filter
	after  *candidate // the last hit of the page before
	began  time.Time

	found    []candidate
	worst    Distance        // the highest rank that can still be a hit
	verdicts map[string]bool // what Query.Keep has said of each id

	budget, spent int
	circleItems   int // how many of the spent items the last whole circle held

	counted       map[geohash.Square]int // by this search
	walked        bool                   // GEOSEARCH could not read some circle
	hintsAreStale bool                   // the counts of earlier searches have proved wrong
}

// candidate is an item in the region.
type candidate struct {
	item storedItem
	rank Distance
}

func (c candidate) compare(other candidate) int {
	if c.rank != other.rank {
		return cmp.Compare(c.rank, other.rank)
	}
	return strings.Compare(c.item.id, other.item.id)
}

func (c candidate) hit() Hit {
	at, tags := decodeRecord(c.item.record)
	return Hit{ID: c.item.id, Point: pointAt(c.item.code), Distance: max(c.rank, -c.rank), At: at, Tags: tags}
}

// search reads ever wider circles until one holds enough hits. The first has a
// radius that suited earlier searches in the neighbourhood, and is usually the last.
func (x *Index) search(ctx context.Context, q Query) (*search, error) {
	s, err := x.newSearch(ctx, q)
	if err != nil {
		return nil, err
	}
	near := s.neighbourhood()
	for radius := s.firstRadius(near.spacing); ; radius = s.nextRadius(radius) {
		ok, err := s.readCircle(ctx, radius)
		if err == nil && !ok {
			err = s.walk(ctx, radius)
		}
		if err != nil {
			return nil, err
		}
		s.trim()
		if s.isFull() || radius == s.region.radius {
			break
		}
		s.region.lowest = radius
	}
	if q.Limit > 0 && !q.Farthest && q.After == "" && q.Within == nil {
		s.rememberSpacing(near)
	}
	return s, nil
}

// newSearch checks the query and settles its center.
func (x *Index) newSearch(ctx context.Context, q Query) (*search, error) {
	if err := q.validate(); err != nil {
		return nil, err
	}
	s := &search{index: x, query: q, began: x.client.Now(), worst: Distance(math.Inf(1)), budget: cmp.Or(q.Budget, DefaultBudget)}
	start, err := x.startOf(ctx, &q)
	if err != nil {
		return nil, err
	}
	s.region, err = newRegion(&q, start.center)
	if err != nil {
		return nil, err
	}
	if q.After != "" {
		rank, _ := s.region.rank(pointAt(start.last.code))
		s.after, s.region.lowest = &candidate{item: start.last, rank: rank}, rank
	}
	if err := x.layout.Recheck(ctx); err != nil {
		return nil, err
	}
	output := withPlaces
	if q.Details || q.Keep != nil {
		output = withRecords
	}
	s.filter = x.newFilter(q.Tags, q.MaxAge, output)
	if q.Keep != nil {
		s.verdicts = map[string]bool{}
		s.filter.hash++ // With Keep the matches are farther apart, so such searches have hints of their own.
	}
	return s, nil
}

// startOf returns a query's center, and the last hit of the page before if there is one.
func (x *Index) startOf(ctx context.Context, q *Query) (pageEnd, error) {
	switch {
	case q.After != "":
		return x.decodeCursor(q)
	case q.Around != "":
		items, err := x.get(ctx, q.Around)
		if err != nil {
			return pageEnd{}, fmt.Errorf("around: %w", err)
		}
		return pageEnd{center: pointAt(items[0].code)}, nil
	}
	return pageEnd{center: q.Center}, nil
}

// wanted returns how many matches a circle should hold on average, so that it rarely has fewer than the limit.
func (s *search) wanted() float64 {
	limit := float64(s.query.Limit)
	return limit + 1.6*math.Sqrt(limit) + 2
}

func (s *search) firstRadius(spacing Distance) Distance {
	if s.query.Limit == 0 || s.query.Farthest {
		return s.region.radius
	}
	done := float64(max(s.region.lowest, 0))
	return s.clampRadius(Distance(math.Hypot(done, float64(spacing)*math.Sqrt(s.wanted()))))
}

func (s *search) nextRadius(radius Distance) Distance {
	const leastGrowth, mostGrowth = 1.3, 6
	growth := math.Sqrt(s.wanted() / float64(len(s.found)))
	return s.clampRadius(radius * Distance(min(max(growth, leastGrowth), mostGrowth)))
}

// clampRadius keeps a radius within the region's. Past the reach of GEOSEARCH, one walk does all the rest.
func (s *search) clampRadius(radius Distance) Distance {
	if radius > maxCircleRadius {
		return s.region.radius
	}
	return min(radius, s.region.radius)
}

// spend charges items to the budget.
func (s *search) spend(items int) error {
	s.spent += items
	if s.spent > s.budget {
		return errBudget(s.budget)
	}
	return nil
}

// offer takes items that have passed the filter, and keeps those within radius that can be hits.
func (s *search) offer(items []storedItem, radius Distance) {
	for _, item := range items {
		rank, inside := s.region.rank(pointAt(item.code))
		c := candidate{item: item, rank: rank}
		isEarlier := s.after != nil && c.compare(*s.after) <= 0
		if !inside || rank > min(radius, s.worst) || isEarlier || item.id == s.query.Around {
			continue
		}
		kept := s.keeps(c)
		if kept {
			s.found = append(s.found, c)
		}
	}
}

// keeps asks Query.Keep, once for each id.
func (s *search) keeps(c candidate) bool {
	if s.query.Keep == nil {
		return true
	}
	verdict, asked := s.verdicts[c.item.id]
	if !asked {
		verdict = s.query.Keep(c.hit())
		s.verdicts[c.item.id] = verdict
	}
	return verdict
}

// canImprove reports whether the items that follow last at its point can be hits. Redis keeps them in order of id.
func (s *search) canImprove(last storedItem, radius Distance) bool {
	s.trimIfFull()
	rank, inside := s.region.rank(pointAt(last.code))
	if !inside || rank > radius || rank < s.region.lowest {
		return false
	}
	return !s.isFull() || candidate{item: last, rank: rank}.compare(s.found[len(s.found)-1]) < 0
}

// isFull reports whether the search has as many candidates as its limit.
func (s *search) isFull() bool { return s.query.Limit > 0 && len(s.found) >= s.query.Limit }

func (s *search) trimIfFull() {
	if s.isFull() {
		s.trim()
	}
}

// trim sorts the candidates, and keeps the best of each id up to the limit.
func (s *search) trim() {
	slices.SortFunc(s.found, candidate.compare)
	kept := s.found[:0]
	seen := make(map[string]bool, min(len(s.found), cmp.Or(s.query.Limit, math.MaxInt)))
	for _, c := range s.found {
		if seen[c.item.id] {
			continue
		}
		seen[c.item.id] = true
		kept = append(kept, c)
		if len(kept) == s.query.Limit {
			s.worst = c.rank
			break
		}
	}
	s.found = kept
}

func (s *search) hits() []Hit {
	hits := make([]Hit, len(s.found))
	for i, c := range s.found {
		hits[i] = c.hit()
	}
	return hits
}

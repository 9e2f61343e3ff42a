package nearby

import (
	"cmp"
	"context"
	"slices"

	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// The most that one round trip of a walk asks for.
const (
	maxRoundItems   = 4000
	maxRoundSquares = 128
	maxRoundCounts  = 16
)

// walk reads a circle where GEOSEARCH cannot. It counts the items in squares of
// the grid, cuts the crowded squares into quarters, and reads the others by
// score, best first, until no unread square can hold a better hit.
type walk struct {
	search  *search
	radius  Distance
	unread  []unreadSquare // the best is last
	want    int            // how many items the next round should read
	crowded int            // a square with more items is cut into quarters
}

type unreadSquare struct {
	square geohash.Square
	best   Distance // no item in it has a lower rank
	items  int      // by its count, once it has been chosen
	after  string   // in a square of one point, the last id that was read
}

func (s *search) walk(ctx context.Context, radius Distance) error {
	s.walked = true
	w := walk{search: s, radius: radius, want: maxRoundItems}
	if s.query.Limit > 0 {
		w.want = int(min(3*s.wanted(), maxRoundItems)) // Squares reach past the hits.
	}
	w.crowded = w.want / 2
	for _, square := range s.region.boxAround(radius).Cover() {
		w.add(square)
	}
	for w.isOpen() {
		w.want = min(w.want, (s.budget-s.spent)/2+1)
		chosen, uncounted := w.choose()
		var err error
		if len(uncounted) > 0 {
			err = w.count(ctx, chosen, uncounted)
		} else {
			err = w.read(ctx, chosen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add keeps a square for later, unless it can hold no hit.
func (w *walk) add(square geohash.Square) {
	if best, possible := w.search.region.bestRank(square, w.radius); possible {
		w.putBack(unreadSquare{square: square, best: best})
	}
}

func (w *walk) putBack(u unreadSquare) {
	at, _ := slices.BinarySearchFunc(w.unread, u.best, func(other unreadSquare, best Distance) int { return cmp.Compare(best, other.best) })
	w.unread = slices.Insert(w.unread, at, u)
}

// isOpen reports whether an unread square can hold a hit.
func (w *walk) isOpen() bool {
	return len(w.unread) > 0 && w.unread[len(w.unread)-1].best <= w.search.worst
}

// choose takes the best squares until they hold enough items for a round.
func (w *walk) choose() (chosen, uncounted []unreadSquare) {
	crowded := max(min(w.crowded, w.want, maxRead/2), 8)
	for items := 0; w.isOpen() && items < w.want && len(chosen) < maxRoundSquares && len(uncounted) < maxRoundCounts; {
		u := w.unread[len(w.unread)-1]
		w.unread = w.unread[:len(w.unread)-1]
		count, known := w.search.knownCount(u.square)
		switch {
		case !known:
			uncounted = append(uncounted, u)
		case w.search.foundEmpty(u.square):
		case count > crowded && u.square.Level > 0:
			for _, quarter := range u.square.Quarters() {
				w.add(quarter)
			}
		default:
			u.items = count
			chosen = append(chosen, u)
			items += count
		}
	}
	return chosen, uncounted
}

// count spends a round on counts. It includes each square's quarters, which halves the number of such rounds.
func (w *walk) count(ctx context.Context, chosen, uncounted []unreadSquare) error {
	var squares []geohash.Square
	for _, u := range uncounted {
		squares = append(squares, u.square)
		if u.square.Level > 0 {
			quarters := u.square.Quarters()
			squares = append(squares, quarters[:]...)
		}
	}
	for _, u := range append(chosen, uncounted...) {
		w.putBack(u)
	}
	return w.search.count(ctx, squares)
}

// read spends a round on items.
func (w *walk) read(ctx context.Context, chosen []unreadSquare) error {
	s := w.search
	readsOf := make([][]*geoRead, len(chosen))
	for i, u := range chosen {
		codes, limit := codesOf(u.square), min(2*min(u.items, w.want)+32, maxRead)
		for _, p := range s.index.partsOf(codes) {
			readsOf[i] = append(readsOf[i], &geoRead{part: p, codes: codes, after: u.after, limit: limit})
		}
	}
	if err := s.index.read(ctx, s.filter, slices.Concat(readsOf...)); err != nil {
		return err
	}
	expected, scanned := 0, 0
	for i, u := range chosen {
		n, err := w.take(u, readsOf[i])
		if err != nil {
			return err
		}
		expected += min(u.items, w.want)
		scanned += n
	}
	if scanned < expected/4 {
		s.hintsAreStale = true // The items have left since they were counted.
	}
	s.trimIfFull()
	w.want = min(4*w.want, maxRoundItems)
	if !s.isFull() {
		w.crowded = min(2*w.crowded, maxRead) // Few items match, so small squares would only add commands.
	}
	return nil
}

// take offers the items of a square, and puts back what is left of it. It returns how many items were read.
func (w *walk) take(u unreadSquare, reads []*geoRead) (scanned int, err error) {
	s := w.search
	complete := true
	for _, r := range reads {
		scanned += r.scanned
		complete = complete && r.scanned < r.limit
	}
	if err := s.spend(scanned + len(reads) - 1); err != nil {
		return 0, err
	}
	for _, r := range reads {
		s.offer(r.items, w.radius)
	}
	switch {
	case complete:
	case u.square.Level > 0:
		s.hintsAreStale = true // Items have come since they were counted.
		for _, quarter := range u.square.Quarters() {
			w.add(quarter)
		}
	case s.canImprove(reads[0].last, w.radius):
		u.after = reads[0].last.id
		w.putBack(u)
	}
	return scanned, nil
}

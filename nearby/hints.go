package nearby

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// An Index keeps three kinds of hint from its searches. They decide which commands a search sends, and never
// what it returns. Each makes some searches faster by the factor beside it.
//
//	spacings   how far apart the matches were in each neighbourhood    1.6x
//	counts     how many items some squares held                        1.6x, and 2.1x beside a town
//	overflows  where a circle held more than one command may read      1.7x beside a town
const (
	// maxRemembered bounds each of the three maps, to about 2 MB.
	maxRemembered = 28_000
	// countLife is how long a count is believed.
	countLife = 10 * time.Second
	// firstSpacing is the guess of an Index that has not searched yet.
	firstSpacing = 40 * Meter
)

// squareMap holds a value for squares of the grid, apart for the hash of each filter. It starts afresh when it is full.
type squareMap[V any] struct {
	mu     sync.Mutex
	values map[squareKey]V
}

type squareKey struct {
	filter uint64
	square geohash.Square
}

func (m *squareMap[V]) get(filter uint64, square geohash.Square) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v, ok := m.values[squareKey{filter: filter, square: square}]
	return v, ok
}

func (m *squareMap[V]) put(filter uint64, square geohash.Square, v V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= maxRemembered {
		m.values = map[squareKey]V{}
	}
	m.values[squareKey{filter: filter, square: square}] = v
}

func (m *squareMap[V]) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.values = nil
}

// neighbourhood is a square in which a circle of radius spacing held one match, and one of twice that radius four.
type neighbourhood struct {
	square  geohash.Square
	spacing Distance
}

// neighbourhood returns the smallest one that is remembered round the search's center.
func (s *search) neighbourhood() neighbourhood {
	center := s.region.center.code()
	for level := range geohash.Bits + 1 {
		if spacing, ok := s.index.spacings.get(s.filter.hash, center.Square(level)); ok {
			return neighbourhood{square: center.Square(level), spacing: spacing}
		}
	}
	return neighbourhood{square: center.Square(geohash.Bits), spacing: firstSpacing}
}

// rememberSpacing notes how far apart a finished search found its hits. before is the hint that it started from.
func (s *search) rememberSpacing(before neighbourhood) {
	hits := float64(max(len(s.found), 1))
	spacing := max(s.worst/Distance(math.Sqrt(hits)), Meter/4)
	if !s.isFull() {
		spacing = max(s.region.radius/Distance(math.Sqrt(hits)), before.spacing)
	}
	// A change that chance can explain only nudges what is remembered.
	chance := Distance(1 + 4/math.Sqrt(hits))
	isDenser, isSparser := spacing*chance < before.spacing, spacing > before.spacing*chance
	if !isDenser && !isSparser {
		spacing = 0.8*before.spacing + 0.2*spacing
	}

	// The usual neighbourhood holds a few thousand matches. Beside a crowd it is smaller, or it would take the crowd in.
	width := 80 * spacing
	if s.walked && !isDenser {
		width = 4 * spacing
	}
	square := s.region.center.code().Square(levelFor(width))
	s.index.spacings.put(s.filter.hash, square, spacing)

	// The old square is corrected if it is smaller, since it would hide the new one, or if it led
	// to a circle that was much too large. The whole map's value is the guess for new places.
	if before.square.Level < square.Level || isDenser || before.square.Level == geohash.Bits && !s.walked {
		s.index.spacings.put(s.filter.hash, before.square, spacing)
	}
}

type rememberedCount struct {
	items int
	at    time.Time
}

// knownCount returns about how many items a square holds, if this search or a recent one has counted them.
func (s *search) knownCount(square geohash.Square) (int, bool) {
	if items, ok := s.counted[square]; ok || s.hintsAreStale {
		return items, ok
	}
	count, ok := s.index.counts.get(s.filter.setHash, square)
	return count.items, ok && s.isRecent(count.at)
}

func (s *search) isRecent(at time.Time) bool { return s.began.Sub(at).Abs() < countLife }

// foundEmpty reports whether this very search has counted no item in a square, which is as good as reading it.
func (s *search) foundEmpty(square geohash.Square) bool {
	items, ok := s.counted[square]
	return ok && items == 0
}

// itemsIn returns about how many items the squares hold. It takes a round trip unless all are known.
func (s *search) itemsIn(ctx context.Context, squares []geohash.Square) (int, error) {
	total := 0
	for _, square := range squares {
		items, known := s.knownCount(square)
		if !known {
			if err := s.count(ctx, squares); err != nil {
				return 0, err
			}
			return s.itemsIn(ctx, squares)
		}
		total += items
	}
	return total, nil
}

// count asks the server how many items each square holds.
func (s *search) count(ctx context.Context, squares []geohash.Square) error {
	ranges := make([]codeRange, len(squares))
	for i, square := range squares {
		ranges[i] = codesOf(square)
	}
	counts, err := s.index.countRanges(ctx, s.filter, ranges)
	if err != nil {
		return err
	}
	if s.counted == nil {
		s.counted = map[geohash.Square]int{}
	}
	for i, square := range squares {
		s.counted[square] = counts[i]
		s.index.counts.put(s.filter.setHash, square, rememberedCount{items: counts[i], at: s.began})
	}
	return nil
}

package nearby

import (
	"context"
	"math"
	"slices"

	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

const (
	// GEOSEARCH leaves out items when its circle is very large or comes near a pole.
	maxCircleRadius = 1000 * Kilometer
	maxCircleLat    = 80
	// maxMeasured is how many items one GEOSEARCH may have to measure: about 3 ms.
	maxMeasured = 8000
)

// readCircle reads all items within radius by GEOSEARCH. It reports false, and
// offers no item, where that command would be wrong or would block the server for long.
// Elsewhere it is 2.3 times as fast as a walk.
func (s *search) readCircle(ctx context.Context, radius Distance) (bool, error) {
	box := s.region.boxAround(radius)
	if s.query.Farthest || radius > maxCircleRadius || max(-box.South, box.North) > maxCircleLat {
		return false, nil
	}
	// Smaller circles are part of this one, so they are not charged twice.
	limit := min(maxRead, (s.budget-s.spent)/2+s.circleItems+1)
	level := geosearchLevel(s.region.center, radius, box)
	own := s.region.center.code().Square(level)
	if at, ok := s.index.overflows.get(s.filter.hash, own); ok && s.isRecent(at) {
		return false, nil
	}
	suits, err := s.suitsGeosearch(ctx, box, level, radius, limit)
	if err != nil || !suits {
		return false, err
	}

	// GEOSEARCH reads the wrong squares round longitude 180 itself. So it is given the middle of the
	// center's grid square, at most 0.34 m away, and a radius that makes up for that and for rounding.
	center := pointAt(s.region.center.code())
	var reads []*geoRead
	for _, p := range s.index.partsIn(box) {
		reads = append(reads, &geoRead{part: p, center: center, radius: radius + Meter/2, limit: limit})
	}
	if err := s.index.read(ctx, s.filter, reads); err != nil {
		return false, err
	}
	items := 0
	for _, r := range reads {
		items += r.scanned
	}
	if items >= maxRead {
		s.index.overflows.put(s.filter.hash, own, s.began)
	}
	newItems, furtherParts := max(0, min(items, limit)-s.circleItems), len(reads)-1
	if err := s.spend(newItems + furtherParts); err != nil {
		return false, err
	}
	if items >= limit {
		return false, nil // The circle may hold more than was read.
	}
	s.circleItems, s.found = items, slices.Grow(s.found[:0], items)
	for _, r := range reads {
		s.offer(r.items, radius)
	}
	return true, nil
}

// suitsGeosearch reports whether GEOSEARCH would measure few items for a circle, and
// probably find fewer than limit. That command measures every item of the
// squares that the circle touches, however few of them are in the circle.
func (s *search) suitsGeosearch(ctx context.Context, box geohash.Box, level int, radius Distance, limit int) (bool, error) {
	// Larger squares are tried first, since their counts serve many more searches.
	for _, level := range []int{level + 3, level + 2, level} {
		level = min(level, geohash.Bits)
		squares := box.Squares(level)
		items, err := s.itemsIn(ctx, squares)
		if err != nil {
			return false, err
		}
		width := widthAt(level)
		area := float64(width*width) * MaxLat / 180 * s.region.cosLat * float64(len(squares))
		expected := float64(items) * math.Pi * float64(radius*radius) / area
		if items <= maxMeasured && expected < float64(limit) {
			return true, nil
		}
	}
	return false, nil
}

// geosearchLevel returns the level of the squares that Redis reads for a circle.
// They are over twice as wide as the radius, and three by three of them hold the circle.
func geosearchLevel(center Point, radius Distance, box geohash.Box) int {
	level := levelFor(2 * radius)
	if math.Abs(center.Lat) > 66 {
		level++
	}
	own := center.code().Square(level).Box()
	height, width := own.North-own.South, own.East-own.West
	if box.North > own.North+height || box.South < own.South-height || box.East > own.East+width || box.West < own.West-width {
		level++
	}
	return level
}

// widthAt returns the width of a level's squares at the equator.
func widthAt(level int) Distance { return columnWidth * Distance(int(1)<<level) }

// levelFor returns the lowest level whose squares have at least that width.
func levelFor(width Distance) int {
	return int(min(max(math.Ceil(math.Log2(float64(width/columnWidth))), 0), geohash.Bits))
}

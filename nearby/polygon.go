package nearby

import (
	"fmt"
	"math"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"

	"github.com/tallybit/tallybit/redisx"
)

// MaxPolygonPoints is how many points a polygon may have, in all its rings together.
const MaxPolygonPoints = 10_000

const (
	// Between opposite points of the Earth no way is the shortest.
	longestEdge = 179 * s1.Degree
	// A ring of under a square centimeter is taken for a line. The unit is the Earth's radius, squared.
	smallestArea = 1e-4 / float64(earthRadius*earthRadius)
)

// Polygon is an area: an outer ring of points, then a ring for each hole.
//
// A ring may run either way round, and may repeat its first point at its end.
// It encloses the smaller of the two parts into which it cuts the Earth. Each
// edge takes the shortest way, also across the antimeridian. A point exactly on
// an edge that two polygons share belongs to one of them.
type Polygon [][]Point

// Validate returns ErrInvalid, with the cause, unless p can be searched and stored.
func (p Polygon) Validate() error {
	_, err := p.compile()
	return err
}

// shape is a valid polygon on the unit sphere. It is safe for concurrent use.
type shape struct {
	outer *s2.Loop
	holes []*s2.Loop
}

func (p Polygon) compile() (*shape, error) {
	if len(p) == 0 {
		return nil, redisx.Errorf(redisx.ErrInvalid, "the polygon has no ring")
	}
	points := 0
	for _, ring := range p {
		points += len(ring)
	}
	if points > MaxPolygonPoints {
		return nil, redisx.Errorf(redisx.ErrInvalid, "the polygon has %d points, and the limit is %d; simplify it", points, MaxPolygonPoints)
	}

	outer, err := compileRing(p[0])
	if err != nil {
		return nil, fmt.Errorf("the polygon's outer ring: %w", err)
	}
	s := &shape{outer: outer}
	for i, ring := range p[1:] {
		if err := s.addHole(ring); err != nil {
			return nil, fmt.Errorf("the polygon's hole %d: %w", i+1, err)
		}
	}
	return s, nil
}

func (s *shape) addHole(ring []Point) error {
	hole, err := compileRing(ring)
	if err != nil {
		return err
	}
	if !s.outer.Contains(hole) || s.outer.BoundaryEqual(hole) {
		return redisx.Errorf(redisx.ErrInvalid, "it is not inside the outer ring; a separate area needs a polygon of its own")
	}
	for i, other := range s.holes {
		if hole.Intersects(other) {
			return redisx.Errorf(redisx.ErrInvalid, "it overlaps hole %d", i+1)
		}
	}
	s.holes = append(s.holes, hole)
	return nil
}

// compileRing returns the loop around the smaller side of ring.
func compileRing(ring []Point) (*s2.Loop, error) {
	corners := make([]s2.Point, 0, len(ring))
	for _, p := range ring {
		if err := p.ValidateCenter(); err != nil {
			return nil, err
		}
		corner := onSphere(p)
		if len(corners) == 0 || corner != corners[len(corners)-1] {
			corners = append(corners, corner)
		}
	}
	if len(corners) > 1 && corners[0] == corners[len(corners)-1] {
		corners = corners[:len(corners)-1]
	}
	if len(corners) < 3 {
		return nil, redisx.Errorf(redisx.ErrInvalid, "it has %d different points, and needs at least 3", len(corners))
	}

	if err := checkEdges(corners); err != nil {
		return nil, err
	}
	loop := s2.LoopFromPoints(corners)
	loop.Normalize()
	if loop.Area() < smallestArea {
		return nil, redisx.Errorf(redisx.ErrInvalid, "it encloses no area, as its points lie on one line")
	}
	return loop, nil
}

// checkEdges refuses a ring that touches or crosses itself, which s2's own Validate does not notice.
func checkEdges(corners []s2.Point) error {
	seen := make(map[s2.Point]bool, len(corners))
	for i, corner := range corners {
		if seen[corner] {
			return redisx.Errorf(redisx.ErrInvalid, "it touches or crosses itself at %s", describe(corner))
		}
		seen[corner] = true
		if next := corners[(i+1)%len(corners)]; corner.Distance(next) > longestEdge {
			return redisx.Errorf(redisx.ErrInvalid, "%s and %s are on opposite sides of the Earth; add a point between them", describe(corner), describe(next))
		}
	}
	if a, b, found := findCrossing(s2.LaxLoopFromPoints(corners)); found {
		return redisx.Errorf(redisx.ErrInvalid, "it crosses itself at %s", describe(s2.Intersection(a.V0, a.V1, b.V0, b.V1)))
	}
	return nil
}

// findCrossing returns two edges of a ring that cross.
func findCrossing(ring *s2.LaxLoop) (a, b s2.Edge, found bool) {
	index := s2.NewShapeIndex()
	index.Add(ring)
	query := s2.NewCrossingEdgeQuery(index)
	for i := range ring.NumEdges() {
		a = ring.Edge(i)
		if crossed := query.Crossings(a.V0, a.V1, ring, s2.CrossingTypeInterior); len(crossed) > 0 {
			return a, ring.Edge(crossed[0]), true
		}
	}
	return a, b, false
}

func (s *shape) contains(p Point) bool { return s.containsOnSphere(onSphere(p)) }

func (s *shape) containsOnSphere(p s2.Point) bool {
	if !s.outer.ContainsPoint(p) {
		return false
	}
	for _, hole := range s.holes {
		if hole.ContainsPoint(p) {
			return false
		}
	}
	return true
}

// bounds returns a circle that holds all of the shape. Its center may lie as far as a pole.
func (s *shape) bounds() (center Point, radiusMeters float64) {
	circle := s.circle()
	at := s2.LatLngFromPoint(circle.Center())
	const roundingMeters = 0.01
	return Point{Lat: at.Lat.Degrees(), Lon: at.Lng.Degrees()}, circle.Radius().Radians()*float64(earthRadius) + roundingMeters
}

func (s *shape) circle() s2.Cap {
	circle := s2.CapFromPoint(s2.PointFromLatLng(s.outer.RectBound().Center()))
	for _, corner := range s.outer.Vertices() {
		circle = circle.AddPoint(corner)
	}
	// A circle that holds the corners also holds the edges only if it is under a hemisphere.
	if circle.Radius() > 89*s1.Degree {
		return s2.FullCap()
	}
	return circle.Expanded(1e-12)
}

// onSphere gives a place that has several names, on the antimeridian or at a pole, one value.
func onSphere(p Point) s2.Point {
	switch {
	case math.Abs(p.Lat) == 90:
		p.Lon = 0
	case p.Lon == 180:
		p.Lon = -180
	}
	return s2.PointFromLatLng(s2.LatLngFromDegrees(p.Lat, p.Lon))
}

func describe(p s2.Point) string {
	at := s2.LatLngFromPoint(p)
	return fmt.Sprintf("(%.6f, %.6f)", at.Lat.Degrees(), at.Lng.Degrees())
}

package nearby

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tallybit/tallybit/redisx"
)

func boxRing(south, west, north, east float64) []Point {
	return []Point{{Lat: south, Lon: west}, {Lat: south, Lon: east}, {Lat: north, Lon: east}, {Lat: north, Lon: west}}
}

// starRing returns n points in order around (lat, lon), from half of size to size degrees away.
func starRing(r *rand.Rand, lat, lon, size float64, n int) []Point {
	ring := make([]Point, n)
	for i := range ring {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(n))
		reach := size * (1 + r.Float64()) / 2
		ring[i] = Point{Lat: lat + reach*sin, Lon: math.Remainder(lon+reach*cos, 360)}
	}
	return ring
}

func TestPolygonRefusals(t *testing.T) {
	t.Parallel()
	square := boxRing(0, 0, 10, 10)
	long := starRing(rand.New(rand.NewPCG(1, 1)), 40, 116, 1, 500)
	long[100], long[300] = long[300], long[100]
	for _, c := range []struct {
		cause   string
		polygon Polygon
	}{
		{"no ring", nil},
		{"0 different points", Polygon{{}}},
		{"2 different points", Polygon{{square[0], square[1], square[1], square[0]}}},
		{"limit is 10000", Polygon{make([]Point, MaxPolygonPoints+1)}},
		{"latitude NaN", Polygon{boxRing(math.NaN(), 0, 1, 1)}},
		{"longitude +Inf", Polygon{boxRing(0, 0, 1, math.Inf(1))}},
		{"may be swapped", Polygon{boxRing(116, 39, 117, 40)}},
		{"crosses itself at (5.0", Polygon{{square[0], square[2], square[1], square[3]}}},
		{"crosses itself", Polygon{long}},
		{"touches or crosses itself at (5.0", Polygon{{square[0], {Lat: 5, Lon: 5}, square[2], square[1], {Lat: 5, Lon: 5}, square[3]}}},
		{"no area", Polygon{{{Lon: 1}, {Lon: 2}, {Lon: 3}}}},
		{"no area", Polygon{{{Lat: 1, Lon: 7}, {Lat: 2, Lon: 7}, {Lat: 3, Lon: 7}}}},
		{"opposite sides", Polygon{{{Lon: 0}, {Lon: 180}, {Lat: 40, Lon: 90}}}},
		{"hole 1: it is not inside", Polygon{square, boxRing(20, 20, 21, 21)}},
		{"hole 1: it is not inside", Polygon{square, boxRing(5, 5, 11, 6)}},
		{"hole 1: it is not inside", Polygon{square, square}},
		{"hole 2: it overlaps hole 1", Polygon{square, boxRing(1, 1, 5, 5), boxRing(4, 4, 6, 6)}},
		{"hole 2: it overlaps hole 1", Polygon{square, boxRing(1, 1, 5, 5), boxRing(2, 2, 3, 3)}},
	} {
		err := c.polygon.Validate()
		if !errors.Is(err, redisx.ErrInvalid) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want ErrInvalid with %q", err, c.cause)
		}
	}
}

func TestPolygonContainsAndBounds(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(2, 2))
	for round := range 60 {
		lat, lon := r.Float64()*140-70, []float64{180, 0, 116}[round%3]
		size := math.Pow(10, -3*r.Float64())
		corners := []int{8, 40, 300, 500}[round%4]
		if round%20 == 3 {
			corners = 2000
		}
		outer := starRing(r, lat, lon, size, corners)
		if round%5 < 2 {
			slices.Reverse(outer)
			outer = append(outer, outer[0])
		}
		s, err := Polygon{outer, starRing(r, lat, lon, size/5, 8)}.compile()
		if err != nil {
			t.Fatal(err)
		}
		for reach, want := range map[float64]bool{0: false, 0.05: false, 0.3: true, 1.1: false} {
			if s.contains(Point{Lat: lat + reach*size, Lon: lon}) != want {
				t.Errorf("round %d: at %v of the size, contains is not %v", round, reach, want)
			}
		}
		center, radius := s.bounds()
		farthest := 0.0
		for _, p := range outer {
			farthest = max(farthest, float64(center.DistanceTo(p)))
		}
		if radius < farthest || radius > farthest+1 {
			t.Errorf("round %d: the radius is %f m, and the farthest corner %f m away", round, radius, farthest)
		}
	}
}

func TestPolygonAroundAPole(t *testing.T) {
	t.Parallel()
	s, err := Polygon{{{Lat: 80, Lon: 0}, {Lat: 80, Lon: -120}, {Lat: 80, Lon: 120}}}.compile()
	if err != nil {
		t.Fatal(err)
	}
	if !s.contains(Point{Lat: 90}) || s.contains(Point{Lat: 70}) {
		t.Error("the polygon is not the side with the pole")
	}
}

func BenchmarkPolygonCompile(b *testing.B) {
	r := rand.New(rand.NewPCG(3, 3))
	for name, n := range map[string]int{"16": 16, "1000": 1000, "10000": MaxPolygonPoints} {
		polygon := Polygon{starRing(r, 40, 116, 0.1, n)}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := polygon.Validate(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

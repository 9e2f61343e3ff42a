package nearby

import (
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/tallybit/tallybit/internal/cursor"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby/internal/geohash"
	"github.com/tallybit/tallybit/redisx"
)

func TestParseDistance(t *testing.T) {
	for text, want := range map[string]Distance{"70km": 70_000, "1.5 MI": 2414.016, "0m": 0, "10ft": 3.048, "2e3m": 2000} {
		if got := suite.Must(ParseDistance(text))(t); math.Abs(float64(got-want)) > 1e-9 {
			t.Errorf("%q is %f m, want %f", text, got, want)
		}
	}
	for _, text := range []string{"", "70", "km", "-1m", "NaNm", "inf km", "1e308km", "3 leagues", "1,5km"} {
		_, err := ParseDistance(text)
		suite.Is(t, err, redisx.ErrInvalid, "such as 70km")
	}
	suite.Equal(t, []string{Distance(158.26).String(), (70 * Kilometer).String(), Mile.String()}, []string{"158.3m", "70km", "1.609km"})
}

func FuzzParseDistance(f *testing.F) {
	for _, seed := range []string{"70km", "1.5 mi", "1e300ft", "İm"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDistance(text); err == nil {
			if again := suite.Must(ParseDistance(d.String()))(t); d < 0 || math.Abs(float64(again-d)) > 0.51+1e-12*float64(d) {
				t.Errorf("%q is %f m, and %f when printed and read again", text, d, again)
			}
		}
	})
}

func FuzzCursor(f *testing.F) {
	f.Add("a\x00", "junk", 39.9, 116.4)
	f.Add(strings.Repeat("x", MaxID), "", -85.0, 180.0)
	x := &Index{cursors: suite.Must(cursor.New("secret"))(f)}
	f.Fuzz(func(t *testing.T, id, junk string, lat, lon float64) {
		item, q := Item{ID: id, Point: Point{Lat: lat, Lon: lon}}, Query{After: Cursor(junk)}
		_, err := x.decodeCursor(&q)
		suite.Is(t, err, redisx.ErrInvalid)
		if item.Validate() == nil {
			end := pageEnd{center: item.Point, last: storedItem{id: id, code: item.Point.code()}}
			q.After = x.encodeCursor(&q, end)
			suite.Equal(t, suite.Must(x.decodeCursor(&q))(t), end)
			suite.OK(t, pointAt(end.last.code).Validate())
			suite.Equal(t, pointAt(end.last.code).code(), end.last.code)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(int64(1740830400000000), "status", "free", "kind", "")
	f.Add(int64(0xFF61FEFF), "\xff", "\xfe", "a", "中")
	f.Fuzz(func(t *testing.T, stamp int64, name, value, other, otherValue string) {
		decodeRecord(name + value) // Any bytes are safe to decode.
		tags := Tags{name: value, other: otherValue}
		if stamp <= 0 || stamp >= 1<<53 || tags.validate() != nil {
			return
		}
		if at, got := decodeRecord(encodeStamp(stamp) + encodeTags(tags)); at.UnixMicro() != stamp || !maps.Equal(got, tags) {
			t.Errorf("%d and %q came back as %v and %q", stamp, tags, at, got)
		}
	})
}

func TestMemoryStaysSmall(t *testing.T) {
	var m squareMap[int]
	for i := range 2 * maxRemembered {
		square := geohash.Code(i).Square(0)
		m.put(7, square, i)
		if got, ok := m.get(7, square); !ok || got != i || len(m.values) > maxRemembered {
			t.Fatalf("got %d and %t for square %d, in a map of %d", got, ok, i, len(m.values))
		}
	}
}

// FuzzRegion checks what makes a search complete: no square that holds a hit is left out, or ranked behind it.
func FuzzRegion(f *testing.F) {
	f.Add(-84.9, -97.7, -85.0, 82.3, 1130e3, 0.0, false)
	f.Add(-16.7, 179.9, -16.69, -179.88, 70e3, 0.0, true)
	f.Add(39.9, 116.4, -39.9, -63.6, 3e7, 0.0, true)
	f.Add(80.0, 0.0, 85.0, 170.0, 3e6, 2e6, false)
	f.Fuzz(func(t *testing.T, lat, lon, itemLat, itemLon, radius, height float64, farthest bool) {
		q, item := Query{Center: Point{Lat: lat, Lon: lon}, Radius: Distance(radius), Limit: 1, Farthest: farthest}, Point{Lat: itemLat, Lon: itemLon}
		if height != 0 {
			q.Radius, q.Box = 0, Box{Width: Distance(radius), Height: Distance(height)}
		}
		if q.validate() != nil || item.Validate() != nil {
			return
		}
		r, c := suite.Must(newRegion(&q, q.Center))(t), item.code()
		rank, inside := r.rank(pointAt(c))
		if !inside {
			return
		}
		cover := r.boxAround(r.radius).Cover()
		top, covers := cover[0].Level, 0
		for _, square := range cover {
			if c.Square(top) == square {
				covers++
			}
		}
		suite.Equal(t, covers, 1)
		for _, r.lowest = range []Distance{r.lowest, rank} {
			for level := range top + 1 {
				if best, possible := r.bestRank(c.Square(level), r.radius); !possible || best > rank {
					t.Fatalf("a square of level %d is possible=%v from %f, and holds a hit at %f", level, possible, best, rank)
				}
			}
		}
	})
}

package nearby

import (
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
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
	f.Add(string(mark{true, Point{39.9, 116.4}, 4069885555089531, "a\x00"}.cursor()))
	f.Add(string(mark{center: Point{Lat: math.NaN()}, id: "a"}.cursor()))
	f.Add(string(mark{code: codes, id: "a"}.cursor()))
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := Cursor(text).mark()
		if err != nil {
			suite.Is(t, err, redisx.ErrInvalid)
			return
		}
		suite.OK(t, m.center.ValidateCenter())
		suite.OK(t, Item{ID: m.id, Point: m.code.point()}.Validate())
		suite.Equal(t, m.code.point().code(), m.code)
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
		if at, got := decodeRecord(encodeRecord(stamp, tags)); at.UnixMicro() != stamp || !maps.Equal(got, tags) {
			t.Errorf("%d and %q came back as %v and %q", stamp, tags, at, got)
		}
	})
}

func TestAtlasCountsAndStaysSmall(t *testing.T) {
	var a atlas
	a.root.Store(&square{})
	r, expect := rand.New(rand.NewPCG(1, 1)), func(from, end code) float64 { return a.root.Load().expect(gridBits, from, end, 1) }
	for range maxForks / 4 {
		from, items := code(r.Uint64N(codes/2)), 2+r.IntN(50)
		end := from + 1 + code(r.Uint64N(1<<r.IntN(30)))
		a.note(from, end, items, []code{from, end - 1})
		if forks := a.root.Load().forks; forks > maxForks {
			t.Fatalf("%d forks", forks)
		} else if got := expect(from, end); forks < maxForks/4 && math.Abs(got-float64(items)) > 0.01 {
			t.Fatalf("%d items were noted, and %f are expected", items, got)
		}
	}
	a.note(0, codes, 0, nil)
	suite.Equal(t, []float64{expect(0, codes), expect(5, 6)}, []float64{0, 0})
}

// FuzzRegion checks what makes a search complete: no square that holds a hit is left out, or ranked behind it.
func FuzzRegion(f *testing.F) {
	f.Add(-84.9, -97.7, -85.0, 82.3, 1130e3, 0.0, false)
	f.Add(-16.7, 179.9, -16.69, -179.88, 70e3, 0.0, true)
	f.Add(39.9, 116.4, -39.9, -63.6, 3e7, 0.0, true)
	f.Add(80.0, 0.0, 85.0, 170.0, 3e6, 2e6, false)
	f.Fuzz(func(t *testing.T, lat, lon, itemLat, itemLon, radius, height float64, farthest bool) {
		q, item := Query{Center: Point{lat, lon}, Radius: Distance(radius), Limit: 1, Farthest: farthest}, Point{itemLat, itemLon}
		if height != 0 {
			q.Radius, q.Box = 0, Box{Distance(radius), Distance(height)}
		}
		if q.validate() != nil || item.Validate() != nil {
			return
		}
		r, c := newRegion(&q), item.code()
		rank, inside := r.rank(c.point())
		if !inside {
			return
		}
		firsts, top := r.cover()
		covers := 0
		for _, first := range firsts {
			if c>>(2*top) == first>>(2*top) {
				covers++
			}
		}
		suite.Equal(t, covers, 1)
		for _, r.past = range []Distance{r.past, rank} {
			for bits := range top + 1 {
				if best, possible := r.bound(c>>(2*bits)<<(2*bits), bits); !possible || best > rank {
					t.Fatalf("a square of %d bits is possible=%v from %f, and holds a hit at %f", bits, possible, best, rank)
				}
			}
		}
	})
}

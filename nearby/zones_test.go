package nearby_test

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

func openZones(t *testing.T, c *redisx.Client) *nearby.Zones {
	t.Helper()
	return suite.Must(nearby.OpenZones(t.Context(), c, "z"))(t)
}

func zonesAt(t *testing.T, z *nearby.Zones, lat, lon float64, want ...string) {
	t.Helper()
	if got := suite.Must(z.At(t.Context(), nearby.Point{Lat: lat, Lon: lon}))(t); !slices.Equal(got, want) {
		t.Fatalf("(%v, %v) is in %.200q, want %.200q", lat, lon, got, want)
	}
}

func zoneBox(south, west, north, east float64) []nearby.Point {
	return []nearby.Point{{Lat: south, Lon: west}, {Lat: south, Lon: east}, {Lat: north, Lon: east}, {Lat: north, Lon: west}}
}

// zoneMap is a flat map that touches the Earth at one point, as seen from the
// Earth's center. Edges are straight on it, so plane geometry is an exact model.
type zoneMap struct{ lat, lon float64 }

type zoneXY struct{ x, y float64 }

func (m zoneMap) point(p zoneXY) nearby.Point {
	sin, cos := math.Sincos(m.lat * math.Pi / 180)
	out, up := cos-p.y*sin, sin+p.y*cos
	return nearby.Point{
		Lat: math.Atan2(up, math.Hypot(out, p.x)) * 180 / math.Pi,
		Lon: math.Remainder(m.lon+math.Atan2(p.x, out)*180/math.Pi, 360),
	}
}

func (m zoneMap) polygon(rings [][]zoneXY) nearby.Polygon {
	polygon := make(nearby.Polygon, len(rings))
	for i, ring := range rings {
		for _, p := range ring {
			polygon[i] = append(polygon[i], m.point(p))
		}
	}
	return polygon
}

func zoneStar(r *rand.Rand, center zoneXY, size float64, n int) []zoneXY {
	ring := make([]zoneXY, n)
	for i := range ring {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(n))
		reach := size * (1 + r.Float64()) / 2
		ring[i] = zoneXY{x: center.x + reach*cos, y: center.y + reach*sin}
	}
	if r.IntN(2) == 0 {
		slices.Reverse(ring)
	}
	return ring
}

func zoneHolds(rings [][]zoneXY, p zoneXY) (inside bool) {
	for _, ring := range rings {
		for i, a := range ring {
			b := ring[(i+1)%len(ring)]
			if (a.y > p.y) != (b.y > p.y) && p.x < a.x+(p.y-a.y)*(b.x-a.x)/(b.y-a.y) {
				inside = !inside
			}
		}
	}
	return inside
}

func TestZonesMatchAModel(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		on   zoneMap
		size float64 // in radii of the Earth
	}{
		"a city":                  {on: zoneMap{lat: 39.9, lon: 116.4}, size: 1e-3},
		"a car park":              {on: zoneMap{lat: -33.9, lon: 18.4}, size: 3e-6},
		"the antimeridian":        {on: zoneMap{lat: -16.8, lon: 180}, size: 1e-2},
		"a pole":                  {on: zoneMap{lat: 90}, size: 0.1},
		"a corner of the S2 cube": {on: zoneMap{lat: 35.26439, lon: 45}, size: 1e-3},
		"continents":              {on: zoneMap{lat: 10, lon: -100}, size: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := suite.New(t)
			ctx, r := t.Context(), rand.New(rand.NewPCG(7, uint64(len(name))))
			writer, reader := openZones(t, e.Client), openZones(t, e.NewClient(t))
			somewhere := func() zoneXY { return zoneXY{x: c.size * (r.Float64() - 0.5), y: c.size * (r.Float64() - 0.5)} }
			model, hits := map[string][][]zoneXY{}, 0
			for range 60 {
				id := strconv.Itoa(r.IntN(15))
				if r.IntN(5) == 0 {
					suite.OK(t, writer.Remove(ctx, id))
					delete(model, id)
				} else {
					center, size := somewhere(), c.size/math.Pow(2, 3*r.Float64())
					model[id] = [][]zoneXY{zoneStar(r, center, size, []int{8, 9, 30, 300}[r.IntN(4)]), zoneStar(r, center, size/3, 6)}[:1+r.IntN(2)]
					suite.OK(t, writer.Put(ctx, id, c.on.polygon(model[id])))
					suite.Equal(t, suite.Must(reader.Get(ctx, id))(t), c.on.polygon(model[id]))
				}
				for range 8 {
					var want []string
					p := somewhere()
					for id, rings := range model {
						if zoneHolds(rings, p) {
							want = append(want, id)
						}
					}
					slices.Sort(want)
					hits += len(want)
					zonesAt(t, reader, c.on.point(p).Lat, c.on.point(p).Lon, want...)
				}
			}
			if hits < 300 {
				t.Fatalf("only %d hits were compared", hits)
			}
			for id := range model {
				suite.OK(t, writer.Remove(ctx, id, "absent"))
				_, err := reader.Get(ctx, id)
				suite.Is(t, err, redisx.ErrNotFound, id)
			}
			suite.Equal(t, len(e.Keys(t)), 2) // The layout and the state.
			suite.OK(t, writer.Drop(ctx))
			suite.Equal(t, e.Keys(t), nil)
		})
	}
}

func TestZonesThatShareAnEdgeDivideIt(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, z := t.Context(), openZones(t, e.Client)
	for i, box := range [][]nearby.Point{zoneBox(-1, 179, 0, 180), zoneBox(0, 179, 1, 180), zoneBox(-1, -180, 0, -179), zoneBox(0, -180, 1, -179)} {
		suite.OK(t, z.Put(ctx, strconv.Itoa(i), nearby.Polygon{box}))
	}
	for _, p := range []nearby.Point{{Lon: 180}, {Lon: -180}, {Lon: 179.5}, {Lat: 0.5, Lon: 180}, {Lat: -0.5, Lon: -180}} {
		suite.Equal(t, len(suite.Must(z.At(ctx, p))(t)), 1)
	}
}

func TestZonesAtReadsNothingFarAway(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	z, town := openZones(t, spy.Client), make([]nearby.Zone, 100)
	for i := range town {
		lat, lon := 40+float64(i/10)/100, 116+float64(i%10)/100
		town[i] = nearby.Zone{ID: strconv.Itoa(i), Polygon: nearby.Polygon{zoneBox(lat, lon, lat+0.01, lon+0.01)}}
	}
	suite.Must(z.Load(ctx, suite.Seq(town)))(t)
	zonesAt(t, z, 40.005, 116.015, "1")
	var bytes atomic.Int64
	spy.After(func(cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			if cmd.Name() == "hvals" {
				bytes.Add(int64(len(cmd.String())))
			}
		}
		return nil
	})
	suite.Eventually(t, "At in one round trip", func() bool { // Once a second a call also reads the layout.
		spy.Trips()
		bytes.Store(0)
		zonesAt(t, z, 40.051, 116.051, "55")
		return len(spy.Trips()) == 1
	})
	if n := bytes.Load(); n == 0 || n > 1500 {
		t.Fatalf("At read %d bytes", n)
	}
}

// TestZonesInACrowd has more in one cell than one command may read.
func TestZonesInACrowd(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.NeedsReal(t, "miniredis takes seconds for this many entries")
	ctx, z, r, on := t.Context(), openZones(t, e.Client), rand.New(rand.NewPCG(8, 8)), zoneMap{lat: 48.1, lon: 11.6}
	var (
		crowd []nearby.Zone
		want  []string
		p     = zoneXY{x: 7e-5}
	)
	for i := range 400 {
		rings := [][]zoneXY{zoneStar(r, zoneXY{}, 1e-4, 400+i%2*200)}
		crowd = append(crowd, nearby.Zone{ID: strconv.Itoa(i), Polygon: on.polygon(rings)})
		if zoneHolds(rings, p) {
			want = append(want, strconv.Itoa(i))
		}
	}
	suite.Must(z.Load(ctx, suite.Seq(crowd)))(t)
	spy := e.Spy(t)
	z = openZones(t, spy.Client)
	zonesAt(t, z, 0, 0)
	spy.Trips()
	zonesAt(t, z, on.point(p).Lat, on.point(p).Lon, slices.Sorted(slices.Values(want))...)
	if sent := slices.Concat(spy.Trips()...); len(sent) < 4 || slices.Contains(sent, "hvals") {
		t.Fatalf("At sent %v", sent)
	}
}

// TestZonesReplacedAtOnce has processes replace one zone with polygons of many sizes, which all hold one point.
func TestZonesReplacedAtOnce(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, z := t.Context(), openZones(t, e.Client)
	sized := func(size float64) nearby.Polygon { return nearby.Polygon{zoneBox(10-size, 10-size, 10+size, 10+size)} }
	suite.OK(t, z.Put(ctx, "a", sized(1)))
	var wg sync.WaitGroup
	for process := range 4 {
		own := openZones(t, e.NewClient(t))
		wg.Go(func() {
			for i := range 25 {
				putErr := own.Put(ctx, "a", sized(math.Pow(2, -float64((i*3+process)%9))))
				ids, err := own.At(ctx, nearby.Point{Lat: 10, Lon: 10})
				if err = errors.Join(putErr, err); err != nil || !slices.Equal(ids, []string{"a"}) {
					t.Errorf("got %q, %v", ids, err)
				}
			}
		})
	}
	wg.Wait()
	suite.OK(t, z.Remove(ctx, "a"))
	suite.Equal(t, len(e.Keys(t)), 2)
}

func TestZonesLoadAndLostReplies(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	z, west, east := openZones(t, spy.Client), nearby.Polygon{zoneBox(0, 0, 1, 1)}, nearby.Polygon{zoneBox(0, 5, 1, 6)}
	long := strings.Repeat("é", nearby.MaxID/2)
	spy.LoseReply("eval")
	report := suite.Must(z.Load(ctx, suite.Seq([]nearby.Zone{
		{ID: "a", Polygon: east}, {ID: "b"}, {ID: "a", Polygon: west}, {Polygon: west},
		{ID: "a\x00", Polygon: west}, {ID: "{}*\xff", Polygon: west}, {ID: long, Polygon: west},
	})))(t)
	suite.Equal(t, []int64{report.Stored, report.Rejected, report.Rejections[0].Position, report.Rejections[1].Position}, []int64{5, 2, 1, 3})
	zonesAt(t, z, 0.5, 0.5, "a", "a\x00", "{}*\xff", long)
	zonesAt(t, z, 0.5, 5.5)

	spy.LoseReply("eval")
	suite.OK(t, z.Put(ctx, "a", east))
	spy.LoseReply("eval")
	suite.OK(t, z.Remove(ctx, long, "{}*\xff", long))
	zonesAt(t, z, 0.5, 0.5, "a\x00")
	zonesAt(t, z, 0.5, 5.5, "a")
}

func TestZonesLoadReportsBothFailures(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	openZones(t, e.Client)
	z := openZones(t, suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, ReadOnly: true}))(t))
	report, err := z.Load(t.Context(), func(yield func(nearby.Zone, error) bool) {
		_ = yield(nearby.Zone{ID: "a", Polygon: nearby.Polygon{zoneBox(0, 0, 1, 1)}}, nil) && yield(nearby.Zone{}, io.ErrUnexpectedEOF)
	})
	suite.Is(t, err, io.ErrUnexpectedEOF)
	suite.Is(t, err, redisx.ErrInvalid, "ReadOnly")
	suite.Equal(t, report.Stored, 0)
}

func TestZonesBadInput(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, z, box := t.Context(), openZones(t, e.Client), zoneBox(0, 0, 1, 1)
	suite.OK(t, z.Put(ctx, "a", nearby.Polygon{box}))
	suite.Is(t, z.Put(ctx, "a", nearby.Polygon{{box[0], box[2], box[1], box[3]}}), redisx.ErrInvalid, `"a"`, "crosses itself")
	suite.Is(t, z.Put(ctx, "", nearby.Polygon{box}), redisx.ErrInvalid)
	suite.Is(t, z.Remove(ctx, "a", ""), redisx.ErrInvalid)
	_, err := z.At(ctx, nearby.Point{Lat: math.NaN()})
	suite.Is(t, err, redisx.ErrInvalid, "NaN")
	_, err = z.Load(ctx, nil)
	suite.Is(t, err, redisx.ErrInvalid)
	zonesAt(t, z, 0.5, 0.5, "a")

	for _, key := range e.Keys(t) {
		if strings.Contains(key, ":cell:") {
			suite.OK(t, e.Admin.HSet(ctx, key, "0", "foreign").Err())
		}
	}
	_, err = z.At(ctx, nearby.Point{Lat: 0.5, Lon: 0.5})
	suite.Is(t, err, redisx.ErrLayout, "did not write")
}

func TestZonesNoticeAFlush(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	z := openZones(t, e.Client)
	suite.OK(t, z.Put(t.Context(), "a", nearby.Polygon{zoneBox(0, 0, 1, 1)}))
	e.Flush(t)
	_, err := z.At(t.Context(), nearby.Point{Lat: 0.5, Lon: 0.5})
	suite.Is(t, err, redisx.ErrLayout)
}

func TestZonesGolden(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.Golden(t, "zones", func() {
		z := openZones(t, e.Client)
		suite.OK(t, z.Put(t.Context(), "ring", nearby.Polygon{zoneBox(39.8, 116.2, 40, 116.5), zoneBox(39.89, 116.34, 39.91, 116.36)}))
		suite.OK(t, z.Put(t.Context(), "fiji", nearby.Polygon{zoneBox(-17, 179.5, -16, -179.5)}))
	}, func() {
		z := openZones(t, e.Client)
		zonesAt(t, z, 39.85, 116.3, "ring")
		zonesAt(t, z, 39.9, 116.35)
		zonesAt(t, z, -16.5, -179.9, "fiji")
		suite.Equal(t, len(suite.Must(z.Get(t.Context(), "ring"))(t)), 2)
		suite.OK(t, z.Remove(t.Context(), "fiji"))
		zonesAt(t, z, -16.5, -179.9)
	})
}

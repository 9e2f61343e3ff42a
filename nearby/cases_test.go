package nearby_test

import (
	"encoding/csv"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

func TestAirports(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		if e.splitFor > 0 {
			e.NeedsReal(t, "miniredis takes seconds to split this many items")
		}
		file := suite.Must(os.Open(suite.DataFile(t, "airports.csv")))(t)
		defer file.Close()
		var items []nearby.Item
		for _, row := range suite.Must(csv.NewReader(file).ReadAll())(t)[1:] {
			lat, lon := suite.Must(strconv.ParseFloat(row[7], 64))(t), suite.Must(strconv.ParseFloat(row[8], 64))(t)
			items = append(items, nearby.Item{ID: row[0], Point: nearby.Point{Lat: lat, Lon: lon}})
		}
		x := e.open(t, nearby.Config{})
		report := suite.Must(x.Load(t.Context(), suite.Seq(items)))(t)
		suite.Equal(t, []int64{report.Stored, report.Rejected, int64(count(t, x))}, []int64{28_290, 1, 28_290})
		pole := report.Rejections[0]
		suite.Equal(t, items[pole.Position].ID, "NZSP")
		suite.Equal(t, pole.Err.Error(), `item "NZSP": latitude -90 is outside ±85.05112878, the range that Redis can index`)

		hits := search(t, x, nearby.Query{Center: nearby.Point{Lat: -16.7, Lon: 179.9}, Radius: 70 * nearby.Kilometer, Limit: 20})
		suite.Equal(t, ids(hits), []string{"NFNM", "NFNH", "NFNS", "NFNL"})
		for i, km := range []nearby.Distance{23.8, 46.4, 60.6, 65.1} {
			near(t, hits[i].Distance/nearby.Kilometer, km, 0.05)
		}

		m, r := newModel(append(items[:pole.Position], items[pole.Position+1:]...)), rand.New(rand.NewPCG(1, 1))
		for range e.size(3, 25) {
			q := randomQuery(r, m)
			q.Tags, q.MaxAge, q.Keep, q.Details, q.Limit = nil, 0, nil, false, 1+r.IntN(50)
			m.check(t, q, search(t, x, q))
		}
	})
}

func TestEdgesOfTheMap(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x := e.open(t, nearby.Config{})
		suite.OK(t, x.Put(t.Context(), nearby.Item{ID: "corner", Point: nearby.Point{Lat: nearby.MaxLat, Lon: 180}}))
		hits := search(t, x, nearby.Query{Center: nearby.Point{Lat: 85.05, Lon: 179.99}, Radius: nearby.Kilometer})
		suite.Equal(t, ids(hits), []string{"corner"})
		near(t, hits[0].Distance, 158, 1)
		suite.OK(t, suite.Must(x.Get(t.Context(), "corner"))(t).Validate())
		suite.OK(t, x.Remove(t.Context(), "corner"))

		cities := []nearby.Item{{ID: "sydney", Point: nearby.Point{Lat: -33.87, Lon: 151.21}}, {ID: "london", Point: nearby.Point{Lat: 51.5, Lon: -0.12}}}
		load(t, x, cities...)
		for i, city := range cities {
			hits := search(t, x, nearby.Query{Center: city.Point, Radius: 30_000 * nearby.Kilometer})
			suite.Equal(t, ids(hits), []string{city.ID, cities[1-i].ID})
			near(t, hits[1].Distance/nearby.Kilometer, 16_998.8, 0.05)
		}

		var ring []nearby.Item
		for lon := -180; lon < 180; lon += 15 {
			ring = append(ring, nearby.Item{ID: strconv.Itoa(lon), Point: nearby.Point{Lat: -85, Lon: float64(lon)}})
		}
		load(t, x, ring...)
		suite.Equal(t, len(search(t, x, nearby.Query{Center: nearby.Point{Lat: -90}, Radius: 575 * nearby.Kilometer})), 24)
		suite.Equal(t, len(search(t, x, nearby.Query{Center: nearby.Point{Lat: -84.9, Lon: -97.7}, Radius: 1130 * nearby.Kilometer})), 24)
	})
}

// TestSights compares with the server's own GEO commands.
func TestSights(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx, x := t.Context(), e.open(t, nearby.Config{})
		items := []nearby.Item{
			{ID: "天安门", Point: here}, {ID: "故宫", Point: there}, {ID: "王府井", Point: yonder},
			{ID: "长城", Point: nearby.Point{Lat: 40.362639, Lon: 116.024067}},
		}
		r := rand.New(rand.NewPCG(2, 2))
		for i := range e.size(0, 100) {
			items = append(items, nearby.Item{ID: strconv.Itoa(i), Point: nearby.Point{Lat: r.Float64()*170 - 85, Lon: r.Float64()*360 - 180}})
		}
		load(t, x, items...)
		suite.Equal(t, suite.Must(x.Geohash(ctx, "天安门"))(t), "wx4g0f6f2v0")
		near(t, suite.Must(x.Distance(ctx, "天安门", "故宫"))(t), 998.8332, 0.0001)
		suite.Equal(t, suite.Must(x.Distance(ctx, "故宫", "故宫"))(t), 0)
		suite.Is(t, errorOf(x.Distance(ctx, "故宫", "颐和园")), redisx.ErrNotFound, "颐和园")
		suite.Is(t, errorOf(x.Geohash(ctx, "颐和园")), redisx.ErrNotFound, "颐和园")
		t.Run("as the server", func(t *testing.T) {
			e.NeedsReal(t, "miniredis has another grid")
			key := e.Prefix + ":theirs"
			for _, item := range items {
				suite.OK(t, e.Admin.GeoAdd(ctx, key, &redis.GeoLocation{Name: item.ID, Latitude: item.Point.Lat, Longitude: item.Point.Lon}).Err())
				theirs, ours := suite.Must(e.Admin.GeoPos(ctx, key, item.ID).Result())(t)[0], suite.Must(x.Get(ctx, item.ID))(t).Point
				near(t, ours.Lat, theirs.Latitude, 1e-13)
				near(t, ours.Lon, theirs.Longitude, 1e-13)
				suite.Equal(t, suite.Must(x.Geohash(ctx, item.ID))(t), suite.Must(e.Admin.GeoHash(ctx, key, item.ID).Result())(t)[0])
				meters := suite.Must(e.Admin.GeoDist(ctx, key, "天安门", item.ID, "m").Result())(t)
				near(t, float64(suite.Must(x.Distance(ctx, "天安门", item.ID))(t)), meters, 0.0001)
			}
		})
	})
}

func TestBadItems(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x := e.open(t, nearby.Config{})
		var items []nearby.Item
		for _, bad := range []struct {
			item  nearby.Item
			cause string
		}{
			{nearby.Item{ID: "nan", Point: nearby.Point{Lat: math.NaN()}}, "latitude NaN"},
			{nearby.Item{ID: "nan", Point: nearby.Point{Lon: math.NaN()}}, "longitude NaN"},
			{nearby.Item{ID: "inf", Point: nearby.Point{Lon: math.Inf(-1)}}, "longitude -Inf"},
			{nearby.Item{ID: "east", Point: nearby.Point{Lon: 180.001}}, "longitude 180.001 is outside ±180"},
			{nearby.Item{ID: "north", Point: nearby.Point{Lat: 85.06}}, "latitude 85.06 is outside ±85.05112878"},
			{nearby.Item{ID: "tokyo", Point: nearby.Point{Lat: 139.77, Lon: 35.68}}, "may be swapped"},
			{nearby.Item{}, "1 to 256 bytes"},
			{nearby.Item{ID: strings.Repeat("x", 1<<20)}, "not 1048576"},
			{nearby.Item{ID: "nameless", Tags: nearby.Tags{"": "x"}}, "must have a name"},
			{nearby.Item{ID: "binary", Tags: nearby.Tags{"a": "\xffb\xfec"}}, "UTF-8"},
			{nearby.Item{ID: "wordy", Tags: nearby.Tags{"a": strings.Repeat("x", nearby.MaxTags)}}, "the limit is 512"},
		} {
			name := `"` + bad.item.ID[:min(len(bad.item.ID), nearby.MaxID)] + `"`
			suite.Is(t, bad.item.Validate(), redisx.ErrInvalid, name, bad.cause)
			suite.Is(t, x.Put(t.Context(), bad.item), redisx.ErrInvalid, name, bad.cause)
			items = append(items, nearby.Item{ID: strconv.Itoa(len(items))}, bad.item)
		}
		suite.Equal(t, len(e.dataKeys(t)), 0)

		report := suite.Must(x.Load(t.Context(), suite.Seq(items)))(t)
		suite.Equal(t, []int{int(report.Stored), int(report.Rejected), count(t, x)}, []int{11, 11, 11})
		for i, rejection := range report.Rejections {
			suite.Equal(t, rejection.Position, int64(2*i+1))
		}
		suite.Is(t, x.Remove(t.Context(), "0", ""), redisx.ErrInvalid)
		suite.Is(t, errorOf(x.Get(t.Context(), "")), redisx.ErrInvalid)
		suite.Equal(t, count(t, x), 11)
	})
}

func TestBadQueries(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x := e.open(t, nearby.Config{})
		load(t, x, nearby.Item{ID: "a", Point: here}, nearby.Item{ID: "b", Point: there})
		_, cursor, err := x.Page(t.Context(), nearby.Query{Center: here, Limit: 1})
		suite.OK(t, err)
		for cause, q := range map[string]nearby.Query{
			"radius -5m":      {Radius: -5},
			"radius NaN":      {Radius: nearby.Distance(math.NaN())},
			"radius +Inf":     {Radius: nearby.Distance(math.Inf(1))},
			"height 0m":       {Box: nearby.Box{Width: 5}},
			"Radius or a Box": {Radius: 1, Box: nearby.Box{Width: 5, Height: 5}},
			"or Around":       {Center: here, Around: "a", Limit: 1},
			"Limit -1":        {Limit: -1},
			"MaxAge -1ns":     {Limit: 1, MaxAge: -1},
			"Budget -1":       {Limit: 1, Budget: -1},
			"needs a Radius":  {Center: here},
			"swapped":         {Center: nearby.Point{Lat: 139.77, Lon: 35.68}, Limit: 1},
			"at least 3":      {Within: nearby.Polygon{{here, there}}},
			"UTF-8":           {Limit: 1, Tags: nearby.Tags{"\xff": ""}},
			"Page returned":   {Center: here, Limit: 1, After: "junk"},
			"for this query":  {Center: there, Limit: 1, After: cursor},
			"start again":     {Center: here, Limit: 1, After: cursor, Farthest: true},
		} {
			suite.Is(t, errorOf(x.Search(t.Context(), q)), redisx.ErrInvalid, `nearby.Search "cars"`, cause)
		}
		for _, q := range []nearby.Query{
			{Limit: math.MaxInt, Budget: math.MaxInt},
			{Radius: math.MaxFloat64},
			{Box: nearby.Box{Width: math.MaxFloat64, Height: math.MaxFloat64}},
		} {
			hits, next, err := x.Page(t.Context(), q)
			suite.OK(t, err)
			suite.Equal(t, []any{len(hits), next}, []any{2, nearby.Cursor("")})
		}
	})
}

func TestHostileIDs(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x := e.open(t, nearby.Config{})
		names := []string{"a", "a:b", "{a}", "*", "a\x00", "\xff\xfe", "1", "1.0", "01", "nx", "(1", " ", "\r\n", strings.Repeat("é", nearby.MaxID/2)}
		tags := func(i int) nearby.Tags { return nearby.Tags{"n": strconv.Itoa(i), "%s.*[": "", "a=b": "中\x00"} }
		for i, id := range names {
			suite.OK(t, x.Put(t.Context(), nearby.Item{ID: id, Point: here, Tags: tags(i)}))
		}
		suite.Equal(t, count(t, x), len(names))
		for i, id := range names {
			suite.Equal(t, suite.Must(x.Get(t.Context(), id))(t).Tags, tags(i))
			suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Radius: 1, Tags: tags(i)})), []string{id})
		}
		for _, other := range []nearby.Tags{{"a": "b=中\x00"}, {"b": "中\x00"}, {"a=b": "中"}, {"n": ""}} {
			suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Radius: 1, Tags: other})), []string{})
		}
	})
}

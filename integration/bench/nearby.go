package main

import (
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/tallybit/tallybit/nearby"
)

const searchRadius = 3 * nearby.Kilometer

// city is a set of cars, with two tags, of which one in ten has status=free.
type city struct {
	e      *Env
	size   string
	cars   []nearby.Item
	tile38 *tile38 // nil without Tile38
}

// evenPlace is anywhere in a square of 30 km.
func evenPlace(e *Env) nearby.Point {
	return nearby.Point{Lat: 39.765 + e.Rand.Float64()*0.27, Lon: 116.225 + e.Rand.Float64()*0.35}
}

func newCity(e *Env, kind string, place func(*Env) nearby.Point) *city {
	// A car stands where Redis would put it, so that Tile38 measures the same distances.
	snap := func(degrees, limit float64) float64 {
		width := limit / (1 << 25)
		return (math.Floor(degrees/width) + 0.5) * width
	}
	free, busy := nearby.Tags{"status": "free", "kind": "suv"}, nearby.Tags{"status": "busy", "kind": "suv"}
	cars := generate(e.Pick(10_000, 100_000), func(i int) nearby.Item {
		p, tags := place(e), busy
		if e.Rand.IntN(10) == 0 {
			tags = free
		}
		return nearby.Item{ID: strconv.Itoa(i), Point: nearby.Point{Lat: snap(p.Lat, nearby.MaxLat), Lon: snap(p.Lon, 180)}, Tags: tags}
	})
	return &city{e: e, size: short(len(cars)) + " in a " + kind, cars: cars, tile38: dialTile38(e)}
}

func (y *city) open(name string, cfg nearby.Config) *nearby.Index {
	return must(nearby.Open(y.e.Ctx, y.e.Client, name, cfg))
}

func (y *city) load(x *nearby.Index, cars []nearby.Item) {
	agree("the cars stored", must(x.Load(y.e.Ctx, streamOf(cars))).Stored, len(cars))
}

// moved returns some car, up to 50 m from where it began, and now.
func (y *city) moved(c *Caller) nearby.Item {
	car := oneOf(c, y.cars)
	car.Point.Lat += (c.Float64() - 0.5) * 0.0006
	car.Point.Lon += (c.Float64() - 0.5) * 0.0008
	car.At = time.Now()
	return car
}

// nearest returns a maker of queries for the nearest 20 with the tags, close to some car.
func (y *city) nearest(tags nearby.Tags) func(*Caller) nearby.Query {
	return func(c *Caller) nearby.Query {
		return nearby.Query{Center: y.moved(c).Point, Radius: searchRadius, Limit: 20, Tags: tags}
	}
}

// found is the answer of a search. miniredis has another grid, and so other near ties: there only the number is compared.
func (y *city) found(c *Caller, ids []string) any {
	if y.e.On == "embedded" || !c.wantsAnswer {
		return len(ids)
	}
	return sorted(ids)
}

func idOf(hit nearby.Hit) string { return hit.ID }

func (y *city) search(x *nearby.Index, query func(*Caller) nearby.Query) Call {
	return func(c *Caller) any { return y.found(c, mapped(must(x.Search(c, query(c))), idOf)) }
}

// samePlace checks where the last trial has moved a car.
func (y *city) samePlace(x *nearby.Index) func(*Caller) {
	return func(c *Caller) {
		id := y.moved(c).ID
		theirs := must(y.e.Direct.GeoPos(c, geoKey, id).Result())[0]
		apart := must(x.Get(c, id)).Point.DistanceTo(nearby.Point{Lat: theirs.Latitude, Lon: theirs.Longitude})
		require(apart < 1, "the places are %v apart", apart)
	}
}

func nearbyCity(e *Env) {
	y := newCity(e, "city", evenPlace)
	x, id, nearest := y.open("cars", nearby.Config{}), func(c *Caller) string { return oneOf(c, y.cars).ID }, y.nearest(nil)
	load := sync.OnceFunc(func() {
		y.load(x, y.cars)
		addPlaces(e, e.Direct, geoKey, y.cars)
		addStatuses(e, e.Direct, y.cars)
		y.tile38.load(y.cars)
	})
	e.Run(Table{Size: y.size, Setup: load, Rows: []Row{{
		Op: "Search, nearest 20 within 3 km", Trials: 3, MaxCallers: dispatchers,
		Ours:  y.search(x, nearest),
		Peers: append(y.searchTile38(nearest), y.geoSearch("GEOSEARCH", 20)),
	}, {
		Op: "Page, two of 20", Trials: 3, MaxCallers: 1,
		Ours: func(c *Caller) any {
			q := nearest(c)
			hits, next, err := x.Page(c, q)
			check(err)
			if next != "" {
				q.After = next
				hits = append(hits, mustFirst(x.Page(c, q))...)
			}
			return y.found(c, mapped(hits, idOf))
		},
		Peers: []Side{y.geoSearch("one GEOSEARCH of 40", 40)},
	}, {
		Op:     "Get",
		Ours:   func(c *Caller) any { return must(x.Get(c, id(c))).Tags["status"] },
		Recipe: func(c *Caller) Cmds { id := id(c); return Cmds{{"hget", statusKey, id}, {"geopos", geoKey, id}} },
		Answer: firstReply,
	}, {
		Op:     "Distance",
		Ours:   func(c *Caller) any { must(x.Distance(c, id(c), id(c))); return nil },
		Recipe: func(c *Caller) Cmds { return Cmds{{"geodist", geoKey, id(c), id(c)}} },
		Check: func(c *Caller) {
			ours, theirs := must(x.Distance(c, "0", "1")), must(e.Direct.GeoDist(c, geoKey, "0", "1", "m").Result())
			require(math.Abs(float64(ours)-theirs) < 1, "the distances are %v and %v m", ours, theirs)
		},
	}, {
		Op:     "Put, a move with its time",
		Ours:   func(c *Caller) any { return noAnswer(x.Put(c, y.moved(c))) },
		Recipe: func(c *Caller) Cmds { return moveByHand(y.moved(c)) },
		Peers:  y.moveInTile38(),
		Check:  y.samePlace(x),
	}, {
		Op: "Count", MaxCallers: 1,
		Ours:   func(c *Caller) any { return must(x.Count(c)) },
		Recipe: func(*Caller) Cmds { return Cmds{{"zcard", geoKey}} },
		Answer: firstReply,
	}}})
	// Remove has a table of its own, since its trials would take cars from the rows above.
	e.Run(Table{Size: y.size, Setup: load, Rows: []Row{{
		Op:     "Remove",
		Ours:   func(c *Caller) any { return noAnswer(x.Remove(c, id(c))) },
		Recipe: func(c *Caller) Cmds { id := id(c); return Cmds{{"zrem", geoKey, id}, {"hdel", statusKey, id}} },
		Check:  func(c *Caller) { agree("the count", must(x.Count(c)), must(e.Direct.ZCard(c, geoKey).Result())) },
	}, e.timedOnce("Drop", x.Drop)}})
}

func nearbyLoad(e *Env) {
	y := newCity(e, "city", evenPlace)
	var x *nearby.Index
	empty := func() { e.Flush(); x = y.open("cars", nearby.Config{}) }
	untagged := mapped(y.cars, func(car nearby.Item) nearby.Item { return nearby.Item{ID: car.ID, Point: car.Point} })
	sameCount := func(c *Caller) { agree("the count", must(x.Count(c)), must(e.Direct.ZCard(c, geoKey).Result())) }
	e.Run(Table{Size: y.size, Rows: []Row{{
		Op: "Load, positions only", Items: len(y.cars), Before: empty, Keys: "tb:*", Check: sameCount,
		Ours: func(*Caller) any { y.load(x, untagged); return nil },
		Peers: append(
			[]Side{{Name: "pipelined GEOADD", Before: func() {}, Keys: "{recipe}*", Call: func(*Caller) any { addPlaces(e, e.Redis, geoKey, y.cars); return nil }}},
			sidesIf(y.tile38 != nil, Side{Name: "Tile38", Before: y.tile38.drop, Call: func(*Caller) any { y.tile38.load(y.cars); return nil }})...),
	}, {
		Op: "Load, time and two tags", Items: len(y.cars), Before: empty, Keys: "tb:*", Check: sameCount,
		Ours: func(*Caller) any { y.load(x, y.cars); return nil },
		Peers: []Side{{Name: "pipelined GEOADD and HSET of one tag", Before: func() {}, Keys: "{recipe}*", Call: func(*Caller) any {
			addPlaces(e, e.Redis, geoKey, y.cars)
			addStatuses(e, e.Redis, y.cars)
			return nil
		}}},
	}}})
}

// nearbySplit shows what splitting costs, against a plain index.
func nearbySplit(e *Env) {
	y := newCity(e, "city", evenPlace)
	plain, split := y.open("plain", nearby.Config{}), y.open("split", nearby.Config{SplitFor: len(y.cars)})
	put := func(x *nearby.Index) Call { return func(c *Caller) any { return noAnswer(x.Put(c, y.moved(c))) } }
	e.Run(Table{Size: y.size, Setup: func() { y.load(plain, y.cars); y.load(split, y.cars) }, Rows: []Row{{
		Op: "Search, nearest 20, split", Trials: 3,
		Ours:  y.search(split, y.nearest(nil)),
		Peers: []Side{{Name: "plain index", Call: y.search(plain, y.nearest(nil))}},
	}, {
		Op:    "Put, a move, split",
		Ours:  put(split),
		Peers: []Side{{Name: "plain index", Call: put(plain)}},
		Check: func(c *Caller) {
			id := y.moved(c).ID
			agree("the place", must(split.Get(c, id)).Point, must(plain.Get(c, id)).Point)
		},
	}}})
}

package main

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/nearby"
)

// dispatchers is how many goroutines share an index.
const dispatchers = 64

// thinningPlace has a density that falls to about a third with every 3 km from the center.
func thinningPlace(e *Env) nearby.Point {
	km := 3 * (e.Rand.ExpFloat64() + e.Rand.ExpFloat64())
	north, east := math.Sincos(2 * math.Pi * e.Rand.Float64())
	return nearby.Point{Lat: 39.9 + km*north/111, Lon: 116.4 + km*east/85}
}

// nearbyFleet times an index that is set up as the manual's first example is: with a TTL and an indexed status.
func nearbyFleet(e *Env, y *city) {
	cfg, free, busy := nearby.Config{TTL: time.Hour, IndexBy: "status"}, nearby.Tags{"status": "free"}, nearby.Tags{"status": "busy"}
	x, anyCar, freeCar := y.open("cars", cfg), y.nearest(nil), y.nearest(free)
	outside := func(c *Caller) nearby.Query { // It is 2 km past the even city's edge.
		q := anyCar(c)
		q.Center.Lon = 116.6
		return q
	}
	move := func(c *Caller) any {
		car := y.moved(c)
		must(x.Move(c, car.ID, car.Point, car.At))
		return nil
	}
	loadRecipe := sync.OnceFunc(func() {
		addPlaces(e, e.Direct, geoKey, y.cars)
		addPlaces(e, e.Direct, freeKey, slices.DeleteFunc(slices.Clone(y.cars), func(car nearby.Item) bool { return car.Tags["status"] != "free" }))
	})
	var amidMovesInTile38 []Side
	if y.tile38 != nil {
		y.tile38.ttl = cfg.TTL
		amidMovesInTile38 = []Side{{Name: "Tile38", Call: amidMoves(y.searchTile38(freeCar)[0].Call, y.moveInTile38()[0].Call)}}
	}
	e.Run(Table{Size: y.size, Setup: func() { y.load(x, y.cars); y.tile38.load(y.cars) }, Rows: []Row{{
		Op:     "memory, a TTL, two tags, one of them indexed",
		Figure: func() (string, string) { return short(e.Bytes("tb:*")/int64(len(y.cars))) + " B an item", "" },
	}, {
		Op: "Search, nearest 20, expiring", Trials: 3, MaxCallers: dispatchers,
		Ours: y.search(x, anyCar), Peers: y.searchTile38(anyCar),
	}, {
		Op: "Search, nearest 20, expiring, an indexed tag that 1 in 10 has", Trials: 3, MaxCallers: dispatchers,
		Ours: y.search(x, freeCar), Peers: y.searchTile38(freeCar),
	}, {
		Op: "Open and a first Search from beside the city", Trials: 3, MaxCallers: 1,
		Ours: func(c *Caller) any { return y.search(y.open("cars", cfg), outside)(c) }, Peers: y.searchTile38(outside),
	}, {
		Op: "Grid, 32 across", Trials: 1, MaxCallers: 1,
		Ours: func(c *Caller) any {
			return must(x.Grid(c, nearby.Point{Lat: 39.765, Lon: 116.225}, nearby.Point{Lat: 40.035, Lon: 116.575}, 32, nil))
		},
	}, {
		Op: "Claim, and SetTags to free it again", Trials: 3, MaxCallers: dispatchers, Needs: loadRecipe,
		Ours: func(c *Caller) any {
			hit := must(x.Claim(c, nearby.Query{Center: y.moved(c).Point, Tags: free}, busy))
			must(x.SetTags(c, hit.ID, free, busy))
			return y.found(c, []string{hit.ID})
		},
		Peers: []Side{{Name: "recipe", Call: y.claimByHand}},
	}, {
		Op: "Search with the tag, while moves take a third of the time", Trials: 1, MaxCallers: dispatchers,
		Ours: amidMoves(y.search(x, freeCar), move), Peers: amidMovesInTile38,
	}, {
		Op: "Move", MaxCallers: dispatchers, Needs: loadRecipe,
		Ours: move, Peers: y.moveInTile38(), Check: y.samePlace(x),
		Recipe: func(c *Caller) Cmds {
			cmds := moveByHand(y.moved(c))
			if e.On == "embedded" { // Its GEOADD has no XX.
				return cmds
			}
			return append(cmds, command(cmds[0][2:], "geoadd", freeKey, "xx"))
		},
	}}})
}

// claimByHand takes the nearest car that its ZREM is the first to remove from the free ones, and frees it again.
// Where it finds none to take, it looks further.
func (y *city) claimByHand(c *Caller) any {
	p, rdb := y.moved(c).Point, y.e.Redis
	for meters := 300.0; ; meters *= 2 {
		near := &redis.GeoRadiusQuery{Radius: meters, Unit: "m", Sort: "ASC", Count: 3, WithCoord: true}
		for _, car := range must(rdb.GeoRadius(c, freeKey, p.Lon, p.Lat, near).Result()) {
			if number(send(c, rdb, Cmds{{"zrem", freeKey, car.Name}, {"hset", statusKey, car.Name, "busy"}})[0]) == 1 {
				send(c, rdb, Cmds{{"geoadd", freeKey, degrees(car.Longitude), degrees(car.Latitude), car.Name}, {"hset", statusKey, car.Name, "free"}})
				return y.found(c, []string{car.Name})
			}
		}
	}
}

// amidMoves makes a searcher spend half as long on moves as on its searches.
func amidMoves(search, move Call) Call {
	var owed atomic.Int64 // nanoseconds of moves
	return func(c *Caller) any {
		start := time.Now()
		answer := search(c)
		owed.Add(int64(time.Since(start) / 2))
		for owed.Load() > 0 {
			start = time.Now()
			move(c)
			owed.Add(-int64(time.Since(start)))
		}
		return answer
	}
}

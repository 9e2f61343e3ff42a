package main

import (
	"context"
	"flag"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/nearby"
)

var tile38Flag = flag.String("tile38", "", "host:port of a Tile38 server, whose collection "+tile38Key+" is overwritten")

// The recipe is a GEO set, another of the free cars, and a hash for each thing that they cannot hold.
const (
	geoKey, freeKey, statusKey, timeKey = "{recipe}:geo", "{recipe}:free", "{recipe}:status", "{recipe}:time"
	tile38Key                           = "tallybit-bench"
)

// sendCars sends a command for each 500 cars, 20 to a round trip.
func sendCars(e *Env, rdb redis.UniversalClient, name, key string, cars []nearby.Item, add func(args []any, car nearby.Item) []any) {
	pipelined(e.Ctx, rdb, 20, (len(cars)+499)/500, func(pipe redis.Pipeliner, i int) {
		args := append(make([]any, 0, 2+3*500), name, key)
		for _, car := range cars[i*500 : min(i*500+500, len(cars))] {
			args = add(args, car)
		}
		pipe.Do(e.Ctx, args...)
	})
}

func addPlaces(e *Env, rdb redis.UniversalClient, key string, cars []nearby.Item) {
	sendCars(e, rdb, "geoadd", key, cars, func(args []any, car nearby.Item) []any { return append(args, car.Point.Lon, car.Point.Lat, car.ID) })
}

func addStatuses(e *Env, rdb redis.UniversalClient, cars []nearby.Item) {
	sendCars(e, rdb, "hset", statusKey, cars, func(args []any, car nearby.Item) []any { return append(args, car.ID, car.Tags["status"]) })
}

func degrees(n float64) string { return strconv.FormatFloat(n, 'f', 7, 64) }

// moveByHand cannot tell an older fix from a newer one.
func moveByHand(car nearby.Item) Cmds {
	return Cmds{
		{"geoadd", geoKey, degrees(car.Point.Lon), degrees(car.Point.Lat), car.ID},
		{"hset", timeKey, car.ID, strconv.FormatInt(car.At.UnixMilli(), 10)},
	}
}

// firstOfEach returns the id that begins each hit.
func firstOfEach(hits []any) []string {
	return mapped(hits, func(hit any) string {
		values, _ := hit.([]any)
		id, _ := values[0].(string)
		return id
	})
}

func (y *city) geoSearch(name string, limit int) Side {
	return Side{Name: name, Call: func(c *Caller) any {
		p := y.moved(c).Point
		return y.found(c, firstOfEach(must(y.e.Redis.Do(c, "geosearch", geoKey, "fromlonlat", p.Lon, p.Lat,
			"byradius", float64(searchRadius), "m", "asc", "withcoord", "withdist", "count", limit).Slice())))
	}}
}

// tile38 is a Tile38 server, reached plainly and through go-redis's AutoPipeline.
type tile38 struct {
	ctx  context.Context
	rdb  *redis.Client
	auto *redis.AutoPipeliner
	ttl  time.Duration // of the cars that it is given
}

// dialTile38 returns nil without -tile38, and where Tile38 has no like topology.
func dialTile38(e *Env) *tile38 {
	if *tile38Flag == "" || e.On == "embedded" || e.On == "cluster" {
		return nil
	}
	rdb := redis.NewClient(&redis.Options{Addr: e.Via(*tile38Flag), Protocol: 2, DisableIdentity: true, PoolSize: concurrent, ReadTimeout: time.Minute})
	t := &tile38{ctx: context.WithoutCancel(e.Ctx), rdb: rdb, auto: must(rdb.AsyncAutoPipeline())}
	t.drop()
	e.Cleanup(func() { t.drop(); _ = rdb.Close() })
	return t
}

// drop also collects the garbage, or Tile38 would do that during the next row.
func (t *tile38) drop() { send(t.ctx, t.rdb, Cmds{{"drop", tile38Key}, {"gc"}}) }

// set begins the command that stores a car.
func (t *tile38) set(id string) []any {
	if t.ttl > 0 {
		return []any{"set", tile38Key, id, "ex", t.ttl.Seconds()}
	}
	return []any{"set", tile38Key, id}
}

// load stores whether each car is free as a number, Tile38's cheapest kind of field. A nil t does nothing.
func (t *tile38) load(cars []nearby.Item) {
	if t == nil {
		return
	}
	pipelined(t.ctx, t.rdb, 10_000, len(cars), func(pipe redis.Pipeliner, i int) {
		args := t.set(cars[i].ID)
		if cars[i].Tags["status"] == "free" {
			args = append(args, "field", "free", 1)
		}
		pipe.Do(t.ctx, append(args, "point", cars[i].Point.Lat, cars[i].Point.Lon)...)
	})
}

// moveInTile38 keeps a car's fields. The time is the point's third coordinate, which is cheaper than a field.
func (y *city) moveInTile38() []Side {
	t := y.tile38
	set := func(c *Caller) []any {
		car := y.moved(c)
		return append(t.set(car.ID), "point", car.Point.Lat, car.Point.Lon, strconv.FormatInt(car.At.UnixMilli(), 10))
	}
	return sidesIf(t != nil,
		Side{Name: "Tile38", Call: func(c *Caller) any { return noAnswer(t.rdb.Do(c, set(c)...).Err()) }},
		Side{Name: "Tile38, auto-pipelined", Call: func(c *Caller) any { return noAnswer(t.auto.Submit(c, redis.NewCmd(c, set(c)...)).Wait()) }})
}

func (y *city) searchTile38(query func(*Caller) nearby.Query) []Side {
	const smallerEarth = 6371000 / 6372797.560856
	return sidesIf(y.tile38 != nil, Side{Name: "Tile38", Call: func(c *Caller) any {
		q := query(c)
		args := []any{"nearby", tile38Key, "limit", q.Limit, "nofields", "distance"}
		if q.Tags != nil {
			args = append(args, "where", "free", 1, 1)
		}
		reply := must(y.tile38.rdb.Do(c, append(args, "points", "point", q.Center.Lat, q.Center.Lon, float64(q.Radius)*smallerEarth)...).Slice())
		hits, _ := reply[1].([]any)
		return y.found(c, firstOfEach(hits))
	}})
}

package main

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/nearby"
)

// zonePlace returns a point in a city that is 50 km across.
func zonePlace(r *rand.Rand) nearby.Point {
	return nearby.Point{Lat: 39.7 + 0.45*r.Float64(), Lon: 116.1 + 0.58*r.Float64()}
}

func setZoneInTile38(zone nearby.Zone) []any {
	ring := mapped(zone.Polygon[0], func(p nearby.Point) [2]float64 { return [2]float64{p.Lon, p.Lat} })
	object := must(json.Marshal(map[string]any{"type": "Polygon", "coordinates": [][][2]float64{ring}}))
	return []any{"set", tile38Key, zone.ID, "object", object}
}

// nearbyZones has closed, uneven rings of 16 corners, with a radius from least to most kilometers.
func nearbyZones(e *Env, least, most float64) {
	n, t := e.Pick(1000, 50_000), dialTile38(e)
	draw := func(r *rand.Rand, i int) nearby.Zone {
		center, km := zonePlace(r), least+(most-least)*r.Float64()
		ring := generate(16, func(corner int) nearby.Point {
			sin, cos := math.Sincos(2 * math.Pi * float64(corner) / 16)
			reach := km * (0.7 + 0.3*r.Float64())
			return nearby.Point{Lat: center.Lat + reach*sin/111, Lon: center.Lon + reach*cos/85}
		})
		return nearby.Zone{ID: "shop-" + strconv.Itoa(i), Polygon: nearby.Polygon{append(ring, ring[0])}}
	}
	all := generate(n, func(i int) nearby.Zone { return draw(e.Rand, i) })
	var zones *nearby.Zones
	intersects := func(c *Caller, p nearby.Point) []any {
		ids, _ := must(t.rdb.Do(c, "intersects", tile38Key, "limit", n, "ids", "point", p.Lat, p.Lon).Slice())[1].([]any)
		return ids
	}
	// Tile38's edges are straight on a flat map, so a point within centimeters of one can differ.
	sameZones := func(c *Caller) {
		differ, hits := 0, 0
		for i := 0; t != nil && i < 200; i++ {
			p := zonePlace(c.Rand)
			ours, theirs := must(zones.At(c, p)), intersects(c, p)
			both := len(slices.DeleteFunc(slices.Clone(ours), func(id string) bool { return !slices.Contains(theirs, any(id)) }))
			differ, hits = differ+len(ours)+len(theirs)-2*both, hits+both
		}
		require(differ <= 1+hits/1000, "%d zones differ, and %d agree", differ, hits)
	}
	e.Run(Table{Size: short(n) + " zones, up to " + short(most*1000) + " m", Load: Row{
		Op: "Zones.Load", Items: n, Keys: "tb:*", Check: sameZones,
		Before: func() { e.Flush(); zones = must(nearby.OpenZones(e.Ctx, e.Client, "delivery")) },
		Ours:   func(c *Caller) any { return must(zones.Load(c, streamOf(all))) },
		Peers: sidesIf(t != nil, Side{Name: "Tile38", Before: t.drop, Call: func(c *Caller) any {
			pipelined(c, t.rdb, 1000, n, func(pipe redis.Pipeliner, i int) { pipe.Do(c, setZoneInTile38(all[i])...) })
			return nil
		}}),
	}, Rows: []Row{{
		Op: "Zones.At", Trials: 1, MaxCallers: dispatchers, Check: sameZones,
		Ours:  func(c *Caller) any { return must(zones.At(c, zonePlace(c.Rand))) },
		Peers: sidesIf(t != nil, Side{Name: "Tile38", Call: func(c *Caller) any { intersects(c, zonePlace(c.Rand)); return nil }}),
	}, {
		Op: "Zones.Put, of a zone that moves", MaxCallers: dispatchers, Check: sameZones,
		Ours: func(c *Caller) any {
			zone := draw(c.Rand, c.IntN(n))
			return noAnswer(zones.Put(c, zone.ID, zone.Polygon))
		},
		Peers: sidesIf(t != nil, Side{Name: "Tile38", Call: func(c *Caller) any {
			return noAnswer(t.rdb.Do(c, setZoneInTile38(draw(c.Rand, c.IntN(n)))...).Err())
		}}),
	}}})
}

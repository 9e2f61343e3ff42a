package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

// nearbyDispatch is an index whose couriers keep moving, and are each made free once and claimed at most once.
type nearbyDispatch struct {
	index    *nearby.Index
	couriers atomic.Int64

	mu      sync.Mutex
	movedAt map[string]time.Time // the latest acknowledged move of each courier
	orders  map[string]string    // the order of each courier whose claim was acknowledged
}

func nearbyOpenDispatch(t *testing.T, c *redisx.Client, name string, splitFor int) *nearbyDispatch {
	index := suite.Must(nearby.Open(t.Context(), c, name, nearby.Config{TTL: time.Hour, IndexBy: "status", SplitFor: splitFor}))(t)
	return &nearbyDispatch{index: index, movedAt: map[string]time.Time{}, orders: map[string]string{}}
}

func (d *nearbyDispatch) move(ctx context.Context, r *rand.Rand, id string) error {
	at := time.Now().Truncate(time.Microsecond)
	_, err := d.index.Move(ctx, id, nearby.Point{Lat: 39.9 + r.Float64()/100, Lon: 116.4 + r.Float64()/100}, at)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && at.After(d.movedAt[id]) {
		d.movedAt[id] = at
	}
	return err
}

func (d *nearbyDispatch) step(ctx context.Context, t *testing.T, r *rand.Rand) error {
	n := d.couriers.Add(1)
	id, free := strconv.FormatInt(n, 10), nearby.Tags{"status": "free"}
	if err := d.move(ctx, r, id); err != nil {
		return err
	}
	if _, err := d.index.SetTags(ctx, id, free, nil); err != nil {
		return err
	}
	if err := d.move(ctx, r, strconv.FormatInt(max(1, n-r.Int64N(8)), 10)); err != nil {
		return err
	}
	q := nearby.Query{Center: nearby.Point{Lat: 39.9 + r.Float64()/100, Lon: 116.4}, Radius: 2 * nearby.Kilometer, Tags: free}
	hit, err := d.index.Claim(ctx, q, nearby.Tags{"status": "busy", "order": id})
	if errors.Is(err, redisx.ErrNotFound) {
		return nil // Others took them all, or the last one was changing shard.
	}
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if order, taken := d.orders[hit.ID]; taken {
		t.Errorf("courier %s was claimed for the orders %s and %s", hit.ID, order, id)
	}
	d.orders[hit.ID] = id
	return nil
}

func (d *nearbyDispatch) verify(t *testing.T) {
	for id, at := range d.movedAt {
		item := suite.Must(d.index.Get(t.Context(), id))(t)
		order, taken := d.orders[id]
		if item.At.Before(at) || taken && item.Tags["order"] != order {
			t.Errorf("got %+v after a move at %v and the order %q", item, at, order)
		}
	}
	free := nearbyEverywhere
	free.Tags = nearby.Tags{"status": "free"}
	for _, hit := range suite.Must(d.index.Search(t.Context(), free))(t) {
		if _, taken := d.orders[hit.ID]; taken {
			t.Errorf("courier %s was claimed, and is found as free", hit.ID)
		}
	}
}

// nearbyZones gives each worker a square zone, which it redraws in other sizes round one center.
type nearbyZones struct {
	zones  *nearby.Zones
	stored sync.Map // the workers whose zone was acknowledged at least once
}

// The distances, in degrees, from a zone's center to its edges.
var nearbyZoneSizes = []float64{0.001, 0.004, 0.016}

func nearbyZoneCenter(worker int) nearby.Point {
	return nearby.Point{Lat: 10, Lon: float64(worker) / 100}
}

// holds reports whether At finds a worker's zone so many degrees north of its center.
func (z *nearbyZones) holds(ctx context.Context, worker int, north float64) (bool, error) {
	p := nearbyZoneCenter(worker)
	ids, err := z.zones.At(ctx, nearby.Point{Lat: p.Lat + north, Lon: p.Lon})
	return slices.Contains(ids, strconv.Itoa(worker)), err
}

func (z *nearbyZones) step(ctx context.Context, t *testing.T, worker int, r *rand.Rand) error {
	p, size := nearbyZoneCenter(worker), nearbyZoneSizes[r.IntN(len(nearbyZoneSizes))]
	north, south, west, east := p.Lat+size, p.Lat-size, p.Lon-size, p.Lon+size
	square := nearby.Polygon{{{Lat: north, Lon: west}, {Lat: north, Lon: east}, {Lat: south, Lon: east}, {Lat: south, Lon: west}}}
	if err := z.zones.Put(ctx, strconv.Itoa(worker), square); err != nil {
		return err
	}
	z.stored.Store(worker, true)
	found, err := z.holds(ctx, worker, 0)
	if err == nil && !found {
		t.Errorf("zone %d is missing after it was put", worker)
	}
	return err
}

// verify checks that each zone is entered in the cells of the polygon that it has, and of no earlier one.
func (z *nearbyZones) verify(t *testing.T) {
	for key := range z.stored.Range {
		worker, _ := key.(int)
		north := suite.Must(z.zones.Get(t.Context(), strconv.Itoa(worker)))(t)[0][0].Lat - nearbyZoneCenter(worker).Lat
		for _, size := range nearbyZoneSizes {
			suite.Equal(t, suite.Must(z.holds(t.Context(), worker, size/2))(t), size/2 < north)
		}
	}
}

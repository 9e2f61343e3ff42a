package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

func init() {
	workloads["nearby"] = func(t *testing.T, c *redisx.Client) workload {
		fleets := []*nearbyFleet{
			nearbyOpen(t, c, "plain", nearby.Config{}),
			nearbyOpen(t, c, "split", nearby.Config{SplitFor: 24_000, TTL: time.Hour}),
		}
		dispatches := []*nearbyDispatch{nearbyOpenDispatch(t, c, "dispatch", 0), nearbyOpenDispatch(t, c, "split-dispatch", 24_000)}
		zones := &nearbyZones{zones: suite.Must(nearby.OpenZones(t.Context(), c, "zones"))(t)}
		return workload{
			Step: func(ctx context.Context, worker int, r *rand.Rand) error {
				switch r.IntN(4) {
				case 0:
					return dispatches[r.IntN(2)].step(ctx, t, r)
				case 1:
					return zones.step(ctx, t, worker, r)
				default:
					return fleets[r.IntN(2)].step(ctx, t, r)
				}
			},
			Verify: func(t *testing.T) {
				for i := range 2 {
					fleets[i].verify(t)
					dispatches[i].verify(t)
				}
				zones.verify(t)
			},
		}
	}
}

var nearbyEverywhere = nearby.Query{Center: nearby.Point{Lat: 39.9, Lon: 116.4}, Radius: 50 * nearby.Kilometer, Details: true}

// nearbyFleet is an index whose fixes are numbered. A fix's number gives its time and its place.
type nearbyFleet struct {
	index *nearby.Index
	start time.Time

	mu    sync.Mutex
	fixes []outcome
	cars  map[string]*nearbyCar
}

type nearbyCar struct {
	newest  int     // the last acknowledged fix, or 0
	removal outcome // no fix is later than a removal
}

func nearbyOpen(t *testing.T, c *redisx.Client, name string, cfg nearby.Config) *nearbyFleet {
	return &nearbyFleet{
		index: suite.Must(nearby.Open(t.Context(), c, name, cfg))(t), start: time.Now().Add(-time.Minute).Truncate(time.Second),
		fixes: []outcome{notApplied}, cars: map[string]*nearbyCar{},
	}
}

func (f *nearbyFleet) item(id string, n int) nearby.Item {
	return nearby.Item{
		ID: id, At: f.start.Add(time.Duration(n) * time.Microsecond), Tags: nearby.Tags{"fix": strconv.Itoa(n)},
		Point: nearby.Point{Lat: 39.9 + float64(n%7)*0.002, Lon: 116.4 + float64(n%5)*0.003},
	}
}

// put sends a new fix for each id, and returns the last one's number.
func (f *nearbyFleet) put(ctx context.Context, ids ...string) (last int, err error) {
	f.mu.Lock()
	first, items := len(f.fixes), make([]nearby.Item, len(ids))
	for i, id := range ids {
		items[i], f.fixes = f.item(id, first+i), append(f.fixes, unknown)
		if f.cars[id] == nil {
			f.cars[id] = &nearbyCar{removal: notApplied}
		}
	}
	f.mu.Unlock()
	if len(ids) == 1 {
		err = f.index.Put(ctx, items[0])
	} else if _, err = f.index.Load(ctx, suite.Seq(items)); err != nil {
		return 0, err // Some of a failed Load may be stored.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, id := range ids {
		if f.fixes[first+i] = outcomeOf(err); err == nil {
			f.cars[id].newest = max(f.cars[id].newest, first+i)
		}
	}
	return first + len(ids) - 1, err
}

func (f *nearbyFleet) step(ctx context.Context, t *testing.T, r *rand.Rand) error {
	car := func() string { return "car" + strconv.Itoa(r.IntN(12)) }
	switch id := car(); r.IntN(6) {
	case 0:
		_, err := f.put(ctx, id, car(), car())
		return err
	case 1:
		return f.removeOne(ctx, "sold"+strconv.FormatUint(rand.Uint64(), 36))
	default:
		n, err := f.put(ctx, id)
		if err != nil {
			return err
		}
		hits, err := f.index.Search(ctx, nearbyEverywhere)
		if hit, ok := nearbyByID(t, hits)[id]; ok && hit.At.Before(f.item(id, n).At) {
			t.Errorf("found %+v after fix %d was acknowledged", hit, n)
		}
		return err
	}
}

// removeOne puts an item, removes it, and sends its fix again, late.
func (f *nearbyFleet) removeOne(ctx context.Context, id string) error {
	n, putErr := f.put(ctx, id)
	err := f.index.Remove(ctx, id)
	f.mu.Lock()
	f.cars[id].removal = outcomeOf(err)
	f.mu.Unlock()
	if putErr != nil {
		return putErr
	}
	if err != nil {
		return err
	}
	return f.index.Put(ctx, f.item(id, n))
}

func nearbyByID(t *testing.T, hits []nearby.Hit) map[string]nearby.Hit {
	byID := map[string]nearby.Hit{}
	for _, hit := range hits {
		if _, twice := byID[hit.ID]; twice {
			t.Errorf("%s was found twice", hit.ID)
		}
		byID[hit.ID] = hit
	}
	return byID
}

func (f *nearbyFleet) verify(t *testing.T) {
	hits, present := nearbyByID(t, suite.Must(f.index.Search(t.Context(), nearbyEverywhere))(t)), int64(0)
	for id, car := range f.cars {
		judge := func(found bool, item nearby.Item) {
			n := int(item.At.Sub(f.start) / time.Microsecond)
			want := f.item(id, n)
			switch {
			case !found && car.newest > 0 && car.removal == notApplied:
				t.Errorf("%s is missing", id)
			case found && (car.removal == applied || n < car.newest || f.fixes[n] == notApplied):
				t.Errorf("%s is at fix %d, and the model has %+v", id, n, *car)
			case found && (item.Tags["fix"] != want.Tags["fix"] || item.Point.DistanceTo(want.Point) > 0.6):
				t.Errorf("got %+v, want %+v", item, want)
			}
		}
		item, err := f.index.Get(t.Context(), id)
		if !errors.Is(err, redisx.ErrNotFound) {
			suite.OK(t, err)
			present++
		}
		judge(err == nil, item)
		hit, found := hits[id]
		judge(found, nearby.Item{Point: hit.Point, At: hit.At, Tags: hit.Tags})
	}
	suite.Equal(t, suite.Must(f.index.Count(t.Context()))(t), present)
}

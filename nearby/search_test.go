package nearby_test

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

func TestSearchEqualsAScan(t *testing.T) {
	t.Parallel()
	// The items' ages run up to 100 s, so the TTLs leave none of them expired, a few, and many.
	for name, cfg := range map[string]nearby.Config{
		"lasting":      {},
		"few expired":  {TTL: time.Hour + 98*time.Second, IndexBy: "status"},
		"many expired": {TTL: time.Hour + 60*time.Second, IndexBy: "kind"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plainAndSplit(t, func(t *testing.T, e env) { compareSearches(t, e, cfg) })
		})
	}
}

func compareSearches(t *testing.T, e env, cfg nearby.Config) {
	e.SetNow(noon)
	x, r := e.open(t, cfg), rand.New(rand.NewPCG(4, uint64(e.splitFor)+uint64(cfg.TTL)))
	items := randomWorld(r, e.size(300, 2500))
	load(t, x, items...)
	if cfg.TTL > 0 {
		e.SetNow(noon.Add(time.Hour))
		items = slices.DeleteFunc(items, func(item nearby.Item) bool { return e.Now().Sub(item.At) > cfg.TTL })
	}
	m := newModel(items)
	m.now = e.Now()
	for i := range e.size(25, 150) {
		q := randomQuery(r, m)
		m.check(t, q, search(t, x, q))
		if i%4 == 0 && q.Limit > 0 {
			hits, more := pages(t, x, q, 3, func() {})
			q.Limit *= 3
			if !more && q.Radius+q.Box.Width > 0 {
				q.Limit = 0
			}
			m.check(t, q, hits)
		}
	}
}

// pages reads up to n pages, and calls between after each.
func pages(t *testing.T, x *nearby.Index, q nearby.Query, n int, between func()) (all []nearby.Hit, more bool) {
	t.Helper()
	for range n {
		hits, next, err := x.Page(t.Context(), q)
		suite.OK(t, err)
		if q.After != "" && len(hits) == 0 || next != "" && len(hits) != q.Limit {
			t.Fatalf("a page of %d hits with the cursors %q and %q", len(hits), q.After, next)
		}
		if all, q.After = append(all, hits...), next; next == "" {
			return all, false
		}
		between()
	}
	return all, true
}

func TestFiltersBeforeTheLimit(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		x, items := e.open(t, nearby.Config{}), town(1000, 500)
		for i := range items {
			items[i].At, items[i].Tags = noon.Add(-time.Duration(i%2)*time.Minute), nearby.Tags{"status": "busy"}
			if i < 40 {
				items[i].Tags["status"] = "free"
			}
		}
		load(t, x, items...)
		q := nearby.Query{Center: here, Radius: 5 * nearby.Kilometer, Limit: 25, Tags: nearby.Tags{"status": "free"}, MaxAge: time.Minute}
		suite.Equal(t, len(search(t, x, q)), 25)
		q.MaxAge -= time.Microsecond
		suite.Equal(t, len(search(t, x, q)), 20)
		newModel(items).check(t, q, search(t, x, q))
	})
}

func TestAroundAnItem(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x := e.open(t, nearby.Config{})
		load(t, x, nearby.Item{ID: "me", Point: here}, nearby.Item{ID: "twin", Point: here}, nearby.Item{ID: "b", Point: there}, nearby.Item{ID: "c", Point: yonder})
		suite.Equal(t, ids(search(t, x, nearby.Query{Around: "me", Limit: 2})), []string{"twin", "b"})
		suite.Equal(t, ids(search(t, x, nearby.Query{Around: "me", Radius: nearby.Mile, Farthest: true})), []string{"c", "b", "twin"})
		suite.Is(t, errorOf(x.Search(t.Context(), nearby.Query{Around: "nobody", Limit: 1})), redisx.ErrNotFound, "nobody")

		hits, _ := pages(t, x, nearby.Query{Around: "me", Limit: 1}, 5, func() { suite.OK(t, x.Put(t.Context(), nearby.Item{ID: "me", Point: yonder})) })
		suite.Equal(t, ids(hits), []string{"twin", "b", "c"})
	})
}

func TestPagesWhileOthersMove(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x, r, still := e.open(t, nearby.Config{}), rand.New(rand.NewPCG(5, 5)), town(150, 0.5) // Many share a square.
		load(t, x, still...)
		for _, farthest := range []bool{false, true} {
			q := nearby.Query{Center: here, Radius: nearby.Kilometer, Limit: 13, Farthest: farthest}
			hits, more := pages(t, x, q, 100, func() {
				suite.OK(t, x.Remove(t.Context(), "mover"+strconv.Itoa(r.IntN(5))))
				suite.OK(t, x.Put(t.Context(), nearby.Item{ID: "mover" + strconv.Itoa(r.IntN(5)), Point: scatter(r, here, 0.5, 85)}))
			})
			suite.Equal(t, more, false)
			q.Limit = 0
			newModel(still).check(t, q, slices.DeleteFunc(hits, func(h nearby.Hit) bool { return strings.HasPrefix(h.ID, "mover") }))
		}
	})
}

// TestPileAtOnePoint has more items at one point than a command reads, and removes some during the search.
func TestPileAtOnePoint(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		spy := e.Spy(t)
		x, other, items := e.openOn(t, spy.Client, nearby.Config{}), e.open(t, nearby.Config{}), make([]nearby.Item, 2000)
		for i := range items {
			items[i] = nearby.Item{ID: fmt.Sprintf("%04d", i), Point: here}
		}
		items[1999].Tags = nearby.Tags{"last": "yes"}
		load(t, x, items...)
		suite.Equal(t, ids(search(t, x, nearby.Query{Center: there, Limit: 2, Farthest: true, Budget: 1000})), []string{"0000", "0001"})
		hits, _ := pages(t, x, nearby.Query{Center: here, Limit: 700}, 3, func() {})
		newModel(items).check(t, nearby.Query{Center: here}, hits)
		suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Limit: 2, Tags: items[1999].Tags})), []string{"1999"})

		removed := 0
		spy.After(func([]redis.Cmder) error {
			removed++
			return other.Remove(t.Context(), items[removed-1].ID)
		})
		q := nearby.Query{Center: here, Radius: 5}
		hits = search(t, x, q)
		spy.After(nil)
		newModel(items[removed:]).check(t, q, slices.DeleteFunc(hits, func(h nearby.Hit) bool { return h.ID < items[removed].ID }))
	})
}

func TestBudget(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x := e.open(t, nearby.Config{})
		load(t, x, town(e.size(1200, 2000), 500)...)
		q := nearby.Query{Center: here, Radius: 10 * nearby.Kilometer, Budget: 1000}
		err := errorOf(x.Search(t.Context(), q))
		suite.Is(t, err, nearby.ErrBudget, "1000 items", "raise Budget")
		suite.Is(t, err, redisx.ErrInvalid)
		q.Limit = 5
		suite.Equal(t, len(search(t, x, q)), 5)
		q.Tags = nearby.Tags{"nobody": "has this"}
		suite.Is(t, errorOf(x.Search(t.Context(), q)), nearby.ErrBudget)
		q.Budget = 0
		suite.Equal(t, search(t, x, q), []nearby.Hit{})
	})
}

// TestBesideADenseArea bounds the work, by the budget, where GEOSEARCH would measure the whole area.
func TestBesideADenseArea(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		spy := e.Spy(t)
		x, items := e.openOn(t, spy.Client, nearby.Config{}), town(e.size(4000, 20_000), 300)
		for i, item := range items {
			items[i].Point.Lon = min(item.Point.Lon, 2*here.Lon-item.Point.Lon) // The town ends at a shore.
		}
		load(t, x, items...)
		m := newModel(items)
		for _, east := range []float64{0.002, 0.02, 0.2} {
			q := nearby.Query{Center: nearby.Point{Lat: here.Lat, Lon: here.Lon + east}, Radius: 30 * nearby.Kilometer, Limit: 20, Budget: 3500}
			for range 4 {
				spy.Trips()
				m.check(t, q, search(t, x, q))
			}
			if n := trips(spy); n > 3 {
				t.Errorf("%+v took %d round trips, with the shore known", q, n)
			}
		}
	})
}

// TestCrowdMovesAway makes wrong all that an Index remembers of where the items are.
func TestCrowdMovesAway(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		x, r := e.open(t, nearby.Config{}), rand.New(rand.NewPCG(9, 9))
		items := randomWorld(r, e.size(300, 3000))
		for range 4 {
			crowd, spread := scatter(r, here, 2000, 85), scale(r, 10, 1000)
			for i := range items {
				items[i].Point = scatter(r, crowd, spread, 85)
			}
			load(t, x, items...)
			m := newModel(items)
			for range 8 {
				q := randomQuery(r, m)
				q.Center = scatter(r, here, 2000, 85)
				m.check(t, q, search(t, x, q))
			}
		}
	})
}

// TestTownEmpties bounds the round trips that a search spends on items that an Index remembers and that have left.
func TestTownEmpties(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		spy := e.Spy(t)
		x, items := e.openOn(t, spy.Client, nearby.Config{}), town(e.size(1200, 4000), 100)
		load(t, x, items...)
		q := nearby.Query{Center: here, Radius: nearby.Kilometer}
		suite.Equal(t, len(search(t, x, q)), len(items))
		suite.OK(t, e.open(t, nearby.Config{}).Remove(t.Context(), numbered("", len(items))...))
		spy.Trips()
		q.Limit, q.Budget = 20, 200
		suite.Equal(t, search(t, x, q), []nearby.Hit{})
		if n := trips(spy); n > 20 {
			t.Errorf("the search took %d round trips", n)
		}
	})
}

func TestCursorsRevealAndSteerNothing(t *testing.T) {
	t.Parallel()
	e, ctx := env{Env: suite.New(t)}, t.Context()
	x, other := e.open(t, nearby.Config{}), suite.Must(nearby.Open(ctx, e.Client, "other", nearby.Config{}))(t)
	for _, x := range []*nearby.Index{x, other} {
		load(t, x, nearby.Item{ID: "me", Point: here}, nearby.Item{ID: "neighbour", Point: there}, nearby.Item{ID: "c", Point: yonder})
	}
	q := nearby.Query{Around: "me", Limit: 1}
	_, next, err := x.Page(ctx, q)
	suite.OK(t, err)
	suite.Equal(t, strings.Contains(string(suite.Must(base64.RawURLEncoding.DecodeString(string(next)))(t)), "neighbour"), false)

	q.After = next
	for _, change := range []func(*nearby.Query){
		func(q *nearby.Query) { q.Around = "c" },
		func(q *nearby.Query) { q.Around, q.Center = "", here },
		func(q *nearby.Query) { q.Radius = 5000 },
		func(q *nearby.Query) { q.Box = nearby.Box{Width: 5000, Height: 5000} },
		func(q *nearby.Query) { q.Within = nearby.Polygon{{here, there, yonder}} },
		func(q *nearby.Query) { q.Tags = free },
		func(q *nearby.Query) { q.MaxAge = time.Hour },
		func(q *nearby.Query) { q.After = q.After[4:] },
	} {
		changed := q
		change(&changed)
		suite.Is(t, errorOf(x.Search(ctx, changed)), redisx.ErrInvalid, "cursor")
	}
	suite.Is(t, errorOf(other.Search(ctx, q)), redisx.ErrInvalid, "cursor")
	q.Limit, q.Details = 5, true
	suite.Equal(t, ids(search(t, e.openOn(t, e.NewClient(t), nearby.Config{}), q)), []string{"c"})
}

// TestCrowdArrives makes a search find many more items than the Index has just counted.
func TestCrowdArrives(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		x, items := e.open(t, nearby.Config{}), town(e.size(1000, 5000), 100)
		queries := []nearby.Query{{Center: here, Radius: 5000}, {Center: there, Limit: 20}, {Center: here, Limit: 3, Farthest: true}}
		for _, n := range []int{5, len(items)} {
			load(t, e.open(t, nearby.Config{}), items[:n]...)
			for _, q := range queries {
				newModel(items[:n]).check(t, q, search(t, x, q))
			}
		}
	})
}

// TestCirclesOnTheGridsLines puts centers where GEOSEARCH's own squares end.
func TestCirclesOnTheGridsLines(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x, r := e.open(t, nearby.Config{}), rand.New(rand.NewPCG(7, 7))
		var (
			centers []nearby.Point
			items   []nearby.Item
		)
		for _, lat := range []float64{0, 65.99, -66.01, 79} {
			for _, lon := range []float64{180, -180, math.Nextafter(180, 0), 0} {
				center := nearby.Point{Lat: lat, Lon: lon}
				centers = append(centers, center)
				for range e.size(8, 100) {
					items = append(items, nearby.Item{ID: strconv.Itoa(len(items)), Point: scatter(r, center, scale(r, 1, 1e6), 85)})
				}
			}
		}
		load(t, x, items...)
		m := newModel(items)
		for i := range len(centers) * e.size(1, 20) {
			q := nearby.Query{Center: centers[i%len(centers)], Radius: nearby.Distance(scale(r, 1, 1e6))}
			m.check(t, q, search(t, x, q))
		}
	})
}

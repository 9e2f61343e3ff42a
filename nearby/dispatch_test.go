package nearby_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

var dispatch = nearby.Config{TTL: time.Hour, IndexBy: "status"}

// tagged gives all the items the same tags.
func tagged(items []nearby.Item, tags nearby.Tags) []nearby.Item {
	for i := range items {
		items[i].Tags = tags
	}
	return items
}

func TestSetTagsIgnoresClocks(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		ctx, x, ahead := t.Context(), e.open(t, dispatch), noon.Add(50*time.Second)
		load(t, x, nearby.Item{ID: "a", Point: here, At: ahead, Tags: free})
		suite.Equal(t, suite.Must(x.SetTags(ctx, "a", busy, free))(t), true)
		suite.Equal(t, suite.Must(x.SetTags(ctx, "a", busy, free))(t), false)

		e.SetNow(ahead.Add(time.Hour))
		suite.Equal(t, suite.Must(x.SetTags(ctx, "a", free, nil))(t), true)
		suite.Equal(t, suite.Must(x.Get(ctx, "a"))(t).At, ahead)
		suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Limit: 1, Tags: free, MaxAge: time.Minute})), []string{})

		// An item that has expired comes back without its tags, whether or not it has been swept.
		e.SetNow(ahead.Add(time.Hour + time.Millisecond))
		suite.Equal(t, suite.Must(x.Move(ctx, "a", there, time.Time{}))(t), nearby.Moved{Applied: true})
		suite.Equal(t, suite.Must(x.Get(ctx, "a"))(t).Tags, nil)
		suite.Equal(t, e.keysEnding(t, ":by:free"), []string{})
	})
}

func TestBadChangesOfTags(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx, x := t.Context(), e.open(t, dispatch)
		full := nearby.Tags{"status": "free", "a": strings.Repeat("x", nearby.MaxTags-15)}
		load(t, x, nearby.Item{ID: "a", Point: here, Tags: full})
		q := nearby.Query{Center: here, Tags: free}
		suite.Is(t, errorOf(x.SetTags(ctx, "a", nearby.Tags{"status": "ready"}, nil)), redisx.ErrInvalid, `"a"`, "512 bytes")
		suite.Is(t, errorOf(x.Claim(ctx, q, nearby.Tags{"status": "ready"})), redisx.ErrInvalid, "512 bytes")
		suite.Is(t, errorOf(x.SetTags(ctx, "", busy, nil)), redisx.ErrInvalid, "1 to 256")
		suite.Is(t, errorOf(x.SetTags(ctx, "a", busy, nearby.Tags{"\xff": ""})), redisx.ErrInvalid, "UTF-8")
		suite.Is(t, errorOf(x.Claim(ctx, q, nearby.Tags{"status": "\xff"})), redisx.ErrInvalid, "UTF-8")
		suite.Is(t, errorOf(x.Move(ctx, "a", nearby.Point{Lat: 91}, time.Time{})), redisx.ErrInvalid, "latitude 91")
		suite.Is(t, errorOf(x.Move(ctx, "a", there, noon)), redisx.ErrExpired)
		for _, tags := range []nearby.Tags{nil, free, {"order": "7"}} {
			suite.Is(t, errorOf(x.Claim(ctx, q, tags)), redisx.ErrInvalid, "still match")
		}
		suite.Is(t, errorOf(x.Claim(ctx, nearby.Query{Keep: func(nearby.Hit) bool { return true }}, busy)), redisx.ErrInvalid, "still match")
		suite.Equal(t, suite.Must(x.Get(ctx, "a"))(t).Tags, full)
		suite.Equal(t, suite.Must(x.SetTags(ctx, "a", busy, nil))(t), true)
	})
}

func TestClaimTakesTheNearest(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		x := e.open(t, dispatch)
		load(t, x, tagged(town(30, 1000), nearby.Tags{"status": "free", "kind": "bike"})...)
		q := nearby.Query{Center: here, Radius: nearby.Kilometer, Details: true, Keep: func(hit nearby.Hit) bool { return hit.Tags["order"] == "" }}
		for _, want := range search(t, x, q) {
			want.Tags["order"] = want.ID
			suite.Equal(t, suite.Must(x.Claim(t.Context(), q, nearby.Tags{"order": want.ID}))(t), want)
			suite.Equal(t, suite.Must(x.Get(t.Context(), want.ID))(t).Tags, want.Tags)
		}
		suite.Is(t, errorOf(x.Claim(t.Context(), q, nearby.Tags{"order": "last"})), redisx.ErrNotFound)
	})
}

// TestClaimLooksAgain changes the nearest item between a Claim's search and its write.
func TestClaimLooksAgain(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		ctx, spy := t.Context(), e.Spy(t)
		x, other := e.openOn(t, spy.Client, dispatch), e.open(t, dispatch)
		for _, c := range []struct {
			want   string
			change func() error
		}{
			{want: "b", change: func() error { return errorOf(other.Move(ctx, "a", yonder, time.Time{})) }}, // out of the radius
			{want: "b", change: func() error { return errorOf(other.SetTags(ctx, "a", nearby.Tags{"order": "1"}, nil)) }},
			{want: "b", change: func() error { return other.Remove(ctx, "a") }},
			{want: "a", change: func() error { return errorOf(other.Move(ctx, "a", there, time.Time{})) }},
		} {
			load(t, x, nearby.Item{ID: "a", Point: here, Tags: free}, nearby.Item{ID: "b", Point: there, Tags: free})
			change := sync.OnceFunc(func() { suite.OK(t, c.change()) })
			hit := suite.Must(x.Claim(ctx, nearby.Query{Center: here, Radius: 1100, Tags: free, Keep: func(hit nearby.Hit) bool {
				if hit.ID == "a" && hit.Tags["status"] == "free" {
					change()
				}
				return hit.Tags["order"] == ""
			}}, busy))(t)
			suite.Equal(t, hit.ID, c.want)
			near(t, hit.Point.DistanceTo(there), 0, 0.6)
		}

		// An item that moves after every round trip is still caught.
		r := rand.New(rand.NewPCG(1, 1))
		spy.After(func([]redis.Cmder) error {
			return errorOf(other.Move(ctx, "b", scatter(r, there, 10, 85), time.Time{}))
		})
		suite.Equal(t, suite.Must(x.Claim(ctx, nearby.Query{Center: there, Radius: 5000, Tags: free}, busy))(t).ID, "b")
	})
}

func TestNoItemIsClaimedTwice(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx, n, mover := t.Context(), e.size(24, 240), e.open(t, dispatch)
		load(t, mover, tagged(town(n, 500), free)...)
		var (
			callers, moving sync.WaitGroup
			done            atomic.Bool
		)
		moving.Go(func() {
			for r := rand.New(rand.NewPCG(2, 2)); !done.Load(); {
				if _, err := mover.Move(ctx, strconv.Itoa(r.IntN(n)), scatter(r, here, 500, 85), time.Now()); err != nil {
					t.Error(err)
				}
			}
		})
		got, processes := make([]string, n), []*nearby.Index{e.openOn(t, e.NewClient(t), dispatch), e.openOn(t, e.NewClient(t), dispatch), mover}
		for i := range n {
			callers.Go(func() {
				hit, err := processes[i%3].Claim(ctx, nearby.Query{Center: here, Radius: 9000, Tags: free}, nearby.Tags{"status": "busy", "order": strconv.Itoa(i)})
				if err != nil && !errors.Is(err, redisx.ErrNotFound) {
					t.Error(err)
				}
				got[i] = hit.ID
			})
		}
		callers.Wait()
		done.Store(true)
		moving.Wait()

		served := 0
		for i, id := range got {
			if id != "" {
				served++
				suite.Equal(t, suite.Must(mover.Get(ctx, id))(t).Tags, nearby.Tags{"status": "busy", "order": strconv.Itoa(i)})
			}
		}
		suite.Equal(t, len(search(t, mover, nearby.Query{Center: here, Radius: 9000, Tags: busy})), served)
		suite.Equal(t, len(search(t, mover, nearby.Query{Center: here, Radius: 9000, Tags: free})), n-served)
		// A search of a split index can miss an item that is changing shard.
		if served < n && e.splitFor == 0 || served < n-2-n/20 {
			t.Errorf("only %d of %d callers got an item", served, n)
		}
	})
}

func TestDispatchUnderLostReplies(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		ctx, spy := t.Context(), e.Spy(t)
		x, other := e.openOn(t, spy.Client, dispatch), e.open(t, dispatch)
		load(t, x, nearby.Item{ID: "c", Point: yonder, Tags: busy})
		for trip := range int32(5) {
			load(t, x, nearby.Item{ID: "a", Point: here, Tags: free}, nearby.Item{ID: "b", Point: there, Tags: free})
			afterScript(spy, trip+1, func() error { return io.EOF })
			suite.Equal(t, suite.Must(x.Claim(ctx, nearby.Query{Center: here, Radius: 2000, Tags: free}, busy))(t).ID, "a")
			suite.Equal(t, ids(search(t, other, nearby.Query{Center: here, Radius: 2000, Tags: free})), []string{"b"})
		}

		// What is sent again reports its first result, and does not undo what came between.
		afterScript(spy, 1, func() error { return errors.Join(errorOf(other.SetTags(ctx, "b", free, busy)), io.EOF) })
		suite.Equal(t, suite.Must(x.SetTags(ctx, "b", busy, free))(t), true)
		suite.Equal(t, suite.Must(x.Get(ctx, "b"))(t).Tags, free)

		// A move cannot know where the item came from.
		afterScript(spy, 1, func() error { return io.EOF })
		suite.Is(t, errorOf(x.Move(ctx, "b", here, noon)), redisx.ErrUnknownOutcome)
		suite.Equal(t, suite.Must(x.Move(ctx, "b", here, noon))(t).Applied, true)
		onlyAt(t, x, "b", here)
	})
}

func TestIndexedSearchReadsNoOtherItems(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		spy, items := e.Spy(t), tagged(town(600, 300), busy)
		tagged(items[:30], free)
		x := e.openOn(t, spy.Client, dispatch)
		load(t, x, items...)
		q := nearby.Query{Center: here, Limit: 20, Tags: free, Budget: 100}
		for range 3 {
			spy.Trips()
			newModel(items).check(t, q, search(t, x, q))
		}
		sent := spy.Trips()
		suite.Equal(t, len(sent) <= min(1+e.splitFor, 3), true) // On a Cluster, each node has a round trip.
		suite.Equal(t, slices.Compact(slices.Sorted(slices.Values(slices.Concat(sent...)))), []string{"geosearch", "zrangebyscore"})
	})
}

func TestIndexByOnStoredItems(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx, items := t.Context(), tagged(town(e.size(200, 3000), 1000), busy)
		old := e.open(t, nearby.Config{})
		tagged(items[:30], free)
		for i := range nearby.MaxIndexValues + 1 {
			items[100+i].Tags = nearby.Tags{"plate": strconv.Itoa(i)}
		}
		load(t, old, items...)
		open := func(c *redisx.Client, tag string) (*nearby.Index, error) {
			return nearby.Open(ctx, c, "cars", nearby.Config{IndexBy: tag})
		}
		suite.Is(t, errorOf(open(e.Client, "plate")), redisx.ErrInvalid, "plate", "64 values")

		// The first Open dies half way, and a process that knows nothing of the tag writes all along.
		spy := e.Spy(t)
		afterScript(spy, 1, func() error { return errDead })
		suite.Is(t, errorOf(open(spy.Client, "status")), errDead)
		q := nearby.Query{Center: here, Radius: 20 * nearby.Kilometer, Tags: free}
		newModel(items).check(t, q, search(t, e.open(t, nearby.Config{}), q))
		var (
			writer sync.WaitGroup
			done   atomic.Bool
		)
		writer.Go(func() {
			for r := rand.New(rand.NewPCG(3, 3)); !done.Load(); time.Sleep(20 * time.Millisecond) {
				item := &items[r.IntN(60)]
				item.Tags = nearby.Tags{"status": statuses[r.IntN(len(statuses))]}
				if err := old.Put(ctx, *item); err != nil {
					t.Error(err)
				}
			}
		})
		x, err := open(e.NewClient(t), "status")
		done.Store(true)
		writer.Wait()
		suite.OK(t, err)

		for _, status := range statuses {
			q.Tags = nearby.Tags{"status": status}
			hits := search(t, x, q)
			newModel(items).check(t, q, hits)
			suite.Equal(t, e.members(t, ":by:"+status), int64(len(hits)))
		}
		suite.Is(t, errorOf(open(e.Client, "plate")), redisx.ErrLayout, `IndexBy is "status"`)
	})
}

func TestIndexedValuesAreLimited(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		ctx, items := t.Context(), town(nearby.MaxIndexValues+1, 100)
		x, behind := e.open(t, dispatch), e.open(t, dispatch)
		for i := range items {
			items[i].Tags = nearby.Tags{"status": "{*:" + strconv.Itoa(i)}
		}
		report := suite.Must(x.Load(ctx, suite.Seq(items)))(t)
		suite.Equal(t, []int64{report.Stored, report.Rejections[0].Position}, []int64{nearby.MaxIndexValues, nearby.MaxIndexValues})

		// A process that has not seen the values still moves an item in the set of its value.
		suite.Must(behind.Move(ctx, "7", there, noon))(t)
		suite.Equal(t, ids(search(t, x, nearby.Query{Center: there, Radius: 1, Tags: items[7].Tags})), []string{"7"})

		suite.Is(t, x.Put(ctx, nearby.Item{ID: "7", Tags: free}), redisx.ErrInvalid, "64 values", "free")
		suite.Is(t, errorOf(x.SetTags(ctx, "7", free, nil)), redisx.ErrInvalid, "64 values")
		suite.Equal(t, suite.Must(x.Get(ctx, "7"))(t).Tags, items[7].Tags)
		suite.Equal(t, search(t, x, nearby.Query{Limit: 1, Tags: free}), []nearby.Hit{})
	})
}

func TestKeepAndWithinRespectTheBudget(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x, asked := e.open(t, nearby.Config{}), map[string]int{}
		load(t, x, town(1000, 300)...)
		q := nearby.Query{Center: here, Limit: 5, Budget: 500, Keep: func(hit nearby.Hit) bool {
			asked[hit.ID]++
			return asked[hit.ID] > 1
		}}
		suite.Is(t, errorOf(x.Search(t.Context(), q)), nearby.ErrBudget)
		suite.Equal(t, len(asked) <= 500, true)
		clear(asked)
		q.Budget = 0
		suite.Equal(t, search(t, x, q), []nearby.Hit{})
		suite.Equal(t, len(asked), 1000)

		q = nearby.Query{Center: here, Budget: 100, Within: nearby.Polygon{{here, there, yonder}}}
		suite.Is(t, errorOf(x.Search(t.Context(), q)), nearby.ErrBudget)

		// A polygon far from the center reads nothing that lies between.
		load(t, x, nearby.Item{ID: "far", Point: nearby.Point{Lat: 40.01, Lon: 116.01}})
		q.Within = nearby.Polygon{{{Lat: 40, Lon: 116}, {Lat: 40.05, Lon: 116}, {Lat: 40, Lon: 116.05}}}
		suite.Equal(t, ids(search(t, x, q)), []string{"far"})
	})
}

// TestMovesOfOneItemShareARoundTrip checks that concurrent moves of one item each start where another ended.
func TestMovesOfOneItemShareARoundTrip(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x, places := e.open(t, dispatch), town(24, 1000)
		load(t, x, nearby.Item{ID: "a", Point: here, Tags: free})
		from := make([]nearby.Point, len(places))
		var callers sync.WaitGroup
		for i, place := range places {
			callers.Go(func() {
				moved, err := x.Move(t.Context(), "a", place.Point, time.Time{})
				if err != nil || moved.From == nil {
					t.Errorf("got %+v, %v", moved, err)
					return
				}
				from[i] = *moved.From
			})
		}
		callers.Wait()
		last := suite.Must(x.Get(t.Context(), "a"))(t).Point
		visited := map[nearby.Point]bool{last: true}
		for _, p := range from {
			visited[p] = true
		}
		suite.Equal(t, len(visited), len(places)+1)
		hits := search(t, x, nearby.Query{Center: here, Limit: 9, Tags: free})
		suite.Equal(t, []any{len(hits), hits[0].Point}, []any{1, last})
	})
}

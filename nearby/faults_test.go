package nearby_test

import (
	"context"
	"errors"
	"fmt"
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

// afterScript calls fn after the nth round trip from now in which a script succeeds.
func afterScript(spy *suite.Spy, n int32, fn func() error) {
	var trips atomic.Int32
	spy.After(func(cmds []redis.Cmder) error {
		isLayout := strings.HasSuffix(fmt.Sprint(cmds[0].Args()[min(3, len(cmds[0].Args())-1)]), ":layout")
		if strings.HasPrefix(cmds[0].Name(), "eval") && !isLayout && cmds[0].Err() == nil && trips.Add(1) == n {
			return fn()
		}
		return nil
	})
}

// errDead stands for the death of a writer: redisx takes it for a refusal, and goes no further.
var errDead = redis.ErrClosed

func TestLostReplies(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx, spy := t.Context(), e.Spy(t)
		x := e.openOn(t, spy.Client, nearby.Config{})
		for trip := range int32(4) {
			lose := func() { afterScript(spy, trip+1, func() error { return io.EOF }) }
			load(t, x, nearby.Item{ID: "a", Point: here})
			lose()
			suite.OK(t, x.Put(ctx, nearby.Item{ID: "a", Point: there, At: time.Now()}))
			onlyAt(t, x, "a", there)
			lose()
			load(t, x, nearby.Item{ID: "a", Point: here}, nearby.Item{ID: "b", Point: here}, nearby.Item{ID: "a", Point: yonder})
			onlyAt(t, x, "a", yonder)
			lose()
			suite.OK(t, x.Remove(ctx, "a"))
			suite.Equal(t, placesOf(t, x, "a"), nil)
			suite.Equal(t, count(t, x), 1)
		}

		// What is sent again does not undo what came between.
		other := e.open(t, nearby.Config{})
		afterScript(spy, 1, func() error { return errors.Join(other.Remove(ctx, "b"), io.EOF) })
		suite.OK(t, x.Put(ctx, nearby.Item{ID: "b", Point: there, At: time.Now()}))
		suite.Equal(t, placesOf(t, x, "b"), nil)
	})
}

func TestLostKeys(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx, now := t.Context(), noon
		item, q := nearby.Item{ID: "a", Point: here, Tags: nearby.Tags{"status": "free"}}, nearby.Query{Center: here, Limit: 1}
		lose := func(suffix string) *nearby.Index {
			e.Flush(t)
			x := e.open(t, nearby.Config{})
			load(t, x, item)
			suite.Equal(t, len(search(t, x, q)), 1)
			for _, key := range e.keysEnding(t, suffix) {
				suite.OK(t, e.Admin.Del(ctx, key).Err())
			}
			now = now.Add(2 * time.Second)
			e.SetNow(now)
			return x
		}
		for _, suffix := range []string{"}:geo", "}:items"} {
			x := lose(suffix)
			suite.Is(t, errorOf(x.Search(ctx, q)), redisx.ErrLayout, suffix, "evicted", "load it again")
			suite.Is(t, x.Put(ctx, item), redisx.ErrLayout, suffix)
			suite.OK(t, x.Drop(ctx))
			load(t, e.open(t, nearby.Config{}), item)
		}
		x := lose(":items")
		suite.Is(t, errorOf(x.Get(ctx, "a")), redisx.ErrLayout, ":items")
		suite.Is(t, errorOf(x.Count(ctx)), redisx.ErrLayout, ":items")
		suite.Is(t, x.Remove(ctx, "a"), redisx.ErrLayout, ":items")

		onlyAt(t, lose(":kept"), "a", here)

		x = lose("")
		suite.Is(t, errorOf(x.Count(ctx)), redisx.ErrLayout, "flushed")
		suite.Is(t, errorOf(x.Search(ctx, q)), redisx.ErrLayout, "flushed")
		suite.Is(t, errorOf(x.Get(ctx, "a")), redisx.ErrLayout, "flushed")
		suite.Is(t, x.Put(ctx, item), redisx.ErrLayout, "flushed")
	})
}

func TestWrongType(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx := t.Context()
		for _, suffix := range []string{"}:geo", ":items", ":gone", ":kept"} {
			e.Flush(t)
			x, item := e.open(t, nearby.Config{}), nearby.Item{ID: "a", Point: here, Tags: nearby.Tags{"a": "b"}}
			suite.OK(t, errors.Join(x.Put(ctx, nearby.Item{ID: "b", Point: here}), x.Put(ctx, item), x.Remove(ctx, "a"), x.Put(ctx, item), x.Remove(ctx, "b")))
			for _, key := range e.keysEnding(t, suffix) {
				suite.OK(t, errors.Join(e.Admin.Del(ctx, key).Err(), e.Admin.RPush(ctx, key, "junk").Err()))
			}
			suite.Fails(t, x.Put(ctx, item), "WRONGTYPE", e.Prefix, suffix)
		}
	})
}

// TestSweepsWaitForAMigration checks that a sweep names a missing key even where all the index's keys exist.
// Otherwise Redis would start it in a migrating slot, and stop it half done once it had emptied one.
func TestSweepsWaitForAMigration(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx, spy := t.Context(), e.Spy(t)
		x := e.openOn(t, spy.Client, nearby.Config{TTL: time.Hour})
		e.SetNow(noon)
		load(t, x, nearby.Item{ID: "old", Point: here})
		e.SetNow(noon.Add(time.Hour))
		load(t, x, nearby.Item{ID: "a", Point: here}, nearby.Item{ID: "b", Point: here})
		suite.Must(x.SetTags(ctx, "a", free, nil))(t)
		suite.OK(t, x.Remove(ctx, "b"))
		e.SetNow(noon.Add(90 * time.Minute))
		var sweeps [][]any
		spy.After(func(cmds []redis.Cmder) error {
			for _, cmd := range cmds {
				if strings.HasPrefix(cmd.Name(), "eval") && len(cmd.Args()) > 15 { // The other scripts of a Count are shorter.
					n, _ := cmd.Args()[2].(int)
					sweeps = append(sweeps, cmd.Args()[3:3+n])
				}
			}
			return nil
		})
		suite.Equal(t, count(t, x), 1)
		suite.Equal(t, len(sweeps) > 0, true)
		for _, keys := range sweeps {
			if suite.Must(e.Admin.Do(ctx, append([]any{"exists"}, keys...)...).Int())(t) == len(keys) {
				t.Fatalf("all the keys of a sweep exist: %v", keys)
			}
		}
	})
}

func TestKilledLoad(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		spy, r := e.Spy(t), rand.New(rand.NewPCG(7, 7))
		x, items := e.openOn(t, spy.Client, nearby.Config{}), randomWorld(r, 600)
		for i := range items {
			items[i].ID, items[i].At = strconv.Itoa(i%300), noon.Add(time.Duration(i)*time.Millisecond)
			if i < 300 {
				items[i].At = time.Time{} // Items without a time are sent first, in round trips of their own.
			}
		}
		for trip := range int32(2 + 2*min(e.splitFor, 1)) {
			afterScript(spy, trip+1, func() error { return errDead })
			suite.Is(t, errorOf(x.Load(t.Context(), suite.Seq(items))), errDead)
		}
		load(t, x, items...)
		q := nearby.Query{Limit: 1000, Details: true}
		newModel(items[300:]).check(t, q, search(t, x, q))
		suite.Equal(t, []int{count(t, x), int(e.members(t, ":geo"))}, []int{300, 300})
	})
}

// TestConcurrentMoves has several processes move the same few items, with times out of order.
func TestConcurrentMoves(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		const writers, cars = 8, 3
		places, moves := []nearby.Point{here, there, yonder}, e.size(60, 400)
		order := rand.New(rand.NewPCG(8, 8)).Perm(moves * cars)
		item := func(n int) nearby.Item {
			return nearby.Item{ID: strconv.Itoa(n % cars), Point: places[n/cars%3], At: noon.Add(time.Duration(n) * time.Microsecond)}
		}
		var wg sync.WaitGroup
		for w := range writers {
			x := e.openOn(t, e.NewClient(t), nearby.Config{})
			wg.Go(func() {
				for i := w; i < len(order); i += writers {
					put := item(i/16*16 + order[i]%16)
					err := x.Put(t.Context(), put)
					hits, searchErr := x.Search(t.Context(), nearby.Query{Center: here, Radius: 2 * nearby.Kilometer, Details: true})
					if err = errors.Join(err, searchErr); err != nil || len(slices.Compact(slices.Sorted(slices.Values(ids(hits))))) != len(hits) {
						t.Errorf("hits %+v, error %v", hits, err)
					}
					for _, hit := range hits {
						if hit.ID == put.ID && hit.At.Before(put.At) {
							t.Errorf("found %+v after %+v was acknowledged", hit, put)
						}
					}
				}
			})
		}
		wg.Wait()
		newest := map[string]nearby.Item{}
		for i := range order {
			if put := item(i/16*16 + order[i]%16); put.At.After(newest[put.ID].At) {
				newest[put.ID] = put
			}
		}
		for id, want := range newest {
			onlyAt(t, e.open(t, nearby.Config{}), id, want.Point)
		}
		suite.Equal(t, e.keysEnding(t, ":moving"), []string{})
	})
}

func TestDropBesideANeighbour(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ctx := t.Context()
		var indexes []*nearby.Index
		for _, name := range []string{"a", "a:0", "a}", "a*", "{a}", "a\x00", "a:geo"} {
			x := suite.Must(nearby.Open(ctx, e.Client, name, nearby.Config{SplitFor: e.splitFor}))(t)
			load(t, x, nearby.Item{ID: name, Point: here, Tags: nearby.Tags{"a": "b"}})
			suite.OK(t, x.Remove(ctx, "other"))
			indexes = append(indexes, x)
		}
		for _, x := range indexes {
			suite.Equal(t, len(search(t, x, nearby.Query{Center: here, Limit: 9})), 1)
			suite.OK(t, x.Drop(ctx))
		}
		suite.Equal(t, len(e.Keys(t)), 0)
	})
}

// TestWriterDiesHalfWay kills a move and a removal after each of their steps.
func TestWriterDiesHalfWay(t *testing.T) {
	t.Parallel()
	base := suite.New(t)
	e, ctx, spy := env{Env: base, splitFor: fiveShards}, t.Context(), base.Spy(t)
	e.SetNow(noon)
	x, mortal := e.open(t, nearby.Config{}), e.openOn(t, spy.Client, nearby.Config{})
	all := nearby.Query{Center: here, Limit: 1000}
	for step := range int32(3) {
		for i, follow := range []func(id string){
			func(id string) { // A newer fix.
				suite.OK(t, x.Put(ctx, nearby.Item{ID: id, Point: yonder}))
				onlyAt(t, x, id, yonder)
			},
			func(id string) { // A fix that is newer than the old place and older than the unfinished move.
				suite.OK(t, x.Put(ctx, nearby.Item{ID: id, Point: yonder, At: noon.Add(-time.Second)}))
				onlyAt(t, x, id, there)
			},
			func(id string) {
				hits, _ := pages(t, x, nearby.Query{Center: here, Limit: 1}, 9, func() {})
				suite.Equal(t, ids(hits), []string{"bystander", id})
				near(t, hits[1].Point.DistanceTo(there), 0, 0.6)
			},
			func(id string) {
				afterScript(spy, min(step, 1)+1, func() error { return errDead })
				suite.Is(t, mortal.Remove(ctx, id), errDead)
				suite.OK(t, x.Put(ctx, nearby.Item{ID: id, Point: yonder, At: noon.Add(-time.Second)}))
				suite.Equal(t, placesOf(t, x, id), nil)
			},
		} {
			id := "car" + strconv.Itoa(int(step)) + strconv.Itoa(i)
			load(t, x, nearby.Item{ID: "bystander", Point: here}, nearby.Item{ID: id, Point: here, At: noon.Add(-time.Minute)})
			afterScript(spy, step+1, func() error { return errDead })
			err := mortal.Put(ctx, nearby.Item{ID: id, Point: there, At: noon})
			suite.Is(t, err, errDead)
			suite.Equal(t, step == 0 || errors.Is(err, redisx.ErrUnknownOutcome), true)
			suite.Equal(t, ids(search(t, x, all)), []string{"bystander", id})
			suite.Equal(t, count(t, x), 2)
			follow(id)
			suite.OK(t, x.Remove(ctx, id))
			suite.Equal(t, e.members(t, ":geo"), 1)
			suite.Equal(t, e.keysEnding(t, ":moving"), []string{})
		}
	}
}

// TestPagesOnAFullServer leaves an item in two parts, where no write can repair that.
func TestPagesOnAFullServer(t *testing.T) {
	t.Parallel()
	base := suite.New(t)
	e, ctx, spy := env{Env: base, splitFor: fiveShards}, t.Context(), base.Spy(t)
	x := e.openOn(t, spy.Client, nearby.Config{})
	load(t, x, nearby.Item{ID: "a", Point: here}, nearby.Item{ID: "b", Point: here}, nearby.Item{ID: "c", Point: yonder})
	afterScript(spy, 2, func() error { return errDead })
	suite.Is(t, x.Put(ctx, nearby.Item{ID: "a", Point: there}), errDead)
	full := e.Admin.Eval(ctx, `return redis.error_reply("OOM command not allowed when used memory > 'maxmemory'.")`, nil).Err()
	spy.After(func(cmds []redis.Cmder) error {
		if slices.ContainsFunc(cmds[0].Args(), func(arg any) bool { return strings.HasSuffix(fmt.Sprint(arg), "none") }) {
			return full // Only a script that writes names that key.
		}
		return nil
	})
	var hits []nearby.Hit
	for q := (nearby.Query{Center: here, Limit: 1}); ; {
		page, next, err := x.Page(ctx, q)
		suite.OK(t, err)
		if hits, q.After = append(hits, page...), next; next == "" {
			break
		}
	}
	suite.Equal(t, ids(hits), []string{"b", "a", "c"})
}

// TestSlowWriterIsStopped lets a whole write overtake a move after each of its steps.
func TestSlowWriterIsStopped(t *testing.T) {
	t.Parallel()
	base := suite.New(t)
	e, ctx, spy := env{Env: base, splitFor: fiveShards}, context.WithoutCancel(t.Context()), base.Spy(t)
	e.SetNow(noon)
	x, slow := e.open(t, nearby.Config{}), e.openOn(t, spy.Client, nearby.Config{})
	for step := range int32(4) {
		for _, last := range [][]nearby.Point{{here}, {there}, {yonder}, nil} {
			load(t, x, nearby.Item{ID: "a", Point: here})
			afterScript(spy, step+1, func() error {
				if last == nil {
					return x.Remove(ctx, "a")
				}
				return x.Put(ctx, nearby.Item{ID: "a", Point: last[0]})
			})
			suite.OK(t, slow.Put(ctx, nearby.Item{ID: "a", Point: there}))
			suite.Equal(t, placesOf(t, x, "a"), last)
		}
	}
}

func TestFastClockHarmsNobody(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		ahead := func() time.Time { return time.Now().Add(2 * time.Hour) }
		ctx, client := t.Context(), suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, Now: ahead}))(t)
		x, fast := e.open(t, dispatch), e.openOn(t, client, dispatch)
		load(t, x, town(100, 1000)...)
		suite.OK(t, x.Remove(ctx, "sold"))
		suite.Equal(t, count(t, fast), 100)
		for _, write := range []func() error{
			func() error { return fast.Put(ctx, nearby.Item{ID: "1", Point: there}) },
			func() error { return fast.Put(ctx, nearby.Item{ID: "1", Point: there, At: ahead()}) },
			func() error { return errorOf(fast.Move(ctx, "1", there, time.Now())) },
			func() error { return fast.Remove(ctx, "1") },
		} {
			suite.OK(t, write())
			suite.Equal(t, suite.Must(x.Move(ctx, "1", here, time.Now().Add(time.Second)))(t).Applied, true)
		}
		suite.OK(t, x.Put(ctx, nearby.Item{ID: "sold", At: time.Now().Add(-5 * time.Minute)}))
		suite.Equal(t, []int{count(t, x), len(search(t, fast, nearby.Query{Center: here, Limit: 200}))}, []int{100, 100})
	})
}

func TestNodeThatCameBackEmpty(t *testing.T) {
	t.Parallel()
	e, ctx := env{Env: suite.New(t), splitFor: fiveShards}, t.Context()
	e.SetNow(noon)
	x := e.open(t, nearby.Config{})
	load(t, x, town(100, 2000)...)
	for _, key := range e.Keys(t) {
		if strings.Contains(key, "cars:2.") {
			suite.OK(t, e.Admin.Del(ctx, key).Err())
		}
	}
	for _, x := range []*nearby.Index{x, e.open(t, nearby.Config{})} {
		suite.Is(t, errorOf(x.Count(ctx)), redisx.ErrLayout, "lost data")
		suite.Is(t, errorOf(x.Search(ctx, nearby.Query{Center: here, Limit: 99})), redisx.ErrLayout, "lost data")
		suite.Is(t, errorOf(x.Search(ctx, nearby.Query{Center: here, Limit: 1, Farthest: true})), redisx.ErrLayout, "lost data")
		suite.Is(t, errorOf(x.Grid(ctx, here, nearby.Point{Lat: 41, Lon: 117}, 4, nil)), redisx.ErrLayout, "lost data")
		suite.Is(t, errorOf(x.Load(ctx, suite.Seq(town(100, 2000)))), redisx.ErrLayout, "lost data")
	}
}

func TestLostSetsOfTimesAndValues(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		for _, suffix := range []string{":times", ":by:free"} {
			e.Flush(t)
			x := e.open(t, dispatch)
			load(t, x, nearby.Item{ID: "a", Point: here, Tags: free})
			for _, key := range e.keysEnding(t, suffix) {
				suite.OK(t, e.Admin.Del(t.Context(), key).Err())
			}
			suite.Is(t, errorOf(x.Search(t.Context(), nearby.Query{Center: here, Limit: 1, Tags: free})), redisx.ErrLayout, suffix)
			suite.Is(t, errorOf(x.Count(t.Context())), redisx.ErrLayout, suffix)
		}
	})
}

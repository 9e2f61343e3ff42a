package nearby_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

// entry is the model of one id. A removed item has the time of its removal.
type entry struct {
	nearby.Item
	present bool
}

func (en entry) put(item nearby.Item, now time.Time) entry {
	switch {
	case item.At.IsZero():
		item.At = later(now, en.At)
	case item.At.Before(en.At), !en.present && !en.At.IsZero() && item.At.Equal(en.At):
		return en
	}
	return entry{item, true}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// unit is the step of the model's clock. It is long because the keys expire by the wall clock.
const unit = 20 * time.Second

// writeModel makes random writes to an index, and works out what they should do.
type writeModel struct {
	x       *nearby.Index
	r       *rand.Rand
	now     time.Time
	ttl     time.Duration
	entries map[string]entry
}

func (m *writeModel) entry(id string) entry {
	en := m.entries[id]
	if m.ttl > 0 && en.At.Before(m.now.Add(-m.ttl)) {
		return entry{}
	}
	return en
}

func (m *writeModel) tags() nearby.Tags {
	tags := nearby.Tags{}
	for _, name := range []string{"status", "s", "kind"} {
		if m.r.IntN(2) == 0 {
			tags[name] = statuses[m.r.IntN(len(statuses))]
		}
	}
	if len(tags) == 0 {
		return nil
	}
	return tags
}

func (m *writeModel) fix(id string) nearby.Item {
	item := nearby.Item{ID: id, Point: []nearby.Point{here, there, yonder}[m.r.IntN(3)]}
	if m.r.IntN(3) > 0 {
		// On the half unit, so that they tie with each other and not with a removal.
		item.At = m.now.Add(time.Duration(m.r.IntN(7)-4)*unit + unit/2)
	}
	return item
}

func (m *writeModel) write(t *testing.T, id string) {
	ctx, before := t.Context(), m.entry(id)
	switch m.r.IntN(7) {
	case 0:
		suite.OK(t, m.x.Remove(ctx, id))
		m.entries[id] = entry{Item: nearby.Item{At: later(m.now, before.At)}}
	case 1, 2:
		item := m.fix(id)
		item.Tags = before.Tags
		moved := suite.Must(m.x.Move(ctx, id, item.Point, item.At))(t)
		m.entries[id] = before.put(item, m.now)
		suite.Equal(t, moved.Applied, item.At.IsZero() || item.At.After(before.At) || before.present && item.At.Equal(before.At))
		suite.Equal(t, moved.From != nil, before.present)
		if before.present {
			near(t, moved.From.DistanceTo(before.Point), 0, 0.6)
		}
	case 3, 4:
		tags, required := m.tags(), []nearby.Tags{nil, free, m.tags()}[m.r.IntN(3)]
		ok, err := m.x.SetTags(ctx, id, tags, required)
		suite.Equal(t, ok, before.present && matches(nearby.Query{Tags: required}, before.Item, 0))
		if !before.present {
			suite.Is(t, err, redisx.ErrNotFound, id)
		} else {
			suite.OK(t, err)
		}
		if ok && tags != nil {
			all := nearby.Tags{}
			maps.Copy(all, before.Tags)
			maps.Copy(all, tags)
			before.Tags = all
			m.entries[id] = before
		}
	default:
		items := make([]nearby.Item, 1+m.r.IntN(2)*m.r.IntN(4))
		for i := range items {
			items[i] = m.fix(id)
			items[i].Tags = m.tags()
			m.entries[id] = m.entry(id).put(items[i], m.now)
		}
		load(t, m.x, items...)
	}
}

func TestWritesFollowTheModel(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]nearby.Config{"lasting": {}, "expiring and indexed": {TTL: 6*unit + unit/5, IndexBy: "status"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plainAndSplit(t, func(t *testing.T, e env) { followModel(t, e, cfg) })
		})
	}
}

func followModel(t *testing.T, e env, cfg nearby.Config) {
	e.SetNow(noon)
	m := writeModel{x: e.open(t, cfg), r: rand.New(rand.NewPCG(6, 6)), now: noon, ttl: cfg.TTL, entries: map[string]entry{}}
	for step := range e.size(80, 400) {
		m.now = m.now.Add(time.Duration(m.r.IntN(2)) * unit)
		e.SetNow(m.now)
		id := strconv.Itoa(step/8 + m.r.IntN(3))
		m.write(t, id)
		got, err := m.x.Get(t.Context(), id)
		if want := m.entry(id); want.present {
			suite.OK(t, err)
			// A split index may add microseconds to a removal's time, to order it.
			got.Point, got.At = want.Point, got.At.Truncate(time.Millisecond)
			suite.Equal(t, got, want.Item)
			onlyAt(t, m.x, id, want.Point)
		} else {
			suite.Is(t, err, redisx.ErrNotFound, id)
			suite.Equal(t, placesOf(t, m.x, id), nil)
		}
		var present []nearby.Item
		for id := range m.entries {
			if en := m.entry(id); en.present {
				present = append(present, en.Item)
			}
		}
		q := nearby.Query{Center: here, Radius: 3 * nearby.Kilometer, Tags: nearby.Tags{"status": statuses[step%len(statuses)]}}
		newModel(present).check(t, q, search(t, m.x, q))
		if step%20 == 19 {
			suite.Equal(t, count(t, m.x), len(present))
		}
	}
}

func TestTooLateOrTooEarly(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		ctx, x := t.Context(), e.open(t, nearby.Config{MaxDelay: time.Hour})
		put := func(at time.Time) error { return x.Put(ctx, nearby.Item{ID: "a", Point: here, At: at}) }
		suite.Is(t, put(noon.Add(-time.Hour-time.Microsecond)), redisx.ErrExpired, `"a"`, "1h0m0s")
		suite.Is(t, put(time.Unix(0, 0)), redisx.ErrExpired)
		suite.Is(t, put(noon.Add(nearby.MaxAhead+time.Microsecond)), redisx.ErrInvalid, "future")
		suite.Is(t, put(noon.AddDate(9000, 0, 0)), redisx.ErrInvalid, "future")
		suite.Equal(t, count(t, x), 0)
		suite.OK(t, put(noon.Add(-time.Hour)))

		// The tombstone outlasts the last fix that is not ErrExpired, whatever else is removed.
		suite.OK(t, x.Remove(ctx, "a"))
		e.SetNow(noon.Add(time.Hour))
		suite.OK(t, x.Remove(ctx, "b", "c", "d", "e", "f", "g", "h", "i", "j"))
		suite.OK(t, put(noon))
		suite.Equal(t, count(t, x), 0)
		suite.OK(t, put(noon.Add(time.Microsecond)))
		onlyAt(t, x, "a", here)
	})
}

func TestLoadKeepsOrder(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x, items := e.open(t, nearby.Config{}), town(e.size(900, 36_000), 10_000) // On a real server, more than one round trip.
		others := len(items) - 900
		for i := range 900 {
			items[i*(len(items)/900)] = nearby.Item{ID: "car" + strconv.Itoa(i%3), Point: []nearby.Point{yonder, there, here}[i/3%3]}
		}
		load(t, x, items...)
		for id := range 3 {
			onlyAt(t, x, "car"+strconv.Itoa(id), here)
		}
		suite.Equal(t, count(t, x), others+3)
	})
}

func TestLoadStops(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		x := e.open(t, nearby.Config{})
		report, err := x.Load(t.Context(), func(yield func(nearby.Item, error) bool) {
			_ = yield(nearby.Item{ID: "a"}, nil) && yield(nearby.Item{}, redisx.Errorf(redisx.ErrInvalid, "line 2 is cut short")) &&
				yield(nearby.Item{ID: "late", At: noon}, nil) && yield(nearby.Item{}, io.ErrUnexpectedEOF) && yield(nearby.Item{ID: "b"}, nil)
		})
		suite.Is(t, err, io.ErrUnexpectedEOF, `nearby.Load "cars"`)
		suite.Equal(t, []int{int(report.Stored), int(report.Rejected), count(t, x)}, []int{1, 2, 1})
		suite.Is(t, report.Rejections[0].Err, redisx.ErrInvalid, "line 2")
		suite.Is(t, report.Rejections[1].Err, redisx.ErrExpired, "late")

		ctx, cancel := context.WithCancel(t.Context())
		_, err = x.Load(ctx, func(yield func(nearby.Item, error) bool) {
			for yield(nearby.Item{}, nil) {
				cancel()
			}
		})
		cancel()
		suite.Is(t, err, context.Canceled)
	})
}

// TestStalledLoad holds a fix back until the tombstone that would stop it is gone.
func TestStalledLoad(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		x := e.open(t, nearby.Config{})
		report := suite.Must(x.Load(t.Context(), func(yield func(nearby.Item, error) bool) {
			yield(nearby.Item{ID: "a", At: noon}, nil)
			e.SetNow(noon.Add(time.Hour))
		}))(t)
		suite.Equal(t, []int{int(report.Stored), int(report.Rejected), count(t, x)}, []int{0, 1, 0})
		suite.Is(t, report.Rejections[0].Err, redisx.ErrExpired)
	})
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		ctx, x := t.Context(), e.open(t, nearby.Config{TTL: 5 * time.Minute})
		load(t, x, town(400, 100)...)
		suite.OK(t, x.Put(ctx, nearby.Item{ID: "fresh", Point: there, At: noon.Add(time.Second)}))
		suite.Is(t, x.Put(ctx, nearby.Item{ID: "late", At: noon.Add(-6 * time.Minute)}), redisx.ErrExpired, "5m0s")
		e.SetNow(noon.Add(5*time.Minute - time.Millisecond))
		suite.Equal(t, count(t, x), 401)

		e.SetNow(noon.Add(5*time.Minute + time.Millisecond))
		suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Limit: 5, MaxAge: time.Hour})), []string{"fresh"})
		suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Limit: 5})), []string{"fresh"})
		suite.Is(t, errorOf(x.Get(ctx, "7")), redisx.ErrNotFound)
		suite.Is(t, errorOf(x.Distance(ctx, "fresh", "7")), redisx.ErrNotFound)
		suite.Is(t, errorOf(x.Search(ctx, nearby.Query{Around: "7", Limit: 1})), redisx.ErrNotFound)
		suite.Equal(t, e.members(t, ":geo"), 401) // All that held without a sweep.
		suite.Equal(t, count(t, x), 1)
		suite.OK(t, x.Put(ctx, nearby.Item{ID: "7", Point: yonder}))
		onlyAt(t, x, "7", yonder)
	})
}

func TestWritesSweep(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		x := e.open(t, nearby.Config{TTL: time.Hour})
		load(t, x, town(e.size(600, 3000), 1000)...)
		fresh, now := town(40, 1000), noon.Add(2*time.Hour)
		suite.Eventually(t, "the end of the expired items", func() bool {
			now = now.Add(time.Second)
			e.SetNow(now)
			load(t, x, fresh...)
			records := int64(0)
			for _, key := range e.keysEnding(t, ":items") {
				records += suite.Must(e.Admin.HLen(t.Context(), key).Result())(t)
			}
			return e.members(t, ":geo") == 40 && records == 40*int64(1+min(e.splitFor, 1))
		})
	})
}

func TestIdleKeysExpire(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		ctx, x := t.Context(), e.open(t, nearby.Config{TTL: 200 * time.Millisecond})
		for range 2 { // Keys that are made again expire again.
			load(t, x, town(20, 1000)...)
			suite.OK(t, errors.Join(x.Put(ctx, nearby.Item{ID: "1", Point: yonder}), x.Remove(ctx, "2")))
			suite.Eventually(t, "the end of all keys but the layout", func() bool { return len(e.dataKeys(t)) == 0 })
			suite.Equal(t, count(t, x), 0)
		}

		// An older fix does not shorten the life of keys that hold a newer one.
		e.Flush(t)
		x = e.open(t, nearby.Config{TTL: time.Hour, MaxDelay: time.Hour})
		load(t, x, town(40, 1000)...)
		suite.OK(t, x.Put(ctx, nearby.Item{ID: "old", Point: here, At: noon.Add(-59 * time.Minute)}))
		for _, key := range e.dataKeys(t) {
			if ttl := suite.Must(e.Admin.PTTL(ctx, key).Result())(t); ttl < 30*time.Minute || ttl > 61*time.Minute {
				t.Fatalf("%s has the TTL %v", key, ttl)
			}
		}
	})
}

func TestTombstonesGo(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		ctx, x := t.Context(), e.open(t, nearby.Config{})
		suite.OK(t, x.Remove(ctx, numbered("old", 250)...))
		e.SetNow(noon.Add(time.Hour))
		suite.OK(t, x.Remove(ctx, numbered("new", 250)...))
		suite.Equal(t, e.members(t, ":gone"), 250)
		for _, key := range e.keysEnding(t, ":gone") {
			near(t, suite.Must(e.Admin.PTTL(ctx, key).Result())(t).Minutes(), 10.6, 0.5)
		}
	})
}

func TestPutWithoutATimeStoresNow(t *testing.T) {
	t.Parallel()
	plainAndSplit(t, func(t *testing.T, e env) {
		e.SetNow(noon)
		x := e.open(t, nearby.Config{})
		suite.OK(t, x.Put(t.Context(), nearby.Item{ID: "a", Point: here}))
		suite.OK(t, x.Put(t.Context(), nearby.Item{ID: "a", Point: there, At: noon.Add(-time.Second)}))
		suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Radius: 1, MaxAge: time.Second})), []string{"a"})
		suite.Is(t, errorOf(x.Load(t.Context(), nil)), redisx.ErrInvalid, "nil")
	})
}

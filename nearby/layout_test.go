package nearby_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

func TestSettings(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	open := func(cfg nearby.Config) (*nearby.Index, error) { return nearby.Open(t.Context(), e.Client, "cars", cfg) }
	for _, cfg := range []nearby.Config{{TTL: -1}, {TTL: 30}, {MaxDelay: -time.Hour}, {SplitFor: -1}, {SplitFor: nearby.MaxSplitFor + 1}, {Area: 1}, {IndexBy: "\xff"}} {
		suite.Is(t, errorOf(open(cfg)), redisx.ErrInvalid, `nearby.Open "cars"`)
	}
	suite.Is(t, errorOf(nearby.Open(t.Context(), nil, "cars", nearby.Config{})), redisx.ErrInvalid)
	suite.Equal(t, len(e.Keys(t)), 0)

	first := suite.Must(open(nearby.Config{TTL: time.Hour, MaxDelay: time.Minute, SplitFor: 9000, Area: 5 * nearby.Kilometer}))(t)
	load(t, first, nearby.Item{ID: "a", Point: here})
	for field, cfg := range map[string]nearby.Config{"ttl-ms": {TTL: time.Minute}, "max-delay-ms": {MaxDelay: time.Hour}, "shards": {SplitFor: 1}, "area-bits": {Area: 600}} {
		suite.Is(t, errorOf(open(cfg)), redisx.ErrLayout, field)
	}
	adopted := suite.Must(open(nearby.Config{}))(t)
	onlyAt(t, adopted, "a", here)
	suite.Is(t, adopted.Put(t.Context(), nearby.Item{ID: "a", At: noon.Add(-2 * time.Minute)}), redisx.ErrExpired)

	suite.OK(t, e.Admin.HSet(t.Context(), e.Prefix+":{nearby:cars}:layout", "shards", "1e9").Err())
	suite.Is(t, errorOf(open(nearby.Config{})), redisx.ErrLayout, "shards")
}

func TestConcurrentOpen(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var (
		wg     sync.WaitGroup
		opened [2]atomic.Int32
	)
	for i := range 8 {
		c := e.NewClient(t)
		wg.Go(func() {
			if _, err := nearby.Open(t.Context(), c, "cars", nearby.Config{SplitFor: fiveShards << (i % 2)}); err == nil {
				opened[i%2].Add(1)
			} else if !errors.Is(err, redisx.ErrLayout) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	a, b := opened[0].Load(), opened[1].Load()
	suite.Equal(t, []int32{min(a, b), max(a, b)}, []int32{0, 4})
}

func TestOneRoundTrip(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, spy := t.Context(), e.Spy(t)
	x := env{Env: e}.openOn(t, spy.Client, nearby.Config{})
	load(t, x, town(3000, 1000)...)
	for name, call := range map[string]func() error{
		"Put":      func() error { return x.Put(ctx, nearby.Item{ID: "1", Point: here, Tags: nearby.Tags{"a": "b"}}) },
		"Move":     func() error { return errorOf(x.Move(ctx, "1", here, time.Time{})) },
		"SetTags":  func() error { return errorOf(x.SetTags(ctx, "2", nearby.Tags{"a": "c"}, nil)) },
		"Remove":   func() error { return x.Remove(ctx, "nobody") },
		"Get":      func() error { return errorOf(x.Get(ctx, "1")) },
		"Distance": func() error { return errorOf(x.Distance(ctx, "1", "2")) },
		"Geohash":  func() error { return errorOf(x.Geohash(ctx, "1")) },
		"Count":    func() error { return errorOf(x.Count(ctx)) },
		"Search":   func() error { return errorOf(x.Search(ctx, nearby.Query{Center: here, Radius: 3000, Limit: 20})) },
		"Details":  func() error { return errorOf(x.Search(ctx, nearby.Query{Center: here, Limit: 20, Details: true})) },
	} {
		for range 3 { // Loads the script, and shows a search the density.
			suite.OK(t, call())
		}
		spy.Trips()
		suite.OK(t, call())
		if n := trips(spy); n != 1 {
			t.Errorf("%s took %d round trips", name, n)
		}
	}
}

// trips counts the round trips since the last look, but for the check of the layout that comes once a second.
func trips(spy *suite.Spy) int {
	return len(slices.DeleteFunc(spy.Trips(), func(trip []string) bool { return slices.Equal(trip, []string{"layout"}) }))
}

// TestStoredBytes pins format 2 with literal values.
func TestStoredBytes(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	const stamp, tags = "\x06\x2f\x46\xa9\x9b\x30\x00", "\xffkind\xfesuv\xffstatus\xfefree\xff"
	ctx, item := t.Context(), nearby.Item{ID: "33", Point: here, At: noon, Tags: nearby.Tags{"status": "free", "kind": "suv"}}
	key := func(rest string) string { return e.Prefix + ":{nearby:cars" + rest }

	x := env{Env: e}.open(t, nearby.Config{})
	load(t, x, item, nearby.Item{ID: "bare", Point: there})
	suite.OK(t, x.Remove(ctx, "sold"))
	suite.Equal(t, e.Keys(t), []string{key("}:geo"), key("}:gone"), key("}:items"), key("}:kept"), key("}:layout")})
	suite.Equal(t, e.Admin.ZScore(ctx, key("}:geo"), "33").Val(), 4069885555089531)
	suite.Equal(t, e.Admin.HGetAll(ctx, key("}:items")).Val(), map[string]string{"33": stamp + tags, "bare": stamp})
	suite.Equal(t, e.Admin.ZScore(ctx, key("}:gone"), "sold").Val(), 1740830400000000)
	suite.Equal(t, e.Admin.Get(ctx, key("}:kept")).Val(), "2")
	layout := e.Admin.HGetAll(ctx, key("}:layout")).Val()
	suite.Equal(t, len(layout["cursor-key"]), 26)
	delete(layout, "id")
	delete(layout, "cursor-key")
	suite.Equal(t, layout, map[string]string{"format": "2", "index-by": "none", "ttl-ms": "0", "max-delay-ms": "600000", "shards": "0", "area-bits": "10"})

	e.Flush(t)
	load(t, env{Env: e, splitFor: fiveShards}.open(t, nearby.Config{}), item)
	const part, home = ":4.13}", ":3.62}:home"
	suite.Equal(t, env{Env: e}.dataKeys(t), []string{key(home + ":items"), key(home + ":kept"), key(part + ":geo"), key(part + ":items"), key(part + ":kept")})
	suite.Equal(t, e.Admin.HGet(ctx, key(part+":items"), "33").Val(), stamp+stamp+tags)
	suite.Equal(t, e.Admin.HGet(ctx, key(home+":items"), "33").Val(), stamp+stamp+tags+"\x0e\x75\x8a\x12\xc9\xa0\x7b\x00\x04")

	e.Flush(t)
	load(t, env{Env: e}.open(t, nearby.Config{TTL: time.Hour, IndexBy: "status"}), item)
	suite.Equal(t, env{Env: e}.dataKeys(t), []string{key("}:by:free"), key("}:geo"), key("}:items"), key("}:kept"), key("}:times")})
	suite.Equal(t, e.Admin.ZScore(ctx, key("}:by:free"), "33").Val(), 4069885555089531)
	suite.Equal(t, e.Admin.ZScore(ctx, key("}:times"), "33").Val(), 1740830400000000)
	suite.Equal(t, e.Admin.Get(ctx, key("}:kept")).Val(), "1004")
	suite.Equal(t, e.Admin.HMGet(ctx, key("}:layout"), "index-by", "values", "value:free").Val(), []any{"ready status", "1", "1"})
}

func TestGolden(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx := t.Context()
	configs := map[string]nearby.Config{"plain": {}, "fleet": {TTL: time.Hour}, "split": {SplitFor: fiveShards}}
	e.Golden(t, "nearby", func() {
		for name, cfg := range configs {
			x := suite.Must(nearby.Open(ctx, e.Client, name, cfg))(t)
			load(t, x, nearby.Item{ID: "a", Point: here}, nearby.Item{ID: "b", Point: here}, nearby.Item{ID: "sold", Point: yonder})
			suite.OK(t, x.Put(ctx, nearby.Item{ID: "b", Point: there, At: noon.Add(time.Second), Tags: nearby.Tags{"status": "free"}}))
			suite.OK(t, x.Remove(ctx, "sold"))
		}
		x := suite.Must(nearby.Open(ctx, e.Client, "couriers", nearby.Config{TTL: time.Hour, IndexBy: "status", SplitFor: fiveShards}))(t)
		load(t, x, nearby.Item{ID: "a", Point: here, Tags: free}, nearby.Item{ID: "b", Point: there, Tags: free})
		suite.Must(x.Claim(ctx, nearby.Query{Center: here, Tags: free}, busy))(t)
	}, func() {
		if !e.Format1 {
			x := suite.Must(nearby.Open(ctx, e.NewClient(t), "couriers", nearby.Config{}))(t)
			suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Limit: 9, Tags: free})), []string{"b"})
			suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Limit: 9, Tags: busy})), []string{"a"})
		}
		var upgrades errgroup.Group // Each waits for a second.
		for name := range configs {
			upgrades.Go(func() error { return errorOf(nearby.Open(ctx, e.Client, name, nearby.Config{})) })
		}
		suite.OK(t, upgrades.Wait())
		for name := range configs {
			x := suite.Must(nearby.Open(ctx, e.NewClient(t), name, nearby.Config{}))(t)
			suite.OK(t, x.Put(ctx, nearby.Item{ID: "sold", Point: here, At: noon.Add(-time.Second)}))
			suite.Equal(t, ids(search(t, x, nearby.Query{Center: here, Limit: 9})), []string{"a", "b"})
			hits := search(t, x, nearby.Query{Around: "a", Limit: 9, Tags: nearby.Tags{"status": "free"}, Details: true})
			suite.Equal(t, []any{len(hits), hits[0].At, hits[0].Tags}, []any{1, noon.Add(time.Second), nearby.Tags{"status": "free"}})
			onlyAt(t, x, "b", there)
			suite.Equal(t, count(t, x), 2)

			// Format 1 stored "a" without a time, unless the index had a TTL.
			at := suite.Must(x.Get(ctx, "a"))(t).At
			suite.Equal(t, at.IsZero(), e.Format1 && name != "fleet")
			suite.Equal(t, suite.Must(x.SetTags(ctx, "a", busy, nil))(t), true)
			got := suite.Must(x.Get(ctx, "a"))(t)
			suite.Equal(t, []any{got.At, got.Tags}, []any{at, busy})
			suite.Equal(t, ids(search(t, x, nearby.Query{Center: there, Limit: 9, Tags: busy})), []string{"a"})
		}
		e.SetNow(noon.Add(time.Hour + time.Millisecond))
		fleet := suite.Must(nearby.Open(ctx, e.NewClient(t), "fleet", nearby.Config{}))(t)
		suite.Equal(t, ids(search(t, fleet, nearby.Query{Center: here, Limit: 9})), []string{"b"})
		e.SetNow(noon)
	})
}

// TestSplitSpreadsEvenly counts the items of a city in each shard, and on each node of a Cluster.
func TestSplitSpreadsEvenly(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	split := env{Env: e}
	shards := split.size(10, 30)
	items := 600 * shards
	even := func(what string, n int64, ways int) {
		if share := float64(n) * float64(ways) / float64(items); share < 0.8 || share > 1.2 {
			t.Errorf("%s has %.2f times its share", what, share)
		}
	}
	split.splitFor = shards * 4000
	load(t, split.open(t, nearby.Config{}), town(items, 4000)...)
	suite.Equal(t, len(split.keysEnding(t, ":geo")), shards)
	for _, key := range split.keysEnding(t, ":geo") {
		even(key, e.Admin.ZCard(t.Context(), key).Val(), shards)
		even(key+"'s home", e.Admin.HLen(t.Context(), strings.TrimSuffix(key, "geo")+"home:items").Val(), shards)
	}
	if cluster, ok := e.Admin.(*redis.ClusterClient); ok {
		suite.OK(t, cluster.ForEachMaster(t.Context(), func(ctx context.Context, node *redis.Client) error {
			keys, err := node.Keys(ctx, e.Prefix+":*:geo").Result()
			n := int64(0)
			for _, key := range keys {
				n += node.ZCard(ctx, key).Val()
			}
			even(node.Options().Addr, n, 3)
			return err
		}))
	}
}

package rank_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/rank"
	"github.com/tallybit/tallybit/redisx"
)

func TestLoneCallsAreOneRoundTrip(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	b, f := open(t, spy.Client, rank.Config{}).AllTime(), openFeeds(t, spy.Client, 0).Feed("post")
	suite.OK(t, b.Set(ctx, "a", 1))
	for name, call := range map[string]func() error{
		"Set":     func() error { return b.Set(ctx, "a", 2) },
		"Add":     func() error { return errOf(b.Add(ctx, "a", 2)) },
		"Remove":  func() error { return b.Remove(ctx, "b") },
		"Top":     func() error { return errOf(b.Top(ctx, 3)) },
		"Score":   func() error { return errOf(b.Score(ctx, "a")) },
		"Around":  func() error { return errOf(b.Around(ctx, "a", 2)) },
		"Count":   func() error { return errOf(b.Count(ctx, 0, 9)) },
		"Between": func() error { ranks(t, b, "a"); return nil },
		"Push":    func() error { return f.Push(ctx, rank.Item{ID: "a"}) },
		"Page":    func() error { return pageErr(f.Page(ctx, "", 3)) },
	} {
		// The first call loads a script, and once a second a call also reads the layout.
		suite.Eventually(t, name+" in one round trip", func() bool {
			spy.Trips()
			suite.OK(t, call())
			return len(spy.Trips()) == 1
		})
	}
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	b, f := open(t, spy.Client, rank.Config{}).AllTime(), openFeeds(t, spy.Client, 2).Feed("post")
	spy.LoseReply("eval")
	suite.Is(t, errOf(b.Add(ctx, "a", 5)), redisx.ErrUnknownOutcome)
	suite.Equal(t, suite.Must(b.Score(ctx, "a"))(t), 5)
	for _, write := range []func() error{
		func() error { return b.Set(ctx, "b", 5) },
		func() error { return errOf(b.KeepBest(ctx, "c", 5)) },
		func() error { return errOf(b.Load(ctx, suite.Seq([]rank.Entry{{Member: "d", Score: 5}}))) },
		func() error { return b.Remove(ctx, "b") },
		func() error { return f.Push(ctx, rank.Item{ID: "1"}) },
		func() error { return f.Push(ctx, rank.Item{ID: "2"}) },
		func() error { return f.Push(ctx, rank.Item{ID: "3"}) },
		func() error { return f.Remove(ctx, "3") },
	} {
		spy.LoseReply("eval")
		suite.OK(t, write())
	}
	ranks(t, b, "a", "c", "d")
	suite.Equal(t, idsOf(read(t, f, 5)), []string{"2"})
}

// TestLargeRemoveHoldsUpNobody makes another call in the middle of each of a large removal's round trips.
func TestLargeRemoveHoldsUpNobody(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	spy, entries := e.Spy(t), tied(600)
	b := open(t, spy.Client, rank.Config{}).AllTime()
	suite.Must(b.Load(ctx, suite.Seq(entries)))(t)
	var members []string
	for _, entry := range entries[1:] {
		members = append(members, entry.Member)
	}
	spy.After(func(cmds []redis.Cmder) error {
		if strings.HasPrefix(cmds[0].Name(), "eval") {
			return errOf(b.Len(ctx))
		}
		return nil
	})
	suite.OK(t, b.Remove(ctx, members...))
	spy.After(nil)
	suite.Equal(t, all(t, b), entries[:1])
}

func TestKilledLoad(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, b, want, killed := t.Context(), open(t, e.Client, rank.Config{}).AllTime(), tied(900), errors.New("killed")
	report, err := b.Load(ctx, func(yield func(rank.Entry, error) bool) {
		for _, entry := range want[:600] {
			yield(entry, nil)
		}
		yield(rank.Entry{}, killed)
	})
	suite.Is(t, err, killed)
	suite.Equal(t, all(t, b), want[:report.Stored])
	suite.Must(b.Load(ctx, suite.Seq(want)))(t)
	suite.Equal(t, all(t, b), want)
}

func TestEvictedKeys(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, b, f := t.Context(), open(t, e.Client, rank.Config{KeepDays: 1}).Current(period.Daily), openFeeds(t, e.Client, 0).Feed("post")
	for _, part := range []string{"z", "h"} {
		suite.OK(t, b.Set(ctx, "a", 1))
		suite.OK(t, f.Push(ctx, rank.Item{ID: "a"}))
		expireIn(t, e, "day.2025-01-15", day+day/2)
		for key, calls := range map[string]func() []error{
			":{rank:b:=day.2025-01-15}:": func() []error {
				return []error{errOf(b.Add(ctx, "a", 1)), errOf(b.Rank(ctx, "a")), errOf(b.Among(ctx, []string{"a"})), errOf(b.Around(ctx, "a", 1)), b.Remove(ctx, "a")}
			},
			":{feed:f:=post}:": func() []error { return []error{f.Push(ctx, rank.Item{ID: "a"}), f.Remove(ctx, "a")} },
		} {
			suite.OK(t, e.Admin.Unlink(ctx, e.Prefix+key+part).Err())
			for _, err := range calls() {
				suite.Is(t, err, redisx.ErrLayout, key+part, "evicted")
			}
		}
		suite.OK(t, errors.Join(b.Drop(ctx), f.Drop(ctx)))
	}
}

func TestAFastClockDeletesNothing(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, bs, f := t.Context(), open(t, e.Client, rank.Config{KeepDays: 2}), openFeeds(t, e.Client, 2).Feed("post")
	b := bs.On(period.Daily, bs.Today())
	suite.OK(t, b.Set(ctx, "a", 1))

	fast := suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, Now: func() time.Time { return time.Now().Add(3 * day) }}))(t)
	suite.OK(t, open(t, fast, rank.Config{}).Current(period.Daily).Set(ctx, "b", 1))
	ranks(t, b, "a")
	suite.OK(t, open(t, fast, rank.Config{}).SetKeepDays(ctx, 1))
	ranks(t, b, "a")

	for _, id := range []string{"1", "2"} {
		suite.OK(t, openFeeds(t, fast, 0).Feed("post").Push(ctx, rank.Item{ID: id}))
	}
	suite.OK(t, f.Push(ctx, rank.Item{ID: "3", At: time.Now().Add(30 * time.Second)}))
	suite.Equal(t, read(t, f, 2)[0].ID, "3")
}

func TestFlushIsNoticed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, b, f := t.Context(), open(t, e.Client, rank.Config{}).AllTime(), openFeeds(t, e.Client, 0).Feed("post")
	e.Flush(t)
	e.SetNow(noon.Add(time.Minute))
	suite.Eventually(t, "reads that notice", func() bool {
		return errors.Is(errOf(b.Top(ctx, 1)), redisx.ErrLayout) && errors.Is(errOf(f.Len(ctx)), redisx.ErrLayout)
	})
	suite.Is(t, b.Set(ctx, "a", 1), redisx.ErrLayout)
	suite.Is(t, f.Push(ctx, rank.Item{ID: "a"}), redisx.ErrLayout)
	suite.Equal(t, e.Keys(t), nil)
}

func TestConcurrentOpen(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var (
		wg   sync.WaitGroup
		wins [2]atomic.Int32
	)
	for i := range 10 {
		c, n := e.NewClient(t), 1+i%2
		wg.Go(func() {
			for _, err := range []error{errOf(rank.Open(t.Context(), c, "b", rank.Config{KeepDays: n})), errOf(rank.OpenFeeds(t.Context(), c, "f", rank.FeedConfig{Cap: n}))} {
				if err == nil {
					wins[n-1].Add(1)
				} else if !errors.Is(err, redisx.ErrLayout) {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	suite.Equal(t, []int32{wins[0].Load() % 5, wins[0].Load() + wins[1].Load()}, []int32{0, 10})
	suite.Is(t, errOf(rank.Open(t.Context(), e.Client, "b", rank.Config{LowestFirst: true})), redisx.ErrLayout, "order")
	suite.Is(t, errOf(rank.Open(t.Context(), e.Client, "b", rank.Config{KeepDays: 3})), redisx.ErrLayout, "SetKeepDays")
}

func TestWrongType(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, b, f := t.Context(), open(t, e.Client, rank.Config{}).AllTime(), openFeeds(t, e.Client, 0).Feed("post")
	board, feed := e.Prefix+":{rank:b:=all}:z", e.Prefix+":{feed:f:=post}:z"
	for _, key := range []string{board, feed} {
		suite.OK(t, e.Admin.Set(ctx, key, "text", 0).Err())
	}
	suite.Fails(t, b.Set(ctx, "a", 1), board, "WRONGTYPE")
	suite.Fails(t, errOf(b.Top(ctx, 1)), board, "WRONGTYPE")
	suite.Fails(t, f.Push(ctx, rank.Item{ID: "a"}), feed, "WRONGTYPE")
	suite.Equal(t, len(e.DataKeys(t)), 4)

	for _, key := range []string{board, feed} {
		suite.OK(t, e.Admin.Unlink(ctx, key).Err())
		suite.OK(t, e.Admin.Do(ctx, "zadd", key, 0, "x").Err())
	}
	suite.Is(t, errOf(b.Top(ctx, 1)), redisx.ErrLayout, board)
	suite.Is(t, pageErr(f.Page(ctx, "", 1)), redisx.ErrLayout, feed)
}

func TestHostileNames(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, b, fs := t.Context(), open(t, e.Client, rank.Config{}).AllTime(), openFeeds(t, e.Client, 0)
	names := []string{"a", "a}:z", "{a}", "{}", "*", "%2A", "\x00", "\xff\xfe", "7", "07", "1790000000000000001", "1790000000000000002", strings.Repeat("é", rank.MaxID/2)}
	for _, name := range names {
		suite.Must(b.Add(ctx, name, 1))(t)
		suite.OK(t, fs.Feed(name).Push(ctx, rank.Item{ID: name, At: noon, Body: name}))
	}
	ranks(t, b, names...)
	for i, name := range names {
		suite.Equal(t, suite.Must(b.Rank(ctx, name))(t).Rank, int64(i+1))
		suite.Equal(t, read(t, fs.Feed(name), 2), []rank.Item{{ID: name, At: noon, Body: name}})
	}
}

func TestDropSparesNeighbours(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	dropped := regexp.MustCompile(`:b(%2A)?(}:layout|:\d+\.\d+}:%marker)$`)
	for _, name := range []string{"b:", "b:=all", "bb", "b*", "b"} {
		bs, fs := suite.Must(rank.Open(ctx, e.Client, name, rank.Config{}))(t), suite.Must(rank.OpenFeeds(ctx, e.Client, name, rank.FeedConfig{}))(t)
		before := e.Keys(t)
		suite.OK(t, errors.Join(bs.AllTime().Set(ctx, "a", 1), fs.Feed("a").Push(ctx, rank.Item{ID: "a"})))
		if name == "b*" || name == "b" {
			suite.OK(t, errors.Join(bs.Drop(ctx), fs.Drop(ctx)))
			suite.Equal(t, e.Keys(t), slices.DeleteFunc(before, func(key string) bool {
				return dropped.MatchString(key)
			}))
		}
	}
	suite.Equal(t, len(e.DataKeys(t)), 3*6)
}

func TestPinnedBytes(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, b, f := t.Context(), open(t, e.Client, rank.Config{LowestFirst: true}).AllTime(), openFeeds(t, e.Client, 0).Feed("post")
	suite.OK(t, b.Set(ctx, "ann", 1))
	suite.OK(t, b.Set(ctx, "ann", 42))
	const stamp = "\xff\xff\xff\xff\xff\xfe\xff"
	suite.Equal(t, e.Admin.ZScore(ctx, e.Prefix+":{rank:b:=all}:z", stamp+"-42 ann").Val(), -42)
	suite.Equal(t, e.Admin.HGetAll(ctx, e.Prefix+":{rank:b:=all}:h").Val(), map[string]string{"": "2", "ann": stamp + "-42 "})

	suite.OK(t, f.Push(ctx, rank.Item{ID: "c1", At: time.Unix(0, 1)}))
	suite.OK(t, f.Push(ctx, rank.Item{ID: "c2", At: time.Unix(0, 0x0102), Body: "hi"}))
	const position = "\x00\x00\x00\x00\x00\x00\x01\x02" + "\x00\x00\x00\x00\x00\x01\x00"
	suite.Equal(t, e.Admin.ZRange(ctx, e.Prefix+":{feed:f:=post}:z", 1, 1).Val(), []string{position + "\x00\x02c2hi"})
	suite.Equal(t, e.Admin.HGet(ctx, e.Prefix+":{feed:f:=post}:h", "c2").Val(), position)
}

func TestGolden(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, entries := t.Context(), tied(3)
	items := []rank.Item{{ID: "c1", At: noon, Body: "first"}, {ID: "c2", At: noon}}
	e.Golden(t, "rank", func() {
		bs := open(t, e.Client, rank.Config{KeepDays: 30})
		suite.Must(bs.AllTime().Load(ctx, suite.Seq(entries)))(t)
		suite.OK(t, bs.Current(period.Weekly).Set(ctx, "ann", -rank.MaxScore))
		for _, item := range items {
			suite.OK(t, openFeeds(t, e.Client, 5).Feed("post").Push(ctx, item))
		}
	}, func() {
		bs, f := open(t, e.Client, rank.Config{}), openFeeds(t, e.Client, 0).Feed("post")
		suite.Equal(t, suite.Must(bs.On(period.Weekly, today).Rank(ctx, "ann"))(t), rank.Entry{Member: "ann", Score: -rank.MaxScore, Rank: 1})
		suite.Must(bs.AllTime().KeepBest(ctx, "new", 0))(t)
		suite.Equal(t, all(t, bs.AllTime()), append(entries[:3:3], rank.Entry{Member: "new", Rank: 4}))
		suite.OK(t, f.Push(ctx, rank.Item{ID: "c3"}))
		suite.Equal(t, read(t, f, 1), []rank.Item{{ID: "c3", At: noon}, items[1], items[0]})
	})
}

// One node of a Cluster comes back empty: a board, a feed and some markers are gone, and the layouts are not.
func TestALostNodeIsNoticed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, c := t.Context(), e.Spy(t).Client // A Spy counts as a Cluster.
	board := suite.Must(rank.Open(ctx, c, "boards", rank.Config{}))(t).AllTime()
	feed := suite.Must(rank.OpenFeeds(ctx, c, "feeds", rank.FeedConfig{}))(t).Feed("ann")
	suite.Must(board.Add(ctx, "ann", 1))(t)
	suite.OK(t, feed.Push(ctx, rank.Item{ID: "a"}))
	for _, key := range e.Keys(t) {
		if !strings.HasSuffix(key, ":layout") && (!strings.HasSuffix(key, "%marker") || strings.Contains(key, ":7.")) {
			suite.OK(t, e.Admin.Del(ctx, key).Err())
		}
	}
	e.SetNow(time.Now().Add(-time.Minute))
	suite.Eventually(t, "the notice", func() bool {
		_, err := board.Top(ctx, 1)
		return errors.Is(err, redisx.ErrLayout) && errors.Is(feed.Push(ctx, rank.Item{ID: "b"}), redisx.ErrLayout)
	})
}

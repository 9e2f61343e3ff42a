package rank_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/rank"
	"github.com/tallybit/tallybit/redisx"
)

func TestFeedPagesBesideArrivals(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon) // Every item shares a timestamp.
	ctx, f := t.Context(), openFeeds(t, e.Client, 0).Feed("post")
	for _, id := range []string{"e", "a", "d", "b", "c", "f"} {
		suite.OK(t, f.Push(ctx, rank.Item{ID: id}))
	}
	var cursor rank.Cursor
	for i, want := range [][]string{{"f", "c"}, {"b", "d"}, {"a", "e"}} {
		page, next, err := f.Page(ctx, cursor, 2)
		suite.OK(t, err)
		suite.Equal(t, idsOf(page), want)
		suite.Equal(t, next == "", i == 2)
		cursor = next
		suite.OK(t, f.Push(ctx, rank.Item{ID: strconv.Itoa(i)}))
		suite.OK(t, f.Push(ctx, rank.Item{ID: "a", Body: "edited"}))
		suite.OK(t, f.Remove(ctx, want[1])) // The item that the cursor came from.
	}
	suite.Equal(t, idsOf(read(t, f, 10)), []string{"2", "1", "0", "f", "b", "a"})
	suite.OK(t, f.Remove(ctx, "2", "1", "0", "f", "b", "a"))
	suite.Equal(t, len(e.DataKeys(t)), 1)
}

func TestFeedMatchesAModel(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const limit = 12
	ctx, f, r := t.Context(), openFeeds(t, e.Client, limit).Feed("post"), rand.New(rand.NewPCG(5, 6))
	var want []rank.Item
	for step := range scaled(e, 400) {
		n := r.IntN(30)
		item := rank.Item{ID: strings.Repeat("\xff", n*10) + "i", At: noon.Add(time.Duration(step/20 + r.IntN(3))), Body: strings.Repeat("\x00\xff", r.IntN(3))}
		at := slices.IndexFunc(want, func(have rank.Item) bool { return have.ID == item.ID })
		if r.IntN(5) == 0 {
			suite.OK(t, f.Remove(ctx, item.ID))
			want = slices.DeleteFunc(want, func(have rank.Item) bool { return have.ID == item.ID })
		} else if suite.OK(t, f.Push(ctx, item)); at >= 0 {
			want[at].Body = item.Body
		} else {
			want = slices.Insert(want, 0, item)
			slices.SortStableFunc(want, func(a, b rank.Item) int { return b.At.Compare(a.At) })
			want = want[:min(len(want), limit)]
		}
		suite.Equal(t, read(t, f, 1+r.IntN(limit)), append([]rank.Item(nil), want...))
		suite.Equal(t, suite.Must(f.Len(ctx))(t), int64(len(want)))
	}
	suite.Equal(t, e.Admin.HLen(ctx, e.Prefix+":{feed:f:=post}:h").Val(), int64(len(want)+1))
}

func TestConcurrentPushes(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, fs := t.Context(), openFeeds(t, e.Client, 20)
	var wg sync.WaitGroup
	for i := range 300 {
		wg.Go(func() {
			for _, push := range []struct {
				feed string
				n    int
			}{{"repeats", i % 7}, {"overflows", i}} {
				if err := fs.Feed(push.feed).Push(ctx, rank.Item{ID: strconv.Itoa(push.n), At: noon.Add(time.Duration(push.n)), Body: strconv.Itoa(i)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	suite.Equal(t, idsOf(read(t, fs.Feed("repeats"), 3)), []string{"6", "5", "4", "3", "2", "1", "0"})
	kept := idsOf(read(t, fs.Feed("overflows"), 3))
	suite.Equal(t, len(kept), 20)
	suite.Equal(t, []string{kept[0], kept[19]}, []string{"299", "280"})
}

func TestFeedCursorsRevealAndSteerNothing(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, fs := t.Context(), openFeeds(t, e.Client, 0)
	for _, id := range []string{"a", "b"} {
		suite.OK(t, fs.Feed("post").Push(ctx, rank.Item{ID: id, At: noon}))
	}
	_, cursor, err := fs.Feed("post").Page(ctx, "", 1)
	suite.OK(t, err)
	at := binary.BigEndian.AppendUint64(nil, uint64(noon.UnixNano()))
	suite.Equal(t, bytes.Contains(suite.Must(base64.RawURLEncoding.DecodeString(string(cursor)))(t), at), false)

	page, _, err := openFeeds(t, e.NewClient(t), 0).Feed("post").Page(ctx, cursor, 1)
	suite.Equal(t, idsOf(suite.Must(page, err)(t)), []string{"a"})
	others := suite.Must(rank.OpenFeeds(ctx, e.Client, "others", rank.FeedConfig{}))(t)
	suite.Is(t, pageErr(fs.Feed("other").Page(ctx, cursor, 1)), redisx.ErrInvalid, "cursor")
	suite.Is(t, pageErr(others.Feed("post").Page(ctx, cursor, 1)), redisx.ErrInvalid, "cursor")
	suite.Is(t, pageErr(fs.Feed("post").Page(ctx, "AAAAAAAAAQIAAAAAAAEA", 1)), redisx.ErrInvalid, "cursor")
}

func TestBadFeedInput(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, fs := t.Context(), openFeeds(t, e.Client, 0)
	f := fs.Feed("post")
	for word, err := range map[string]error{
		"cap -1":      errOf(rank.OpenFeeds(ctx, e.Client, "x", rank.FeedConfig{Cap: -1})),
		"cap 100001":  errOf(rank.OpenFeeds(ctx, e.Client, "x", rank.FeedConfig{Cap: rank.MaxCap + 1})),
		"feed's name": fs.Feed("").Push(ctx, rank.Item{ID: "a"}),
		"item's id":   f.Push(ctx, rank.Item{}),
		"8193 bytes":  f.Push(ctx, rank.Item{ID: "a", Body: strings.Repeat("x", rank.MaxBody+1)}),
		"1969-12-31":  f.Push(ctx, rank.Item{ID: "a", At: time.Unix(-1, 0)}),
		"page 201":    pageErr(f.Page(ctx, "", rank.MaxFeedPage+1)),
		`cursor "+"`:  pageErr(f.Page(ctx, "+", 1)),
	} {
		suite.Is(t, err, redisx.ErrInvalid, "rank.", word)
	}
	suite.Equal(t, len(e.DataKeys(t)), 1)
}

// An item from the future would stay on top until its time came, and a feed full of them would drop every new item.
func TestPushRefusesTheFuture(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, f := t.Context(), openFeeds(t, e.Client, 1).Feed("post")
	suite.Is(t, f.Push(ctx, rank.Item{ID: "typo", At: noon.AddDate(10, 0, 0)}), redisx.ErrInvalid, "2035-01-15", "in the future")
	suite.Is(t, f.Push(ctx, rank.Item{ID: "late", At: noon.Add(time.Minute + 1)}), redisx.ErrInvalid, "1m0s")
	suite.OK(t, f.Push(ctx, rank.Item{ID: "skewed", At: noon.Add(time.Minute)}))

	e.SetNow(time.Now().Add(day)) // A host with a fast clock is judged by the server's.
	suite.Is(t, f.Push(ctx, rank.Item{ID: "fast", At: e.Now()}), redisx.ErrInvalid, "in the future")
	suite.Equal(t, idsOf(read(t, f, 2)), []string{"skewed"})
}

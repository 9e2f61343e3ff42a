package rank_test

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/rank"
	"github.com/tallybit/tallybit/redisx"
)

func TestTiesGoToTheFirst(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, b := t.Context(), open(t, e.Client, rank.Config{}).AllTime()
	for _, member := range []string{"m", "z", "a"} {
		suite.OK(t, b.Set(ctx, member, 10))
	}
	suite.OK(t, b.Set(ctx, "m", 10))
	suite.Equal(t, suite.Must(b.Add(ctx, "m", 0))(t), 10)
	suite.Equal(t, suite.Must(b.KeepBest(ctx, "m", 9))(t), 10)
	ranks(t, b, "m", "z", "a")
	suite.Must(b.Add(ctx, "m", 1))(t)
	suite.Must(b.Add(ctx, "m", -1))(t)
	ranks(t, b, "z", "a", "m")
	suite.Equal(t, suite.Must(b.Rank(ctx, "m"))(t), rank.Entry{Member: "m", Score: 10, Rank: 3})

	suite.Is(t, errOf(b.Rank(ctx, "x")), redisx.ErrNotFound, `"x"`)
	suite.Is(t, errOf(b.Score(ctx, "x")), redisx.ErrNotFound)
	suite.Is(t, errOf(b.Around(ctx, "x", 2)), redisx.ErrNotFound)
	suite.OK(t, b.Remove(ctx, "m", "z", "a", "x"))
	suite.Equal(t, len(e.DataKeys(t)), 1)
}

func TestScoresAreExact(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, b := t.Context(), open(t, e.Client, rank.Config{}).AllTime()
	for _, sign := range []int64{1, -1} {
		edge, member := sign*rank.MaxScore, strconv.FormatInt(sign, 10)
		suite.OK(t, b.Set(ctx, "near"+member, edge-sign))
		suite.OK(t, b.Set(ctx, member, edge-2*sign))
		suite.Equal(t, suite.Must(b.Add(ctx, member, sign))(t), edge-sign)
		suite.Is(t, errOf(b.Add(ctx, member, 2*sign)), redisx.ErrInvalid, "unchanged")
		suite.Equal(t, suite.Must(b.Add(ctx, member, sign))(t), edge)
		suite.Is(t, errOf(b.Add(ctx, member, sign)), redisx.ErrInvalid, "9007199254740992")
		suite.Is(t, b.Set(ctx, member, edge+sign), redisx.ErrInvalid, "9007199254740993")
		suite.Is(t, errOf(b.KeepBest(ctx, member, math.MinInt64)), redisx.ErrInvalid)
		suite.Equal(t, suite.Must(b.Score(ctx, member))(t), edge)
		suite.Equal(t, suite.Must(b.Count(ctx, edge, edge))(t), 1)
		suite.Equal(t, suite.Must(b.Count(ctx, edge+sign, edge+sign))(t), 0)
	}
	want := []rank.Entry{
		{Member: "1", Score: 1 << 53, Rank: 1}, {Member: "near1", Score: 1<<53 - 1, Rank: 2},
		{Member: "near-1", Score: 1 - 1<<53, Rank: 3}, {Member: "-1", Score: -1 << 53, Rank: 4},
	}
	suite.Equal(t, all(t, b), want)
	suite.Equal(t, suite.Must(b.Top(ctx, 9))(t), want)
	suite.Equal(t, suite.Must(b.Around(ctx, "near1", 9))(t), want)
	suite.Equal(t, suite.Must(b.Add(ctx, "1", -rank.MaxScore))(t), 0)
}

func TestBoardMatchesAModel(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, r := t.Context(), rand.New(rand.NewPCG(3, 4))
	for _, better := range []int64{1, -1} {
		b := suite.Must(rank.Open(ctx, e.Client, strconv.FormatInt(better, 10), rank.Config{LowestFirst: better < 0}))(t).AllTime()
		var arrivals []rank.Entry // in the order in which they reached their scores
		for range scaled(e, 300) {
			member, n := strconv.Itoa(r.IntN(25)), r.Int64N(9)-4
			at := slices.IndexFunc(arrivals, func(e rank.Entry) bool { return e.Member == member })
			score, op := n, r.IntN(7)
			switch {
			case op == 0:
				suite.OK(t, b.Remove(ctx, member))
			case op < 3:
				suite.OK(t, b.Set(ctx, member, n))
			case op < 5:
				if at >= 0 {
					score += arrivals[at].Score
				}
				suite.Equal(t, suite.Must(b.Add(ctx, member, n))(t), score)
			default:
				if at >= 0 {
					score = better * max(better*n, better*arrivals[at].Score)
				}
				suite.Equal(t, suite.Must(b.KeepBest(ctx, member, n))(t), score)
			}
			if at >= 0 && (op == 0 || arrivals[at].Score != score) {
				arrivals, at = slices.Delete(arrivals, at, at+1), -1
			}
			if at < 0 && op != 0 {
				arrivals = append(arrivals, rank.Entry{Member: member, Score: score})
			}
			want := slices.SortedStableFunc(slices.Values(arrivals), func(a, b rank.Entry) int { return cmp.Compare(better*b.Score, better*a.Score) })
			if len(want) > 0 {
				agrees(t, b, want, r)
			}
		}
	}
}

// agrees asks b one random question of each kind.
func agrees(t *testing.T, b rank.Board, want []rank.Entry, r *rand.Rand) {
	t.Helper()
	for i := range want {
		want[i].Rank = int64(i + 1)
	}
	ctx, i, n, low := t.Context(), r.IntN(len(want)), 1+r.IntN(4), r.Int64N(12)-6
	suite.Equal(t, suite.Must(b.Len(ctx))(t), int64(len(want)))
	suite.Equal(t, suite.Must(b.Score(ctx, want[i].Member))(t), want[i].Score)
	suite.Equal(t, suite.Must(b.Rank(ctx, want[i].Member))(t), want[i])
	suite.Equal(t, suite.Must(b.Page(ctx, int64(i+1), n))(t), want[i:min(len(want), i+n)])
	suite.Equal(t, suite.Must(b.Around(ctx, want[i].Member, n))(t), want[max(0, i-n):min(len(want), i+n+1)])
	var friends []string
	for range r.IntN(8) {
		friends = append(friends, strconv.Itoa(r.IntN(30)))
	}
	var among, within []rank.Entry
	for _, e := range want {
		if low <= e.Score && e.Score <= low+int64(n) {
			within = append(within, e)
		}
		if slices.Contains(friends, e.Member) {
			among = append(among, e)
		}
	}
	suite.Equal(t, append([]rank.Entry(nil), suite.Must(b.Among(ctx, friends))(t)...), among)
	suite.Equal(t, suite.Must(b.Count(ctx, low, low+int64(n)))(t), int64(len(within)))
	suite.Equal(t, suite.Collect(t, b.Between(ctx, low, low+int64(n))), within)
}

func TestConcurrentWrites(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const callers, members = 300, 3
	ctx, b := t.Context(), open(t, e.Client, rank.Config{}).AllTime()
	suite.OK(t, b.Set(ctx, "full", rank.MaxScore))
	var (
		wg   sync.WaitGroup
		sums [callers]int64
	)
	for i := range callers {
		wg.Go(func() {
			member := strconv.Itoa(i % members)
			sum, err := b.Add(ctx, member, 1)
			sums[i] = sum
			if !errors.Is(errOf(b.Add(ctx, "full", 1)), redisx.ErrInvalid) {
				t.Error("a sum past the limit was taken")
			}
			near, err2 := b.Around(ctx, member, rank.MaxAround)
			own, err3 := b.Rank(ctx, member)
			if err := errors.Join(err, err2, err3); err != nil || own.Member != member || own.Score < sum || len(near) > members+1 {
				t.Errorf("after a sum of %d for %s: %+v, %+v, %v", sum, member, own, near, err)
			}
		})
	}
	wg.Wait()
	slices.Sort(sums[:])
	for i, sum := range sums {
		suite.Equal(t, sum, int64(1+i/members))
	}
	suite.Equal(t, suite.Must(b.Count(ctx, callers/members, callers/members))(t), members)
	suite.Equal(t, suite.Must(b.Len(ctx))(t), members+1)
}

// tied returns n entries in their order, in runs of ties shorter and longer than a page.
func tied(n int) []rank.Entry {
	entries := make([]rank.Entry, n)
	for i := range entries {
		entries[i] = rank.Entry{Member: strconv.Itoa(i), Score: -int64(min(i/300, 3)), Rank: int64(i + 1)}
	}
	return entries
}

func TestBetweenPagesThroughTies(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, b, want := t.Context(), open(t, e.Client, rank.Config{}).AllTime(), tied(3100)
	suite.Must(b.Load(ctx, suite.Seq(want)))(t)
	suite.OK(t, b.Set(ctx, "below", -4))
	suite.Equal(t, suite.Collect(t, b.Between(ctx, -3, 0)), want)

	i := 0
	for got, err := range b.Between(ctx, -3, 0) {
		suite.OK(t, err)
		suite.Equal(t, got.Member, want[i].Member)
		if i++; i%100 == 0 { // The last entry of each page is among them.
			suite.OK(t, b.Set(ctx, got.Member, 5))
			suite.OK(t, b.Remove(ctx, want[i-2].Member))
		}
	}
	suite.Equal(t, i, len(want))
}

func TestAmongManyIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy, entries := t.Context(), e.Spy(t), tied(scaled(e, 1400))
	b := open(t, spy.Client, rank.Config{}).AllTime()
	suite.Must(b.Load(ctx, suite.Seq(entries)))(t)
	var (
		friends []string
		want    []rank.Entry
	)
	for i := 0; i < len(entries); i += 2 {
		friends, want = append(friends, entries[i].Member, "absent"+strconv.Itoa(i), entries[i].Member), append(want, entries[i])
	}
	slices.Reverse(friends)
	suite.Eventually(t, "Among in one round trip", func() bool {
		spy.Trips()
		suite.Equal(t, suite.Must(b.Among(ctx, friends))(t), want)
		return len(spy.Trips()) == 1
	})
}

// expireIn checks that both keys of a board have about want left; zero is for ever.
func expireIn(t *testing.T, e *suite.Env, board string, want time.Duration) {
	t.Helper()
	for _, part := range []string{"z", "h"} {
		key := e.Prefix + ":{rank:b:=" + board + "}:" + part
		if ttl := suite.Must(e.Admin.PTTL(t.Context(), key).Result())(t); ttl == -2 || ttl > want+time.Minute || ttl < want-time.Hour {
			t.Fatalf("%s has %v left, want %v", key, ttl, want)
		}
	}
}

func TestPeriods(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, bs := t.Context(), open(t, e.Client, rank.Config{KeepDays: 2, Zone: time.FixedZone("", 6*3600)})
	daily, weekly := bs.Current(period.Daily), bs.Current(period.Weekly)
	for i, b := range []rank.Board{daily, weekly, bs.Current(period.Monthly), bs.AllTime()} {
		suite.OK(t, b.Set(ctx, "gone", 0))
		suite.OK(t, b.Remove(ctx, "gone"))
		suite.OK(t, b.Set(ctx, strconv.Itoa(i), 1))
		suite.OK(t, b.Set(ctx, strconv.Itoa(i), 2))
		ranks(t, b, strconv.Itoa(i))
	}
	expireIn(t, e, "day.2025-01-15", 2*day+day/4)
	expireIn(t, e, "week.2025-01-19", 6*day+day/4)
	expireIn(t, e, "month.2025-01-31", 18*day+day/4)
	expireIn(t, e, "all", 0)

	e.SetNow(noon.Add(6 * time.Hour)) // Midnight in the zone.
	ranks(t, daily)
	ranks(t, weekly, "1")
	ranks(t, bs.On(period.Daily, today), "0")
	e.SetNow(noon.Add(3 * day))
	suite.Is(t, bs.On(period.Daily, today).Set(ctx, "late", 1), redisx.ErrExpired)
	suite.Is(t, errOf(bs.On(period.Daily, today).Top(ctx, 1)), redisx.ErrExpired)
	ranks(t, bs.On(period.Weekly, today-2), "1")

	// The server's clock has not moved, so only a write can have freed the expired board.
	suite.OK(t, errors.Join(daily.Set(ctx, "a", 1), weekly.Set(ctx, "a", 1)))
	suite.Equal(t, e.Admin.Exists(ctx, e.Prefix+":{rank:b:=day.2025-01-15}:z", e.Prefix+":{rank:b:=day.2025-01-15}:h").Val(), 0)
	ranks(t, weekly, "1", "a")
}

func TestChangeKeepDays(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, bs, other := t.Context(), open(t, e.Client, rank.Config{KeepDays: 9}), open(t, e.NewClient(t), rank.Config{})
	for _, b := range []rank.Board{bs.On(period.Daily, today-5), bs.On(period.Daily, today), bs.On(period.Weekly, redisx.MaxDay), bs.Current(period.Monthly), bs.AllTime()} {
		suite.OK(t, b.Set(ctx, "a", 1))
	}
	suite.OK(t, bs.SetKeepDays(ctx, 3))
	expireIn(t, e, "month.2025-01-31", 19*day+day/2)
	expireIn(t, e, "week.2100-01-03", time.Duration(redisx.MaxDay-today+6)*day+day/2)
	suite.OK(t, other.Current(period.Weekly).Set(ctx, "a", 1))
	expireIn(t, e, "day.2025-01-15", 3*day+day/2)
	expireIn(t, e, "week.2025-01-19", 7*day+day/2)
	expireIn(t, e, "all", 0)
	suite.Equal(t, len(e.DataKeys(t)), 11)
	suite.Is(t, errOf(other.On(period.Daily, today-5).Len(ctx)), redisx.ErrExpired)
}

func TestLoadRejectsByPosition(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, b := t.Context(), open(t, e.Client, rank.Config{LowestFirst: true}).AllTime()
	report := suite.Must(b.Load(ctx, suite.Seq([]rank.Entry{
		{Member: "a", Score: 1}, {Score: 1}, {Member: "x", Score: math.MaxInt64}, {Member: "b", Score: 2}, {Member: "a", Score: 2}, {Member: "c"},
	})))(t)
	suite.Equal(t, []int64{report.Stored, report.Rejected, report.Rejections[0].Position, report.Rejections[1].Position}, []int64{4, 2, 1, 2})
	ranks(t, b, "c", "b", "a")
	broken := errors.New("disk failed")
	suite.Is(t, errOf(b.Load(ctx, func(yield func(rank.Entry, error) bool) { yield(rank.Entry{}, broken) })), broken)
}

func TestLoadOutlivesItsBoard(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	bs := open(t, e.Client, rank.Config{KeepDays: 1})
	loadFor := func(d time.Duration) (redisx.LoadReport, error) {
		e.SetNow(noon)
		return bs.Current(period.Daily).Load(t.Context(), func(yield func(rank.Entry, error) bool) {
			e.SetNow(noon.Add(d))
			yield(rank.Entry{Member: "a"}, nil)
		})
	}
	suite.Must(loadFor(day))(t)
	ranks(t, bs.On(period.Daily, today), "a")
	report, err := loadFor(2 * day)
	suite.Is(t, err, redisx.ErrExpired, "2025-01-15")
	suite.Equal(t, report.Stored, 0)
}

func TestBadBoardInput(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, bs := t.Context(), open(t, e.Client, rank.Config{})
	b := bs.AllTime()
	for word, err := range map[string]error{
		"keep-days":        errOf(rank.Open(ctx, e.Client, "x", rank.Config{KeepDays: -1})),
		"time.Local":       errOf(rank.Open(ctx, e.Client, "x", rank.Config{Zone: time.Local})),
		"a name":           errOf(rank.Open(ctx, e.Client, "", rank.Config{})),
		"not 0":            b.Set(ctx, "", 1),
		"not 513":          b.Remove(ctx, "a", strings.Repeat("x", rank.MaxID+1)),
		"a member":         errOf(b.Rank(ctx, "")),
		"Grain(7)":         bs.Current(7).Set(ctx, "a", 1),
		"1969-12-31":       bs.On(period.Daily, -1).Set(ctx, "a", 1),
		"zero Day":         bs.On(period.Weekly, 0).Set(ctx, "a", 1),
		"iterator is nil":  errOf(b.Load(ctx, nil)),
		"members 10001":    errOf(b.Among(ctx, make([]string, rank.MaxAmong+1))),
		"512 bytes, not 0": errOf(b.Among(ctx, []string{"a", ""})),
		"page 0":           errOf(b.Top(ctx, 0)),
		"page 1001":        errOf(b.Top(ctx, rank.MaxPage+1)),
		"rank 0":           errOf(b.Page(ctx, 0, 1)),
		"neighbours -1":    errOf(b.Around(ctx, "a", -1)),
		"before it begins": errOf(b.Count(ctx, 2, 1)),
	} {
		suite.Is(t, err, redisx.ErrInvalid, "rank.", word)
	}
	suite.Equal(t, len(e.DataKeys(t)), 1)
}

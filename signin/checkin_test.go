package signin_test

import (
	"context"
	"encoding/json"
	"errors"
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
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

func give(t *testing.T, p users, counter string, id, n int64) {
	t.Helper()
	suite.Must(p.Counter(counter).Add(t.Context(), id, n))(t)
}

func held(t *testing.T, p users, counter string, id int64) int64 {
	t.Helper()
	return suite.Must(p.Counter(counter).Get(t.Context(), id))(t)
}

func loadCheckIns(t *testing.T, g signin.Program[int64], days period.Span, ids ...int64) {
	t.Helper()
	var records []record
	for _, id := range ids {
		for d := range days.Days() {
			records = append(records, record{ID: id, Day: d})
		}
	}
	suite.Must(g.Load(t.Context(), suite.Seq(records)))(t)
}

// drawn returns a letter for each day: x is checked, u made up, f frozen, a dot missed and a dash to come.
func drawn(t *testing.T, g signin.Program[int64], id int64, days period.Span) string {
	t.Helper()
	letters := map[signin.DayState]string{signin.Checked: "x", signin.MadeUp: "u", signin.Frozen: "f", signin.Missed: ".", signin.Future: "-"}
	var text strings.Builder
	for _, d := range suite.Must(g.Calendar(t.Context(), id, days))(t) {
		text.WriteString(letters[d.State])
	}
	return text.String()
}

func TestRewardsGoRound(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, first := open(t, e, ids, signin.Config{}), day("2025-01-28")
		daily := p.Program("daily", fullRules)
		var rewards []int64
		for _, n := range []period.Day{0, 1, 2, 2, 3, 4, 5, 7} {
			rewards = append(rewards, checkIn(t, e, daily, 1, noon(first+n), nil).Reward)
		}
		suite.Equal(t, rewards, []int64{5, 0, 10, 0, 20, 50, 5, 5})
		suite.Equal(t, held(t, p, "coins", 1), 95)
	})
}

func TestRewardIsPaidOnceInARace(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		today := day("2025-06-10")
		e.SetNow(noon(today))
		processes := []users{open(t, e, ids, signin.Config{}), suite.Must(signin.Open(t.Context(), e.NewClient(t), "users", ids, signin.Config{}))(t)}
		p := processes[0]
		loadCheckIns(t, p.Program("daily", fullRules), period.Span{First: today - 4, Last: today - 3}, 0, 1, 2)
		for id := range int64(3) {
			give(t, p, "freezes", id, 5)
		}
		var firsts [5]atomic.Int32
		together(t, 100, func(ctx context.Context, i int) error {
			visit := signin.Visit{RequestID: []string{"", "same", strconv.Itoa(i)}[i%3]}
			st, err := processes[i%2].Program("daily", fullRules).CheckIn(ctx, int64(i%5), visit)
			if st.First {
				firsts[i%5].Add(1)
			}
			return err
		})
		for id, want := range [][2]int64{{10, 3}, {10, 3}, {10, 3}, {5, 0}, {5, 0}} {
			suite.Equal(t, firsts[id].Load(), 1)
			suite.Equal(t, [2]int64{held(t, p, "coins", int64(id)), held(t, p, "freezes", int64(id))}, want)
		}
	})
}

func TestRewardThatOverflowsChangesNothing(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, p, today := t.Context(), open(t, e, ids, signin.Config{}), day("2025-06-10")
		daily := p.Program("daily", signin.Rules{Rewards: []int64{5}, RewardCounter: "coins", FreezeCounter: "freezes"})
		checkIn(t, e, daily, 1, noon(today-2), nil)
		give(t, p, "freezes", 1, 1)
		give(t, p, "coins", 1, signin.MaxCounter-9)
		e.SetNow(noon(today))
		before := dump(t, e)
		suite.Is(t, errOf(daily.CheckIn(ctx, 1, signin.Visit{RequestID: "r"})), signin.ErrRange, "coins")
		suite.Equal(t, dump(t, e), before)

		give(t, p, "coins", 1, -1)
		suite.Equal(t, suite.Must(daily.CheckIn(ctx, 1, signin.Visit{RequestID: "r"}))(t).First, true)
		suite.Equal(t, held(t, p, "coins", 1), signin.MaxCounter)
	})
}

func TestResentCheckInKeepsFirst(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		daily, today, visit := p.Program("daily", fullRules), day("2025-06-10"), signin.Visit{RequestID: "r"}
		checkIn(t, e, daily, 1, noon(today-1), nil)
		checkIn(t, e, daily, 2, noon(today), nil)
		checkIn(t, e, daily, 1, noon(today), nil)
		e.SetNow(noon(today + 1))
		suite.Must(daily.CheckIn(t.Context(), 2, visit))(t)

		want := signin.Status{Day: today + 1, CheckedIn: true, First: true, Reward: 10, Streak: 3, Longest: 3, Total: 3}
		spy.LoseReply("eval")
		suite.Equal(t, suite.Must(daily.CheckIn(t.Context(), 1, visit))(t), want)
		want.First, want.Replayed = false, true
		spy.LoseReply("eval")
		suite.Equal(t, suite.Must(daily.CheckIn(t.Context(), 1, visit))(t), want)
		suite.Equal(t, held(t, p, "coins", 1), 15)
	})
}

func TestFreezes(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, p, days := t.Context(), open(t, e, ids, signin.Config{}), span("2025-01-29", "2025-02-03")
		daily, today := p.Program("daily", fullRules), day("2025-02-02")
		for id, freezes := range []int64{1, 2, 3} {
			checkIn(t, e, daily, int64(id), noon(days.First), nil)
			checkIn(t, e, daily, int64(id), noon(days.First+1), nil)
			give(t, p, "freezes", int64(id), freezes)
		}
		give(t, p, "freezes", 9, 5) // This user has no streak to save.
		e.SetNow(noon(today))
		suite.Equal(t, suite.Must(daily.Status(ctx, 0, today))(t), signin.Status{Day: today, Longest: 2, Total: 2})
		suite.Equal(t, suite.Must(daily.Status(ctx, 1, today))(t), signin.Status{Day: today, Streak: 2, Longest: 2, Total: 2})
		suite.Equal(t, members(t, p, signin.Minus(daily.StreakAtLeast(2, today), daily.Event().Any(today.Span()))), []int64{1, 2})

		for id, want := range map[int64]struct {
			streak   int
			left     int64
			calendar string
		}{0: {1, 1, "xx..x-"}, 1: {3, 0, "xxffx-"}, 2: {3, 1, "xxffx-"}, 9: {1, 5, "....x-"}} {
			suite.Equal(t, checkIn(t, e, daily, id, noon(today), nil).Streak, want.streak)
			suite.Equal(t, held(t, p, "freezes", id), want.left)
			suite.Equal(t, drawn(t, daily, id, days), want.calendar)
		}
		suite.Equal(t, count(t, p, daily.Event().Any(span("2025-01-31", "2025-02-01"))), 0)
		suite.Equal(t, suite.Must(daily.Status(ctx, 1, today-1))(t), signin.Status{Day: today - 1, Streak: 2, Longest: 2, Total: 2})
	})
}

func TestLongFreezes(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, p, first := t.Context(), open(t, e, ids, signin.Config{}), day("2024-01-20")
		daily, back := p.Program("daily", fullRules), first+signin.MaxFrozenDays+1
		for id := range int64(2) {
			checkIn(t, e, daily, id, noon(first), nil)
			give(t, p, "freezes", id, signin.MaxCounter)
		}
		suite.Equal(t, checkIn(t, e, daily, 0, noon(back), nil).Streak, 2)
		suite.Equal(t, held(t, p, "freezes", 0), signin.MaxCounter-signin.MaxFrozenDays)
		suite.Equal(t, drawn(t, daily, 0, period.Span{First: first - 1, Last: back}), ".x"+strings.Repeat("f", signin.MaxFrozenDays)+"x")
		suite.Equal(t, members(t, p, daily.StreakAtLeast(1, back)), []int64{0, 1})
		suite.Equal(t, members(t, p, daily.StreakAtLeast(1, back+1)), []int64{0})
		suite.Equal(t, suite.Must(daily.Status(ctx, 1, back+1))(t).Streak, 0)
		suite.Equal(t, checkIn(t, e, daily, 1, noon(back+1), nil).Streak, 1)
		suite.Equal(t, held(t, p, "freezes", 1), signin.MaxCounter)

		nothing := suite.Must(p.Export(ctx, 7))(t)
		suite.Equal(t, len(suite.Must(p.Export(ctx, 0))(t).Calendars["daily"]), signin.MaxFrozenDays+2)
		for id := range int64(2) {
			suite.OK(t, p.Erase(ctx, id))
			suite.Equal(t, suite.Must(p.Export(ctx, id))(t), nothing)
		}
		for key, value := range dump(t, e) {
			if (strings.Contains(key, ":p:") || strings.Contains(key, ":c:")) && value != "" {
				t.Errorf("%s still holds %q", key, value)
			}
		}
		suite.Equal(t, checkIn(t, e, daily, 0, noon(back+1), nil).Total, 1)
	})
}

func TestMakeUpSpendsACard(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, p, today := t.Context(), open(t, e, ids, signin.Config{}), day("2025-06-20")
		daily := p.Program("daily", fullRules)
		checkIn(t, e, daily, 1, noon(today), nil)
		before := dump(t, e)
		suite.Is(t, errOf(daily.MakeUp(ctx, 1, today-1)), signin.ErrRange, "cards")
		suite.Equal(t, dump(t, e), before)

		give(t, p, "cards", 1, 2)
		var filled atomic.Int32
		together(t, 21, func(ctx context.Context, i int) error {
			st, err := daily.MakeUp(ctx, 1, today-1-period.Day(i%7))
			if st.First {
				filled.Add(1)
			}
			if errors.Is(err, signin.ErrRange) {
				return nil
			}
			return err
		})
		suite.Equal(t, filled.Load(), 2)
		suite.Equal(t, held(t, p, "cards", 1), 0)
		suite.Equal(t, strings.Count(drawn(t, daily, 1, today.Month()), "u"), 2)
	})
}

func TestMakeUpAmongMissedDaysKeepsTheStreak(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, p, today := t.Context(), open(t, e, ids, signin.Config{}), day("2025-06-02")
		daily := p.Program("daily", fullRules)
		checkIn(t, e, daily, 1, noon(today-4), nil)
		give(t, p, "freezes", 1, 3)
		give(t, p, "cards", 1, 2)
		e.SetNow(noon(today))
		suite.Equal(t, suite.Must(daily.MakeUp(ctx, 1, today-2))(t).Streak, 2)
		suite.Equal(t, checkIn(t, e, daily, 1, noon(today), nil).Streak, 3)
		suite.Equal(t, suite.Must(daily.MakeUp(ctx, 1, today-1))(t).First, false) // A frozen day was not missed.
		suite.Equal(t, drawn(t, daily, 1, period.Span{First: today - 4, Last: today}), "xfufx")
		suite.Equal(t, [2]int64{held(t, p, "freezes", 1), held(t, p, "cards", 1)}, [2]int64{1, 1})
	})
}

// A check-in that reads the calendars must notice what changes before it writes.
func TestChangeWhileCheckInReadsTheCalendars(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		ctx, today, other := t.Context(), day("2025-06-20"), open(t, e, ids, signin.Config{})
		daily, rival := p.Program("daily", fullRules), other.Program("daily", fullRules)
		checkIn(t, e, daily, 99, noon(today), nil)
		id := int64(0)
		for _, c := range []struct {
			change func() error
			total  int
		}{
			{change: func() error { return errOf(rival.MakeUp(ctx, id, today-1)) }, total: 4},
			{change: func() error { return errOf(rival.Load(ctx, suite.Seq([]record{{ID: id, Day: today - 1}}))) }, total: 4},
			{change: func() error { return errOf(rival.CheckIn(ctx, id, signin.Visit{})) }, total: 3},
		} {
			for afterTrip := range int32(2) {
				id++
				loadCheckIns(t, rival, period.Span{First: today - 3, Last: today - 2}, id)
				give(t, other, "freezes", id, 1)
				give(t, other, "cards", id, 1)
				suite.Must(daily.Status(ctx, id, today))(t) // The server now has the script that reads.
				var trips atomic.Int32
				spy.After(func(cmds []redis.Cmder) error {
					ranScript := slices.ContainsFunc(cmds, func(c redis.Cmder) bool { return strings.HasPrefix(c.Name(), "eval") })
					if ranScript && trips.Add(1) == afterTrip+1 {
						return c.change()
					}
					return nil
				})
				st := suite.Must(daily.CheckIn(ctx, id, signin.Visit{}))(t)
				spy.After(nil)
				suite.Equal(t, [3]int{st.Streak, st.Total, int(held(t, other, "freezes", id))}, [3]int{c.total, c.total, c.total - 3})
			}
		}
	})
}

func TestFreezesSpentWhileCheckInReadsTheCalendars(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		ctx, today, other := t.Context(), day("2025-06-20"), open(t, e, ids, signin.Config{})
		daily := p.Program("daily", fullRules)
		checkIn(t, e, daily, 1, noon(today-3), nil)
		give(t, p, "freezes", 1, 1)
		give(t, p, "cards", 1, 1)
		e.SetNow(noon(today))
		suite.Equal(t, suite.Must(daily.MakeUp(ctx, 1, today-1))(t).Streak, 2)
		var trips atomic.Int32
		spy.After(func(cmds []redis.Cmder) error {
			if slices.ContainsFunc(cmds, func(c redis.Cmder) bool { return strings.HasPrefix(c.Name(), "eval") }) && trips.Add(1) == 2 {
				return errOf(other.Counter("freezes").Add(ctx, 1, -1))
			}
			return nil
		})
		suite.Equal(t, suite.Must(daily.CheckIn(ctx, 1, signin.Visit{}))(t).Streak, 2)
		suite.Equal(t, drawn(t, daily, 1, period.Span{First: today - 3, Last: today}), "x.ux")
	})
}

// keysSent counts the arguments that name one of the Env's keys in what call sends.
func keysSent(e *suite.Env, spy *suite.Spy, call func()) (keys int) {
	var mu sync.Mutex
	spy.After(func(cmds []redis.Cmder) error {
		mu.Lock()
		defer mu.Unlock()
		for _, cmd := range cmds {
			for _, arg := range cmd.Args() {
				text, _ := arg.(string)
				if cmd.Err() == nil && strings.HasPrefix(text, e.Prefix) && strings.Contains(text, ":p:") {
					keys++
				}
			}
		}
		return nil
	})
	defer spy.After(nil)
	call()
	return keys
}

func TestCostDoesNotGrowWithHistory(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		daily, today := p.Program("daily", fullRules), day("2025-06-20")
		cost := func(id int64, wantStreak int) int {
			checkIn(t, e, daily, id, noon(today-1), nil)
			return keysSent(e, spy, func() {
				st := checkIn(t, e, daily, id, noon(today), nil)
				suite.Equal(t, [3]int{st.Streak, st.Longest, st.Total}, [3]int{wantStreak, wantStreak, wantStreak})
				suite.Equal(t, suite.Must(daily.Status(t.Context(), id, today))(t).Streak, wantStreak)
			})
		}
		newcomer := cost(1, 2)
		loadCheckIns(t, daily, period.Span{First: today - 729, Last: today - 2}, 2)
		suite.Equal(t, cost(2, 730), newcomer)
		// A check-in on a day that was already loaded rebuilds the summary too.
		loadCheckIns(t, daily, period.Span{First: today - 729, Last: today - 1}, 3)
		suite.Equal(t, cost(3, 730), newcomer)
	})
}

func TestStrayDatesSlowNobodyElse(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		ctx, daily, today := t.Context(), p.Program("daily", fullRules), day("2025-06-20")
		checkIn(t, e, daily, 1, noon(today), nil)
		calls := func() {
			suite.Equal(t, suite.Must(daily.Status(ctx, 1, today))(t).Streak, 1)
			suite.Equal(t, suite.Must(daily.Status(ctx, 1, today-1))(t).Total, 0)
			suite.Equal(t, len(suite.Must(p.Export(ctx, 1))(t).Calendars["daily"]), 1)
		}
		before := keysSent(e, spy, calls)
		suite.Must(daily.Load(ctx, suite.Seq([]record{{ID: 2, Day: day("1970-03-01")}, {ID: 2, Day: day("2099-01-01")}})))(t)
		if after := keysSent(e, spy, calls); after > before+9 { // The three pages of two months, and of one of them again.
			t.Errorf("the calls name %d keys, and named %d before", after, before)
		}

		// The user with the stray dates goes on as if the future one were not there, until it comes.
		suite.Equal(t, checkIn(t, e, daily, 2, noon(today), nil), signin.Status{Day: today, CheckedIn: true, First: true, Reward: 5, Streak: 1, Longest: 1, Total: 2})
		suite.Equal(t, checkIn(t, e, daily, 2, noon(today), nil).First, false)
		suite.Equal(t, checkIn(t, e, daily, 2, noon(today+1), nil).Streak, 2)
		suite.Equal(t, checkIn(t, e, daily, 2, noon(day("2099-01-01")), nil), signin.Status{Day: day("2099-01-01"), CheckedIn: true, Streak: 1, Longest: 2, Total: 4})
	})
}

func TestFastClockDoesNotEndAStreak(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		daily, today := open(t, e, ids, signin.Config{}).Program("daily", fullRules), day("2025-06-20")
		checkIn(t, e, daily, 1, noon(today-1), nil)
		checkIn(t, e, daily, 1, noon(today+400), nil)
		st := checkIn(t, e, daily, 1, noon(today), nil)
		suite.Equal(t, st, signin.Status{Day: today, CheckedIn: true, First: true, Streak: 2, Longest: 2, Total: 2})
	})
}

func TestStreakAtLeastAcrossPages(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, kind redisx.IDs[int64]) {
		ctx, p, r, today := t.Context(), open(t, e, kind, signin.Config{}), rand.New(rand.NewPCG(3, 4)), day("2025-03-01")
		e.SetNow(noon(today))
		daily, ids := p.Program("daily", fullRules), []int64{0, 63, 64, 32_763, 32_764, 32_767, 32_768, 65_528, 130_943, 130_944, 200_000}
		for range 60 {
			ids = append(ids, r.Int64N(200_000))
		}
		ids = slices.Compact(slices.Sorted(slices.Values(ids)))
		var records []record
		for _, id := range ids {
			last := today - period.Day(r.IntN(4))
			for n := range period.Day(r.IntN(40)) {
				records = append(records, record{ID: id, Day: last - n})
			}
			if r.IntN(3) == 0 {
				give(t, p, "freezes", id, 1)
			}
		}
		suite.Must(daily.Load(ctx, suite.Seq(records)))(t)
		statuses := suite.Must(daily.StatusEach(ctx, ids, today))(t)
		for _, k := range []int{1, 2, 15, 30, 1 << 30} {
			var want, atRisk []int64
			for i, st := range statuses {
				if st.Streak >= k {
					want = append(want, ids[i])
				}
				if st.Streak >= k && !st.CheckedIn {
					atRisk = append(atRisk, ids[i])
				}
			}
			set := daily.StreakAtLeast(k, today)
			suite.Equal(t, members(t, p, set), want)
			suite.Equal(t, count(t, p, set), len(want))
			suite.Equal(t, members(t, p, signin.Minus(set, daily.Event().Any(today.Span()))), atRisk)
		}
	})
}

func TestAddOnce(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		p, spy := spied(t, e, ids)
		ctx, coins := t.Context(), p.Counter("coins")
		suite.Is(t, errOf(coins.AddOnce(ctx, 1, -30, "order")), signin.ErrRange)
		together(t, 20, func(ctx context.Context, _ int) error { return errOf(coins.AddOnce(ctx, 1, 100, "gift")) })
		spy.LoseReply("eval")
		suite.Equal(t, suite.Must(coins.AddOnce(ctx, 1, -30, "order"))(t), 70) // A refusal was not remembered.
		give(t, p, "coins", 1, 1)
		suite.Equal(t, suite.Must(coins.AddOnce(ctx, 1, -30, "order"))(t), 70)
		suite.Is(t, errOf(coins.AddOnce(ctx, 1, -31, "order")), redisx.ErrInvalid, "order", "-30")
		suite.Is(t, errOf(coins.AddOnce(ctx, 1, 1, "")), redisx.ErrInvalid, "request")
		suite.Equal(t, held(t, p, "coins", 1), 71)

		suite.Equal(t, suite.Must(coins.AddOnce(ctx, 2, 7, "gift"))(t), 7)
		suite.Equal(t, suite.Must(p.Counter("cards").AddOnce(ctx, 1, 8, "gift"))(t), 8)
		suite.Equal(t, len(expiring(t, e, 23*time.Hour, 24*time.Hour)), 4)
	})
}

func TestBadRulesWriteNothing(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	ctx, p, today := t.Context(), open(t, e, redisx.Mapped[int64](1000), signin.Config{}), day("2025-06-20")
	e.SetNow(noon(today))
	before := dump(t, e)
	for word, bad := range map[string]signin.Rules{
		"-1":            {Rewards: []int64{5, -1}, RewardCounter: "coins"},
		"4294967296":    {Rewards: []int64{signin.MaxCounter + 1}, RewardCounter: "coins"},
		"RewardCounter": {Rewards: []int64{5}},
		"1001":          {Rewards: make([]int64, 1001), RewardCounter: "coins"},
		"FreezeCounter": {Rewards: []int64{5}, RewardCounter: "coins", FreezeCounter: "coins"},
		"MakeUpCounter": {MakeUpDays: 7, MakeUpCounter: "cards", FreezeCounter: "cards"},
		"513":           {FreezeCounter: strings.Repeat("x", 513)},
	} {
		daily := p.Program("daily", bad)
		for _, err := range []error{
			errOf(daily.CheckIn(ctx, 1, signin.Visit{})),
			errOf(daily.MakeUp(ctx, 1, today-1)),
			errOf(daily.Status(ctx, 1, today)),
			errOf(daily.StatusEach(ctx, nil, today)),
			errOf(daily.Calendar(ctx, 1, today.Month())),
			errOf(daily.Load(ctx, suite.Seq([]record{{ID: 1, Day: today}}))),
			errOf(p.Count(ctx, daily.StreakAtLeast(1, today))),
		} {
			suite.Is(t, err, redisx.ErrInvalid, word)
		}
	}
	daily := p.Program("daily", fullRules)
	suite.Is(t, errOf(p.Count(ctx, daily.StreakAtLeast(0, today))), redisx.ErrInvalid, "at least 1")
	suite.Is(t, errOf(p.Count(ctx, daily.StreakAtLeast(1, -5))), redisx.ErrInvalid)
	e.SetNow(noon(1))
	suite.Is(t, errOf(daily.MakeUp(ctx, 1, 0)), redisx.ErrInvalid)
	e.SetNow(noon(0))
	suite.Is(t, errOf(daily.CheckIn(ctx, 1, signin.Visit{})), redisx.ErrInvalid)
	suite.Equal(t, dump(t, e), before)
}

func TestDayStateJSON(t *testing.T) {
	t.Parallel()
	states := []signin.DayState{signin.Missed, signin.Checked, signin.MadeUp, signin.Frozen, signin.Future}
	text := suite.Must(json.Marshal(states))(t)
	suite.Equal(t, string(text), `["missed","checked","made up","frozen","future"]`)
	var back []signin.DayState
	suite.OK(t, json.Unmarshal(text, &back))
	suite.Equal(t, back, states)
	suite.Is(t, json.Unmarshal([]byte(`["late"]`), &back), redisx.ErrInvalid, "late")
}

func TestCheckInsNoticeAnEmptyNode(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, p, today := t.Context(), open(t, e, ids, signin.Config{}), day("2025-06-20")
		daily := p.Program("daily", fullRules)
		checkIn(t, e, daily, 1, noon(today), nil)
		summary := keysEnding(t, e, ":summary:0")[0]
		for _, key := range e.Keys(t) {
			if strings.HasPrefix(key, summary[:strings.IndexByte(summary, '}')+1]) {
				suite.OK(t, e.Admin.Del(ctx, key).Err())
			}
		}
		for i, err := range []error{
			errOf(daily.CheckIn(ctx, 1, signin.Visit{})),
			errOf(daily.MakeUp(ctx, 1, today-1)),
			errOf(daily.Status(ctx, 1, today)),
			errOf(daily.Calendar(ctx, 1, today.Month())),
			errOf(p.Count(ctx, daily.StreakAtLeast(1, today))),
			errOf(p.Has(ctx, daily.StreakAtLeast(1, today), 1)),
			errOf(p.Counter("coins").Get(ctx, 1)),
			errOf(p.Counter("coins").Add(ctx, 1, 1)),
			errOf(p.Export(ctx, 1)),
		} {
			if !errors.Is(err, redisx.ErrLayout) {
				t.Errorf("call %d: got %v, want ErrLayout", i, err)
			}
		}
	})
}

func TestLostSummaryPaysNoSecondReward(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		daily, today := open(t, e, ids, signin.Config{}).Program("daily", fullRules), day("2025-06-20")
		checkIn(t, e, daily, 1, noon(today-1), nil)
		checkIn(t, e, daily, 1, noon(today), nil)
		evict(t, e, ":summary:0")
		suite.Equal(t, checkIn(t, e, daily, 1, noon(today), nil), signin.Status{Day: today, CheckedIn: true, Streak: 2, Longest: 2, Total: 2})
	})
}

func TestCallsThatEachCreatePages(t *testing.T) {
	t.Parallel()
	const pages, pageUsers = 16, 32_764
	e := newEnv(t)
	e.SetNow(noon(day("2025-06-20")))
	p := open(t, e, redisx.Dense[int64](0, pages*pageUsers), signin.Config{})
	together(t, 2*pages, func(ctx context.Context, i int) error {
		if i%2 == 0 {
			return errOf(p.Counter("coins").Add(ctx, int64(i/2)*pageUsers, 1))
		}
		return errOf(p.Program("daily", fullRules).CheckIn(ctx, int64(i/2)*pageUsers, signin.Visit{}))
	})
	for page := range int64(pages) {
		suite.Equal(t, held(t, p, "coins", page*pageUsers), 6)
	}
}

func TestRequestOfFormat1IsReplayed(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, daily, today := t.Context(), open(t, e, ids, signin.Config{}).Program("daily", rules), day("2025-01-10")
		e.SetNow(noon(today))
		suite.Must(daily.CheckIn(ctx, 1, signin.Visit{RequestID: "r"}))(t)
		// Format 1 kept the day, and the three months round it as they were before the check-in.
		request := expiring(t, e, 23*time.Hour, 24*time.Hour)[0]
		suite.OK(t, e.Admin.Set(ctx, request, "\x00\x00\x4e\x82"+strings.Repeat("\x00", 12), time.Hour).Err())
		e.SetNow(noon(today + 1))
		st := suite.Must(daily.CheckIn(ctx, 1, signin.Visit{RequestID: "r"}))(t)
		suite.Equal(t, st, signin.Status{Day: today, CheckedIn: true, Replayed: true, Streak: 1, Longest: 1, Total: 1})
	})
}

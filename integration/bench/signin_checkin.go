package main

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

var rewards = []int64{5, 5, 10, 10, 20, 20, 50}

// turns hands out check-ins so that each is its user's first of the day:
// once all users have had their turn, the next day begins.
type turns struct {
	users int64
	taken atomic.Int64
}

func (t *turns) next(c *Caller) (user int, day period.Day, request string) {
	n := t.taken.Add(1) - 1
	return int(n % t.users), today + period.Day(n/t.users), strconv.Itoa(c.Int()) + strconv.FormatInt(n, 10)
}

func (t *turns) now() time.Time {
	days := period.Day(max(t.taken.Load()-1, 0) / t.users)
	return (today + days).Start(nil).Add(12 * time.Hour)
}

func readStats(user int) []string {
	return []string{"hmget", "stats:" + snowflakeText(user), "streak", "longest", "total", "last", "freezes"}
}

// claimDay and recordDay are the two round trips of a check-in by hand. It keeps a hash of
// running numbers for each user, so it reads no history either, but it is not atomic.
func claimDay(user int, day period.Day, request string) Cmds {
	id, month := snowflakeText(user), day.String()[:len("2006-01")]
	return Cmds{
		{"hget", "offsets", id},
		readStats(user),
		{"get", "request:" + request},
		{"setbit", "sign:" + id + ":" + month, strconv.Itoa(int(day - day.Month().First)), "1"},
	}
}

func recordDay(user int, day period.Day, request string, offset, streak, longest, total int) Cmds {
	stats, date := "stats:"+snowflakeText(user), day.String()
	return Cmds{
		{"hset", stats, "streak", strconv.Itoa(streak), "longest", strconv.Itoa(longest), "total", strconv.Itoa(total), "last", date},
		{"hincrby", stats, "coins", strconv.FormatInt(rewards[(streak-1)%len(rewards)], 10)},
		{"setbit", "daily:" + date, strconv.Itoa(offset), "1"},
		{"setbit", "daily:" + date[:len("2006-01")], strconv.Itoa(offset), "1"},
		{"set", "request:" + request, strconv.Itoa(streak), "ex", "86400"},
	}
}

// signinCheckIn times the check-in of the docs: mapped ids, a request id and a reward, after two years of check-ins.
func signinCheckIn(e *Env) {
	const history = 730
	known, active := e.Pick(10_000, 2_000_000), min(e.Pick(500, 10_000), 20_000)
	ours, theirs := &turns{users: int64(active)}, &turns{users: int64(active)}
	client := must(redisx.New(e.Redis, redisx.Config{Now: ours.now}))
	users := must(signin.Open(e.Ctx, client, "mapped", redisx.Mapped[int64](known), signin.Config{}))
	daily := users.Program("daily", signin.Rules{Rewards: rewards, RewardCounter: "coins", MakeUpDays: 7, FreezeCounter: "freezes"})

	checkIn := func(c *Caller) any {
		user, _, request := ours.next(c)
		return must(daily.CheckIn(c, snowflake(user), signin.Visit{RequestID: request})).Streak
	}
	byHand := func(c *Caller) any {
		user, day, request := theirs.next(c)
		replies := send(c, e.Redis, claimDay(user, day, request))
		stats := must(replies[1].Slice())
		stat := func(i int) int { text, _ := stats[i].(string); return must(strconv.Atoi(text)) }
		streak, longest, total, last := stat(0)+1, stat(1), stat(2), stats[3]
		if last != (day - 1).String() {
			streak = 1
		}
		send(c, e.Redis, recordDay(user, day, request, int(number(replies[0])), streak, max(streak, longest), total+1))
		return streak
	}
	clients := e.autoClients(e.site.addrs...)
	auto := autoSides("auto-pipelined", clients, func(c *Caller, client int) {
		user, day, request := theirs.next(c)
		clients[client](c, claimDay(user, day, request))
		streak := history + int(day-today) + 1 // These clients drop the replies.
		clients[client](c, recordDay(user, day, request, user, streak, streak, streak))
	})

	e.Run(Table{Size: short(known) + " ids", Setup: func() {
		must(daily.Load(e.Ctx, records(active*history, func(i int) (int64, period.Day) {
			return snowflake(i % active), today - history + period.Day(i/active)
		})))
		must(users.Event("seen").Load(e.Ctx, records(known, func(i int) (int64, period.Day) { return snowflake(i), today })))
		var yesterday Cmds
		for user := range active {
			yesterday = append(yesterday, []string{"hset", "offsets", snowflakeText(user), strconv.Itoa(user)},
				recordDay(user, today-1, "", user, history, history, history)[0])
		}
		send(e.Ctx, e.Direct, yesterday)
		// The first day is not timed. It makes the summaries, which a load leaves to be worked out.
		inParallel(64, active, func(i int) { agree("the streak", checkIn(newCaller(e.Ctx, 0, i)), byHand(newCaller(e.Ctx, 0, i))) })
	}, Rows: []Row{{
		Op:    "CheckIn, mapped, request id, reward",
		Ours:  checkIn,
		Peers: append([]Side{{Name: "recipe", Call: byHand}}, auto...),
	}, {
		Op:     "Status, mapped",
		Ours:   func(c *Caller) any { return must(daily.Status(c, snowflake(c.IntN(active)), daily.Today(nil))).Total },
		Recipe: func(c *Caller) Cmds { return Cmds{readStats(c.IntN(active))} },
		Answer: func(r Replies) any { return must(r[0].Slice())[2] },
	}}})
}

// By hand, a calendar is a key for each user and month, and a streak needs last month's too.
func userKey(id int, name string) string { return "user:{" + strconv.Itoa(id) + "}:" + name }
func readMonth(id int) []string          { return []string{"get", userKey(id, "2025-01")} }
func readMonths(id int) Cmds             { return Cmds{readMonth(id), {"get", userKey(id, "2024-12")}} }
func setDay(id int, day period.Day) Cmds {
	return append(Cmds{{"setbit", userKey(id, "2025-01"), strconv.Itoa(int(day - thisMonth.First)), "1"}}, readMonths(id)...)
}

// hasDay reads the recipe's calendar.
func hasDay(month Replies, day period.Day) bool {
	bitmap, _ := month[0].Val().(string)
	bit := int(day - thisMonth.First)
	return len(bitmap) > bit/8 && bitmap[bit/8]&(0x80>>(bit%8)) != 0
}

// signinProgram times the other calls of programs and counters, on dense ids.
func signinProgram(e *Env) {
	users := min(denseUsers(e), 100_000_000) // The calendars and counters of a billion would not fit in memory.
	p, size := openDense(e, users), short(users)+" ids"
	daily, points := p.Program("daily", signin.Rules{MakeUpDays: 7}), p.Counter("points")
	user := func(c *Caller) int { return c.IntN(users) }
	loadStreaks := sync.OnceFunc(func() { // The last user of each thousand came on the five days before today.
		must(daily.Load(e.Ctx, records(users/1000*5, func(i int) (int, period.Day) { return i/5*1000 + 999, today - 1 - period.Day(i%5) })))
	})

	// The recipe reads each user's month, a thousand to a pipeline, and is timed on a part of the users.
	part, atRisk := min(users, 100_000), signin.Minus(daily.StreakAtLeast(3, today), daily.Event().Any(today.Span()))
	e.Run(Table{Size: size, Setup: func() {
		loadStreaks()
		for id := 999; id < part; id += 1000 {
			check(e.Direct.Set(e.Ctx, userKey(id, "2025-01"), []byte{0, 0b01111100}, 0).Err()) // The 10th to the 14th.
		}
	}, Rows: []Row{{
		Op: "StreakAtLeast, users at risk", Items: users,
		Ours: func(c *Caller) any { return must(p.Count(c, atRisk)) },
		Peers: []Side{{Name: "recipe", Items: part, Call: func(c *Caller) any {
			found := 0
			for first := 0; first < part; first += 1000 {
				replies := send(c, e.Redis, generate(1000, func(i int) []string { return readMonth(first + i) }))
				for i := range replies {
					if month := replies[i:]; hasDay(month, today-1) && hasDay(month, today-2) && hasDay(month, today-3) && !hasDay(month, today) {
						found++
					}
				}
			}
			return found * (users / part)
		}}},
	}}})

	ids := generate(1000, func(int) int { return e.Rand.IntN(users) })
	ids[0] = users - 1 // This one has checked in.
	checked := func(ctx context.Context, id int, day period.Day) bool {
		return must(daily.Calendar(ctx, id, thisMonth))[day-thisMonth.First].State != signin.Missed
	}
	sameDay := func(id int, day period.Day) {
		agree("the calendar", checked(e.Ctx, id, day), hasDay(send(e.Ctx, e.Direct, readMonths(id)), day))
	}
	madeUp := func(c *Caller) int { return c.IntN(min(users, 1_000_000)/2) * 2 } // An even id has no streak.
	e.Run(Table{Size: size, Setup: func() {
		loadStreaks()
		// A server in use has all its pages, and enough users today to have bitmaps of them.
		must(daily.Event().Load(e.Ctx, records(users/1000, func(i int) (int, period.Day) { return i * 1000, today })))
		step := min(users/20, 16_000)
		inParallel(8, users/step, func(i int) {
			id := users - 1 - i*step
			must(daily.CheckIn(e.Ctx, id, signin.Visit{}))
			must(points.Add(e.Ctx, id, 3))
			send(e.Ctx, e.Direct, append(setDay(id, today), []string{"set", userKey(id, "points"), "3"}))
		})
		agree("the streak", must(daily.Status(e.Ctx, users-1, today)).Streak, 6)
	}, Rows: []Row{{
		Op: "CalendarEach of 1,000", Items: len(ids),
		Ours: func(c *Caller) any {
			return must(daily.CalendarEach(c, ids, thisMonth))[0][today-thisMonth.First].State == signin.Checked
		},
		Recipe: func(*Caller) Cmds { return mapped(ids, readMonth) },
		Answer: func(r Replies) any { return hasDay(r, today) },
	}, {
		Op:     "CheckIn, dense",
		Ours:   func(c *Caller) any { return !must(daily.CheckIn(c, user(c), signin.Visit{})).First },
		Recipe: func(c *Caller) Cmds { id := user(c); return append(setDay(id, today), markBits("daily", id)...) },
		Answer: firstIsOne,
	}, {
		Op:     "Calendar of a month",
		Ours:   func(c *Caller) any { return checked(c, user(c), today) },
		Recipe: func(c *Caller) Cmds { return Cmds{readMonth(user(c))} },
		Answer: func(r Replies) any { return hasDay(r, today) },
	}, {
		Op:   "MakeUp",
		Ours: func(c *Caller) any { must(daily.MakeUp(c, madeUp(c), today-1)); return nil },
		Peers: []Side{{Name: "recipe", Call: func(c *Caller) any {
			id := madeUp(c)
			send(c, e.Redis, Cmds{{"incr", userKey(id, "quota")}})
			send(c, e.Redis, setDay(id, today-1))
			return nil
		}}},
		Check: func(c *Caller) { sameDay(madeUp(c), today-1) },
	}, {
		Op:     "Counter.Add",
		Ours:   func(c *Caller) any { return must(points.Add(c, user(c), 1)) },
		Recipe: func(c *Caller) Cmds { return Cmds{{"incr", userKey(user(c), "points")}} },
		Answer: firstReply,
	}, {
		Op:   "Export",
		Ours: func(c *Caller) any { return must(p.Export(c, user(c))).Counters["points"] },
		Recipe: func(c *Caller) Cmds {
			id := user(c)
			return slices.Concat(Cmds{{"get", userKey(id, "points")}}, readMonths(id), onEachDay("getbit", "daily", thisMonth, id))
		},
		Answer: firstNumber,
	}, {
		Op:   "Erase",
		Ours: func(c *Caller) any { return noAnswer(p.Erase(c, user(c))) },
		Recipe: func(c *Caller) Cmds {
			id := user(c)
			return append(onEachDay("getbit", "daily", thisMonth, id), []string{"del", userKey(id, "2025-01"), userKey(id, "points")})
		},
		Check: func(c *Caller) { sameDay(user(c), today) },
	}}})
}

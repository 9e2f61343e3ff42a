package main

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// today is the day on which signin's cases run, and thisMonth is its month.
var (
	today     = period.Date(2025, time.January, 15)
	thisMonth = today.Month()
)

func denseUsers(e *Env) int { return e.Pick(100_000, 100_000_000) }

// openPopulation opens a population whose clock runs on from noon of today.
func openPopulation[ID redisx.AnyID](e *Env, name string, ids redisx.IDs[ID]) *signin.Population[ID] {
	shift := time.Until(today.Start(nil).Add(12 * time.Hour))
	client := must(redisx.New(e.Redis, redisx.Config{Now: func() time.Time { return time.Now().Add(shift) }}))
	return must(signin.Open(e.Ctx, client, name, ids, signin.Config{}))
}

func openDense(e *Env, users int) *signin.Population[int] {
	return openPopulation(e, "dense", redisx.Dense(0, users-1))
}

func openMapped(e *Env, users int) *signin.Population[int64] {
	return openPopulation(e, "mapped", redisx.Mapped[int64](users))
}

// snowflake returns the i-th of a set of 63-bit ids.
func snowflake(i int) int64 { return 1_790_000_000_000_000_000 + int64(i)<<22 + int64(i%4096) }

func snowflakeText(i int) string { return strconv.FormatInt(snowflake(i), 10) }

// records makes n records as a load asks for them.
func records[ID redisx.AnyID](n int, record func(i int) (ID, period.Day)) iter.Seq2[signin.Record[ID], error] {
	return func(yield func(signin.Record[ID], error) bool) {
		for i := range n {
			id, day := record(i)
			if !yield(signin.Record[ID]{ID: id, Day: day}, nil) {
				return
			}
		}
	}
}

// markBits is the recipe for a mark: the day's bit, and the month's.
func markBits(event string, offset int) Cmds {
	bit := strconv.Itoa(offset)
	return Cmds{{"setbit", event + ":2025-01-15", bit, "1"}, {"setbit", event + ":2025-01", bit, "1"}}
}

// onEachDay returns a command for one bit of each day's bitmap.
func onEachDay(name, event string, days period.Span, offset int, value ...string) (cmds Cmds) {
	for day := range days.Days() {
		cmds = append(cmds, command(value, name, event+":"+day.String(), strconv.Itoa(offset)))
	}
	return cmds
}

func onesIn(r Replies) (ones int) {
	for _, reply := range r {
		ones += int(number(reply))
	}
	return ones
}

// sameUsers checks that a set has as many users as a bitmap of the recipe.
func sameUsers[ID redisx.AnyID](e *Env, p *signin.Population[ID], set signin.Set, key string) {
	agree("the users in "+key, must(p.Count(e.Ctx, set)), must(e.Direct.BitCount(e.Ctx, key, nil).Result()))
}

// offsetsOf is the recipe for mapped ids: a hash each way, and a counter for new ids.
func offsetsOf(ctx context.Context, rdb redis.UniversalClient, ids ...int64) []int {
	fields := mapped(ids, func(id int64) string { return strconv.FormatInt(id, 10) })
	found, unknown := must(rdb.HMGet(ctx, "offsets", fields...).Result()), map[string]int{}
	for i, field := range fields {
		if _, seen := unknown[field]; found[i] == nil && !seen {
			unknown[field] = len(unknown)
		}
	}
	first := 0
	if len(unknown) > 0 {
		first = int(must(rdb.IncrBy(ctx, "next", int64(len(unknown))).Result())) - len(unknown) + 1
		forward, reverse := []string{"hset", "offsets"}, []string{"hset", "ids"}
		for field, n := range unknown {
			forward, reverse = append(forward, field, strconv.Itoa(first+n)), append(reverse, strconv.Itoa(first+n), field)
		}
		send(ctx, rdb, Cmds{forward, reverse})
	}
	return generate(len(ids), func(i int) int {
		if text, ok := found[i].(string); ok {
			return must(strconv.Atoi(text))
		}
		return first + unknown[fields[i]]
	})
}

// introduce gives offsets to the first snowflakes, in a population and in the recipe's hash.
func introduce(e *Env, p *signin.Population[int64], users int) {
	must(p.Event("seen").Load(e.Ctx, records(users, func(i int) (int64, period.Day) { return snowflake(i), today })))
	pipelined(e.Ctx, e.Direct, 20, users/1000, func(pipe redis.Pipeliner, thousand int) {
		pairs := make([]any, 0, 2000)
		for user := thousand * 1000; len(pairs) < 2000; user++ {
			pairs = append(pairs, snowflake(user), user)
		}
		pipe.HSet(e.Ctx, "offsets", pairs...)
	})
}

// markScript lets an auto-pipelining client look the offset up and set the bits in one round trip.
const markScript = `local offset = redis.call('HGET', KEYS[1], ARGV[1])
redis.call('SETBIT', KEYS[2], offset, 1)
return redis.call('SETBIT', KEYS[3], offset, 1)`

// signinMark marks common events: a hundredth of the users have come already.
func signinMark(e *Env) {
	users, known := denseUsers(e), e.Pick(10_000, 500_000)
	if e.Size == "large" { // It has the 20M ids of the other mapped rows.
		known = e.Pick(10_000, 2_000_000)
	}
	dense, snowflakes := openDense(e, users), openMapped(e, known)
	login, mappedLogin, ios := dense.Event("login"), snowflakes.Event("login"), dense.Segment("ios")
	sha := must(e.Direct.ScriptLoad(e.Ctx, markScript).Result())
	autoPipelined := e.AutoPipelined(func(c *Caller) Cmds {
		return Cmds{{"evalsha", sha, "3", "offsets", "mapped:2025-01-15", "mapped:2025-01", snowflakeText(c.IntN(known))}}
	})
	if e.On == "cluster" { // The script's keys are in three slots, so the look-up needs a round trip of its own.
		autoPipelined = autoSides("auto-pipelined", e.auto, func(c *Caller, client int) {
			user := c.IntN(known)
			e.auto[client](c, Cmds{{"hget", "offsets", snowflakeText(user)}})
			e.auto[client](c, markBits("mapped", user))
		})
	}
	byHand := Side{Name: "recipe", Call: func(c *Caller) any {
		send(c, e.Redis, markBits("mapped", offsetsOf(c, e.Redis, snowflake(c.IntN(known)))[0]))
		return nil
	}}
	// everyHundredth sets the recipe's bits for the users who have come already.
	everyHundredth := func(event string, users int) {
		bitmap := make([]byte, users/8+1)
		for user := 0; user < users; user += 100 {
			bitmap[user/8] |= 0x80 >> (user % 8)
		}
		send(e.Ctx, e.Direct, Cmds{{"set", event + ":2025-01-15", string(bitmap)}, {"set", event + ":2025-01", string(bitmap)}})
	}
	e.Run(Table{Size: short(users) + " ids", Rows: []Row{{
		Op: "Mark, mapped", Size: short(known) + " ids", Trials: 500,
		Needs: func() {
			introduce(e, snowflakes, known)
			must(mappedLogin.Load(e.Ctx, records(known/100, func(i int) (int64, period.Day) { return snowflake(100 * i), today })))
			everyHundredth("mapped", known)
		},
		Ours:  func(c *Caller) any { return noAnswer(mappedLogin.Mark(c, snowflake(c.IntN(known)), today)) },
		Peers: slices.Concat([]Side{byHand}, autoPipelined),
		Check: func(*Caller) { sameUsers(e, snowflakes, mappedLogin.Any(today.Span()), "mapped:2025-01-15") },
	}, {
		Op: "Mark, dense", Trials: 500,
		Needs: func() {
			must(login.Load(e.Ctx, records(users/100, func(i int) (int, period.Day) { return 100 * i, today })))
			everyHundredth("login", users)
		},
		Ours:   func(c *Caller) any { return noAnswer(login.Mark(c, c.IntN(users), today)) },
		Recipe: func(c *Caller) Cmds { return markBits("login", c.IntN(users)) },
		Check:  func(*Caller) { sameUsers(e, dense, login.Any(today.Span()), "login:2025-01-15") },
	}, {
		Op:     "Segment.Add",
		Ours:   func(c *Caller) any { return noAnswer(ios.Add(c, c.IntN(users))) },
		Recipe: func(c *Caller) Cmds { return Cmds{{"setbit", "ios", strconv.Itoa(c.IntN(users)), "1"}} },
		Check:  func(*Caller) { sameUsers(e, dense, ios.All(), "ios") },
	}}})
}

// signinUser times the calls that read or remove one user's days. One user in 1,000 came on each day of last week.
func signinUser(e *Env) {
	users, week := denseUsers(e), period.Span{First: today - 7, Last: today - 1}
	p := openDense(e, users)
	login := p.Event("login")
	user := func(c *Caller) int { return c.IntN(users/500) * 500 } // Every second one of these has come.
	e.Run(Table{Size: short(users) + " ids", Setup: func() {
		must(login.Load(e.Ctx, records(users/1000*7, func(i int) (int, period.Day) { return i / 7 * 1000, week.First + period.Day(i%7) })))
		bitmap := make([]byte, users/8)
		for at := 0; at < len(bitmap); at += 1000 / 8 {
			bitmap[at] = 0x80
		}
		for day := range week.Days() {
			check(e.Direct.Set(e.Ctx, "login:"+day.String(), bitmap, 0).Err())
		}
	}, Rows: []Row{{
		Op:     "Days and Presence in a month",
		Ours:   func(c *Caller) any { return must(login.Presence(c, user(c), thisMonth)).Days },
		Recipe: func(c *Caller) Cmds { return onEachDay("getbit", "login", thisMonth, user(c)) },
		Answer: func(r Replies) any { return onesIn(r) },
	}, {
		Op:     "Has, any of 7 days",
		Ours:   func(c *Caller) any { return must(p.Has(c, login.Any(week), user(c))) },
		Recipe: func(c *Caller) Cmds { return onEachDay("getbit", "login", week, user(c)) },
		Answer: func(r Replies) any { return onesIn(r) > 0 },
	}, {
		Op:   "Unmark",
		Ours: func(c *Caller) any { return noAnswer(login.Unmark(c, user(c), week.Last)) },
		Recipe: func(c *Caller) Cmds {
			id := user(c) // The month's days say whether the user stays in the month.
			return append(onEachDay("setbit", "login", week.Last.Span(), id, "0"), onEachDay("getbit", "login", thisMonth, id)...)
		},
		Check: func(*Caller) { sameUsers(e, p, login.Any(week.Last.Span()), "login:"+week.Last.String()) },
	}}})
}

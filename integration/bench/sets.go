package main

import (
	"context"
	"runtime"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/sets"
)

// member returns a snowflake id, and members a run of them.
func member(i int) string { return strconv.FormatInt(1_790_000_000_000_000_000+int64(i)*4099, 10) }

func members(first, n int) []string {
	return generate(n, func(i int) string { return member(first + i) })
}

// membersOf is the answer of a query that lists its members.
func membersOf(c *Caller, q sets.Query) any {
	all := collect(q.Members(c))
	if !c.wantsAnswer {
		return nil
	}
	return sorted(all)
}

// setsOrders has hotels and 100M users, by month. The recipe keeps a set for each hotel
// and month and one for each user and month, with a TTL. It does not keep the two in agreement.
func setsOrders(e *Env) {
	const users, keepDays = 100_000_000, 400
	hotels, n := min(e.Pick(1000, 100_000), 100_000), e.Pick(3000, 100_000)
	open := func() *sets.Family {
		return must(sets.Open(e.Ctx, e.Client, "orders", sets.Config{By: sets.ByMonth, Reverse: true, KeepDays: keepDays}))
	}
	f := open()
	months := generate(3, func(i int) period.Day { return period.Monthly.Add(f.Today(), i-2).First })
	quarter := period.Span{First: months[0], Last: f.Today()}
	newOrder := func(c *Caller) sets.Record {
		return sets.Record{Set: strconv.Itoa(c.IntN(hotels)), Member: member(c.IntN(users)), Day: oneOf(c, months)}
	}
	orders := generate(n, func(i int) sets.Record { return newOrder(newCaller(e.Ctx, *seedFlag+1, i)) })
	key := func(id string, day period.Day) string { return "r:{" + id + "}" + period.Monthly.Label(day) }
	union := func(id string) []string {
		return command(mapped(months, func(day period.Day) string { return key(id, day) }), "sunion")
	}
	add := func(o sets.Record) Cmds {
		hotel, user, ttl := key(o.Set, o.Day), key(o.Member, o.Day), strconv.Itoa(keepDays*86400)
		return Cmds{{"sadd", hotel, o.Member}, {"expire", hotel, ttl}, {"sadd", user, o.Set}, {"expire", user, ttl}}
	}
	sameSets := func(c *Caller, o sets.Record) {
		agree("a hotel's users", membersOf(c, f.Set(o.Set).Any(quarter)), firstSorted(send(c, e.Direct, Cmds{union(o.Set)})))
		agree("a user's hotels", membersOf(c, f.SetsOf(o.Member).Any(quarter)), firstSorted(send(c, e.Direct, Cmds{union(o.Member)})))
	}
	counted := generate(min(hotels, 10_000), strconv.Itoa)
	var quarters []sets.Expr

	e.Run(Table{Size: short(n) + " orders, " + short(hotels) + " hotels", Load: Row{
		Op: "Load, with the reverse index", Items: n, Keys: "tb:*",
		Before: func() { e.Flush(); f = open() },
		Ours:   func(c *Caller) any { return must(f.Load(c, streamOf(orders))) },
		Peers: []Side{{Name: "pipelined recipe", Before: func() {}, Keys: "r:*", Call: func(c *Caller) any {
			pipelined(c, e.Redis, 1000, n, func(pipe redis.Pipeliner, i int) {
				for _, cmd := range add(orders[i]) {
					pipe.Do(c, boxed(cmd)...)
				}
			})
			return nil
		}}},
		Check: func(c *Caller) { sameSets(c, oneOf(c, orders)) },
	}, Rows: []Row{{
		Op: "CountEach, users of each hotel in three months", Items: len(counted),
		Needs: func() { quarters = mapped(counted, func(hotel string) sets.Expr { return f.Set(hotel).Any(quarter) }) },
		Ours:  func(c *Caller) any { return must(sets.CountEach(c, quarters...)) },
		Peers: []Side{{Name: "pipelined SUNION", Call: func(c *Caller) any {
			var counts []int
			for some := range slices.Chunk(counted, 1000) {
				counts = append(counts, mapped(send(c, e.Redis, mapped(some, union)), func(r *redis.Cmd) int { return len(must(r.Slice())) })...)
			}
			return counts
		}}},
	}, {
		Op:     "SetsOf, three months",
		Ours:   func(c *Caller) any { return membersOf(c, f.SetsOf(oneOf(c, orders).Member).Any(quarter)) },
		Recipe: func(c *Caller) Cmds { return Cmds{union(oneOf(c, orders).Member)} },
		Answer: firstSorted,
	}, {
		Op:     "Has",
		Ours:   func(c *Caller) any { o := oneOf(c, orders); return must(f.Set(o.Set).On(o.Day).Has(c, o.Member)) },
		Recipe: func(c *Caller) Cmds { o := oneOf(c, orders); return Cmds{{"sismember", key(o.Set, o.Day), o.Member}} },
		Answer: firstIsOne,
	}, {
		Op: "Remove, with the reverse index",
		Ours: func(c *Caller) any {
			o := oneOf(c, orders)
			return noAnswer(f.Set(o.Set).On(o.Day).Remove(c, o.Member))
		},
		Recipe: func(c *Caller) Cmds {
			o := oneOf(c, orders)
			return Cmds{{"srem", key(o.Set, o.Day), o.Member}, {"srem", key(o.Member, o.Day), o.Set}}
		},
		Check: func(c *Caller) { sameSets(c, oneOf(c, orders)) },
	}, {
		Op:     "Add, with the reverse index",
		Ours:   func(c *Caller) any { o := newOrder(c); return noAnswer(f.Set(o.Set).On(o.Day).Add(c, o.Member)) },
		Recipe: func(c *Caller) Cmds { return add(newOrder(c)) },
		Check:  func(c *Caller) { sameSets(c, newOrder(c)) },
	}, e.timedOnce("Family.Drop", func(ctx context.Context) error { return f.Drop(ctx) })}})
}

// setsFriends has many small undated sets.
func setsFriends(e *Env) {
	const friends = 100
	people := e.Pick(100, 1000)
	var f *sets.Family
	records := generate(people*friends, func(i int) sets.Record {
		return sets.Record{Set: member(i / friends), Member: member(e.Rand.IntN(10 * friends))}
	})
	person := func(c *Caller) string { return member(c.IntN(people)) }
	sameFriends := func(c *Caller) {
		id := person(c)
		agree("the friends", sorted(collect(f.Set(id).Members(c))), sorted(must(e.Direct.SMembers(c, "r:"+id).Result())))
	}
	e.Run(Table{Size: short(people) + " sets of 100", Load: Row{
		Op: "Load, small sets", Items: len(records), Keys: "tb:*", Check: sameFriends,
		Before: func() { e.Flush(); f = must(sets.Open(e.Ctx, e.Client, "friends", sets.Config{})) },
		Ours:   func(c *Caller) any { return must(f.Load(c, streamOf(records))) },
		Peers: []Side{{Name: "pipelined SADD", Before: func() {}, Keys: "r:*", Call: func(c *Caller) any {
			pipelined(c, e.Redis, 1000, people, func(pipe redis.Pipeliner, i int) {
				pipe.SAdd(c, "r:"+member(i), mapped(records[i*friends:][:friends], func(r sets.Record) any { return r.Member })...)
			})
			return nil
		}}},
	}, Rows: []Row{{
		Op:   "And, mutual friends",
		Ours: func(c *Caller) any { return membersOf(c, sets.And(f.Set(person(c)), f.Set(person(c)))) },
		Recipe: func(c *Caller) Cmds {
			if e.On == "cluster" { // SINTER cannot cross slots. The peer is spared the intersecting while it is timed.
				return Cmds{{"smembers", "r:" + person(c)}, {"smembers", "r:" + person(c)}}
			}
			return Cmds{{"sinter", "r:" + person(c), "r:" + person(c)}}
		},
		Answer: func(r Replies) any {
			first, last := must(r[0].StringSlice()), must(r[len(r)-1].StringSlice())
			return sorted(slices.DeleteFunc(first, func(id string) bool { return !slices.Contains(last, id) }))
		},
	}}})
}

// setsLarge has one huge set, and one a tenth its size that lies half in it. The recipe
// keeps each in one key, both in one slot. The column to read is the longest command.
func setsLarge(e *Env) {
	// SLOWLOG counts wall time, so leave the server a core that the client cannot take in mid-command.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(1, runtime.GOMAXPROCS(0)-1)))
	const hugeKey, tenthKey = "{r}huge", "{r}tenth"
	n := e.Pick(20_000, 1_000_000)
	var huge, tenth sets.Set
	addByHand := func(ctx context.Context, key string, first, n int) {
		pipelined(ctx, e.Redis, 1000, n/100, func(pipe redis.Pipeliner, i int) { pipe.SAdd(ctx, key, members(first+i*100, 100)) })
	}
	sameCount := func(c *Caller) { agree("the count", must(huge.Count(c)), must(e.Direct.SCard(c, hugeKey).Result())) }
	asked := members(n-500, 1000)
	var secondPage sets.Cursor
	e.Run(Table{Size: short(n) + " members", Load: Row{
		Op: "Load, one set", Items: n, Keys: "tb:*", Check: sameCount,
		Before: e.Flush,
		Ours: func(c *Caller) any {
			f := must(sets.Open(c, e.Client, "large", sets.Config{}))
			huge, tenth = f.Set("huge"), f.Set("tenth")
			return must(f.Load(c, stream(n, func(i int) sets.Record { return sets.Record{Set: "huge", Member: member(i)} })))
		},
		Peers: []Side{{Name: "pipelined SADD", Before: func() {}, Keys: hugeKey, Call: func(c *Caller) any { addByHand(c, hugeKey, 0, n); return nil }}},
	}, Rows: []Row{{
		Op: "And with a tenth as many", Items: 1,
		Needs:  func() { check(tenth.Add(e.Ctx, members(n-n/20, n/10)...)); addByHand(e.Ctx, tenthKey, n-n/20, n/10) },
		Ours:   func(c *Caller) any { return must(sets.And(huge, tenth).Count(c)) },
		Recipe: func(*Caller) Cmds { return Cmds{{"sintercard", "2", hugeKey, tenthKey}} },
		Answer: firstReply,
	}, {
		Op: "Members, streamed", Items: n,
		Ours: func(c *Caller) any {
			count := 0
			for _, err := range huge.Members(c) {
				check(err)
				count++
			}
			return count
		},
		Peers: []Side{{Name: "SSCAN", Call: func(c *Caller) any {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				_, next, err := e.Redis.SScan(c, hugeKey, cursor, "", 1000).Result()
				cursor = must(next, err)
			}
			return must(e.Redis.SCard(c, hugeKey).Result()) // SSCAN may repeat members.
		}}},
	}, {
		Op: "HasEach of 1,000", Items: len(asked),
		Ours:  func(c *Caller) any { return must(huge.HasEach(c, asked)) },
		Peers: []Side{{Name: "SMISMEMBER", Call: func(c *Caller) any { return must(e.Redis.SMIsMember(c, hugeKey, asked).Result()) }}},
	}, {
		// SSCAN may repeat members, returns no fixed number, and has a cursor that a failover spoils.
		Op:     "Set.Page of 20",
		Needs:  func() { _, next, err := huge.Page(e.Ctx, "", 20); secondPage = must(next, err) },
		Ours:   func(c *Caller) any { return mustFirst(huge.Page(c, secondPage, 20)) },
		Recipe: func(*Caller) Cmds { return Cmds{{"sscan", hugeKey, "0", "count", "20"}} },
		Check: func(c *Caller) {
			agree("the page", slices.Repeat([]bool{true}, 20), must(e.Direct.SMIsMember(c, hugeKey, mustFirst(huge.Page(c, secondPage, 20))).Result()))
		},
	}, {
		Op:     "Add to a huge set",
		Ours:   func(c *Caller) any { return noAnswer(huge.Add(c, member(c.IntN(100*n)))) },
		Recipe: func(c *Caller) Cmds { return Cmds{{"sadd", hugeKey, member(c.IntN(100 * n))}} },
		Check:  sameCount,
	}}})
}

package main

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin"
)

// setBits is the recipe for a load: pipelines of 1,000 records, each of which sets a bit in its keys.
func setBits(c *Caller, rdb redis.UniversalClient, offsets []int, keys func(i int) []string) {
	pipelined(c, rdb, 1000*len(keys(0)), len(offsets), func(pipe redis.Pipeliner, i int) {
		for _, key := range keys(i) {
			pipe.SetBit(c, key, int64(offsets[i]), 1)
		}
	})
}

func signinLoad(e *Env) {
	users, n := denseUsers(e), e.Pick(100_000, 25_000_000)
	dayKeys := mapped(dayNames(thisMonth), func(day string) []string { return []string{"load:" + day, "load:all"} })
	ids := sync.OnceValue(func() []int { return generate(n, func(int) int { return e.Rand.IntN(users) }) })
	var p *signin.Population[int]
	overDays := func(ids []int, days period.Day) iter.Seq2[signin.Record[int], error] {
		return func(yield func(signin.Record[int], error) bool) {
			day := thisMonth.First // It is counted up, so that no division for each record is timed.
			for _, id := range ids {
				if !yield(signin.Record[int]{ID: id, Day: day}, nil) {
					return
				}
				day++
				if day == thisMonth.First+days {
					day = thisMonth.First
				}
			}
		}
	}
	// row times load on all ids, and the recipe on a part. load stores the ids under a name, and returns their set.
	row := func(op string, keys func(i int) []string, load func(name string, ids []int) signin.Set) Row {
		part := min(n, 100_000)
		return Row{
			Op: op, Items: n,
			Needs: func() { e.Flush(); p = openDense(e, users); ids() },
			Ours:  func(*Caller) any { load("all", ids()); return nil },
			Peers: []Side{{Name: "pipelined SETBIT", Items: part, Call: func(c *Caller) any { setBits(c, e.Redis, ids()[:part], keys); return nil }}},
			Check: func(*Caller) { sameUsers(e, p, load("part", ids()[:part]), "load:all") },
		}
	}
	event := func(days period.Day) func(string, []int) signin.Set {
		return func(name string, ids []int) signin.Set {
			must(p.Event(name).Load(e.Ctx, overDays(ids, days)))
			return p.Event(name).Any(thisMonth)
		}
	}
	shuffled := func(i int) []string { return dayKeys[i%30] }
	rows := []Row{
		row("Load and Backfill, a day at a time", func(int) []string { return dayKeys[0] }, event(1)),
		row("Load, 30 days shuffled", shuffled, event(30)),
		row("Segment.Load", func(int) []string { return dayKeys[0][1:] }, func(name string, ids []int) signin.Set {
			must(p.Segment(name).Load(e.Ctx, streamOf(ids)))
			return p.Segment(name).All()
		}),
	}
	if users <= 100_000_000 { // The calendars of a billion would not fit in memory.
		rows = append(rows, row("Program.Load, 30 days shuffled", shuffled, func(name string, ids []int) signin.Set {
			must(p.Program(name, signin.Rules{}).Load(e.Ctx, overDays(ids, 30)))
			return p.Program(name, signin.Rules{}).Event().Any(thisMonth)
		}))
	}
	e.Run(Table{Size: short(n) + " records, " + short(users) + " ids", Rows: rows})
}

func signinMappedLoad(e *Env) {
	var p *signin.Population[int64]
	var log []int64
	load := func(event string, log []int64) {
		must(p.Event(event).Load(e.Ctx, records(len(log), func(i int) (int64, period.Day) { return log[i], today })))
	}
	// row times a load of n records of the users that pick gives, and the recipe on a part of them.
	row := func(op, size string, n, part int, pick func(i int) int, once, eachRound func()) Row {
		keys := []string{"load:day", "load:month"}
		return Row{
			Op: op, Size: size, Items: n, Before: eachRound,
			Needs: func() {
				runIfSet(once)
				log = generate(n, func(i int) int64 { return snowflake(pick(i)) })
				e.Rand.Shuffle(n, func(i, j int) { log[i], log[j] = log[j], log[i] })
			},
			Ours: func(*Caller) any { load("login", log); return nil },
			Peers: []Side{{Name: "pipelined look-up and SETBIT", Items: part, Before: eachRound, Call: func(c *Caller) any {
				for ids := range slices.Chunk(log[:part], 1000) {
					setBits(c, e.Redis, offsetsOf(c, e.Redis, ids...), func(int) []string { return keys })
				}
				return nil
			}}},
			Check: func(*Caller) { load("part", log[:part]); sameUsers(e, p, p.Event("part").Any(today.Span()), keys[0]) },
		}
	}
	known, n := e.Pick(100_000, 2_000_000), e.Pick(100_000, 1_000_000)
	visits := known * 3 / 10
	empty := func(users int) func() { return func() { e.Flush(); p = openMapped(e, users) } }
	e.Run(Table{Rows: []Row{
		row("Load, mapped, known users", short(visits)+" records, "+short(known)+" ids", visits, min(visits, 200_000),
			func(int) int { return e.Rand.IntN(known) }, func() { p = openMapped(e, known); introduce(e, p, known) }, nil),
		row("Load, mapped, 10 records a user", short(n)+" records", n, n, func(i int) int { return i % (n / 10) }, nil, empty(n/10)),
		row("Load, mapped, every id new", short(n/5)+" records", n/5, n/5, func(i int) int { return i }, nil, empty(n/5)),
	}})
}

func signinMemory(e *Env) {
	if e.SkipOn("miniredis has no MEMORY USAGE", "embedded") {
		return
	}
	users, known, rare := denseUsers(e), e.Pick(100_000, 1_000_000), 1000*thisMonth.Len()
	// memory shows what load stores under a glob, for each of n users or days.
	memory := func(op, glob string, n int, load func(ctx context.Context)) Row {
		return Row{Op: "Memory of " + op, Needs: func() { e.Flush(); load(e.Ctx) }, Figure: func() (string, string) {
			return short(float64(e.Bytes(glob))/float64(n)) + "B", ""
		}}
	}
	rareDay := func(i int) period.Day { return thisMonth.First + period.Day(i/1000) }
	e.Run(Table{Size: short(users) + " ids", Rows: []Row{
		memory("1,000 users a day, with the month's share, dense", "*:e:rare:*", thisMonth.Len(), func(ctx context.Context) {
			must(openDense(e, users).Event("rare").Load(ctx, records(rare, func(i int) (int, period.Day) { return e.Rand.IntN(users), rareDay(i) })))
		}),
		memory("1,000 users a day, with the month's share, mapped", "*:e:rare:*", thisMonth.Len(), func(ctx context.Context) {
			must(openMapped(e, users).Event("rare").Load(ctx, records(rare, func(i int) (int64, period.Day) { return snowflake(i), rareDay(i) })))
		}),
		memory("the id map, an int64 among "+short(known), "*:ids*", known, func(ctx context.Context) {
			must(openMapped(e, known).Event("login").Load(ctx, records(known, func(i int) (int64, period.Day) { return snowflake(i), today })))
		}),
	}})
}

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// signinSetBits is the recipe for a load: pipelines of 1,000 records, which set the day's bit and the month's.
func signinSetBits(ctx context.Context, rdb redis.UniversalClient, offsets []int, dayKey func(i int) string) {
	for first := 0; first < len(offsets); first += 1000 {
		pipe := rdb.Pipeline()
		for i, offset := range offsets[first:min(first+1000, len(offsets))] {
			pipe.SetBit(ctx, dayKey(first+i), int64(offset), 1)
			pipe.SetBit(ctx, "load:month", int64(offset), 1)
		}
		must(pipe.Exec(ctx))
	}
}

func signinLoad(e *Env) {
	users, ctx, month := signinUsers(e), e.Ctx, signinToday.Month()
	n := min(max(users/4, 100_000), 100_000_000)
	ids, part := make([]int32, n), make([]int, min(n, 100_000))
	for i := range ids {
		ids[i] = int32(e.Rand.IntN(users))
	}
	for i := range part {
		part[i] = int(ids[i])
	}
	var keys []string
	for day := range month.Days() {
		keys = append(keys, "load:"+day.String())
	}
	p := signinDense(e, users)
	login := p.Event("login")
	load := func(n, days int, to func(context.Context, func(func(signin.Record[int], error) bool)) error) Side {
		return Side{Name: "Tallybit", Items: n, Call: func(ctx context.Context, _ *rand.Rand) error {
			return to(ctx, func(yield func(signin.Record[int], error) bool) {
				day := 0
				for _, id := range ids[:n] {
					if !yield(signin.Record[int]{ID: int(id), Day: month.First + period.Day(day)}, nil) {
						return
					}
					if day++; day == days {
						day = 0
					}
				}
			})
		}}
	}
	toEvent := func(ctx context.Context, records func(func(signin.Record[int], error) bool)) error {
		return signinErr(login.Load(ctx, records))
	}
	setBits := func(days int) Side {
		return Side{Name: "pipelined SETBIT", Items: len(part), Call: func(ctx context.Context, _ *rand.Rand) error {
			signinSetBits(ctx, e.Redis, part, func(i int) string { return keys[i%days] })
			return nil
		}}
	}
	check(load(len(part), 1, toEvent).Call(ctx, nil))
	check(setBits(1).Call(ctx, nil))
	agree("users loaded", must(p.Count(ctx, login.Any(month))), must(e.Redis.BitCount(ctx, "load:month", nil).Result()))
	sizeOf := func(n int) string { return short(float64(n)) + " records, " + short(float64(users)) + " ids" }
	size := sizeOf(n)
	e.Compare(Row{Op: "Load and Backfill, a day at a time", Size: size, Items: n, Sides: []Side{load(n, 1, toEvent), setBits(1)}})
	days := e.Pick(30, 30, 8)
	e.Compare(Row{Op: fmt.Sprint("Load, ", days, " days shuffled"), Size: size, Items: n, Sides: []Side{load(n, days, toEvent), setBits(days)}})
	few := min(n, 25_000_000) // Among a billion ids, each 30M records send 5 GB.
	e.Compare(Row{Op: fmt.Sprint("Program.Load, ", days, " days shuffled"), Size: sizeOf(few), Items: few, Sides: []Side{
		load(few, days, func(ctx context.Context, records func(func(signin.Record[int], error) bool)) error {
			return signinErr(p.Program("daily", signin.Rules{}).Load(ctx, records))
		}), setBits(days),
	}})
	e.Compare(Row{Op: "Segment.Load", Size: size, Items: n, Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, _ *rand.Rand) error {
			return signinErr(p.Segment("ios").Load(ctx, func(yield func(int, error) bool) {
				for _, id := range ids {
					if !yield(int(id), nil) {
						return
					}
				}
			}))
		}},
		{Name: "pipelined SETBIT", Items: len(part), Call: func(ctx context.Context, _ *rand.Rand) error {
			for chunk := range slices.Chunk(part, 1000) {
				pipe := e.Redis.Pipeline()
				for _, offset := range chunk {
					pipe.SetBit(ctx, "load:ios", int64(offset), 1)
				}
				must(pipe.Exec(ctx))
			}
			return nil
		}},
	}})

	check(e.Setup.Set(ctx, "source", must(e.Setup.Get(ctx, "load:month").Bytes()), 0).Err())
	start := time.Now()
	report := must(p.Segment("imported").Import(ctx, nil, "source"))
	e.Figure("Import of one bitmap", short(float64(users))+" ids", duration(time.Since(start)), "")
	agree("users imported", report.Stored, must(e.Redis.BitCount(ctx, "source", nil).Result()))
	start = time.Now()
	check(p.SetKeepDays(ctx, 400))
	e.Figure("SetKeepDays", size, duration(time.Since(start)), "")
	start = time.Now()
	check(p.Drop(ctx))
	e.Figure("Drop", size, duration(time.Since(start)), "")

	records := min(n, e.Pick(100_000, 1_000_000, 3_000_000))
	signinLoadMapped(e, "Load, mapped, 10 records a user", records, records/10)
	signinLoadMapped(e, "Load, mapped, every id new", records/5, records/5)
}

// signinLoadMapped loads into an empty map in each round.
func signinLoadMapped(e *Env, op string, records, users int) {
	log := make([]int64, records)
	for i := range log {
		log[i] = signinSnowflake(i % users)
	}
	e.Rand.Shuffle(len(log), func(i, j int) { log[i], log[j] = log[j], log[i] })
	var (
		p            *signin.Population[int64]
		ours, theirs int64
	)
	e.Compare(Row{Op: op, Size: short(float64(records)) + " records", Items: records, Sides: []Side{
		{Name: "Tallybit", Before: func() { e.Flush(); p = signinOpen(e, "mapped", redisx.Mapped[int64](users)) },
			Call: func(ctx context.Context, _ *rand.Rand) error {
				must(p.Event("login").Load(ctx, signinRecords(records, func(i int) (int64, period.Day) { return log[i], signinToday })))
				ours = must(p.Count(ctx, p.Event("login").Any(signinToday.Span())))
				return nil
			}},
		{Name: "pipelined look-up and SETBIT", Before: e.Flush, Call: func(ctx context.Context, _ *rand.Rand) error {
			for chunk := range slices.Chunk(log, 1000) {
				signinSetBits(ctx, e.Redis, signinOffsets(ctx, e.Redis, chunk), func(int) string { return "load:day" })
			}
			theirs = must(e.Redis.BitCount(ctx, "load:day", nil).Result())
			return nil
		}},
	}})
	agree(op, ours, theirs)
}

func signinMemory(e *Env) {
	if e.On == "embedded" {
		return
	}
	users, ctx, month := min(signinUsers(e), 100_000_000), e.Ctx, signinToday.Month()
	size := short(float64(users)) + " ids"
	each := func(glob string, n int) string { return digits(float64(e.Bytes(glob))/float64(n)) + " B" }
	p := signinDense(e, users)
	must(p.Program("daily", signin.Rules{}).Load(ctx, signinRecords(users/10, func(i int) (int, period.Day) { return 10*i + 9, signinToday })))
	e.Figure("Memory of a full day", size, short(float64(e.Bytes("*:e:daily:2025-01-15")))+"B", "")
	e.Figure("Memory of calendars, a user and month", size, each("*:p:daily:*", users), "")
	for range 1000 {
		check(p.Event("rare").Mark(ctx, e.Rand.IntN(users), signinToday))
	}
	e.Figure("Memory of a day with 1,000 users", size, short(float64(e.Bytes("*:e:rare:2025-01-15")))+"B", "")

	e.Flush()
	must(signinOpen(e, "few", redisx.Mapped[int64](1000)).Program("daily", signin.Rules{}).Load(ctx,
		signinRecords(1000*month.Len(), func(i int) (int64, period.Day) { return signinSnowflake(i % 1000), month.First + period.Day(i/1000) })))
	e.Figure("Memory of a month, with calendars and the id map", "1K ids", short(float64(e.Bytes("*")))+"B", "")

	// The cost a user does not depend on the number of shards, so only the large size has all 10M.
	n := e.Pick(100_000, 1_000_000, 10_000_000)
	size = short(float64(n)) + " ids"
	must(signinOpen(e, "int64", redisx.Mapped[int64](n)).Event("login").Load(ctx,
		signinRecords(n, func(i int) (int64, period.Day) { return signinSnowflake(i), signinToday })))
	e.Figure("Memory of the id map, an int64", size, each("*int64*:ids*", n), "")
	must(signinOpen(e, "uuid", redisx.Mapped[string](n)).Event("login").Load(ctx, signinRecords(n, func(int) (string, period.Day) {
		a, b := e.Rand.Uint64(), e.Rand.Uint64()
		return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", a>>32, uint16(a>>16), uint16(a), b>>48, b<<16>>16), signinToday
	})))
	e.Figure("Memory of the id map, a UUID", size, each("*uuid*:ids*", n), "")
}

package main

import (
	"context"
	"iter"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

func init() {
	register("signin/mark", signinMark)
	register("signin/checkin", signinCheckIn)
	register("signin/user", signinUser)
	register("signin/report", signinReport)
	register("signin/load", signinLoad)
	register("signin/memory", signinMemory)
}

var signinToday = period.Date(2025, time.January, 15)

// signinUsers is the size of the dense population.
func signinUsers(e *Env) int {
	if e.On == "embedded" {
		return e.Pick(10_000, 100_000, 1_000_000)
	}
	return e.Pick(100_000, 100_000_000, 1_000_000_000)
}

// signinOpen opens a population whose clock runs on from noon of signinToday.
func signinOpen[ID redisx.AnyID](e *Env, name string, ids redisx.IDs[ID]) *signin.Population[ID] {
	shift := time.Until(signinToday.Start(nil).Add(12 * time.Hour))
	c := must(redisx.New(e.Redis, redisx.Config{Now: func() time.Time { return time.Now().Add(shift) }}))
	return must(signin.Open(e.Ctx, c, name, ids, signin.Config{}))
}

func signinDense(e *Env, users int) *signin.Population[int] {
	return signinOpen(e, "dense", redisx.Dense(0, users-1))
}

// signinSnowflake returns the i-th of a set of 63-bit ids.
func signinSnowflake(i int) int64 { return 1_790_000_000_000_000_000 + int64(i)<<22 + int64(i%4096) }

func signinRecords[ID redisx.AnyID](n int, record func(i int) (ID, period.Day)) iter.Seq2[signin.Record[ID], error] {
	return func(yield func(signin.Record[ID], error) bool) {
		for i := range n {
			if id, day := record(i); !yield(signin.Record[ID]{ID: id, Day: day}, nil) {
				return
			}
		}
	}
}

// signinSides puts Tallybit's call beside the same job done by cmds.
func signinSides(e *Env, call func(ctx context.Context, r *rand.Rand) error, cmds func(r *rand.Rand) [][]string) []Side {
	return append([]Side{{Name: "Tallybit", Call: call}, e.Recipe(cmds)}, e.AutoPipelined(cmds)...)
}

// signinSend sends commands in one pipeline.
func signinSend(ctx context.Context, rdb redis.UniversalClient, cmds [][]string) []redis.Cmder {
	done, _ := rdb.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, cmd := range cmds {
			pipe.Do(ctx, boxed(cmd)...)
		}
		return nil
	})
	for _, cmd := range done {
		if cmd.Err() != redis.Nil { //nolint:errorlint // go-redis never wraps it.
			check(cmd.Err())
		}
	}
	return done
}

func signinInt(cmd redis.Cmder) int64 { return must(cmd.(*redis.Cmd).Int64()) } //nolint:forcetypeassert // signinSend makes no other kind.

func signinErr[T any](_ T, err error) error { return err }

// signinMarks is the recipe for a mark: the day's bit, and the month's.
func signinMarks(event string, offset int) [][]string {
	bit := strconv.Itoa(offset)
	return [][]string{{"setbit", event + ":2025-01-15", bit, "1"}, {"setbit", event + ":2025-01", bit, "1"}}
}

// signinOffset is the recipe for a mapped id: a hash, and a counter for new ids.
func signinOffset(ctx context.Context, rdb redis.UniversalClient, id int64) int {
	field := strconv.FormatInt(id, 10)
	for {
		if offset, err := rdb.HGet(ctx, "offsets", field).Int(); err != redis.Nil { //nolint:errorlint // go-redis never wraps it.
			return must(offset, err)
		}
		if offset := must(rdb.Incr(ctx, "next").Result()); must(rdb.HSetNX(ctx, "offsets", field, offset).Result()) {
			check(rdb.HSet(ctx, "ids", offset, field).Err())
			return int(offset)
		}
	}
}

// signinOffsets is signinOffset for many ids, in pipelines.
func signinOffsets(ctx context.Context, rdb redis.UniversalClient, ids []int64) []int {
	fields, offsets, fresh := make([]string, len(ids)), make([]int, len(ids)), map[string]int{}
	for i, id := range ids {
		fields[i] = strconv.FormatInt(id, 10)
	}
	found := must(rdb.HMGet(ctx, "offsets", fields...).Result())
	for i, v := range found {
		if _, seen := fresh[fields[i]]; v == nil && !seen {
			fresh[fields[i]] = len(fresh)
		}
	}
	first := 0
	if len(fresh) > 0 {
		first = int(must(rdb.IncrBy(ctx, "next", int64(len(fresh))).Result())) - len(fresh) + 1
		forward, reverse := []string{"hset", "offsets"}, []string{"hset", "ids"}
		for field, n := range fresh {
			forward, reverse = append(forward, field, strconv.Itoa(first+n)), append(reverse, strconv.Itoa(first+n), field)
		}
		signinSend(ctx, rdb, [][]string{forward, reverse})
	}
	for i, v := range found {
		if text, ok := v.(string); ok {
			offsets[i] = must(strconv.Atoi(text))
		} else {
			offsets[i] = first + fresh[fields[i]]
		}
	}
	return offsets
}

func signinMark(e *Env) {
	users, ctx := signinUsers(e), e.Ctx
	p, size := signinDense(e, users), short(float64(users))+" ids"
	login, ios := p.Event("login"), p.Segment("ios")
	known := min(users/10, 500_000)
	mapped := signinOpen(e, "mapped", redisx.Mapped[int64](known))
	for range 500 {
		id := e.Rand.IntN(users)
		check(login.Mark(ctx, id, signinToday))
		signinSend(ctx, e.Redis, signinMarks("login", id))
		check(mapped.Event("login").Mark(ctx, signinSnowflake(id%known), signinToday))
		signinSend(ctx, e.Redis, signinMarks("mapped", signinOffset(ctx, e.Redis, signinSnowflake(id%known))))
	}
	agree("users marked", must(p.Count(ctx, login.Any(signinToday.Span()))), must(e.Redis.BitCount(ctx, "login:2025-01-15", nil).Result()))
	agree("mapped users marked", must(mapped.Count(ctx, mapped.Event("login").Any(signinToday.Span()))), must(e.Redis.BitCount(ctx, "mapped:2025-01-15", nil).Result()))

	sides := signinSides(e, func(ctx context.Context, r *rand.Rand) error { return login.Mark(ctx, r.IntN(users), signinToday) },
		func(r *rand.Rand) [][]string { return signinMarks("login", r.IntN(users)) })
	sides[0].Keys, sides[1].Keys = "tb:*dense*:e:login:2025-01-15", "login:2025-01-15"
	e.CompareCalls(Row{Op: "Mark", Size: size, Sides: sides})

	must(mapped.Event("seen").Load(ctx, signinRecords(known, func(i int) (int64, period.Day) { return signinSnowflake(i), signinToday })))
	for first := 0; first < known; first += 1000 {
		ids := make([]int64, 1000)
		for i := range ids {
			ids[i] = signinSnowflake(first + i)
		}
		signinOffsets(ctx, e.Setup, ids)
	}
	mappedLogin := mapped.Event("login")
	e.CompareCalls(Row{Op: "Mark, mapped", Size: short(float64(known)) + " ids", Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, r *rand.Rand) error {
			return mappedLogin.Mark(ctx, signinSnowflake(r.IntN(known)), signinToday)
		}},
		{Name: "recipe", Call: func(ctx context.Context, r *rand.Rand) error {
			signinSend(ctx, e.Redis, signinMarks("mapped", signinOffset(ctx, e.Redis, signinSnowflake(r.IntN(known)))))
			return nil
		}},
	}})

	segment := func(value string) func(r *rand.Rand) [][]string {
		return func(r *rand.Rand) [][]string {
			return [][]string{{"setbit", "ios", strconv.Itoa(r.IntN(users)), value}}
		}
	}
	e.CompareCalls(Row{Op: "Segment.Add", Size: size, Sides: signinSides(e,
		func(ctx context.Context, r *rand.Rand) error { return ios.Add(ctx, r.IntN(users)) }, segment("1"))})
	e.CompareCalls(Row{Op: "Segment.Remove", Size: size, Sides: signinSides(e,
		func(ctx context.Context, r *rand.Rand) error { return ios.Remove(ctx, r.IntN(users)) }, segment("0"))})
}

// signinCheckIns is the recipe for a check-in: a key for each user and month,
// read back with last month's for the streak.
func signinCheckIns(id int) [][]string {
	user := "sign:{" + strconv.Itoa(id) + "}:"
	return [][]string{{"setbit", user + "2025-01", "14", "1"}, {"get", user + "2025-01"}, {"get", user + "2024-12"}}
}

// signinHistory checks users in on the five days before today, at about a thousandth of the ids.
func signinHistory(e *Env, daily signin.Program[int], users int) {
	must(daily.Load(e.Ctx, signinRecords(users/1000*5, func(i int) (int, period.Day) { return i / 5 * 1000, signinToday - 1 - period.Day(i%5) })))
}

func signinCheckIn(e *Env) {
	users, ctx := min(signinUsers(e), 300_000_000), e.Ctx
	p, size := signinDense(e, users), short(float64(users))+" ids"
	daily, points := p.Program("daily", signin.Rules{MakeUpDays: 7}), p.Counter("points")
	signinHistory(e, daily, users)
	// A process that has been running has met every page.
	for id := users - 1; id >= 0; id -= min(users/20, 32_000) {
		st := must(daily.CheckIn(ctx, id, signin.Visit{}))
		agree("First", st.First, signinInt(signinSend(ctx, e.Setup, signinCheckIns(id))[0]) == 0)
		agree("points", must(points.Add(ctx, id, 3)), must(e.Setup.IncrBy(ctx, "points:"+strconv.Itoa(id), 3).Result()))
	}
	agree("the streak", must(daily.CheckIn(ctx, 1000, signin.Visit{})).Streak, 6)

	withMarks := func(r *rand.Rand) [][]string {
		id := r.IntN(users)
		return append(signinCheckIns(id), signinMarks("daily", id)...)
	}
	e.CompareCalls(Row{Op: "CheckIn", Size: size, Sides: signinSides(e, func(ctx context.Context, r *rand.Rand) error {
		return signinErr(daily.CheckIn(ctx, r.IntN(users), signin.Visit{}))
	}, withMarks)})
	e.CompareCalls(Row{Op: "CheckIn with a RequestID", Size: size, Sides: signinSides(e, func(ctx context.Context, r *rand.Rand) error {
		return signinErr(daily.CheckIn(ctx, r.IntN(users), signin.Visit{RequestID: strconv.Itoa(r.Int())}))
	}, func(r *rand.Rand) [][]string {
		return append(withMarks(r), []string{"set", "request:" + strconv.Itoa(r.Int()), "1", "nx", "ex", "86400"})
	})})
	e.CompareCalls(Row{Op: "Counter.Add", Size: size, Sides: signinSides(e,
		func(ctx context.Context, r *rand.Rand) error { return signinErr(points.Add(ctx, r.IntN(users), 1)) },
		func(r *rand.Rand) [][]string { return [][]string{{"incr", "points:" + strconv.Itoa(r.IntN(users))}} })})
	e.CompareCalls(Row{Op: "Counter.Get", Size: size, Sides: signinSides(e,
		func(ctx context.Context, r *rand.Rand) error { return signinErr(points.Get(ctx, r.IntN(users))) },
		func(r *rand.Rand) [][]string { return [][]string{{"get", "points:" + strconv.Itoa(r.IntN(users))}} })})
	few := min(users, 1_000_000)
	e.CompareCalls(Row{Op: "MakeUp", Size: size, Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, r *rand.Rand) error {
			return signinErr(daily.MakeUp(ctx, r.IntN(few), signinToday-1))
		}},
		{Name: "recipe", Call: func(ctx context.Context, r *rand.Rand) error {
			id := r.IntN(few)
			signinSend(ctx, e.Redis, [][]string{{"incr", "quota:" + strconv.Itoa(id)}})
			signinSend(ctx, e.Redis, signinCheckIns(id))
			return nil
		}},
	}})
}

// signinUser times the calls that read or remove one user.
func signinUser(e *Env) {
	users, ctx := min(signinUsers(e), 100_000_000), e.Ctx
	p, size := signinDense(e, users), short(float64(users))+" ids"
	daily, month := p.Program("daily", signin.Rules{}), signinToday.Month()
	login, week := daily.Event(), period.Span{First: signinToday - 7, Last: signinToday - 1}
	signinHistory(e, daily, users)
	var keys []string
	for day := range month.Days() {
		keys = append(keys, "daily:"+day.String())
	}
	for _, key := range keys[9:14] {
		signinSend(ctx, e.Setup, [][]string{{"setbit", key, strconv.Itoa(users - 1000), "1"}})
	}
	each := func(name string, keys []string, id int, rest ...string) (cmds [][]string) {
		for _, key := range keys {
			cmds = append(cmds, append([]string{name, key, strconv.Itoa(id)}, rest...))
		}
		return cmds
	}
	for i, bit := range signinSend(ctx, e.Redis, each("getbit", keys, users-1000)) {
		agree("the calendar", int64(must(daily.Calendar(ctx, users-1000, month))[i].State), signinInt(bit))
		agree("Has", must(p.Has(ctx, login.Any((month.First+period.Day(i)).Span()), users-1000)), signinInt(bit) == 1)
	}
	getMonth := func(id int) [][]string { return each("getbit", keys, id) }
	getUser := func(id int) [][]string { return signinCheckIns(id)[1:] }
	for _, op := range []struct {
		name string
		call func(ctx context.Context, id int) error
		cmds func(id int) [][]string
	}{
		{"Calendar of a month", func(ctx context.Context, id int) error { return signinErr(daily.Calendar(ctx, id, month)) }, getMonth},
		{"Status", func(ctx context.Context, id int) error { return signinErr(daily.Status(ctx, id, signinToday)) }, getUser},
		{"Days and Presence in a month", func(ctx context.Context, id int) error { return signinErr(login.Presence(ctx, id, month)) }, getMonth},
		{"Has, any of 7 days", func(ctx context.Context, id int) error { return signinErr(p.Has(ctx, login.Any(week), id)) },
			func(id int) [][]string { return each("getbit", keys[7:14], id) }},
		{"Export", func(ctx context.Context, id int) error { return signinErr(p.Export(ctx, id)) },
			func(id int) [][]string { return append(getMonth(id), getUser(id)...) }},
		{"Unmark", func(ctx context.Context, id int) error { return login.Unmark(ctx, id|1, signinToday-1) },
			func(id int) [][]string { return append(each("setbit", keys[13:14], id|1, "0"), getMonth(id)...) }},
		{"Erase", func(ctx context.Context, id int) error { return p.Erase(ctx, id|1) },
			func(id int) [][]string { return append(getMonth(id), each("setbit", keys[9:14], id|1, "0")...) }},
	} {
		e.CompareCalls(Row{Op: op.name, Size: size, Sides: []Side{
			{Name: "Tallybit", Call: func(ctx context.Context, r *rand.Rand) error { return op.call(ctx, r.IntN(users)) }},
			e.Recipe(func(r *rand.Rand) [][]string { return op.cmds(r.IntN(users)) }),
		}})
	}
	ids := make([]int, 1000)
	for i := range ids {
		ids[i] = e.Rand.IntN(users)
	}
	forAll := func(cmds func(id int) [][]string) Side {
		return e.Recipe(func(*rand.Rand) (all [][]string) {
			for _, id := range ids {
				all = append(all, cmds(id)...)
			}
			return all
		})
	}
	e.Compare(Row{Op: "StatusEach of 1,000", Size: size, Items: len(ids), Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, _ *rand.Rand) error {
			return signinErr(daily.StatusEach(ctx, ids, signinToday))
		}}, forAll(getUser),
	}})
	e.Compare(Row{Op: "CalendarEach of 1,000", Size: size, Items: len(ids), Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, _ *rand.Rand) error { return signinErr(daily.CalendarEach(ctx, ids, month)) }}, forAll(getMonth),
	}})
}

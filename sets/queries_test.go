package sets_test

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets"
)

func TestWorkedExamples(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{By: sets.ByDay})
	login, day := f.Set("login"), period.Date(2020, time.August, 30)
	both := period.Span{First: day, Last: day + 1}
	suite.OK(t, login.On(day).Add(ctx, "0", "5", "11", "15", "19"))
	suite.OK(t, login.On(day+1).Add(ctx, "1", "2", "5", "15"))
	suite.OK(t, f.Set("under 16").On(day).Add(ctx, ids(0, 16)...))
	holds(t, login.On(day).Query, "0", "5", "11", "15", "19")
	holds(t, sets.And(login.On(day), f.Set("under 16").On(day)), "0", "5", "11", "15")
	holds(t, login.Every(both), "5", "15")
	holds(t, login.Any(both), "0", "1", "2", "5", "11", "15", "19")
	holds(t, sets.Xor(login.On(day), login.On(day+1)), "0", "1", "2", "11", "19")

	day = period.Date(2021, time.December, 22)
	first, second := login.On(day), login.On(day+1)
	suite.OK(t, first.Add(ctx, ids(1001, 1006)...))
	suite.OK(t, second.Add(ctx, "1001", "1003", "1006", "1007"))
	holds(t, sets.Minus(second, first), "1006", "1007")
	holds(t, sets.And(first, second), "1001", "1003")
	holds(t, sets.Minus(first, second), "1002", "1004", "1005")
	holds(t, sets.Or(first, second), ids(1001, 1008)...)

	pages := suite.Must(sets.Open(ctx, e.Client, "pages", sets.Config{}))(t)
	suite.OK(t, pages.Set("1").Add(ctx, "u1001", "u1002", "u1003"))
	suite.OK(t, pages.Set("2").Add(ctx, "u1001", "u1004"))
	holds(t, sets.Or(pages.Set("1"), pages.Set("2")), "u1001", "u1002", "u1003", "u1004")
	holds(t, sets.Minus(sets.Or(pages.Set("2"), second), first), "u1001", "u1004", "1006", "1007")
}

func TestHotelsAndUsers(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{By: sets.ByMonth, Reverse: true})
	const ann, bob = "1790000000000000001", "1790000000000000002" // equal as doubles
	quarter := period.Span{First: period.Date(2024, time.November, 1), Last: today}
	suite.OK(t, f.Set("old").On(quarter.First-1).Add(ctx, ann))
	suite.OK(t, f.Set("ritz").On(quarter.First).Add(ctx, ann, bob))
	suite.OK(t, f.Set("ritz").Add(ctx, ann))
	suite.OK(t, f.Set("savoy").Add(ctx, ann))
	holds(t, f.SetsOf(ann).Any(quarter), "ritz", "savoy")
	holds(t, f.SetsOf(ann).Every(quarter))
	holds(t, f.SetsOf(ann).On(quarter.First-1), "old")
	holds(t, f.SetsOf(bob).Query)
	holds(t, sets.And(f.SetsOf(ann).Any(quarter), f.SetsOf(bob).Any(quarter)), "ritz")
	suite.Equal(t, suite.Must(sets.CountEach(ctx, f.Set("ritz").Any(quarter), sets.Or(), f.Set("ritz"), f.Set("none")))(t), []int64{2, 0, 1, 0})
	suite.Equal(t, len(dataKeys(t, e)), 8) // One for each hotel and month, and for each user and month, with an order.

	suite.OK(t, f.Set("savoy").Remove(ctx, ann))
	suite.OK(t, f.Set("ritz").On(quarter.First).Drop(ctx))
	holds(t, f.SetsOf(ann).Any(quarter), "ritz")
	holds(t, f.SetsOf(bob).Any(quarter))

	// A member of many sets outgrows one key, as a set does.
	var (
		orders []sets.Record
		hotels []sets.Expr
	)
	for _, hotel := range ids(0, 520) {
		orders, hotels = append(orders, sets.Record{Set: hotel, Member: "agent"}), append(hotels, f.Set(hotel).Any(quarter))
	}
	suite.Must(f.Load(ctx, suite.Seq(orders[1:])))(t)
	suite.OK(t, f.Set("0").Add(ctx, "agent"))
	suite.Equal(t, suite.Must(sets.CountEach(ctx, hotels...))(t), slices.Repeat([]int64{1}, 520))
	suite.OK(t, f.Set("519").Remove(ctx, "agent"))
	holds(t, f.SetsOf("agent").Any(quarter), ids(0, 519)...)
}

// TestRealPurchases repeats published figures for the first months of the CDNOW data.
func TestRealPurchases(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.NeedsReal(t, "miniredis would take seconds, and the model test covers the same paths on it")
	text := suite.Must(os.ReadFile(suite.DataFile(t, "cdnow_master.txt")))(t)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{By: sets.ByMonth})
	var purchases []sets.Record
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if at, err := time.Parse("20060102", fields[1]); err == nil {
			purchases = append(purchases, sets.Record{Set: "buy", Member: fields[0], Day: period.DayOf(at, nil)})
		}
	}
	suite.Equal(t, suite.Must(f.Load(ctx, suite.Seq(purchases)))(t).Stored, 69_659)
	buy, start := f.Set("buy"), period.Date(1997, time.January, 1)
	for i, want := range [][]int64{{9633, 8476, 1157}, {9524, 7248, 1681}, {2822, 0, 1773}} {
		month := period.Monthly.Add(start, i+1).First
		active, earlier := buy.On(month), buy.Any(period.Span{First: start, Last: month - 1})
		suite.Equal(t, suite.Must(sets.CountEach(ctx, active, sets.Minus(active, earlier), sets.And(active, buy.On(month-1))))(t), want)
	}
	suite.Equal(t, suite.Must(buy.Any(period.Span{First: start, Last: period.Date(1998, time.June, 30)}).Count(ctx))(t), 23_570)
}

func TestSpansAreWholePeriods(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(time.Date(2025, time.January, 5, 20, 0, 0, 0, time.UTC)) // Monday the 6th in the zone.
	ctx, s := t.Context(), open(t, e.Client, sets.Config{By: sets.ByWeek, Zone: time.FixedZone("", 8*3600)}).Set("s")
	monday := period.Date(2024, time.December, 30)
	suite.OK(t, s.On(monday).Add(ctx, "1"))
	suite.OK(t, s.On(monday+6).Add(ctx, "2"))
	suite.OK(t, s.Add(ctx, "3"))
	holds(t, s.Any(monday.Week()), "1", "2")
	holds(t, s.Any(period.Span{First: monday, Last: monday + 7}), "1", "2", "3")
	for _, cut := range []period.Span{{First: monday + 1, Last: monday + 6}, {First: monday, Last: monday + 5}} {
		_, err := s.Any(cut).Count(ctx)
		suite.Is(t, err, redisx.ErrInvalid, "cuts a week", "ask for 2024-12-30..2025-01-05")
	}
}

type model = map[string]bool

// randomQuery returns a query over the stored sets, and a test of membership in it.
func randomQuery(r *rand.Rand, f *sets.Family, stored []model, depth int) (sets.Query, func(string) bool) {
	if depth == 0 {
		i := r.IntN(len(stored))
		return f.Set(strconv.Itoa(i)).Query, func(m string) bool { return stored[i][m] }
	}
	a, inA := randomQuery(r, f, stored, r.IntN(depth))
	b, inB := randomQuery(r, f, stored, r.IntN(depth))
	c, inC := randomQuery(r, f, stored, 0)
	switch r.IntN(6) {
	case 0:
		return sets.Or(a, b, c), func(m string) bool { return inA(m) || inB(m) || inC(m) }
	case 1:
		return sets.And(a, b), func(m string) bool { return inA(m) && inB(m) }
	case 2:
		return sets.And(a, b, c), func(m string) bool { return inA(m) && inB(m) && inC(m) }
	case 3:
		return sets.Minus(a, b, c), func(m string) bool { return inA(m) && !inB(m) && !inC(m) }
	case 4:
		return sets.Minus(a, b), func(m string) bool { return inA(m) && !inB(m) }
	default:
		return sets.Xor(a, b), func(m string) bool { return inA(m) != inB(m) }
	}
}

func TestQueriesMatchAModel(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f, r := t.Context(), open(t, e.Client, sets.Config{}), rand.New(rand.NewPCG(1, 2))
	universe, sizes := ids(0, 20_000), []int{0, 3, 40, 300, 600, 3000, 19_000}
	draw := func(n, among int) []string {
		members := make([]string, n)
		for i := range members {
			members[i] = universe[r.IntN(among)]
		}
		return members
	}
	stored := make([]model, len(sizes))
	for i, size := range sizes {
		s, among := f.Set(strconv.Itoa(i)), min(len(universe), 1+10*size)
		stored[i] = model{}
		for step, n := range []int{size, size / 4, size, min(size, 5), min(size, 5), min(size, 1), min(size, 1)} {
			change, members := s.Add, draw(n, among)
			if step%2 == 1 {
				change = s.Remove
			}
			suite.OK(t, change(ctx, members...))
			for _, m := range members {
				stored[i][m] = step%2 == 0
			}
		}
	}
	rounds := 8
	if e.Real {
		rounds = 80
	}
	for round := range rounds {
		among := stored
		if round%4 == 3 {
			among = stored[:4] // The server works out simple queries of small sets.
		}
		q, in := randomQuery(r, f, among, r.IntN(4))
		holds(t, q, slices.DeleteFunc(slices.Clone(universe), func(m string) bool { return !in(m) })...)
		asked := draw(1+r.IntN(30), 400)
		for i, found := range suite.Must(q.HasEach(ctx, asked))(t) {
			suite.Equal(t, found, in(asked[i]))
			suite.Equal(t, suite.Must(q.Has(ctx, asked[i]))(t), found)
		}
	}
}

func TestSmallSetAgainstLargeReadsLittle(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	f, all := open(t, spy.Client, sets.Config{}), ids(0, 20_000)
	suite.OK(t, f.Set("large").Add(ctx, all...))
	suite.OK(t, f.Set("small").Add(ctx, all[0], all[1999], "x"))
	spy.Trips()
	holds(t, sets.And(f.Set("large"), f.Set("small")), all[0], all[1999])
	holds(t, sets.Minus(f.Set("small"), f.Set("large")), "x")
	if sent := slices.Concat(spy.Trips()...); len(sent) > 40 {
		t.Fatalf("four queries took %d commands", len(sent))
	}
}

func TestStreamBesideWriters(t *testing.T) {
	e := suite.New(t)
	ctx, s := t.Context(), open(t, e.Client, sets.Config{}).Set("s")
	suite.OK(t, s.Add(ctx, ids(0, 20_000)...))
	seen := map[string]int{}
	for member, err := range s.Members(ctx) {
		suite.OK(t, err)
		if seen[member]++; len(seen) == 1 {
			suite.OK(t, s.Remove(ctx, ids(0, 200)...))
			suite.OK(t, s.Add(ctx, append(ids(0, 100), ids(20_000, 50_000)...)...)) // Splits every part, some twice.
		}
	}
	suite.Equal(t, slices.Max(slices.Collect(maps.Values(seen))), 1)
	for _, member := range ids(200, 20_000) {
		suite.Equal(t, seen[member], 1)
	}
	for _, err := range s.Members(ctx) {
		suite.OK(t, err)
		break
	}
	suite.NoGoroutines(t, "sets")
}

package signin_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// model answers every query by looking at each user and day in turn.
type model struct {
	*rand.Rand
	p       users
	ids     []int64
	days    period.Span
	today   period.Day
	active  map[string]map[record]bool
	premium map[int64]bool
}

// rule says whether a user is in a set.
type rule func(id int64) bool

var grains = []period.Grain{period.Daily, period.Weekly, period.Monthly}

func TestDenseModel(t *testing.T) {
	t.Parallel()
	for _, fromFormat1 := range []bool{false, true} {
		t.Run(fmt.Sprint("from format 1: ", fromFormat1), func(t *testing.T) {
			t.Parallel()
			// Both sides of the borders of shards, pages and lengths.
			ids := []int64{-50, -49, 845, 846, 32_713, 32_714, 130_893, 130_894, 261_837, 261_838, 300_000}
			m := newModel(t, newEnv(t), redisx.Dense[int64](-50, 300_000), fromFormat1, ids, func(r *rand.Rand) int64 { return r.Int64N(140_000) })
			m.checkAll(t)
			m.checkRanges(t)
		})
	}
}

func (m *model) checkRanges(t *testing.T) {
	t.Helper()
	for range 15 {
		set, in := m.set(2)
		low, high := m.ids[m.IntN(len(m.ids))], m.ids[m.IntN(len(m.ids))]
		low, high = min(low, high), max(low, high)
		suite.Equal(t, suite.Must(m.p.CountRange(t.Context(), set, low, high))(t), m.count(func(id int64) bool { return in(id) && low <= id && id <= high }))
		lowest, ok, err := m.p.Lowest(t.Context(), set)
		suite.OK(t, err)
		if want := m.members(in); ok != (len(want) > 0) || ok && lowest != want[0] {
			t.Fatalf("the lowest of %v is not %d, %v", want, lowest, ok)
		}
	}
}

// TestMappedModel has one shard on miniredis, where each command takes longer with each key.
func TestMappedModel(t *testing.T) {
	t.Parallel()
	for _, fromFormat1 := range []bool{false, true} {
		t.Run(fmt.Sprint("from format 1: ", fromFormat1), func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			kind := redisx.Mapped[int64](map[bool]int{true: 70_000, false: 1000}[e.Real])
			newModel(t, e, kind, fromFormat1, nil, func(r *rand.Rand) int64 { return int64(r.Uint64()) }).checkAll(t)
		})
	}
}

// newModel writes a random history: by loads, by concurrent marks, and with some of it taken back.
// With fromFormat1, the first event's first load is stored in format 1, so that bitmaps and sets mix.
func newModel(t *testing.T, e *suite.Env, kind redisx.IDs[int64], fromFormat1 bool, ids []int64, draw func(*rand.Rand) int64) *model {
	t.Helper()
	p := open(t, e, kind, signin.Config{})
	m := &model{Rand: rand.New(rand.NewPCG(1, 2)), p: p, days: span("2024-12-20", "2025-03-05"), active: map[string]map[record]bool{}, premium: map[int64]bool{}}
	if fromFormat1 {
		m.Rand = rand.New(rand.NewPCG(3, 4))
	}
	m.today = m.days.Last - 9
	e.SetNow(noon(m.today))
	for range 50 {
		ids = append(ids, draw(m.Rand))
	}
	m.ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	for _, name := range []string{"login", "buy"} {
		var records []record
		for _, id := range m.ids {
			share := m.Float64() * m.Float64() * 1.5
			for d := m.span().First; d <= m.days.Last; d++ {
				if m.Float64() < share && d%23 != 0 {
					records = append(records, record{ID: id, Day: d})
				}
			}
		}
		m.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		suite.Must(p.Event(name).Load(t.Context(), suite.Seq(records[200:600])))(t)
		if fromFormat1 && name == "login" {
			toFormat1(t, e)
			p = open(t, e, kind, signin.Config{})
			m.p = p
		}
		event := p.Event(name)
		together(t, 200, func(ctx context.Context, i int) error { return event.Mark(ctx, records[i].ID, records[i].Day) })
		suite.Must(event.Load(t.Context(), suite.Seq(records[500:])))(t)
		m.active[name] = map[record]bool{}
		for i, r := range records {
			if m.active[name][r] = i%20 != 0; i%20 == 0 {
				suite.OK(t, event.Unmark(t.Context(), r.ID, r.Day))
			}
		}
	}
	premium := p.Segment("premium")
	suite.Must(premium.Load(t.Context(), suite.Seq(m.ids[:20])))(t)
	for i, id := range m.ids {
		if m.premium[id] = i < 20; i%3 == 0 {
			suite.OK(t, premium.Add(t.Context(), id))
			m.premium[id] = true
		} else if i%4 == 0 {
			suite.OK(t, premium.Remove(t.Context(), id))
			m.premium[id] = false
		}
	}
	return m
}

func (m *model) span() period.Span {
	first := m.days.First - 5 + period.Day(m.IntN(m.days.Len()+10))
	return period.Span{First: first, Last: first + period.Day(m.IntN([]int{3, 12, 100}[m.IntN(3)]))}
}

func (m *model) activeDays(event string, id int64, s period.Span) (days []period.Day) {
	for d := range s.Intersect(period.Span{First: m.days.First - 5, Last: m.days.Last}).Days() {
		if m.active[event][record{ID: id, Day: d}] {
			days = append(days, d)
		}
	}
	return days
}

func (m *model) any(event string, s period.Span) rule {
	return func(id int64) bool { return len(m.activeDays(event, id, s)) > 0 }
}

func (m *model) first(event string, s period.Span) rule {
	return func(id int64) bool {
		return m.any(event, s)(id) && !m.any(event, period.Span{First: m.days.First - 5, Last: s.First - 1})(id)
	}
}

func (m *model) members(in rule) (ids []int64) {
	for _, id := range m.ids {
		if in(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (m *model) count(in rule) int64 { return int64(len(m.members(in))) }

// set draws an expression.
func (m *model) set(depth int) (signin.Set, rule) {
	if depth > 0 && m.IntN(3) > 0 {
		a, inA := m.set(depth - 1)
		b, inB := m.set(depth - 1)
		c, inC := m.set(0)
		switch m.IntN(4) {
		case 0:
			return signin.And(a, b), func(id int64) bool { return inA(id) && inB(id) }
		case 1:
			return signin.Or(a, b, signin.Set{}), func(id int64) bool { return inA(id) || inB(id) }
		case 2:
			return signin.Xor(a, b, c), func(id int64) bool { return inA(id) != inB(id) != inC(id) }
		default:
			return signin.Minus(a, b, c), func(id int64) bool { return inA(id) && !inB(id) && !inC(id) }
		}
	}
	name, s, k := []string{"login", "buy"}[m.IntN(2)], m.span(), 1+m.IntN(1+m.IntN(12))
	switch event := m.p.Event(name); m.IntN(6) {
	case 0:
		return event.Any(s), m.any(name, s)
	case 1:
		return event.Every(s), func(id int64) bool { return len(m.activeDays(name, id, s)) == s.Len() }
	case 2:
		return event.First(s), m.first(name, s)
	case 3:
		return event.AtLeast(k, s), func(id int64) bool { return len(m.activeDays(name, id, s)) >= k }
	case 4:
		return event.InARow(k, s), func(id int64) bool {
			days := m.activeDays(name, id, s)
			for i := k - 1; i < len(days); i++ {
				if int(days[i]-days[i-k+1]) == k-1 {
					return true
				}
			}
			return false
		}
	default:
		return m.p.Segment("premium").All(), func(id int64) bool { return m.premium[id] }
	}
}

func (m *model) checkAll(t *testing.T) {
	t.Helper()
	for range 25 {
		m.checkSet(t)
	}
	for i := range 9 {
		signin.SetLinkRate(m.p, []int64{0, slowLink}[i%2])
		m.checkFunnel(t)
		m.checkCountBy(t)
		m.checkSeries(t, grains[i%3])
		m.checkRetention(t, grains[i%3], signin.RetentionMode(i/3))
	}
}

func (m *model) checkSet(t *testing.T) {
	t.Helper()
	set, in := m.set(2)
	want := m.members(in)
	suite.Equal(t, count(t, m.p, set), len(want))
	all := suite.Collect(t, m.p.Members(t.Context(), set))
	suite.Equal(t, slices.Sorted(slices.Values(all)), want)
	var paged []int64
	for cursor, limit := signin.Cursor(""), 5+m.IntN(30); ; {
		page, next, err := m.p.Page(t.Context(), set, cursor, limit)
		suite.OK(t, err)
		if paged, cursor = append(paged, page...), next; next == "" {
			break
		}
		suite.Equal(t, len(page), limit)
	}
	suite.Equal(t, paged, all)
	for _, id := range []int64{m.ids[m.IntN(len(m.ids))], m.ids[m.IntN(len(m.ids))], 299_999} {
		suite.Equal(t, suite.Must(m.p.Has(t.Context(), set, id))(t), in(id))
		s := m.span()
		suite.Equal(t, suite.Must(m.p.Event("buy").Days(t.Context(), id, s))(t), m.activeDays("buy", id, s))
	}
}

func (m *model) checkSeries(t *testing.T, grain period.Grain) {
	t.Helper()
	ctx, login, s, window := t.Context(), m.p.Event("login"), m.span(), 1+m.IntN(35)
	var (
		series, rolling []signin.Point
		rows            []signin.LifecycleRow
		userDays        int64
	)
	for _, p := range s.Periods(grain) {
		now, last, first := m.any("login", p), m.any("login", grain.Add(p.First, -1)), m.first("login", p)
		series = append(series, signin.Point{Period: p, Users: m.count(now), Partial: p.Last >= m.today})
		rows = append(rows, signin.LifecycleRow{
			Period: p, Active: m.count(now), New: m.count(first), Partial: p.Last >= m.today,
			Returning:   m.count(func(id int64) bool { return now(id) && last(id) }),
			Resurrected: m.count(func(id int64) bool { return now(id) && !last(id) && !first(id) }),
			Dormant:     m.count(func(id int64) bool { return !now(id) && last(id) }),
		})
	}
	for d := range s.Days() {
		p := period.Span{First: d - period.Day(window-1), Last: d}
		rolling = append(rolling, signin.Point{Period: p, Users: m.count(m.any("login", p)), Partial: d >= m.today})
		if d <= m.today {
			userDays += m.count(m.any("login", d.Span()))
		}
	}
	frequency := make([]int64, s.Len()+1)
	for _, id := range m.members(m.any("login", s)) {
		frequency[len(m.activeDays("login", id, s))]++
	}
	suite.Equal(t, suite.Must(login.Series(ctx, s, grain))(t), series)
	suite.Equal(t, suite.Must(login.Lifecycle(ctx, s, grain))(t), rows)
	suite.Equal(t, suite.Must(login.Rolling(ctx, s, window))(t), rolling)
	suite.Equal(t, suite.Must(login.Frequency(ctx, s))(t), frequency)
	soFar := period.Span{First: s.First, Last: min(s.Last, m.today)}
	suite.Equal(t, suite.Must(login.Stickiness(ctx, s))(t), float64(userDays)/float64(max(1, soFar.Len()))/float64(max(1, m.count(m.any("login", soFar)))))
}

func (m *model) checkRetention(t *testing.T, grain period.Grain, mode signin.RetentionMode) {
	t.Helper()
	q := signin.RetentionQuery{Cohorts: m.span(), Grain: grain, Periods: 1 + m.IntN(6), Mode: mode, Everyone: m.IntN(2) == 0, Today: m.days.Last - 9}
	back, within := "login", rule(func(int64) bool { return true })
	if m.IntN(2) == 0 {
		back, q.Return = "buy", "buy"
	}
	if m.IntN(2) == 0 {
		q.Within, within = m.set(1)
	}
	login := m.p.Event("login")
	suite.Equal(t, suite.Must(login.Retention(t.Context(), q))(t), m.retention(q, back, within))
	groups, rules := m.groups()
	want := map[string]signin.RetentionTable{}
	for name, in := range rules {
		want[name] = m.retention(q, back, func(id int64) bool { return within(id) && in(id) })
	}
	suite.Equal(t, suite.Must(login.RetentionBy(t.Context(), q, groups))(t), want)
}

// groups draws up to three sets, and the empty one.
func (m *model) groups() (map[string]signin.Set, map[string]rule) {
	groups, rules := map[string]signin.Set{"": {}}, map[string]rule{"": func(int64) bool { return false }}
	for _, name := range []string{"a", "b", "c"}[:m.IntN(4)] {
		groups[name], rules[name] = m.set(1)
	}
	return groups, rules
}

func (m *model) checkCountBy(t *testing.T) {
	t.Helper()
	set, inSet := m.set(1)
	groups, rules := m.groups()
	want := map[string]int64{}
	for name, in := range rules {
		want[name] = m.count(func(id int64) bool { return inSet(id) && in(id) })
	}
	suite.Equal(t, suite.Must(m.p.CountBy(t.Context(), set, groups))(t), want)
}

func (m *model) checkFunnel(t *testing.T) {
	t.Helper()
	q, within := signin.FunnelQuery{Entered: m.span(), WindowDays: m.IntN(9)}, rule(func(int64) bool { return true })
	for range 1 + m.IntN(5) {
		q.Steps = append(q.Steps, []string{"login", "buy"}[m.IntN(2)])
	}
	if m.IntN(2) == 0 {
		q.Within, within = m.set(1)
	}
	want := make([]int64, len(q.Steps))
	for _, id := range m.members(within) {
		furthest := 0
		for _, entry := range m.activeDays(q.Steps[0], id, q.Entered) {
			steps := 1
			for d := entry; d <= entry+period.Day(q.WindowDays); d++ {
				for steps < len(q.Steps) && m.active[q.Steps[steps]][record{ID: id, Day: d}] {
					steps++
				}
			}
			furthest = max(furthest, steps)
		}
		for step := range furthest {
			want[step]++
		}
	}
	suite.Equal(t, suite.Must(m.p.Funnel(t.Context(), q))(t), want)
}

func (m *model) retention(q signin.RetentionQuery, back string, within rule) (want signin.RetentionTable) {
	grain, mode := q.Grain, q.Mode
	sums := map[int][2]int64{}
	for _, p := range q.Cohorts.Periods(grain) {
		started := map[bool]rule{true: m.any("login", p), false: m.first("login", p)}[q.Everyone]
		in := func(id int64) bool { return started(id) && within(id) }
		cohort := signin.Cohort{Period: p, Size: m.count(in)}
		for n := 1; n <= q.Periods; n++ {
			cell := signin.Cell{Period: grain.Add(p.First, n), Partial: grain.Add(p.First, n).Last >= q.Today}
			cell.Users = m.count(func(id int64) bool {
				ok := in(id)
				if mode == signin.InOrAfter {
					return ok && m.any(back, period.Span{First: cell.Period.First, Last: redisx.MaxDay})(id)
				}
				for i := 1; i < n && mode == signin.InEvery; i++ {
					ok = ok && m.any(back, grain.Add(p.First, i))(id)
				}
				return ok && m.any(back, cell.Period)(id)
			})
			if cohort.Retained = append(cohort.Retained, cell); !cell.Partial && cohort.Size > 0 {
				sums[n] = [2]int64{sums[n][0] + cell.Users, sums[n][1] + cohort.Size}
			}
		}
		want.Cohorts = append(want.Cohorts, cohort)
	}
	for _, n := range slices.Sorted(maps.Keys(sums)) {
		want.Average = append(want.Average, float64(sums[n][0])/float64(sums[n][1]))
	}
	return want
}

// TestWideShards has shards of the largest size, which are fetched in several
// ranges, and bitmaps of many lengths in one BITOP.
func TestWideShards(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	p, r, days := open(t, e, redisx.Dense[int64](0, 100_000_000), signin.Config{}), rand.New(rand.NewPCG(3, 4)), span("2025-01-02", "2025-01-21")
	var records []record
	seen := map[int64]bool{}
	for d := range days.Days() {
		for range 30 {
			id := r.Int64N(4_194_176 >> (d % 10))
			records, seen[id] = append(records, record{ID: id, Day: d}, record{ID: 100_000_000, Day: days.First}), true
		}
	}
	login := p.Event("login")
	suite.Must(login.Load(t.Context(), suite.Seq(records)))(t)
	want := append(slices.Sorted(maps.Keys(seen)), 100_000_000)
	for i, set := range []signin.Set{login.Any(days), login.AtLeast(1, days), login.Any(days.First.Month())} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			suite.Equal(t, count(t, p, set), len(want))
			suite.Equal(t, suite.Collect(t, p.Members(t.Context(), set)), want)
		})
	}
	for _, point := range suite.Must(login.Rolling(t.Context(), period.Span{First: days.First, Last: days.First + 4}, 3))(t) {
		active := map[int64]bool{}
		for _, r := range records {
			if point.Period.Contains(r.Day) {
				active[r.ID] = true
			}
		}
		suite.Equal(t, point.Users, int64(len(active)))
	}
}

package signin_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// stepper sends a pipeline's commands one at a time. It asks before each, and leaves out
// those for which it gets an error.
type stepper struct {
	redis.UniversalClient
	before *atomic.Pointer[hook]
}

type hook func(redis.Cmder) error

type steppedPipe struct {
	redis.Pipeliner
	from stepper
}

func (s stepper) Pipeline() redis.Pipeliner { return steppedPipe{s.UniversalClient.Pipeline(), s} }

func (p steppedPipe) Exec(ctx context.Context) (cmds []redis.Cmder, err error) {
	for _, cmd := range p.Cmds() {
		if refusal := (*p.from.before.Load())(cmd); refusal != nil {
			cmd.SetErr(refusal)
			continue
		}
		one := p.from.UniversalClient.Pipeline()
		_ = one.Process(ctx, cmd)
		_, _ = one.Exec(ctx) // The command has its error.
	}
	return p.Cmds(), nil
}

// stepped opens the population through a stepper, and returns what sets its hook.
func stepped(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) (users, func(hook)) {
	t.Helper()
	s := stepper{e.Redis, new(atomic.Pointer[hook])}
	set := func(h hook) { s.before.Store(&h) }
	set(func(redis.Cmder) error { return nil })
	c := suite.Must(redisx.New(s, redisx.Config{Prefix: e.Prefix, Now: e.Now}))(t)
	return suite.Must(signin.Open(t.Context(), c, "users", ids, signin.Config{}))(t), set
}

// TestRacedUnmark puts an Unmark before each command of a mark in turn.
func TestRacedUnmark(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		ctx, d := t.Context(), day("2025-03-12")
		e.SetNow(noon(d))
		other := open(t, e, ids, signin.Config{})
		p, before := stepped(t, e, ids)
		daily, id := p.Program("daily", rules), int64(0)
		for _, write := range []func() error{
			func() error { return daily.Event().Mark(ctx, id, d) },
			func() error { return errOf(daily.CheckIn(ctx, id, signin.Visit{})) },
			func() error { return errOf(daily.Load(ctx, suite.Seq([]record{{ID: id, Day: d}}))) },
		} {
			for step := range 8 {
				before(func(cmd redis.Cmder) error {
					if key, _ := cmd.Args()[len(cmd.Args())-1].(string); strings.HasSuffix(key, ":layout") { // It may come from another goroutine.
						return nil
					}
					if step--; step == -1 {
						return other.Event("daily").Unmark(ctx, id, d)
					}
					return nil
				})
				id++
				suite.OK(t, write())
				suite.Equal(t, members(t, other, other.Event("daily").Any(d.Month())), members(t, other, other.Event("daily").Any(d.Span())))
			}
		}
	})
}

// TestRacedCrowd unmarks every third user before each script that concurrent marks share.
func TestRacedCrowd(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	ctx, ids, d := t.Context(), redisx.Dense[int64](0, 200_000), day("2025-03-12")
	other := open(t, e, ids, signin.Config{})
	p, before := stepped(t, e, ids)
	login, idOf := p.Event("login"), func(i int) int64 { return int64(i%2*150_000 + i) }
	mark(t, login, d, idOf(58), idOf(59))
	before(func(cmd redis.Cmder) (err error) {
		if slices.ContainsFunc(cmd.Args(), func(arg any) bool { key, _ := arg.(string); return strings.HasSuffix(key, ":2025-03") }) {
			for i := 0; i < 60 && err == nil; i += 3 {
				err = other.Event("login").Unmark(ctx, idOf(i), d)
			}
		}
		return err
	})
	together(t, 60, func(ctx context.Context, i int) error { return login.Mark(ctx, idOf(i), d) })
	suite.Equal(t, members(t, other, other.Event("login").Any(d.Month())), members(t, other, other.Event("login").Any(d.Span())))
}

// TestRacedFirstMark gives a mapped id its offset between the two scripts that read its days.
func TestRacedFirstMark(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	ctx, ids, years := t.Context(), redisx.Mapped[int64](1000), span("2023-01-01", "2024-12-31")
	other := open(t, e, ids, signin.Config{}).Event("login")
	for _, month := range years.Periods(period.Monthly) {
		mark(t, other, month.First, 1)
	}
	p, before := stepped(t, e, ids)
	suite.Must(p.Event("login").Days(ctx, 1, years))(t) // The server now has the script.
	before(func(cmd redis.Cmder) error {
		if slices.ContainsFunc(cmd.Args(), func(arg any) bool { key, _ := arg.(string); return strings.HasSuffix(key, ":2024-12-31") }) {
			return other.Mark(ctx, 2, years.Last)
		}
		return nil
	})
	suite.Equal(t, suite.Must(p.Event("login").Days(ctx, 2, years))(t), []period.Day{years.Last})
}

// TestExtents empties an event from both ends, with its users in different shards.
func TestExtents(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, e *suite.Env, ids redisx.IDs[int64]) {
		login := open(t, e, ids, signin.Config{}).Event("login")
		records := []record{
			{ID: 150_000, Day: day("2024-10-31")}, {ID: 150_000, Day: day("2025-01-01")}, {ID: 1, Day: day("2025-01-09")},
			{ID: 2, Day: day("2025-02-14")}, {ID: 3, Day: day("2025-02-20")}, {ID: 160_000, Day: day("2025-02-28")}, {ID: 4, Day: day("2025-06-01")},
		}
		check := func(want period.Span, found bool) {
			extent, ok, err := login.Extent(t.Context())
			suite.Equal(t, []any{extent, ok, err}, []any{want, found, nil})
		}
		check(period.Span{}, false)
		suite.Must(login.Load(t.Context(), suite.Seq(records)))(t)
		for len(records) > 0 {
			gone, last := records[0], records[len(records)-1]
			check(period.Span{First: gone.Day, Last: last.Day}, true)
			if len(records)%2 == 0 {
				gone, records = last, records[:len(records)-1]
			} else {
				records = records[1:]
			}
			suite.OK(t, login.Unmark(t.Context(), gone.ID, gone.Day))
		}
		check(period.Span{}, false)
	})
}

// TestLostUploads has a load's bitmaps vanish before the script that merges them.
func TestLostUploads(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	p, before := stepped(t, e, redisx.Dense[int64](0, 999))
	ctx, login, d := t.Context(), p.Event("login"), day("2025-03-12")
	load := func(first int64, losses int) error {
		before(func(cmd redis.Cmder) error {
			for _, arg := range cmd.Args() {
				if key, _ := arg.(string); cmd.Name() != "set" && strings.Contains(key, ":%upload:") && losses > 0 {
					losses -= int(e.Admin.Del(ctx, key).Val())
				}
			}
			return nil
		})
		var records []record
		for id := first; id < first+100; id++ {
			records = append(records, record{ID: id, Day: d}, record{ID: id, Day: d + 1})
		}
		return errOf(login.Load(ctx, suite.Seq(records)))
	}
	suite.OK(t, load(0, 1))
	suite.OK(t, load(100, 3))
	stored := dump(t, e)
	suite.Fails(t, load(200, 1000), "evicting")
	suite.Equal(t, dump(t, e), stored)
	suite.Equal(t, expiring(t, e, 0, 0), nil)
	suite.Equal(t, count(t, p, signin.And(login.Every(period.Span{First: d, Last: d + 1}), login.Any(d.Month()))), 200)
}

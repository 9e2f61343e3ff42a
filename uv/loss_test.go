package uv_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv"
)

func deleteKeys(t *testing.T, e *suite.Env, part string) {
	t.Helper()
	keys := keysWith(t, e, part)
	suite.Equal(t, len(keys) > 0, true)
	for _, key := range keys {
		suite.OK(t, e.Admin.Del(t.Context(), key).Err())
	}
}

func readOnly(t *testing.T, e *suite.Env) *uv.Counter {
	t.Helper()
	client := suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, Now: e.Now, ReadOnly: true}))(t)
	return suite.Must(uv.Open(t.Context(), client, "site", uv.Config{}))(t)
}

func TestAShardThatCameBackEmptyIsAnError(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	ctx := t.Context()
	c, _ := spied(t, e, uv.Config{Shards: 2, Hours: true, Online: time.Minute})
	const kept, lost = "/1", "/0" // These are in the first and the second shard.
	visits := []uv.Visit{visit(jan1, kept, "a"), visit(jan1, lost, "b"), visit(jan15, lost, "c")}
	hit(t, c, visits...)
	expect(t, c, figures{2, 2}, jan1.Span()) // It is now cached.
	deleteKeys(t, e, "{uv:site:1.")
	for range 2 {
		for _, c := range []*uv.Counter{c, open(t, e, uv.Config{})} {
			for _, err := range []error{
				second(c.Count(ctx, jan1.Span())), second(c.Count(ctx, year)), second(c.Count(ctx, jan1.Span(), lost)),
				second(c.CountEach(ctx, jan1.Span(), []string{kept, lost})), second(c.Series(ctx, jan1.Week(), period.Daily)),
				second(c.Hours(ctx, jan1.Span())), second(c.Top(ctx, jan1.Span(), 1)), second(c.Other(ctx, jan1.Span())),
				second(c.Online(ctx)), second(c.Span(ctx)), c.DropSpan(ctx, year),
			} {
				suite.Is(t, err, redisx.ErrLayout, "lost data")
			}
			expect(t, c, figures{1, 1}, jan1.Span(), kept)
		}
		hit(t, c, visits[1]) // Writers that go on do not hide the loss.
	}
	suite.OK(t, c.Drop(ctx))
	suite.Equal(t, len(e.Keys(t)), 0)
}

func TestALostCalendarIsRebuilt(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c, spy := spied(t, e, uv.Config{Shards: 1})
	hit(t, c, visit(jan1, "/", "a"), visit(redisx.MaxDay, "/", "b"))
	deleteKeys(t, e, ":days")
	hit(t, c, visit(jan15, "/", "c")) // This makes a calendar that has one day.
	calendar := keysWith(t, e, ":days")[0]
	before := e.Admin.Get(t.Context(), calendar).Val()
	expect(t, readOnly(t, e), figures{2, 2}, year)
	suite.Equal(t, e.Admin.Get(t.Context(), calendar).Val(), before)

	expect(t, c, figures{2, 2}, year, "/")
	spy.Trips()
	suite.Equal(t, suite.Must(c.Span(t.Context()))(t), period.Span{First: jan1, Last: redisx.MaxDay})
	suite.Equal(t, len(spy.Trips()), 1)
}

// refusal is a hook that fails the commands that it picks, with its text as Redis's error.
type refusal struct {
	text  string
	picks func(redis.Cmder) bool
}

func (r *refusal) Error() string                                      { return r.text }
func (*refusal) RedisError()                                          {}
func (*refusal) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*refusal) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (r *refusal) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		rest := slices.DeleteFunc(slices.Clone(cmds), func(cmd redis.Cmder) bool {
			picked := r.picks(cmd)
			if picked {
				cmd.SetErr(r)
			}
			return picked
		})
		if len(rest) == 0 {
			return r
		}
		return next(ctx, rest)
	}
}

// refusing returns a client on which r is hooked.
func refusing(t *testing.T, e *suite.Env, r *refusal) *redisx.Client {
	t.Helper()
	plain, ok := e.Redis.(*redis.Client)
	if !ok {
		t.Skip("only a plain client can be copied with hooks of its own")
	}
	plain = plain.WithTimeout(time.Minute)
	plain.AddHook(r)
	return suite.Must(redisx.New(plain, redisx.Config{Prefix: e.Prefix, Now: e.Now}))(t)
}

func withoutBitfield(t *testing.T, e *suite.Env) *uv.Counter {
	t.Helper()
	client := refusing(t, e, &refusal{text: "ERR unknown command 'bitfield_ro'", picks: func(cmd redis.Cmder) bool { return cmd.Name() == "bitfield_ro" }})
	return suite.Must(uv.Open(t.Context(), client, "site", uv.Config{}))(t)
}

func TestTheLayoutSaysHowSketchesAreStored(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	hit(t, withoutBitfield(t, e), visit(jan1, "/", "a"))
	hit(t, open(t, e, uv.Config{}), visit(jan1, "/", "b"))
	expect(t, withoutBitfield(t, e), figures{2, 2}, jan1.Span(), "/")
	layout, sketch := keysWith(t, e, ":layout")[0], e.Admin.Get(ctx, keysWith(t, e, ":=/")[0]).Val()
	suite.Equal(t, e.Admin.HGet(ctx, layout, "sketches").Val() == "hyperloglog", e.Real)
	suite.Equal(t, strings.HasPrefix(sketch, "HYLL"), e.Real)
	suite.OK(t, e.Admin.HSet(ctx, layout, "sketches", "other").Err())
	suite.Is(t, second(uv.Open(ctx, e.Client, "site", uv.Config{})), redisx.ErrLayout, "sketches")
}

func TestReportsDoWithoutCachesOnAReplica(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	load(t, open(t, e, uv.Config{Shards: 1}), "log", daily(period.Span{First: jan1, Last: jan1 + 4}, "/"))
	refused := 0
	client := refusing(t, e, &refusal{text: "READONLY You can't write against a read only replica.", picks: func(cmd redis.Cmder) bool {
		writes := cmd.Name() == "set" || strings.Contains(fmt.Sprint(cmd.Args()), ":2025-01 ") && strings.HasPrefix(cmd.Name(), "eval")
		if writes {
			refused++
		}
		return writes
	}})
	c := suite.Must(uv.Open(t.Context(), client, "site", uv.Config{}))(t)
	expect(t, c, figures{5, 5}, jan1.Month())
	suite.Equal(t, ranking(t, c, jan1.Month(), 1), []string{"/ 5 5"})
	if refused < 1 || refused > 2 {
		t.Fatalf("%d writes were tried", refused)
	}
}

// TestGolden upgrades what the release really stored, which only a real server can hold.
// This takes from a counter what format 1 lacked, and gives it the rollups of that format.
func TestUpgradeFromFormat1(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15 + 20))
	ctx, old := t.Context(), open(t, e, uv.Config{Shards: 1, MaxPages: 10_000})
	load(t, old, "log", daily(period.Span{First: jan1, Last: jan1 + 4}, "/"))
	layout, calendar := keysWith(t, e, ":layout")[0], keysWith(t, e, ":days")[0]
	month, stamp := strings.TrimSuffix(calendar, "days")+"2025-01", "234567ABCDEFGHIJ"
	deleteKeys(t, e, "%marker")
	for _, command := range [][]any{
		{"hset", layout, "format", "1"}, {"hdel", layout, "sketches", "marked-0"},
		{"setbit", calendar, int(redisx.MaxDay + 1), 0}, {"setbit", calendar, int(jan1), 0}, {"expire", calendar, 3600},
		{"set", month, stamp}, {"set", month + ":pages", stamp + "\x20\x04=/"}, // Its first byte happens to be a space, as in format 2.
	} {
		suite.OK(t, e.Admin.Do(ctx, command...).Err())
	}
	stored := e.Keys(t)
	suite.Equal(t, ranking(t, readOnly(t, e), year, 9), []string{"/ 5 5"})
	suite.Equal(t, []any{e.Keys(t), e.Admin.HGet(ctx, layout, "format").Val()}, []any{stored, "1"})

	c := open(t, e, uv.Config{MaxPages: 10_000})
	suite.Is(t, old.Hit(ctx, visit(jan1, "/", "late")), redisx.ErrLayout)
	expectTTL(t, e, ":days", -1)
	hit(t, c, visit(jan1, "/", "late"))
	suite.Equal(t, ranking(t, c, year, 9), []string{"/ 6 6"})
	deleteKeys(t, e, "{uv:site:0.")
	suite.Is(t, second(c.Count(ctx, year)), redisx.ErrLayout, "lost data")
}

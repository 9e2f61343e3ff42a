package sets_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets"
)

const day = 24 * time.Hour

// expireIn checks that there are data keys and that each has about want left; zero is for ever.
func expireIn(t *testing.T, e *suite.Env, want time.Duration) {
	t.Helper()
	keys := dataKeys(t, e)
	if len(keys) == 0 {
		t.Fatal("no key is stored")
	}
	for _, key := range keys {
		if ttl := max(0, suite.Must(e.Admin.PTTL(t.Context(), e.Prefix+key).Result())(t)); ttl > want || ttl < want-time.Hour {
			t.Fatalf("%s has %v left, want %v", key, ttl, want)
		}
	}
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{By: sets.ByMonth, Reverse: true, KeepDays: 10})
	s := f.Set("s").On(today)
	suite.OK(t, s.Add(ctx, ids(0, 530)...))
	suite.Must(f.Load(ctx, suite.Seq([]sets.Record{{Set: "loaded", Member: "x"}})))(t)
	expireIn(t, e, 26*day+day/2)
	for _, key := range dataKeys(t, e) {
		suite.OK(t, e.Admin.Unlink(ctx, e.Prefix+key).Err())
	}
	e.SetNow(noon.Add(26 * day))
	suite.OK(t, s.Add(ctx, ids(0, 530)...))
	expireIn(t, e, day/2)

	e.SetNow(noon.Add(27 * day))
	suite.Is(t, s.Add(ctx, "late"), redisx.ErrExpired, "2025-01-31")
	_, err := s.Count(ctx)
	suite.Is(t, err, redisx.ErrExpired)
	suite.Is(t, firstError(t, f.SetsOf("1").Any(period.Span{First: today.Month().First, Last: f.Today()})), redisx.ErrExpired)
	holds(t, f.Set("s").Query)
}

func TestChangeKeepDays(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{By: sets.ByDay, Reverse: true})
	other := open(t, e.NewClient(t), sets.Config{})
	suite.OK(t, f.Set("s").On(today-3).Add(ctx, "old"))
	suite.OK(t, f.Set("a}:b:2020-01-01").Add(ctx, ids(0, 520)...))
	_, err := sets.Open(ctx, e.Client, "f", sets.Config{By: sets.ByDay, KeepDays: 2})
	suite.Is(t, err, redisx.ErrLayout, "keep-days")

	suite.OK(t, f.SetKeepDays(ctx, 2))
	suite.OK(t, other.Set("s").Add(ctx, "new"))
	expireIn(t, e, 2*day+day/2)
	suite.OK(t, f.SetKeepDays(ctx, 0))
	expireIn(t, e, 0)
	_, err = other.Set("s").On(today - 3).Count(ctx)
	suite.Is(t, err, redisx.ErrExpired)
	suite.Is(t, f.SetKeepDays(ctx, -1), redisx.ErrInvalid)
}

func TestExpiryDuringAWalk(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, s := t.Context(), open(t, e.Client, sets.Config{By: sets.ByDay, KeepDays: 1}).Set("s")
	suite.OK(t, s.Add(ctx, ids(0, 20_000)...))
	var last error
	for _, last = range s.Members(ctx) {
		e.SetNow(noon.Add(2 * day))
	}
	suite.Is(t, last, redisx.ErrExpired)
}

// TestExpiryDuringACall ends a period under calls of several round trips. Its keys then last
// a millisecond, which is too short for a set ever to get the parts that a large write needs.
func TestExpiryDuringACall(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	e.SetNow(noon)
	spy := e.Spy(t)
	f := open(t, spy.Client, sets.Config{By: sets.ByDay, KeepDays: 1})
	suite.Must(f.Load(ctx, func(yield func(sets.Record, error) bool) {
		for _, member := range ids(0, 100_000) {
			yield(sets.Record{Set: "s", Member: member, Day: today - 1}, nil)
		}
		e.SetNow(noon.Add(day))
	}))(t)
	suite.Equal(t, dataKeys(t, e), nil)

	spy.After(func(cmds []redis.Cmder) error {
		if !isLayoutRead(cmds) {
			e.SetNow(noon.Add(2 * day))
		}
		return nil
	})
	s := f.Set("s").On(today)
	suite.Is(t, s.Add(ctx, ids(0, 600)...), redisx.ErrExpired)
	e.SetNow(noon)
	_, err := s.HasEach(ctx, ids(0, 600))
	suite.Is(t, err, redisx.ErrExpired)
}

// TestKeepDaysChangeDuringAnAdd has a write go on splitting parts after SetKeepDays has been through them.
func TestKeepDaysChangeDuringAnAdd(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, spy, admin := t.Context(), e.Spy(t), open(t, e.Client, sets.Config{By: sets.ByDay, KeepDays: 1})
	s := open(t, spy.Client, sets.Config{}).Set("s")
	suite.OK(t, s.Add(ctx, ids(0, 2000)...))
	spy.After(func(cmds []redis.Cmder) error {
		if isLayoutRead(cmds) {
			return nil
		}
		spy.After(nil)
		return admin.SetKeepDays(ctx, 9)
	})
	suite.OK(t, s.Add(ctx, ids(2000, 6000)...))
	expireIn(t, e, 9*day+day/2)
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	f := open(t, spy.Client, sets.Config{Reverse: true})
	s := f.Set("s")
	for _, step := range []struct {
		write func() error
		want  []string
	}{
		{func() error { return s.Add(ctx, ids(0, 600)...) }, ids(0, 600)},
		{func() error { return s.Add(ctx, "600") }, ids(0, 601)},
		{func() error { return s.Remove(ctx, "600") }, ids(0, 600)},
		{func() error { return s.Remove(ctx, ids(550, 600)...) }, ids(0, 550)},
		{func() error { _, err := f.Load(ctx, suite.Seq([]sets.Record{{Set: "s", Member: "550"}})); return err }, ids(0, 551)},
	} {
		spy.LoseReply("eval", "srem")
		suite.OK(t, step.write())
		holds(t, s.Query, step.want...)
	}
	holds(t, f.SetsOf("550").Query, "s")
	holds(t, f.SetsOf("551").Query)
	spy.LoseReply("unlink")
	suite.OK(t, s.Drop(ctx))
	suite.Equal(t, dataKeys(t, e), nil)
}

func TestKilledLoad(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	f := open(t, spy.Client, sets.Config{Reverse: true})
	var records []sets.Record
	for _, member := range ids(0, 1100) {
		records = append(records, sets.Record{Set: "s", Member: member})
	}
	suite.OK(t, f.Set("s").Add(ctx, "0"))
	failNth(spy, 2)
	_, err := f.Load(ctx, suite.Seq(records))
	suite.Fails(t, err, "closed")
	spy.After(nil)
	if n := len(dataKeys(t, e)); n < 100 || n > 1100 {
		t.Fatalf("the load was not stopped half way: %d keys", n)
	}
	suite.Equal(t, suite.Must(f.Load(ctx, suite.Seq(records)))(t).Stored, 1100)
	holds(t, f.Set("s").Query, ids(0, 1100)...)
	var holders []sets.Expr
	for _, r := range records {
		holders = append(holders, f.SetsOf(r.Member))
	}
	suite.Equal(t, suite.Must(sets.CountEach(ctx, holders...))(t), slices.Repeat([]int64{1}, 1100))
}

func TestFlushIsNoticed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, reports, writes := t.Context(), open(t, e.Client, sets.Config{}), open(t, e.Client, sets.Config{})
	suite.OK(t, writes.Set("s").Add(ctx, "a"))
	e.Flush(t)
	_, err := sets.CountEach(ctx, reports.Set("s"))
	suite.Is(t, err, redisx.ErrLayout)
	e.SetNow(noon.Add(time.Minute))
	suite.Eventually(t, "a read that notices", func() bool { return errors.Is(firstError(t, writes.Set("s").Query), redisx.ErrLayout) })
	suite.Is(t, writes.Set("s").Add(ctx, "a"), redisx.ErrLayout)
	suite.Equal(t, e.Keys(t), nil)
}

// TestEvictedKeys shows what the docs promise: members are lost, none is invented, and Drop starts afresh.
func TestEvictedKeys(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, s := t.Context(), open(t, e.Client, sets.Config{}).Set("s")
	for _, part := range []string{":9", ""} {
		suite.OK(t, s.Add(ctx, ids(0, 2000)...))
		suite.Equal(t, e.Admin.Unlink(ctx, e.Prefix+":{sets:f:=s}:m:all"+part).Val(), 1)
		if left := suite.Collect(t, s.Members(ctx)); len(left) >= 2000 || (len(left) == 0) != (part == "") {
			t.Fatalf("%d members are left without %q", len(left), part)
		}
		suite.OK(t, s.Add(ctx, ids(0, 2000)...))
		suite.Equal(t, len(suite.Collect(t, s.Members(ctx))), 2000)
		suite.OK(t, s.Drop(ctx))
		suite.Equal(t, dataKeys(t, e), nil)
	}
}

func TestFullSet(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, s, all := t.Context(), open(t, e.Client, sets.Config{}).Set("s"), crowded(8194)
	suite.OK(t, s.Add(ctx, all[:8192]...))
	suite.Is(t, s.Add(ctx, all[8192]), redisx.ErrInvalid, "is full")
	suite.Is(t, s.Add(ctx, all[8192:]...), redisx.ErrInvalid, "is full")
	suite.OK(t, s.Add(ctx, "a"))
	holds(t, s.Query, append(all[:8192], "a")...)
}

// TestHalfWrittenPairSaysSo fails one direction of a write, and mends it by repeating the call.
func TestHalfWrittenPairSaysSo(t *testing.T) {
	t.Parallel()
	for _, members := range [][]string{{"x"}, append(ids(0, 1500), "x")} {
		t.Run(strconv.Itoa(len(members)), func(t *testing.T) {
			e := suite.New(t)
			if len(members) > 1 {
				e.NeedsReal(t, "miniredis takes seconds for so many keys")
			}
			ctx, f := t.Context(), open(t, e.Client, sets.Config{Reverse: true})
			for _, key := range []string{":{sets:f:=x}:r:all", ":{sets:f:=s}:m:all"} {
				suite.OK(t, e.Admin.Set(ctx, e.Prefix+key, "text", 0).Err())
				suite.Is(t, f.Set("s").Add(ctx, members...), redisx.ErrUnknownOutcome, key)
				suite.Is(t, f.Set("s").Remove(ctx, members...), redisx.ErrUnknownOutcome, key)
				suite.OK(t, e.Admin.Unlink(ctx, e.Prefix+key).Err())
				suite.OK(t, f.Set("s").Add(ctx, members...))
				holds(t, f.Set("s").Query, members...)
				holds(t, f.SetsOf("x").Query, "s")
				suite.OK(t, f.Set("s").Remove(ctx, members...))
				suite.Equal(t, dataKeys(t, e), nil)
			}
		})
	}
}

// A large Add writes some of the reverse index while the set grows, and is stopped before it has read those replies.
func TestStoppedLargeAddSaysSo(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx := &stoppable{Context: t.Context()}
	spy := e.Spy(t)
	f := open(t, spy.Client, sets.Config{Reverse: true})
	spy.After(func(cmds []redis.Cmder) error {
		if !isLayoutRead(cmds) {
			ctx.stopped.Store(true)
		}
		return nil
	})
	err := f.Set("s").Add(ctx, ids(0, 20_000)...)
	suite.Is(t, err, context.Canceled)
	suite.Is(t, err, redisx.ErrUnknownOutcome)
}

// stoppable is a context that ends between two round trips, and never interrupts one.
type stoppable struct {
	context.Context
	stopped atomic.Bool
}

func (s *stoppable) Err() error {
	if s.stopped.Load() {
		return context.Canceled
	}
	return nil
}

func TestConcurrentOpen(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var (
		wg   sync.WaitGroup
		wins [2]atomic.Int32
	)
	for i := range 10 {
		c := e.NewClient(t)
		wg.Go(func() {
			if _, err := sets.Open(t.Context(), c, "f", sets.Config{By: sets.ByDay + sets.By(i%2)}); err == nil {
				wins[i%2].Add(1)
			} else if !errors.Is(err, redisx.ErrLayout) || !strings.Contains(err.Error(), "by is") {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	suite.Equal(t, slices.Sorted(slices.Values([]int32{wins[0].Load(), wins[1].Load()})), []int32{0, 5})
	_, err := sets.Open(t.Context(), e.Client, "f", sets.Config{Reverse: true})
	suite.Is(t, err, redisx.ErrLayout, "reverse")
}

func TestWrongType(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f, key := t.Context(), open(t, e.Client, sets.Config{}), e.Prefix+":{sets:f:=s}:m:all"
	suite.OK(t, e.Admin.Set(ctx, key, "text", 0).Err())
	suite.Fails(t, f.Set("s").Add(ctx, "a"), key, "WRONGTYPE")
	suite.Fails(t, firstError(t, f.Set("s").Query), key, "WRONGTYPE")
	suite.Fails(t, firstError(t, sets.Or(f.Set("other"), f.Set("s"))), key, "WRONGTYPE")
	_, err := f.Set("s").Has(ctx, "a")
	suite.Fails(t, err, key, "WRONGTYPE")

	key = e.Prefix + ":{sets:f:=t}:m:all"
	suite.OK(t, e.Admin.HSet(ctx, key, "parts", 9, "added", "many").Err())
	suite.Is(t, firstError(t, f.Set("t").Query), redisx.ErrLayout, key)
}

func TestHostileNames(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{Reverse: true})
	names := []string{"a", "a:m:all", "a}:m:all:n", "{a}", "{}", "*", "%2A", "\x00\xff", "7", "07", "+7", "7.0", strings.Repeat("é", sets.MaxID/2)}
	for i, name := range names {
		suite.OK(t, f.Set(name).Add(ctx, names[i:]...))
	}
	for i, name := range names {
		holds(t, f.Set(name).Query, names[i:]...)
		holds(t, f.SetsOf(name).Query, names[:i+1]...)
	}
}

func TestDropSparesNeighbours(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, families := t.Context(), map[string]*sets.Family{}
	for _, name := range []string{"f", "f*", "f:", "f:=s", "ff"} {
		families[name] = suite.Must(sets.Open(ctx, e.Client, name, sets.Config{Reverse: true}))(t)
		suite.OK(t, families[name].Set("s").Add(ctx, "a"))
		suite.OK(t, families[name].Set("s*").Add(ctx, "a"))
	}
	for _, name := range []string{"f", "f*"} {
		suite.OK(t, families[name].Drop(ctx))
		delete(families, name)
	}
	suite.Equal(t, len(e.DataKeys(t)), 4*len(families))
	for _, f := range families {
		suite.OK(t, f.Set("s*").Drop(ctx))
		holds(t, f.Set("s").Query, "a")
		holds(t, f.SetsOf("a").Query, "s")
	}
}

func TestPinnedKeys(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{By: sets.ByMonth, Reverse: true})
	s, key := f.Set("s").On(today), ":{sets:f:=s}:m:2025-01-31"
	suite.OK(t, s.Add(ctx, "x"))
	suite.Equal(t, dataKeys(t, e), []string{key, ":{sets:f:=x}:r:2025-01-31"})
	suite.OK(t, s.Remove(ctx, "x"))

	suite.OK(t, e.Admin.HSet(ctx, e.Prefix+key, "parts", 100, "added", 7, "removed", 2).Err())
	suite.OK(t, s.Add(ctx, "a", "b"))
	// The SHA-1 of "a" starts with 1000011, and that of "b" with 111010.
	suite.Equal(t, e.Admin.SMembers(ctx, e.Prefix+key+":195").Val(), []string{"a"})
	suite.Equal(t, e.Admin.SMembers(ctx, e.Prefix+key+":122").Val(), []string{"b"})
	suite.OK(t, s.Remove(ctx, "a"))
	suite.Equal(t, e.Admin.HGetAll(ctx, e.Prefix+key).Val(), map[string]string{"parts": "100", "added": "9", "removed": "3"})
}

func TestGolden(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon)
	ctx, all := t.Context(), ids(0, 1100)
	e.Golden(t, "sets", func() {
		for part := range slices.Chunk(all, 100) {
			suite.OK(t, open(t, e.Client, sets.Config{}).Set("large").Add(ctx, part...))
		}
		orders := suite.Must(sets.Open(ctx, e.Client, "orders", sets.Config{By: sets.ByWeek, Reverse: true, KeepDays: 30}))(t)
		suite.OK(t, orders.Set("ritz").Add(ctx, "ann", "bob"))
		suite.OK(t, orders.Set("savoy").On(today-7).Add(ctx, "ann"))
	}, func() {
		large := open(t, e.Client, sets.Config{}).Set("large")
		holds(t, large.Query, all...)
		suite.Equal(t, suite.Must(large.HasEach(ctx, all))(t), slices.Repeat([]bool{true}, len(all)))
		orders := suite.Must(sets.Open(ctx, e.Client, "orders", sets.Config{}))(t)
		holds(t, orders.Set("ritz").Query, "ann", "bob")
		holds(t, orders.SetsOf("ann").Any(period.Span{First: today.Week().First - 7, Last: today}), "ritz", "savoy")
	})
}

func TestAFastClockDeletesNothing(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{By: sets.ByDay, KeepDays: 2})
	s := f.Set("s").On(f.Today())
	suite.OK(t, s.Add(ctx, "a"))
	fast := suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, Now: func() time.Time { return time.Now().Add(30 * day) }}))(t)
	suite.OK(t, open(t, fast, sets.Config{}).SetKeepDays(ctx, 3))
	holds(t, s.Query, "a")
}

// TestALostNodeIsNoticed deletes what one node of several would hold: a set and some markers.
func TestALostNodeIsNoticed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e.Spy(t).Client, sets.Config{}) // A wrapped client counts as a Cluster.
	suite.OK(t, f.Set("lost").Add(ctx, "a"))
	suite.OK(t, f.Set("large").Add(ctx, ids(0, 600)...))
	suite.Equal(t, suite.Must(sets.CountEach(ctx, f.Set("lost")))(t), []int64{1})
	for _, key := range e.Keys(t) {
		if strings.Contains(key, "=lost") || strings.Contains(key, ":f:7.") {
			suite.OK(t, e.Admin.Unlink(ctx, key).Err())
		}
	}
	if err := f.Set("other").Add(ctx, "a"); err != nil { // A writer may go on for a second, and must not hide the loss.
		suite.Is(t, err, redisx.ErrLayout, "lost data")
	}
	_, err := sets.CountEach(ctx, f.Set("lost"))
	suite.Is(t, err, redisx.ErrLayout, "lost data")
	suite.Is(t, firstError(t, sets.Or(f.Set("lost"), f.Set("large"))), redisx.ErrLayout, "lost data")
	suite.Eventually(t, "the notice by a call on one set", func() bool {
		_, err := f.Set("lost").Has(ctx, "a")
		return errors.Is(err, redisx.ErrLayout)
	})
}

func TestQueriesWriteNothing(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, writer := t.Context(), open(t, e.Client, sets.Config{})
	suite.OK(t, writer.Set("large").Add(ctx, ids(0, 2000)...))
	suite.OK(t, writer.Set("small").Add(ctx, "1", "x"))
	before := e.Keys(t)
	f := open(t, suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, ReadOnly: true}))(t), sets.Config{})
	holds(t, sets.Xor(f.Set("large"), f.Set("small")), append(ids(2, 2000), "0", "x")...)
	holds(t, sets.And(f.Set("large"), f.Set("small")), "1")
	suite.Equal(t, len(pageThrough(t, f.Set("large"), 700)), 2000)
	suite.Is(t, f.Set("small").Add(ctx, "y"), redisx.ErrInvalid, "ReadOnly")
	suite.Equal(t, e.Keys(t), before)
}

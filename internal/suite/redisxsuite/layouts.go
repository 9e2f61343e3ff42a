package redisxsuite

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

func layoutComparesAndAdopts(t *testing.T, e *suite.Env) {
	ctx, s := t.Context(), space(t, e.Client, "s")
	reader := suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, MustExist: true}))(t)
	_, err := space(t, reader, "s").Open(ctx)
	suite.Is(t, err, redisx.ErrNotFound)
	suite.Equal(t, e.Keys(t), nil)

	suite.Must(s.Open(ctx, redisx.IntField("size", 8, 4), redisx.IntField("depth", 0, 3)))(t)
	l := suite.Must(space(t, reader, "s").Open(ctx, redisx.IntField("size", 0, 4), redisx.IntField("depth", 3, 9)))(t)
	suite.Equal(t, suite.Must(l.Int("size", 1, 8))(t), 8)
	_, err = l.Int("size", 1, 7)
	suite.Is(t, err, redisx.ErrLayout, "size")
	_, err = s.Open(ctx, redisx.IntField("size", 5, 4))
	suite.Is(t, err, redisx.ErrLayout, "size is 8 in Redis but 5 here")

	suite.OK(t, e.Admin.HSet(ctx, s.Root().Key("layout"), "format", 2).Err())
	_, err = s.Open(ctx)
	suite.Is(t, err, redisx.ErrLayout, "format")
}

func concurrentOpens(t *testing.T, e *suite.Env) {
	var (
		wg   sync.WaitGroup
		wins [2]atomic.Int32
	)
	for i := range 20 {
		s := space(t, e.NewClient(t), "s")
		wg.Go(func() {
			_, err := s.Open(t.Context(), redisx.IntField("a", 1+i%2, 0), redisx.IntField("b", 1+i%2, 0))
			if err == nil {
				wins[i%2].Add(1)
			} else if !errors.Is(err, redisx.ErrLayout) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	suite.Equal(t, slices.Sorted(slices.Values([]int32{wins[0].Load(), wins[1].Load()})), []int32{0, 10})
}

func lostLayoutIsNoticed(t *testing.T, e *suite.Env) {
	ctx, s := t.Context(), space(t, e.Client, "s")
	reports, writes := suite.Must(s.Open(ctx))(t), suite.Must(s.Open(ctx))(t)
	suite.OK(t, reports.Check(ctx))
	e.Flush(t)
	suite.Is(t, reports.Check(ctx), redisx.ErrLayout)
	suite.Is(t, reports.Set(ctx, redisx.Field{Name: "a", Want: "b"}), redisx.ErrLayout)
	suite.Equal(t, e.Keys(t), nil)

	suite.Must(s.Open(ctx))(t) // Another process makes it again, with the same settings.
	e.SetNow(time.Now().Add(time.Hour))
	suite.Eventually(t, "a recheck", func() bool { return errors.Is(writes.Recheck(ctx), redisx.ErrLayout) })
}

func lateReadUndoesNothing(t *testing.T, e *suite.Env) {
	ctx := t.Context()
	l := suite.Must(space(t, e.Client, "s").Open(ctx, redisx.IntField("size", 1, 0)))(t)
	read := func() func() error {
		var b redisx.Batch
		verdict := l.CheckWith(&b)
		suite.OK(t, e.Client.Do(ctx, &b))
		return verdict
	}
	late := read()
	suite.OK(t, l.Set(ctx, redisx.IntField("size", 2, 0)))
	suite.OK(t, late())
	suite.Equal(t, l.Get("size"), "2")

	late = read()
	e.Flush(t)
	suite.Is(t, l.Check(ctx), redisx.ErrLayout)
	suite.Is(t, late(), redisx.ErrLayout)
	suite.Is(t, l.Recheck(ctx), redisx.ErrLayout)
}

// idleProcessCatchesUp has a second caller arrive while the first one's read is held up.
func idleProcessCatchesUp(t *testing.T, e *suite.Env) {
	ctx, spy := t.Context(), e.Spy(t)
	l := suite.Must(space(t, spy.Client, "s").Open(ctx))(t)
	release, held := hold(ctx, spy, space(t, e.Client, "s").Root().Key("h"))
	e.SetNow(time.Now().Add(time.Hour))
	gone, cancel := context.WithCancel(ctx)
	cancel()
	start := time.Now()
	suite.OK(t, l.Recheck(gone))
	suite.OK(t, l.Recheck(ctx))
	waited := time.Since(start) // A busy machine only adds to it.
	release()
	suite.OK(t, <-held)
	if waited < 100*time.Millisecond {
		t.Fatalf("the second caller acted after %v on settings that were an hour old", waited)
	}
}

func zones(t *testing.T, e *suite.Env) {
	july := time.Date(2025, time.July, 1, 0, 0, 0, 0, time.UTC)
	for i, zone := range []*time.Location{
		time.UTC, suite.Must(time.LoadLocation("America/Chicago"))(t), time.FixedZone("CET", 3600), time.FixedZone("", -19800),
	} {
		s := space(t, e.Client, strconv.Itoa(i))
		suite.Must(s.Open(t.Context(), suite.Must(redisx.ZoneField(zone))(t)))(t)
		adopted := suite.Must(suite.Must(s.Open(t.Context(), suite.Must(redisx.ZoneField(nil))(t)))(t).Zone())(t)
		suite.Equal(t, july.In(adopted).Format(time.RFC3339), july.In(zone).Format(time.RFC3339))
		suite.Must(s.Open(t.Context(), suite.Must(redisx.ZoneField(adopted))(t)))(t)
	}
	_, err := redisx.ZoneField(time.Local)
	suite.Is(t, err, redisx.ErrInvalid, "time.Local")
	_, err = redisx.ZoneField(time.FixedZone("milliseconds", 8*3600*1000))
	suite.Is(t, err, redisx.ErrInvalid, "28800000")
}

func keepPolicy(t *testing.T, e *suite.Env) {
	ctx, day := t.Context(), period.Date(2025, time.March, 10)
	open := func(days int) redisx.Keep {
		l := suite.Must(space(t, e.Client, "s").Open(ctx, suite.Must(redisx.ZoneField(nil))(t), suite.Must(redisx.KeepField(days))(t)))(t)
		return suite.Must(l.Keep())(t)
	}
	e.SetNow(day.Start(nil).Add(23 * time.Hour))
	keep := open(2)
	suite.Equal(t, keep.TTL(day), (49 * time.Hour).Milliseconds())
	suite.Equal(t, keep.TTL(day-2), time.Hour.Milliseconds())
	suite.OK(t, keep.Check(day-2))
	suite.Is(t, keep.Check(day-3), redisx.ErrExpired, "2025-03-07")

	suite.OK(t, keep.SetDays(ctx, 0))
	keep = open(0)
	suite.Equal(t, keep.TTL(day), 0)
	suite.OK(t, keep.Check(day-2))
	suite.Is(t, keep.Check(day-3), redisx.ErrExpired)
}

func dropSparesNeighbours(t *testing.T, e *suite.Env) {
	names := []string{"a", "a:b", "a:0", "a*", "*", "?", "[a]", "{a}", "a}", `a\`, "a%3Ab", "\x00\xff", "é", "ab"}
	const keysEach = 4
	for _, name := range names {
		s := space(t, e.Client, name)
		suite.Must(s.Open(t.Context()))(t)
		var b redisx.Batch
		for _, slot := range []redisx.Slot{s.Shard(0), s.Entry(""), s.Entry(name)} {
			b.Write("hset", slot.Key(name), "f", 1)
		}
		suite.OK(t, e.Client.Do(t.Context(), &b))
	}
	for i, name := range names {
		suite.Equal(t, len(e.Keys(t)), keysEach*(len(names)-i))
		suite.OK(t, space(t, e.Client, name).Drop(t.Context()))
	}
	suite.Equal(t, e.Keys(t), nil)
}

package store_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

func space(t *testing.T, c *conn.Client, name string) *store.Space {
	t.Helper()
	return suite.Must(store.NewSpace(c, "test", name))(t)
}

func fields(list ...store.Field) store.Spec { return store.Spec{Fields: list} }

func TestLayoutComparesAndAdopts(t *testing.T) {
	e := suite.New(t)
	ctx, s := t.Context(), space(t, e.Conn, "s")
	reader := suite.Must(conn.New(e.Redis, conn.Config{Prefix: e.Prefix, MustExist: true}))(t)
	_, err := space(t, reader, "s").Open(ctx, store.Spec{})
	suite.Is(t, err, redisx.ErrNotFound)
	suite.Equal(t, e.Keys(t), nil)

	suite.Must(s.Open(ctx, fields(store.IntField("size", 8, 4), store.IntField("depth", 0, 3))))(t)
	l := suite.Must(space(t, reader, "s").Open(ctx, fields(store.IntField("size", 0, 4), store.IntField("depth", 3, 9))))(t)
	suite.Equal(t, suite.Must(l.Int("size", 1, 8))(t), 8)
	_, err = l.Int("size", 1, 7)
	suite.Is(t, err, redisx.ErrLayout, "size")
	_, err = s.Open(ctx, fields(store.IntField("size", 5, 4)))
	suite.Is(t, err, redisx.ErrLayout, "size is 8 in Redis but 5 here")

	suite.OK(t, e.Admin.HSet(ctx, s.Root().Key("layout"), "format", 3).Err())
	_, err = s.Open(ctx, store.Spec{})
	suite.Is(t, err, redisx.ErrLayout, "format")
}

func TestConcurrentOpens(t *testing.T) {
	e := suite.New(t)
	var (
		wg   sync.WaitGroup
		wins [2]atomic.Int32
	)
	for i := range 20 {
		s := space(t, (*conn.Client)(e.NewClient(t)), "s")
		wg.Go(func() {
			_, err := s.Open(t.Context(), fields(store.IntField("a", 1+i%2, 0), store.IntField("b", 1+i%2, 0)))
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

func TestLostLayoutIsNoticed(t *testing.T) {
	e := suite.New(t)
	ctx, s := t.Context(), space(t, e.Conn, "s")
	reports, writes := suite.Must(s.Open(ctx, store.Spec{}))(t), suite.Must(s.Open(ctx, store.Spec{}))(t)
	suite.OK(t, reports.Check(ctx))
	e.Flush(t)
	suite.Is(t, reports.Check(ctx), redisx.ErrLayout)
	suite.Is(t, reports.Set(ctx, store.Field{Name: "a", Want: "b"}), redisx.ErrLayout)
	suite.Equal(t, e.Keys(t), nil)

	suite.Must(s.Open(ctx, store.Spec{}))(t) // Another process makes it again, with the same settings.
	e.SetNow(time.Now().Add(time.Hour))
	suite.Eventually(t, "a recheck", func() bool { return errors.Is(writes.Recheck(ctx), redisx.ErrLayout) })
}

func TestLateReadUndoesNothing(t *testing.T) {
	e := suite.New(t)
	ctx := t.Context()
	l := suite.Must(space(t, e.Conn, "s").Open(ctx, fields(store.IntField("size", 1, 0))))(t)
	read := func() func() error {
		var b conn.Batch
		verdict := l.CheckWith(&b)
		suite.OK(t, e.Conn.Do(ctx, &b))
		return verdict
	}
	late := read()
	suite.OK(t, l.Set(ctx, store.IntField("size", 2, 0)))
	suite.OK(t, late())
	suite.Equal(t, l.Get("size"), "2")

	late = read()
	e.Flush(t)
	suite.Is(t, l.Check(ctx), redisx.ErrLayout)
	suite.Is(t, late(), redisx.ErrLayout)
	suite.Is(t, l.Recheck(ctx), redisx.ErrLayout)
}

// An idle process must not act on its old copy of the layout, however long the new read takes.
func TestIdleProcessWaitsForTheLayout(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	idle := suite.Must(space(t, spy.Conn, "s").Open(ctx, fields(store.IntField("size", 1, 0))))(t)
	other := suite.Must(space(t, e.Conn, "s").Open(ctx, store.Spec{}))(t)
	suite.OK(t, other.Set(ctx, store.IntField("size", 2, 0)))
	e.SetNow(time.Now().Add(time.Hour))

	spy.After(func([]redis.Cmder) error { time.Sleep(300 * time.Millisecond); return nil })
	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	suite.Is(t, idle.Recheck(brief), context.DeadlineExceeded)
	suite.OK(t, idle.Recheck(ctx))
	suite.Equal(t, idle.Get("size"), "2")

	e.SetNow(time.Now().Add(2 * time.Hour))
	spy.After(func([]redis.Cmder) error { return io.EOF })
	suite.Is(t, idle.Recheck(ctx), io.EOF)
}

func TestZones(t *testing.T) {
	e := suite.New(t)
	july := time.Date(2025, time.July, 1, 0, 0, 0, 0, time.UTC)
	for i, zone := range []*time.Location{
		time.UTC, suite.Must(time.LoadLocation("America/Chicago"))(t), time.FixedZone("CET", 3600), time.FixedZone("", -19800),
	} {
		s := space(t, e.Conn, strconv.Itoa(i))
		suite.Must(s.Open(t.Context(), fields(suite.Must(store.ZoneField(zone))(t))))(t)
		adopted := suite.Must(suite.Must(s.Open(t.Context(), fields(suite.Must(store.ZoneField(nil))(t))))(t).Zone())(t)
		suite.Equal(t, july.In(adopted).Format(time.RFC3339), july.In(zone).Format(time.RFC3339))
		suite.Must(s.Open(t.Context(), fields(suite.Must(store.ZoneField(adopted))(t))))(t)
	}
	_, err := store.ZoneField(time.Local)
	suite.Is(t, err, redisx.ErrInvalid, "time.Local")
	_, err = store.ZoneField(time.FixedZone("milliseconds", 8*3600*1000))
	suite.Is(t, err, redisx.ErrInvalid, "28800000")
}

func TestKeepPolicy(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, day := t.Context(), period.Date(2025, time.March, 10)
	open := func(days int) store.Keep {
		l := suite.Must(space(t, e.Conn, "s").Open(ctx, fields(suite.Must(store.ZoneField(nil))(t), suite.Must(store.KeepField(days))(t))))(t)
		return suite.Must(l.Keep())(t)
	}
	e.SetNow(day.Start(nil).Add(23 * time.Hour))
	keep := open(2)
	suite.Equal(t, keep.TTL(day), (49 * time.Hour).Milliseconds())
	suite.Equal(t, keep.TTL(day-2), time.Hour.Milliseconds())
	suite.OK(t, keep.Check(day-2))
	suite.Is(t, keep.Check(day-3), redisx.ErrExpired, "2025-03-07")

	suite.OK(t, keep.SetDays(ctx, 0, func() error { return nil }))
	keep = open(0)
	suite.Equal(t, keep.TTL(day), 0)
	suite.OK(t, keep.Check(day-2))
	suite.Is(t, keep.Check(day-3), redisx.ErrExpired)
}

func TestDropSparesNeighbours(t *testing.T) {
	e := suite.New(t)
	names := []string{"a", "a:b", "a:0", "a*", "*", "?", "[a]", "{a}", "a}", `a\`, "a%3Ab", "\x00\xff", "é", "ab"}
	const keysEach = 4
	for _, name := range names {
		s := space(t, e.Conn, name)
		suite.Must(s.Open(t.Context(), store.Spec{}))(t)
		var b conn.Batch
		for _, slot := range []store.Slot{s.Shard(0), s.Entry(""), s.Entry(name)} {
			b.Write("hset", slot.Key(name), "f", 1)
		}
		suite.OK(t, e.Conn.Do(t.Context(), &b))
	}
	for i, name := range names {
		suite.Equal(t, len(e.Keys(t)), keysEach*(len(names)-i))
		suite.OK(t, space(t, e.Conn, name).Drop(t.Context()))
	}
	suite.Equal(t, e.Keys(t), nil)
}

func TestInterruptedDropSaysSo(t *testing.T) {
	e := suite.New(t)
	s := space(t, e.Conn, "s")
	suite.Must(s.Open(t.Context(), store.Spec{}))(t)
	ctx, cancel := context.WithCancel(t.Context())
	seen := 0
	for shard := range 2 {
		suite.OK(t, e.Admin.Set(ctx, s.Shard(shard).Key("data"), 1, 0).Err())
	}
	var mu sync.Mutex
	err := s.DropWhere(ctx, func(string) bool {
		mu.Lock()
		defer mu.Unlock()
		seen++
		if seen == 2 {
			cancel()
		}
		return true
	})
	suite.Is(t, err, context.Canceled)
	suite.Is(t, err, redisx.ErrUnknownOutcome)
}

func TestWrappedClientIsNotTakenForOneNode(t *testing.T) {
	e := suite.New(t)
	wrapped := struct{ redis.UniversalClient }{e.Redis}
	_, err := redisx.New(wrapped, redisx.Config{WaitReplicas: 1})
	suite.Is(t, err, redisx.ErrInvalid, "WaitReplicas")
	s := space(t, suite.Must(conn.New(wrapped, conn.Config{Prefix: e.Prefix}))(t), "s")
	suite.Must(s.Open(t.Context(), store.Spec{}))(t)
	suite.Is(t, s.Drop(t.Context()), redisx.ErrInvalid, "nodes")
}

// TestLocalZoneIsRefusedUnderAnyName runs itself again, since a process reads TZ once.
func TestLocalZoneIsRefusedUnderAnyName(t *testing.T) {
	_, err := store.ZoneField(time.Local)
	suite.Is(t, err, redisx.ErrInvalid, "time.Local")
	if os.Getenv("TZ") != "UTC" {
		again := exec.CommandContext(t.Context(), suite.Must(os.Executable())(t), "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "TZ=UTC")
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("with TZ=UTC: %v: %s", err, out)
		}
	}
}

func TestEmptyNameIsRefused(t *testing.T) {
	_, err := store.NewSpace(suite.New(t).Conn, "test", "")
	suite.Is(t, err, redisx.ErrInvalid, "name")
}

func TestFastClockShortensNoLife(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, today := t.Context(), period.DayOf(time.Now(), time.UTC)
	e.SetNow(time.Now().Add(100 * 24 * time.Hour))
	s := space(t, e.Conn, "s")
	keep := suite.Must(suite.Must(s.Open(ctx, fields(suite.Must(store.ZoneField(nil))(t), suite.Must(store.KeepField(30))(t))))(t).Keep())(t)
	key := s.Shard(0).Key("today")
	suite.OK(t, e.Admin.Set(ctx, key, 1, 0).Err())
	suite.OK(t, keep.Retime(ctx, 10, func(k string) (period.Day, bool) { return today, k == key }))
	if ttl := e.Admin.TTL(ctx, key).Val(); ttl < 9*24*time.Hour {
		t.Fatalf("a host that is 100 days ahead left today's key a TTL of %v", ttl)
	}
	e.SetNow(time.Now())
	suite.OK(t, keep.Check(today-5))
}

func TestMarkersNoticeALostShard(t *testing.T) {
	e := suite.New(t)
	ctx := t.Context()
	markers := suite.Must(space(t, e.Conn, "s").Open(ctx, store.Spec{}))(t).Markers(40)
	check := func(shard int) error {
		var b conn.Batch
		verdict := markers.CheckWith(&b, shard)
		suite.OK(t, e.Conn.Do(ctx, &b))
		return verdict()
	}
	suite.OK(t, markers.Make(ctx, 3))
	suite.OK(t, errors.Join(check(3), check(39)))
	suite.OK(t, e.Admin.Del(ctx, markers.Key(3)).Err())
	suite.OK(t, markers.MakeAll(ctx)) // Writers go on, and must not hide the loss.
	suite.Is(t, check(3), redisx.ErrLayout, markers.Key(3))
	suite.OK(t, errors.Join(check(4), check(39)))
}

// The node that held the layout comes back empty, and the application restarts.
func TestOpenRefusesWhatSurvivedItsLayout(t *testing.T) {
	e := suite.New(t)
	ctx, s := t.Context(), space(t, e.Spy(t).Conn, "s") // A Spy counts as a Cluster.
	suite.OK(t, suite.Must(s.Open(ctx, store.Spec{}))(t).Markers(3).MakeAll(ctx))
	suite.OK(t, e.Admin.Del(ctx, s.LayoutKey()).Err())
	for range 2 {
		_, err := s.Open(ctx, store.Spec{})
		suite.Is(t, err, redisx.ErrLayout, "has lost", "HDEL "+s.LayoutKey()+" survivor")
	}
	suite.OK(t, e.Admin.HDel(ctx, s.LayoutKey(), "survivor").Err())
	suite.Must(s.Open(ctx, store.Spec{}))(t)
	suite.OK(t, s.Drop(ctx))
	suite.Must(s.Open(ctx, store.Spec{}))(t)
}

func TestReadThatRanLateStillReportsALoss(t *testing.T) {
	e := suite.New(t)
	ctx := t.Context()
	l := suite.Must(space(t, e.Conn, "s").Open(ctx, store.Spec{}))(t)
	var delayed conn.Batch
	verdict := l.CheckWith(&delayed)
	suite.OK(t, l.Check(ctx))
	e.Flush(t)
	suite.OK(t, e.Conn.Do(ctx, &delayed))
	suite.Is(t, verdict(), redisx.ErrLayout)
}

// Keys that an interrupted SetDays did not reach still expire by the former setting.
func TestInterruptedRaiseKeepsTheShorterRange(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, day := t.Context(), period.Date(2025, time.March, 10)
	e.SetNow(day.Start(nil))
	l := suite.Must(space(t, e.Conn, "s").Open(ctx, fields(suite.Must(store.ZoneField(nil))(t), suite.Must(store.KeepField(2))(t))))(t)
	keep := suite.Must(l.Keep())(t)
	suite.Is(t, keep.SetDays(ctx, 30, func() error { return io.EOF }), io.EOF)
	e.SetNow((day + 5).Start(nil))
	suite.Is(t, keep.Check(day), redisx.ErrExpired)

	suite.OK(t, keep.SetDays(ctx, 30, func() error { return nil }))
	e.SetNow((day + 20).Start(nil))
	suite.Is(t, keep.Check(day), redisx.ErrExpired)
	suite.OK(t, keep.Check(day+3))
}

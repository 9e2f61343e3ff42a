package signin_test

import (
	"context"
	"flag"
	"iter"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata" // The cases name zones.

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

type (
	users  = *signin.Population[int64]
	record = signin.Record[int64]
)

// TestMain runs more tests at once than there are cores, because drops and upgrades spend a second waiting.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The command line is read later, and so still decides.
	m.Run()
}

func day(text string) period.Day {
	d, err := period.ParseDay(text)
	if err != nil {
		panic(err)
	}
	return d
}

func span(first, last string) period.Span { return period.Span{First: day(first), Last: day(last)} }

func noon(d period.Day) time.Time { return d.Start(nil).Add(12 * time.Hour) }

// newEnv is suite.New with a miniredis whose TTLs stand still. No test here waits for a key to
// expire, and to count TTLs down miniredis sorts all its keys for each command.
func newEnv(t *testing.T) *suite.Env {
	t.Helper()
	if os.Getenv(suite.AddrVar) != "" {
		return suite.New(t)
	}
	rdb := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr(), ReadTimeout: time.Minute})
	t.Cleanup(func() { _ = rdb.Close() })
	return suite.Server{Redis: rdb, Admin: rdb}.Env(t)
}

func open[ID redisx.AnyID](t *testing.T, e *suite.Env, ids redisx.IDs[ID], cfg signin.Config) *signin.Population[ID] {
	t.Helper()
	return suite.Must(signin.Open(t.Context(), e.Client, "users", ids, cfg))(t)
}

// bothKinds runs test on dense ids, which reach a second shard, and on mapped ones.
func bothKinds(t *testing.T, test func(t *testing.T, e *suite.Env, ids redisx.IDs[int64])) {
	t.Helper()
	t.Run("dense", func(t *testing.T) { test(t, newEnv(t), redisx.Dense[int64](0, 200_000)) })
	t.Run("mapped", func(t *testing.T) { test(t, newEnv(t), redisx.Mapped[int64](50_000)) })
}

func mark[ID redisx.AnyID](t *testing.T, event signin.Event[ID], d period.Day, ids ...ID) {
	t.Helper()
	for _, id := range ids {
		suite.OK(t, event.Mark(t.Context(), id, d))
	}
}

// crowd yields n users on a day, with ids that are step apart.
func crowd(d period.Day, n int, step int64) iter.Seq2[record, error] {
	records := make([]record, n)
	for i := range records {
		records[i] = record{ID: int64(i) * step, Day: d}
	}
	return suite.Seq(records)
}

func count[ID redisx.AnyID](t *testing.T, p *signin.Population[ID], set signin.Set) int {
	t.Helper()
	return int(suite.Must(p.Count(t.Context(), set))(t))
}

func members[ID redisx.AnyID](t *testing.T, p *signin.Population[ID], set signin.Set) []ID {
	t.Helper()
	return slices.Sorted(slices.Values(suite.Collect(t, p.Members(t.Context(), set))))
}

// checkIn sets the clock and checks in.
func checkIn(t *testing.T, e *suite.Env, g signin.Program[int64], id int64, at time.Time, zone *time.Location) signin.Status {
	t.Helper()
	e.SetNow(at)
	return suite.Must(g.CheckIn(t.Context(), id, signin.Visit{Zone: zone}))(t)
}

// keysEnding returns the Env's keys that end in suffix, and fails if there is none.
func keysEnding(t *testing.T, e *suite.Env, suffix string) []string {
	t.Helper()
	keys := slices.DeleteFunc(e.Keys(t), func(key string) bool { return !strings.HasSuffix(key, suffix) })
	if len(keys) == 0 {
		t.Fatalf("no key ends in %s", suffix)
	}
	return keys
}

func evict(t *testing.T, e *suite.Env, suffix string) {
	t.Helper()
	for _, key := range keysEnding(t, e, suffix) {
		suite.OK(t, e.Admin.Del(t.Context(), key).Err())
	}
}

// together makes n calls at once.
func together(t *testing.T, n int, call func(ctx context.Context, i int) error) {
	t.Helper()
	var wg sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		wg.Go(func() { errs[i] = call(t.Context(), i) })
	}
	wg.Wait()
	for _, err := range errs {
		suite.OK(t, err)
	}
}

func errOf[T any](_ T, err error) error { return err }

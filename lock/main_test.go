package lock_test

import (
	"context"
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/lock"
	"github.com/tallybit/tallybit/redisx"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // Many tests mostly wait, so more can run than there are cores.
	suite.RunWithoutLeaks(m, "lock", "internal/listen")
}

// long is a lease that no test outlasts.
var long = lock.Config{Lease: time.Hour}

func mutex(t *testing.T, c *redisx.Client, name string, cfg lock.Config) *lock.Mutex {
	t.Helper()
	return suite.Must(lock.New(c, name, cfg))(t)
}

// take returns a lease that is unlocked when the test ends, if not before.
func take(t *testing.T, with func(context.Context) (*lock.Lease, error)) *lock.Lease {
	t.Helper()
	lease := suite.Must(with(t.Context()))(t)
	t.Cleanup(func() { _ = lease.Unlock(context.Background()) })
	return lease
}

func refused(t *testing.T, try func(context.Context) (*lock.Lease, error)) {
	t.Helper()
	_, err := try(t.Context())
	suite.Is(t, err, lock.ErrHeld)
}

// key returns the one key that ends in suffix.
func key(t *testing.T, e *suite.Env, suffix string) string {
	t.Helper()
	for _, key := range e.Keys(t) {
		if strings.HasSuffix(key, suffix) {
			return key
		}
	}
	t.Fatalf("no key ends in %q", suffix)
	return ""
}

// sibling returns another key of the lock whose holders key is given.
func sibling(holders, part string) string { return strings.TrimSuffix(holders, "holders") + part }

func awaitLine(t *testing.T, e *suite.Env, holders string, n int) {
	t.Helper()
	suite.Eventually(t, "the line's growth", func() bool {
		return e.Admin.ZCard(t.Context(), sibling(holders, "places")).Val() == int64(n)
	})
}

// later calls with in the background.
func later(t *testing.T, with func(context.Context) (*lock.Lease, error)) <-chan *lock.Lease {
	granted := make(chan *lock.Lease, 1)
	go func() {
		lease, err := with(t.Context())
		if err != nil {
			t.Error(err)
		}
		granted <- lease
	}()
	return granted
}

func serverTime(t *testing.T, e *suite.Env) time.Time {
	t.Helper()
	return suite.Must(e.Admin.Time(t.Context()).Result())(t)
}

// Package redistest gives unit tests a redisx client on an in-process
// miniredis, with a clock that they control.
package redistest

import (
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

// New returns a client on an empty server, which stops when the test ends.
// The clock starts at noon UTC on Wednesday 2025-01-15 and moves only when told.
func New(t testing.TB) (*redisx.Client, *Clock) {
	t.Helper()
	server := miniredis.RunT(t)
	clock := &Clock{server: server}
	clock.Set(time.Date(2025, time.January, 15, 12, 0, 0, 0, time.UTC))
	server.ClockTTL(true)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { _ = rdb.Close() })
	c, err := redisx.New(rdb, redisx.Config{Now: clock.Now})
	if err != nil {
		t.Fatal(err)
	}
	return c, clock
}

// Clock moves Config.Now, the server's TIME and its TTLs together. It is safe
// for concurrent use. Go's own timers, such as a lock's renewal, do not follow it.
type Clock struct {
	server *miniredis.Miniredis
	mu     sync.Mutex
	now    time.Time
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// Set moves the clock to t. Moving it back revives no key.
func (c *Clock) Set(t time.Time) { c.move(func(time.Time) time.Time { return t }) }

// Advance moves the clock by d.
func (c *Clock) Advance(d time.Duration) { c.move(func(now time.Time) time.Time { return now.Add(d) }) }

func (c *Clock) move(to func(time.Time) time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = to(c.now)
	c.server.SetTime(c.now)
	c.server.Exists("") // miniredis expires keys only when it is touched.
}

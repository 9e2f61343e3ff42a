package lock_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/lock"
	"github.com/tallybit/tallybit/redisx"
)

func TestFirstComeFirstServed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	m := mutex(t, e.Client, "a", long)
	lease := take(t, m.Lock)
	var line []<-chan *lock.Lease
	for i := range 8 {
		line = append(line, later(t, mutex(t, e.NewClient(t), "a", lock.Config{Lease: time.Hour, Poll: i == 3}).Lock))
		awaitLine(t, e, key(t, e, ":holders"), i+1)
	}
	for _, next := range line {
		suite.OK(t, lease.Unlock(t.Context()))
		refused(t, m.TryLock)
		lease = <-next
	}
	suite.OK(t, lease.Unlock(t.Context()))
}

// After 700 ms a waiter polls only twice a second, so one that is granted
// within 20 ms of the release, six times running, was woken.
func TestReleaseWakesTheWaiter(t *testing.T) {
	e := suite.New(t)
	suite.Eventually(t, "prompt hand-overs", func() bool {
		var (
			holders []*lock.Lease
			waiters []<-chan *lock.Lease
		)
		for i := range 6 {
			m := mutex(t, e.Client, "name"+strconv.Itoa(i), long)
			holders, waiters = append(holders, take(t, m.Lock)), append(waiters, later(t, m.Lock))
		}
		time.Sleep(700 * time.Millisecond)
		prompt := true
		for i, holder := range holders {
			start := time.Now()
			suite.OK(t, holder.Unlock(t.Context()))
			lease := <-waiters[i]
			prompt = prompt && time.Since(start) < 20*time.Millisecond
			suite.OK(t, lease.Unlock(t.Context()))
		}
		return prompt
	})
}

func TestDeadWaitersAreDropped(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	m := mutex(t, e.Client, "a", long)
	lease := take(t, m.Lock)
	holders, ends := key(t, e, ":holders"), serverTime(t, e).Add(300*time.Millisecond)
	var numbers, deadlines []redis.Z
	for i := range 700 { // More than one script clears away.
		ticket := "w" + strconv.Itoa(i)
		numbers = append(numbers, redis.Z{Score: float64(i + 1), Member: ticket})
		deadlines = append(deadlines, redis.Z{Score: float64(ends.UnixMilli()), Member: ticket})
	}
	suite.OK(t, e.Admin.ZAdd(t.Context(), sibling(holders, "writers"), numbers...).Err())
	suite.OK(t, e.Admin.ZAdd(t.Context(), sibling(holders, "places"), deadlines...).Err())
	suite.OK(t, lease.Unlock(t.Context()))
	suite.OK(t, take(t, m.Lock).Unlock(t.Context()))
	suite.Equal(t, serverTime(t, e).UnixMilli() >= ends.UnixMilli(), true)
	suite.Equal(t, len(e.Keys(t)), 1)
}

func TestDeadReadersAreDropped(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	m := mutex(t, e.Client, "a", long)
	alive, dead := take(t, m.RLock), map[string]string{}
	for i := range 700 {
		dead[fmt.Sprint("r", i)] = fmt.Sprint("1 r", i, ":1")
	}
	suite.OK(t, e.Admin.HSet(t.Context(), key(t, e, ":holders"), dead).Err())
	refused(t, m.TryLock)
	suite.OK(t, alive.Unlock(t.Context()))
	take(t, m.TryLock)
}

func TestWritersDoNotStarve(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	m := mutex(t, e.Client, "a", long)
	first, second := take(t, m.RLock), take(t, m.TryRLock)
	holders := key(t, e, ":holders")
	var line []<-chan *lock.Lease
	for i, with := range []func(context.Context) (*lock.Lease, error){m.Lock, m.RLock, m.RLock, m.Lock, m.RLock} {
		line = append(line, later(t, with))
		awaitLine(t, e, holders, i+1)
	}
	refused(t, m.TryRLock)
	// Each turn is the tickets that hold together.
	holding := []*lock.Lease{first, second}
	for _, turn := range [][]int{{0}, {1, 2}, {3}, {4}, {}} {
		for _, lease := range holding {
			for _, waiting := range line {
				suite.Equal(t, len(waiting), 0)
			}
			suite.OK(t, lease.Unlock(t.Context()))
		}
		holding = nil
		for _, i := range turn {
			holding = append(holding, <-line[i])
		}
	}
}

// counting counts the subscriptions that are opened.
type counting struct {
	redis.UniversalClient
	opened *atomic.Int64
}

func (c counting) Subscribe(ctx context.Context, channels ...string) *redis.PubSub {
	c.opened.Add(1)
	return c.UniversalClient.Subscribe(ctx, channels...)
}

func subscriptions(t *testing.T, e *suite.Env, cfg lock.Config, waiters int) int64 {
	var (
		opened atomic.Int64
		wg     sync.WaitGroup
	)
	m := mutex(t, suite.Must(redisx.New(counting{e.Redis, &opened}, redisx.Config{Prefix: e.Prefix}))(t), "a", cfg)
	lease := take(t, m.Lock)
	for range waiters {
		wg.Go(func() {
			if err := m.Do(t.Context(), func(context.Context) error { return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	awaitLine(t, e, key(t, e, ":holders"), waiters)
	suite.OK(t, lease.Unlock(t.Context()))
	wg.Wait()
	return opened.Load()
}

func TestPollingNeedsNoPubSub(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	suite.Equal(t, subscriptions(t, e, lock.Config{Lease: time.Hour, Poll: true}, 3), 0)
}

func TestWaitersShareASubscription(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	suite.Equal(t, subscriptions(t, e, long, 100), 1)
}

// With a lease of an hour, a hold that is left behind would stop the test.
func TestCancelledAcquire(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	a, b, r := mutex(t, e.Client, "a", long), mutex(t, e.NewClient(t), "a", long), rand.New(rand.NewPCG(3, 4))
	for range 200 {
		ctx, cancel := context.WithCancel(t.Context())
		timer := time.AfterFunc(time.Microsecond<<r.IntN(10), cancel)
		if lease, err := a.Lock(ctx); err == nil {
			suite.OK(t, lease.Unlock(t.Context()))
		} else {
			suite.Is(t, err, context.Canceled)
		}
		timer.Stop()
		cancel()
		suite.OK(t, take(t, b.Lock).Unlock(t.Context()))
	}

	// The grant is made, and its reply is held back until the caller has gone.
	spy, gone := e.Spy(t), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	spy.After(func([]redis.Cmder) error { cancel(); <-gone; return nil })
	_, err := mutex(t, spy.Client, "a", long).Lock(ctx)
	suite.Is(t, err, context.Canceled)
	close(gone)
	take(t, b.Lock)

	// A waiter that gives up leaves the line.
	brief, stop := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer stop()
	_, err = a.Lock(brief)
	suite.Is(t, err, context.DeadlineExceeded)
	awaitLine(t, e, key(t, e, ":holders"), 0)
}

// The request is still on its way when its caller gives up. It reaches Redis after the
// ticket was given back, and nobody hears the reply.
func TestLateRequestOfACallerWhoHasGone(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	spy := e.Spy(t)
	m := mutex(t, spy.Client, "a", long)
	suite.OK(t, take(t, m.Lock).Unlock(t.Context())) // This loads the scripts.

	ctx, cancel := context.WithCancel(t.Context())
	request := make(chan []any, 1)
	spy.After(func(cmds []redis.Cmder) error {
		spy.After(nil)
		request <- cmds[0].Args()
		cancel()
		return io.EOF
	})
	_, err := m.Lock(ctx)
	suite.Is(t, err, context.Canceled)
	other := mutex(t, e.Client, "a", long)
	suite.OK(t, take(t, other.Lock).Unlock(t.Context()))

	suite.OK(t, e.Admin.Do(t.Context(), <-request...).Err())
	take(t, other.TryLock)
}

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"

	"github.com/tallybit/tallybit/lock"
)

const lockTerm = time.Minute

// heldLock is a held lock of any library.
type heldLock struct{ extend, unlock func(context.Context) error }

// lockLibrary takes locks. Without wait, take returns lock.ErrHeld for one that is held.
type lockLibrary struct {
	name string
	take func(ctx context.Context, name string, wait bool) (heldLock, error)
}

func tallybitLocks(e *Env, owner string, takeWaiting func(*lock.Mutex, context.Context) (*lock.Lease, error)) lockLibrary {
	return lockLibrary{name: "Tallybit", take: func(ctx context.Context, name string, wait bool) (heldLock, error) {
		take := (*lock.Mutex).TryLock
		if wait {
			take = takeWaiting
		}
		lease, err := take(must(lock.New(e.Client, name, lock.Config{Lease: lockTerm, Owner: owner})), ctx)
		return heldLock{extend: func(ctx context.Context) error { return lease.Extend(ctx, lockTerm) }, unlock: lease.Unlock}, err
	}}
}

// redsyncLocks retries after 50 to 250 ms, which is its default.
func redsyncLocks(e *Env) lockLibrary {
	rs := redsync.New(goredis.NewPool(e.Redis))
	return lockLibrary{name: "redsync", take: func(ctx context.Context, name string, wait bool) (heldLock, error) {
		m := rs.NewMutex("redsync:"+name, redsync.WithExpiry(lockTerm))
		take := m.TryLockContext
		if wait {
			take = m.LockContext
		}
		err := take(ctx)
		if _, taken := errors.AsType[*redsync.ErrTaken](err); taken || errors.Is(err, redsync.ErrFailed) {
			err = lock.ErrHeld
		}
		return heldLock{
			extend: func(ctx context.Context) error { _, err := m.ExtendContext(ctx); return err },
			unlock: func(ctx context.Context) error { _, err := m.UnlockContext(ctx); return err },
		}, err
	}}
}

// redislockLocks retries after 100 ms, the shorter of the two examples in its documentation.
func redislockLocks(peer string, rdb redislock.RedisClient) lockLibrary {
	client := redislock.New(rdb)
	return lockLibrary{name: peer, take: func(ctx context.Context, name string, wait bool) (heldLock, error) {
		var options redislock.Options
		if wait {
			options.RetryStrategy = redislock.LinearBackoff(100 * time.Millisecond)
		}
		l, err := client.Obtain(ctx, peer+":"+name, lockTerm, &options)
		if errors.Is(err, redislock.ErrNotObtained) {
			err = lock.ErrHeld
		}
		return heldLock{extend: func(ctx context.Context) error { return l.Refresh(ctx, lockTerm, nil) }, unlock: l.Release}, err
	}}
}

func lockCalls(e *Env) {
	ours := tallybitLocks(e, "", (*lock.Mutex).Lock)
	peers := []lockLibrary{redsyncLocks(e), redislockLocks("redislock", e.Redis), redislockLocks("redislock, auto-pipelined", e.AutoPipeliner())}
	sidesOf := func(call func(lockLibrary) Call) []Side {
		return mapped(peers, func(l lockLibrary) Side { return Side{Name: l.name, Call: call(l)} })
	}
	var serial atomic.Int64
	newName := func() string { return "order:" + strconv.FormatInt(serial.Add(1), 10) }
	cycle := func(l lockLibrary) Call {
		return func(c *Caller) any { return noAnswer(must(l.take(c, newName(), true)).unlock(c)) }
	}
	excludes := func(c *Caller) {
		for _, l := range append([]lockLibrary{ours}, peers...) {
			name := newName()
			held := must(l.take(c, name, true))
			_, err := l.take(c, name, false)
			require(errors.Is(err, lock.ErrHeld), "%s answers %v for a held lock", l.name, err)
			check(held.unlock(c))
		}
	}
	// Each side holds more locks than there are callers, and they take turns, since a redsync mutex is not safe for concurrent use.
	holding := max(e.Pick(300, 3000), 300)
	extend := func(l lockLibrary) Call {
		var turn atomic.Int64
		locks := sync.OnceValue(func() []heldLock {
			locks := make([]heldLock, holding)
			inParallel(64, holding, func(i int) { locks[i] = must(l.take(e.Ctx, newName(), false)) })
			e.Cleanup(func() { inParallel(64, holding, func(i int) { check(locks[i].unlock(e.Ctx)) }) })
			return locks
		})
		return func(c *Caller) any { return noAnswer(locks()[turn.Add(1)%int64(holding)].extend(c)) }
	}
	do := func(c *Caller) any {
		return noAnswer(must(lock.New(e.Client, newName(), lock.Config{})).Do(c, func(context.Context) error { return nil }))
	}

	// The peers have one kind of lock, so it stands beside each of ours.
	e.Run(Table{Size: "separate names", Rows: []Row{
		{Op: "Lock and Unlock", Ours: cycle(ours), Peers: sidesOf(cycle), Check: excludes},
		{Op: "RLock and Unlock, with an owner", Ours: cycle(tallybitLocks(e, "me", (*lock.Mutex).RLock)), Peers: sidesOf(cycle), Check: excludes},
		{Op: "Do", Ours: do, Peers: sidesOf(cycle), Check: excludes},
	}})
	// Extend has a table of its own, so that its locks are not held while the other rows are timed.
	e.Run(Table{Size: short(holding) + " held", Rows: []Row{{Op: "Extend", Ours: extend(ours), Peers: sidesOf(extend), Check: excludes}}})
}

func lockHandover(e *Env) {
	waiters := max(2, min(e.Pick(2, 8), 32)) // With more, redsync runs out of tries.
	e.Run(Table{Size: strconv.Itoa(waiters) + " waiters", Rows: []Row{{
		Op: "hand-over, median",
		Figure: func() (string, string) {
			ours := handoverGap(e, tallybitLocks(e, "", (*lock.Mutex).Lock), waiters)
			peers := mapped([]lockLibrary{redsyncLocks(e), redislockLocks("redislock", e.Redis)}, func(l lockLibrary) string {
				gap := handoverGap(e, l, waiters)
				return fmt.Sprintf("%s %s **%sx**", l.name, duration(gap), digits(float64(gap)/float64(ours)))
			})
			return duration(ours), strings.Join(peers, "; ")
		},
	}}})
}

// handoverGap returns the median time from the start of one holder's unlock to the
// next one's grant. The waiters arrive at random while a first holder has the lock.
func handoverGap(e *Env, l lockLibrary, waiters int) time.Duration {
	var released atomic.Pointer[time.Time]
	var holders atomic.Int64
	work := func(held heldLock, length time.Duration) {
		require(holders.Add(1) == 1, "%s has two holders at once", l.name)
		time.Sleep(length)
		holders.Add(-1)
		released.Store(new(time.Now()))
		check(held.unlock(e.Ctx))
	}
	gaps := make([]time.Duration, *roundsFlag*waiters)
	for round := range *roundsFlag {
		first, arrivals := must(l.take(e.Ctx, "hot", true)), e.Rand.Perm(100)
		inParallel(waiters+1, waiters+1, func(i int) {
			if i == waiters {
				work(first, 120*time.Millisecond)
				return
			}
			time.Sleep(time.Duration(arrivals[i]) * time.Millisecond)
			held := must(l.take(e.Ctx, "hot", true))
			gaps[round*waiters+i] = time.Since(*released.Load())
			work(held, 2*time.Millisecond)
		})
	}
	return sorted(gaps)[len(gaps)/2]
}

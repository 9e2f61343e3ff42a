package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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

func init() {
	register("lock/calls", benchLockCalls)
	register("lock/handover", benchLockHandover)
}

const lockTerm = time.Minute

// lockHold is a held lock of any library.
type lockHold struct{ extend, unlock func(context.Context) error }

// lockTaker takes a lock. Without wait it returns lock.ErrHeld for one that is held.
type lockTaker struct {
	name string
	take func(ctx context.Context, name string, wait bool) (lockHold, error)
}

func lockOurs(e *Env, cfg lock.Config, wait, try func(*lock.Mutex, context.Context) (*lock.Lease, error)) lockTaker {
	cfg.Lease = lockTerm
	return lockTaker{"Tallybit", func(ctx context.Context, name string, waits bool) (lockHold, error) {
		take := try
		if waits {
			take = wait
		}
		lease, err := take(must(lock.New(e.Client, name, cfg)), ctx)
		return lockHold{func(ctx context.Context) error { return lease.Extend(ctx, lockTerm) }, lease.Unlock}, err
	}}
}

// lockTakers gives the peers the retry settings of their documentation: 50 to
// 250 ms for redsync, and 100 ms, the shorter of its two examples, for redislock.
func lockTakers(e *Env) []lockTaker {
	rs, rl := redsync.New(goredis.NewPool(e.Redis)), redislock.New(e.Redis)
	return []lockTaker{
		lockOurs(e, lock.Config{}, (*lock.Mutex).Lock, (*lock.Mutex).TryLock),
		{"redsync", func(ctx context.Context, name string, wait bool) (lockHold, error) {
			m := rs.NewMutex("redsync:"+name, redsync.WithExpiry(lockTerm))
			take := m.TryLockContext
			if wait {
				take = m.LockContext
			}
			err := take(ctx)
			if _, taken := errors.AsType[*redsync.ErrTaken](err); taken || errors.Is(err, redsync.ErrFailed) {
				err = lock.ErrHeld
			}
			return lockHold{
				func(ctx context.Context) error { _, err := m.ExtendContext(ctx); return err },
				func(ctx context.Context) error { _, err := m.UnlockContext(ctx); return err },
			}, err
		}},
		{"redislock", func(ctx context.Context, name string, wait bool) (lockHold, error) {
			var options redislock.Options
			if wait {
				options.RetryStrategy = redislock.LinearBackoff(100 * time.Millisecond)
			}
			l, err := rl.Obtain(ctx, "redislock:"+name, lockTerm, &options)
			if errors.Is(err, redislock.ErrNotObtained) {
				err = lock.ErrHeld
			}
			return lockHold{func(ctx context.Context) error { return l.Refresh(ctx, lockTerm, nil) }, l.Release}, err
		}},
	}
}

func benchLockCalls(e *Env) {
	takers, holding := lockTakers(e), e.Pick(300, 3000, 30_000)
	if e.On == "embedded" {
		holding = 300
	}
	var serial atomic.Int64
	fresh := func() string { return "order:" + strconv.FormatInt(serial.Add(1), 10) }
	cycle := func(t lockTaker, wait bool) Side {
		return Side{Name: t.name, Call: func(ctx context.Context, _ *rand.Rand) error {
			hold, err := t.take(ctx, fresh(), wait)
			if err != nil {
				return err
			}
			return hold.unlock(ctx)
		}}
	}
	// The peers have one kind of lock, so their plain one stands beside each of ours.
	beside := func(op string, ours Side, wait bool) {
		e.CompareCalls(Row{Op: op, Size: "separate names", Sides: []Side{ours, cycle(takers[1], wait), cycle(takers[2], wait)}})
	}
	beside("Lock and Unlock", cycle(takers[0], true), true)
	beside("TryLock and Unlock", cycle(takers[0], false), false)
	beside("RLock and Unlock, with an owner", cycle(lockOurs(e, lock.Config{Owner: "me"}, (*lock.Mutex).RLock, (*lock.Mutex).TryRLock), true), true)
	beside("Do", Side{Name: "Tallybit", Call: func(ctx context.Context, _ *rand.Rand) error {
		return must(lock.New(e.Client, fresh(), lock.Config{})).Do(ctx, func(context.Context) error { return nil })
	}}, true)

	refuse, extend := Row{Op: "TryLock, refused"}, Row{Op: "Extend"}
	for _, t := range takers {
		holds := make([]lockHold, holding)
		lockEach(holding, func(i int) { holds[i] = must(t.take(e.Ctx, "held:"+strconv.Itoa(i), false)) })
		defer lockEach(holding, func(i int) { check(holds[i].unlock(e.Ctx)) })
		keys := t.name + ":*"
		if t.name == "Tallybit" {
			keys = "tb:*"
		}
		refuse.Sides = append(refuse.Sides, Side{Name: t.name, Keys: keys, Call: func(ctx context.Context, r *rand.Rand) error {
			_, err := t.take(ctx, "held:"+strconv.Itoa(r.IntN(holding)), false)
			agree(t.name+" refuses a held lock", true, errors.Is(err, lock.ErrHeld))
			return nil
		}})
		var turn atomic.Int64 // A redsync mutex is not safe for concurrent use.
		extend.Sides = append(extend.Sides, Side{Name: t.name, Call: func(ctx context.Context, _ *rand.Rand) error {
			return holds[turn.Add(1)%int64(holding)].extend(ctx)
		}})
	}
	for _, row := range []Row{refuse, extend} {
		row.Size = short(float64(holding)) + " held"
		e.CompareCalls(row)
	}
}

// lockEach calls fn for 0 to n-1, from a few dozen goroutines.
func lockEach(n int, fn func(i int)) {
	var (
		wg     sync.WaitGroup
		failed atomic.Value
	)
	for first := range 64 {
		wg.Go(func() {
			defer func() {
				if r := recover(); r != nil {
					failed.Store(fmt.Sprint(r))
				}
			}()
			for i := first; i < n; i += 64 {
				fn(i)
			}
		})
	}
	if wg.Wait(); failed.Load() != nil {
		check(fmt.Errorf("%v", failed.Load()))
	}
}

// benchLockHandover times the gap from the start of one holder's unlock to the
// next one's grant. The waiters arrive at random while a first holder has the lock.
func benchLockHandover(e *Env) {
	waiters := e.Pick(2, 8, 32)
	var (
		ours  time.Duration
		peers []string
	)
	for i, t := range lockTakers(e) {
		var (
			gaps     []time.Duration
			released atomic.Pointer[time.Time]
			inside   atomic.Int64
			mu       sync.Mutex
		)
		for range *roundsFlag {
			work := func(hold lockHold, length time.Duration) {
				agree("holders at once", 1, inside.Add(1))
				time.Sleep(length)
				inside.Add(-1)
				released.Store(new(time.Now()))
				check(hold.unlock(e.Ctx))
			}
			first, arrivals := must(t.take(e.Ctx, "hot", true)), e.Rand.Perm(100)
			lockEach(waiters+1, func(w int) {
				if w == waiters {
					work(first, 120*time.Millisecond)
					return
				}
				time.Sleep(time.Duration(arrivals[w]) * time.Millisecond)
				hold := must(t.take(e.Ctx, "hot", true))
				gap := time.Since(*released.Load())
				mu.Lock()
				gaps = append(gaps, gap)
				mu.Unlock()
				work(hold, 2*time.Millisecond)
			})
		}
		gap := median(gaps, func(d time.Duration) time.Duration { return d })
		if i == 0 {
			ours = gap
		} else {
			peers = append(peers, fmt.Sprintf("%s %s **%sx**", t.name, duration(gap), digits(float64(gap)/float64(ours))))
		}
	}
	e.Figure("hand-over, median", strconv.Itoa(waiters)+" waiters", duration(ours), strings.Join(peers, "; "))
}

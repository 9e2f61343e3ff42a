package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Lease is one hold on a lock. It renews itself until Unlock, unless
// Config.Fixed is set. It is safe for concurrent use.
type Lease struct {
	ticket ticket
	fence  int64
	holds  int
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu    sync.Mutex
	until time.Time // The server keeps the hold at least this long.
	timer *time.Timer
}

// trusted is how much of a term the holder counts on, from when it asked. The
// rest allows for the clocks' drift, and for the holder to stop.
func trusted(term time.Duration) time.Duration {
	return term - min(term/10, time.Second+term/1000) - time.Millisecond
}

// newLease starts to renew a hold. Its term is counted from when it was asked for.
func newLease(ctx context.Context, t ticket, fence int64, holds int, asked time.Time) *Lease {
	l := &Lease{ticket: t, fence: fence, holds: holds, until: asked.Add(trusted(t.mutex.cfg.Lease))}
	l.ctx, l.cancel = context.WithCancelCause(context.WithValue(context.WithoutCancel(ctx), fenceKey{}, fence))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(l.renewEvery()-time.Since(asked), l.renew)
	return l
}

// Context ends at Unlock, when the lock is found lost, and a little before the
// lease runs out. In the last two cases its cause matches ErrNotHeld. It has the
// fencing number, and the values of the context given to Lock but not its deadline.
func (l *Lease) Context() context.Context { return l.ctx }

// Fence returns a number above that of every earlier grant of this name. A
// store that refuses numbers below the highest it has seen is safe from a
// holder that lost the lock unawares. Reentrant holds share the first's number.
func (l *Lease) Fence() int64 { return l.fence }

// Holds returns how many holds the owner had when this one was granted, itself included.
func (l *Lease) Holds() int { return l.holds }

// Unlock ends this hold, and does so even if ctx has ended. It returns
// ErrNotHeld, and touches nobody else's hold, if the lock had been lost.
func (l *Lease) Unlock(ctx context.Context) (err error) {
	ctx, call := l.ticket.mutex.client.Begin(ctx, "lock.Unlock", l.ticket.mutex.name)
	defer call.End(&err)
	return l.unlock(ctx)
}

func (l *Lease) unlock(ctx context.Context) error {
	l.mu.Lock()
	l.cancel(nil)
	l.timer.Stop()
	l.mu.Unlock()
	return l.ticket.release(ctx)
}

// Extend makes the lease last for at least term from now. It never shortens
// one, and never revives one: after a loss it returns ErrNotHeld.
func (l *Lease) Extend(ctx context.Context, term time.Duration) (err error) {
	ctx, call := l.ticket.mutex.client.Begin(ctx, "lock.Extend", l.ticket.mutex.name)
	defer call.End(&err)
	if err := checkTerm(term); err != nil {
		return err
	}
	return l.extend(ctx, term)
}

// extend with a term of zero only checks that the hold is still there.
func (l *Lease) extend(ctx context.Context, term time.Duration) error {
	if l.ctx.Err() != nil {
		return ErrNotHeld
	}
	asked := time.Now()
	err := l.ticket.run(ctx, extendOp, l.ticket.mutex.keys, term.Milliseconds())
	if errors.Is(err, ErrNotHeld) {
		l.markLost()
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return ErrNotHeld
	}
	if until := asked.Add(trusted(term)); until.After(l.until) {
		l.until = until
	}
	return nil
}

func (l *Lease) markLost() { l.cancel(fmt.Errorf("lock %.80q: %w", l.ticket.mutex.name, ErrNotHeld)) }

func (l *Lease) timeLeft() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.until)
}

// renewEvery is short even for a long lease, so that a lost key is soon noticed.
func (l *Lease) renewEvery() time.Duration { return min(l.ticket.mutex.cfg.Lease/3, time.Second) }

// renew extends the lease, or only checks a fixed one, and sets the timer
// again. No goroutine waits in between.
func (l *Lease) renew() {
	term, next := l.ticket.mutex.cfg.Lease, l.renewEvery()
	if l.ticket.mutex.cfg.Fixed {
		term = 0
	}
	ctx, cancel := context.WithTimeout(l.ctx, l.timeLeft())
	defer cancel()
	err := l.extend(ctx, term)
	if err != nil {
		next /= 4
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	left := time.Until(l.until)
	if left <= 0 {
		l.markLost()
	} else if l.ctx.Err() == nil {
		l.timer.Reset(min(next, left))
	}
}

package lock

import (
	"context"
	"sync"
	"time"
)

// Lease is one hold on a lock. It renews itself until Unlock, unless
// Config.Fixed is set. It is safe for concurrent use.
type Lease struct {
	ticket *ticket
	fence  int64
	holds  int
	ctx    context.Context
	end    context.CancelCauseFunc

	mu    sync.Mutex
	until time.Time // the server keeps the hold at least this long
	timer *time.Timer
}

// trusted is how much of a term the holder counts on, from when it asked. The
// rest allows for the clocks' drift, and for the holder to stop.
func trusted(term time.Duration) time.Duration {
	return term - min(term/10, time.Second+term/1000) - time.Millisecond
}

func newLease(ctx context.Context, t *ticket, fence int64, holds int, sent time.Time) *Lease {
	l := &Lease{ticket: t, fence: fence, holds: holds, until: sent.Add(trusted(t.m.cfg.Lease))}
	l.ctx, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(l.interval()-time.Since(sent), l.watch)
	return l
}

// Context ends at Unlock, when the lock is found lost, and a little before the
// lease runs out. In the last two cases its cause matches ErrNotHeld. It has
// the values of the context given to Lock, and not its deadline.
func (l *Lease) Context() context.Context { return l.ctx }

// Fence returns a number above that of every earlier grant of this name. A
// store that refuses numbers below the highest it has seen is safe from a
// holder that lost the lock unawares. Reentrant holds share the first's number.
func (l *Lease) Fence() int64 { return l.fence }

// Holds returns how many holds the owner had when this one was granted, itself included.
func (l *Lease) Holds() int { return l.holds }

// Unlock ends this hold, and does so even if ctx has ended. It returns
// ErrNotHeld, and touches nobody else's hold, if the lock had been lost.
func (l *Lease) Unlock(ctx context.Context) error {
	l.mu.Lock()
	l.end(nil)
	l.timer.Stop()
	l.mu.Unlock()
	return l.ticket.m.wrap("unlock", l.ticket.release(ctx))
}

// Extend makes the lease last for at least term from now. It never shortens
// one, and never revives one: after a loss it returns ErrNotHeld.
func (l *Lease) Extend(ctx context.Context, term time.Duration) error {
	err := checkTerm(term)
	if err == nil {
		err = l.extend(ctx, term)
	}
	return l.ticket.m.wrap("extend", err)
}

func (l *Lease) extend(ctx context.Context, term time.Duration) error {
	if l.ctx.Err() != nil {
		return ErrNotHeld
	}
	sent := time.Now()
	r, err := l.ticket.send(ctx, extendScript, term, 0)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.status != held {
		l.end(l.ticket.m.wrap("hold", ErrNotHeld))
	}
	if l.ctx.Err() != nil {
		return ErrNotHeld
	}
	if until := sent.Add(trusted(term)); until.After(l.until) {
		l.until = until
	}
	return nil
}

func (l *Lease) left() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.until)
}

// interval is short even for a long lease, so that a lost key is soon noticed.
func (l *Lease) interval() time.Duration { return min(l.ticket.m.cfg.Lease/3, time.Second) }

// watch renews the lease, or only looks at a fixed one, and sets the timer
// again. No goroutine waits in between.
func (l *Lease) watch() {
	term, next := l.ticket.m.cfg.Lease, l.interval()
	if l.ticket.m.cfg.Fixed {
		term = 0
	}
	ctx, cancel := context.WithTimeout(l.ctx, l.left())
	err := l.extend(ctx, term)
	cancel()
	if err != nil {
		next /= 4
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if left := time.Until(l.until); left <= 0 {
		l.end(l.ticket.m.wrap("hold", ErrNotHeld))
	} else if l.ctx.Err() == nil {
		l.timer.Reset(min(next, left))
	}
}

package lock

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/tallybit/tallybit/internal/listen"
	"github.com/tallybit/tallybit/redisx"
)

// mode is what a ticket is for.
type mode string

const (
	reading mode = "r"
	writing mode = "w"
)

// What acquire.lua takes in place of a number in line.
const (
	newcomer    = 0
	willNotWait = -1
)

// maxLateGrants is how often a grant may take longer than its lease before the call gives up.
const maxLateGrants = 5

// acquire asks for a hold until it is granted. After an error it leaves nothing behind.
func (m *Mutex) acquire(ctx context.Context, mode mode, wait bool) (_ *Lease, err error) {
	if err := m.client.CheckEvictionOnce(ctx); err != nil {
		return nil, err
	}
	var (
		t          = ticket{mutex: m, id: string(mode) + cryptorand.Text()}
		number     = int64(willNotWait)
		stored     bool // Redis has given the ticket a place in line or a hold.
		lateGrants int
		w          *waiter
	)
	if wait {
		number = newcomer
	}
	defer func() {
		if err != nil && (stored || errors.Is(err, redisx.ErrUnknownOutcome)) {
			ended, end := context.WithCancel(ctx)
			end()               // The caller has its answer, so it waits no longer than cancelGrace.
			_ = t.cancel(ended) // If this fails, the ticket runs out.
		}
	}()
	for {
		asked := time.Now()
		status, details, err := t.ask(ctx, number)
		if err != nil {
			return nil, err
		}
		switch status {
		case statusHeld:
			fence, holds, took := details[0], int(details[1]), time.Since(asked)
			if took < trusted(m.cfg.Lease) {
				return newLease(ctx, t, fence, holds, asked), nil
			}
			stored = true // The lease may be over already. Asking again renews it.
			lateGrants++
			if lateGrants == maxLateGrants {
				return nil, fmt.Errorf("the server took %v to grant a lease of %v; use a longer one: %w", took, m.cfg.Lease, ErrNotHeld)
			}
		case statusNotHeld:
			if !wait {
				return nil, ErrHeld
			}
			stored, number = true, details[0]
			if w == nil {
				w = m.newWaiter(number)
				defer w.stop()
			}
			blockedFor := time.Duration(details[1]) * time.Millisecond
			if err := w.pause(ctx, blockedFor); err != nil {
				return nil, err
			}
		case statusUpgrade:
			return nil, fmt.Errorf("%w for reading by the same owner, who would wait for itself; unlock that first", ErrHeld)
		case statusTooDeep:
			return nil, redisx.Errorf(redisx.ErrInvalid, "owner %q has %d holds, which is the limit; unlock some", m.cfg.Owner, details[0])
		case statusAgain: // The script ran out of its budget, and the next run goes on.
		}
	}
}

// ask runs acquire.lua once.
func (t ticket) ask(ctx context.Context, number int64) (status int64, details []int64, err error) {
	m := t.mutex
	reply, err := acquireOp.Run(ctx, m.client, t.keys(), t.id, m.owner, m.cfg.Lease.Milliseconds(), number)
	if err != nil {
		return 0, nil, err
	}
	values, err := reply.Ints()
	if err != nil {
		return 0, nil, err
	}
	return values[0], values[1:], nil
}

// waiter paces the attempts of a ticket in line. Each attempt also renews its
// place, so the longest pause is a third of PLACE_MS in line.lua.
type waiter struct {
	woken                   chan struct{}
	nextPause, longestPause time.Duration
	stop                    func()
}

func (m *Mutex) newWaiter(number int64) *waiter {
	if m.cfg.Poll {
		return &waiter{nextPause: 2 * time.Millisecond, longestPause: 50 * time.Millisecond, stop: func() {}}
	}
	w := &waiter{woken: make(chan struct{}, 1), nextPause: 50 * time.Millisecond, longestPause: 500 * time.Millisecond}
	w.stop = listen.To(m.client, m.channel, func(e listen.Event) {
		turn, _ := strconv.ParseInt(e.Payload, 10, 64)
		if e.Ready || number <= turn {
			listen.Nudge(w.woken)
		}
	})
	return w
}

// pause returns when it is worth asking again, and after blockedFor at the latest.
func (w *waiter) pause(ctx context.Context, blockedFor time.Duration) error {
	timer := time.NewTimer(min(w.nextPause-rand.N(w.nextPause/4), blockedFor))
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-w.woken:
	case <-timer.C:
		w.nextPause = min(2*w.nextPause, w.longestPause)
	}
	return nil
}

package lock

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

// The default of Config.Lease, and the range of it and of Lease.Extend.
const (
	DefaultLease = 10 * time.Second
	MinLease     = 10 * time.Millisecond
	MaxLease     = 366 * 24 * time.Hour
)

var (
	// ErrHeld means that the lock is held, or promised to an earlier waiter.
	ErrHeld = errors.New("the lock is held")
	// ErrNotHeld means that a lease has run out, was lost or was already unlocked.
	ErrNotHeld = errors.New("the lock is not held: its lease ran out, was lost or was unlocked")
)

// Config holds a Mutex's settings. The zero value is ready for use, and the
// users of one name need not agree on them.
type Config struct {
	// Lease is how long the lock outlives a holder that has died.
	Lease time.Duration
	// Fixed turns renewal off: a hold ends after Lease, unless it is extended.
	Fixed bool
	// Owner makes the lock reentrant. Calls with the same Owner, from any
	// goroutine or process, hold it together until each has unlocked.
	Owner string
	// Poll makes waiters ask every few milliseconds instead of subscribing,
	// for servers without Pub/Sub.
	Poll bool
}

// Mutex is a named lock, granted in the order of asking. It holds no state and
// is cheap to make. Goroutines that share one exclude each other as processes
// do, unless it has an Owner.
type Mutex struct {
	client  *conn.Client
	name    string
	cfg     Config
	owner   string // As it is stored. Without one, each ticket is its own owner.
	keys    []string
	channel string // It is named as the holders key.
}

// New returns the lock called name. It sends nothing, so it is the first call
// that fails with redisx.ErrEviction on a server that may evict keys.
func New(c *redisx.Client, name string, cfg Config) (_ *Mutex, err error) {
	client := (*conn.Client)(c)
	_, call := client.Begin(context.Background(), "lock.New", name)
	defer call.End(&err)
	if name == "" || len(name) > redisx.MaxName || len(cfg.Owner) > redisx.MaxName {
		return nil, redisx.Errorf(redisx.ErrInvalid, "a name must have 1 to %d bytes and an owner at most as many, not %d and %d",
			redisx.MaxName, len(name), len(cfg.Owner))
	}
	cfg.Lease = cmp.Or(cfg.Lease, DefaultLease)
	if err := checkTerm(cfg.Lease); err != nil {
		return nil, err
	}
	m := &Mutex{client: client, name: name, cfg: cfg}
	if cfg.Owner != "" {
		m.owner = "=" + cfg.Owner // No ticket starts so.
	}
	m.keys, m.channel, err = keysOf(client, name)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func checkTerm(term time.Duration) error {
	if term < MinLease || term > MaxLease {
		return redisx.Errorf(redisx.ErrInvalid, "a lease of %v is outside %v to %v", term, MinLease, MaxLease)
	}
	return nil
}

// Lock waits until it has the lock to itself, or ctx ends. ctx limits only the
// wait: the caller must unlock the lease. After an error there is nothing to undo.
func (m *Mutex) Lock(ctx context.Context) (*Lease, error) {
	return m.take(ctx, "lock.Lock", writing, true)
}

// TryLock is Lock that fails with ErrHeld instead of waiting. It does not jump the line.
func (m *Mutex) TryLock(ctx context.Context) (*Lease, error) {
	return m.take(ctx, "lock.TryLock", writing, false)
}

// RLock is Lock for a hold that other readers share. It waits behind any writer that asked first.
func (m *Mutex) RLock(ctx context.Context) (*Lease, error) {
	return m.take(ctx, "lock.RLock", reading, true)
}

// TryRLock is RLock that fails with ErrHeld instead of waiting.
func (m *Mutex) TryRLock(ctx context.Context) (*Lease, error) {
	return m.take(ctx, "lock.TryRLock", reading, false)
}

// take is the whole of the public call that is named op.
func (m *Mutex) take(ctx context.Context, op string, mode mode, wait bool) (_ *Lease, err error) {
	ctx, call := m.client.Begin(ctx, op, m.name)
	defer call.End(&err)
	return m.acquire(ctx, mode, wait)
}

// Do runs fn under Lock, and unlocks even if fn panics. fn's context ends with
// ctx or with the lease, and Fence reads the fencing number from it.
//
// Do returns fn's error, joined with ErrNotHeld if the lock was lost meanwhile.
// Failing to unlock a lease that was sound to the end is no error: the work is
// done, and the lease runs out.
func (m *Mutex) Do(ctx context.Context, fn func(ctx context.Context) error) error {
	workErr, lockErr := m.do(ctx, fn)
	if workErr == nil || lockErr == nil {
		return cmp.Or(workErr, lockErr)
	}
	return errors.Join(workErr, lockErr)
}

// do keeps fn's error apart, so that it is neither wrapped nor given to Config.Observe.
func (m *Mutex) do(ctx context.Context, fn func(ctx context.Context) error) (workErr, err error) {
	callCtx, call := m.client.Begin(ctx, "lock.Do", m.name)
	defer call.End(&err)
	if fn == nil {
		return nil, redisx.Errorf(redisx.ErrInvalid, "the function is nil")
	}
	lease, err := m.acquire(callCtx, writing, true)
	if err != nil {
		return nil, err
	}
	workCtx, cancel := context.WithCancelCause(context.WithValue(ctx, fenceKey{}, lease.fence))
	stop := context.AfterFunc(lease.ctx, func() { cancel(context.Cause(lease.ctx)) })
	defer func() {
		stop()
		cancel(nil)
		lapsed := lease.ctx.Err() != nil || lease.timeLeft() <= 0
		unlockErr := lease.unlock(callCtx)
		if errors.Is(unlockErr, ErrNotHeld) || unlockErr != nil && lapsed {
			err = ErrNotHeld
		}
	}()
	return fn(workCtx), nil
}

type fenceKey struct{}

// Fence returns the fencing number of the innermost hold that ctx comes from,
// through Do or Lease.Context. For any other context it returns 0.
func Fence(ctx context.Context) int64 {
	fence, _ := ctx.Value(fenceKey{}).(int64)
	return fence
}

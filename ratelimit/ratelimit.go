package ratelimit

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/internal/turns"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// MaxKeyLen is the longest key, in bytes.
	MaxKeyLen = 1024
	// Never is the RetryAfter of a cost above what a rule can ever allow at once.
	Never time.Duration = math.MaxInt64

	maxRules = 8
)

// Limiter applies its rules to each key by itself. It is safe for concurrent use.
//
// Limiters with the same name share what has been spent under rules of the same
// kind and period. So a limit is changed by deploying new numbers, and the permits
// that a key has spent count against the new limit.
type Limiter struct {
	client  *conn.Client
	name    string
	space   *store.Space
	rules   []Rule
	ruleIDs []string
	maxCost int64

	spending, peeking *merger
	waiters           turns.Lines[string] // The callers of Wait, by key.
}

// Decision is the answer to a request for permits.
//
// Limit, Remaining and ResetAfter describe the rule that binds: the one with the
// fewest permits left and, among equals, the one that takes longest to get them all back.
type Decision struct {
	// OK says that every rule allows the cost.
	OK bool
	// Limit is the most permits that the rule holds: a Window's n, or a Bucket's burst.
	Limit int
	// Remaining is the highest cost that would pass next.
	Remaining int
	// ResetAfter is how long the rule needs to get back to Limit, if nothing more is spent.
	ResetAfter time.Duration
	// RetryAfter is zero if OK. Otherwise the same request is refused until that
	// much later, and passes then, unless others spend first.
	RetryAfter time.Duration
}

// New returns a Limiter with one to eight rules. It sends nothing, so it is the
// first call that fails with redisx.ErrEviction on a server that may evict keys.
func New(c *redisx.Client, name string, rules ...Rule) (_ *Limiter, err error) {
	client := (*conn.Client)(c)
	_, call := client.Begin(context.Background(), "ratelimit.New", name)
	defer call.End(&err)
	if len(rules) == 0 || len(rules) > maxRules {
		return nil, redisx.Errorf(redisx.ErrInvalid, "a limiter needs 1 to %d rules, not %d", maxRules, len(rules))
	}
	l := &Limiter{client: client, name: name, rules: slices.Clone(rules), maxCost: maxPermits}
	for _, r := range rules {
		if err := r.check(); err != nil {
			return nil, err
		}
		l.maxCost = min(l.maxCost, r.burst)
	}
	l.space, err = store.NewSpace(client, "ratelimit", name)
	if err != nil {
		return nil, err
	}
	l.ruleIDs = ruleIDs(rules)
	l.spending, l.peeking = l.newMerger(true), l.newMerger(false)
	return l, nil
}

// Allow spends cost permits of key under every rule, or spends none and says
// when to retry. An error is no decision, and the caller chooses whether to go
// on. After redisx.ErrUnknownOutcome the cost was spent once or not at all.
func (l *Limiter) Allow(ctx context.Context, key string, cost int) (_ Decision, err error) {
	ctx, call := l.client.Begin(ctx, "ratelimit.Allow", l.name)
	defer call.End(&err)
	return l.decide(ctx, l.spending, key, cost)
}

// Peek says whether Allow would pass now, and spends nothing.
func (l *Limiter) Peek(ctx context.Context, key string, cost int) (_ Decision, err error) {
	ctx, call := l.client.Begin(ctx, "ratelimit.Peek", l.name)
	defer call.End(&err)
	return l.decide(ctx, l.peeking, key, cost)
}

// decide asks Redis through m, which is l.spending or l.peeking.
func (l *Limiter) decide(ctx context.Context, m *merger, key string, cost int) (Decision, error) {
	if err := checkKey(key); err != nil {
		return Decision{}, err
	}
	if cost < 0 {
		return Decision{}, redisx.Errorf(redisx.ErrInvalid, "cost %d is negative", cost)
	}
	if err := l.client.CheckEvictionOnce(ctx); err != nil {
		return Decision{}, err
	}
	tooCostly := int64(cost) > l.maxCost
	if tooCostly || cost == 0 {
		m, cost = l.peeking, 0
	}
	d, err := m.Do(ctx, l.client, string(l.slot(key)), int64(cost), key)
	if tooCostly && err == nil {
		d.OK, d.RetryAfter = false, Never
	}
	return d, err
}

// Reset forgets what key has spent.
func (l *Limiter) Reset(ctx context.Context, key string) (err error) {
	ctx, call := l.client.Begin(ctx, "ratelimit.Reset", l.name)
	defer call.End(&err)
	if err := checkKey(key); err != nil {
		return err
	}
	args := []any{"unlink"}
	for _, ruleKey := range l.appendKeys(nil, key) {
		args = append(args, ruleKey)
	}
	var b conn.Batch
	b.Write(args...)
	return l.client.Do(ctx, &b)
}

func checkKey(key string) error {
	if len(key) > MaxKeyLen {
		return redisx.Errorf(redisx.ErrInvalid, "key %.40q has %d bytes, more than %d; use a hash of it", key, len(key), MaxKeyLen)
	}
	return nil
}

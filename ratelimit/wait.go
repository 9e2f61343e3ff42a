package ratelimit

import (
	"context"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

// maxSleep bounds how late a waiter learns of a Reset, or of a jump of a test's clock.
const maxSleep = 250 * time.Millisecond

// Wait is Allow that waits until the cost passes or ctx ends. It reserves
// nothing, so other callers may pass first. A cost that can never pass is redisx.ErrInvalid.
func (l *Limiter) Wait(ctx context.Context, key string, cost int) (err error) {
	ctx, call := l.client.Begin(ctx, "ratelimit.Wait", l.name)
	defer call.End(&err)
	if int64(cost) > l.maxCost {
		return redisx.Errorf(redisx.ErrInvalid, "cost %d can never pass; the rules allow at most %d at once", cost, l.maxCost)
	}
	d, err := l.decide(ctx, l.spending, key, cost)
	if err != nil || d.OK {
		return err
	}
	// Only one waiter of a key asks Redis. If all did, each permit would cost a call for every waiter.
	return l.waiters.Do(ctx, key, func() error {
		for {
			d, err := l.decide(ctx, l.spending, key, cost)
			if err != nil || d.OK {
				return err
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(min(d.RetryAfter, maxSleep)):
			}
		}
	})
}

package bloom

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/internal/share"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// guardWait is the longest that a guarded call waits for the filter.
	guardWait = 500 * time.Millisecond
	// A filter that used up a wait of at least guardStall is left alone for guardRest.
	guardStall = 20 * time.Millisecond
	guardRest  = time.Second
	// guardWarnEvery is the least time between two warnings of one Guard.
	guardWarnEvery = time.Minute
)

// Loader fetches the value of a key from the store behind a filter.
type Loader[T any] func(ctx context.Context, key string) (T, error)

// Guard wraps load, so that keys which the filter rules out never reach the
// store. They get an error that matches redisx.ErrNotFound; let load return one
// too for the few that slip through.
//
// Every key passes through to load while the filter is lost or slow to answer, and until
// Rebuild, Import or MarkBuilt has said that it is complete. Guard then logs a warning
// through slog's default logger, at most once a minute.
//
// Concurrent calls for one key share one call of load, and its value. load's
// context has the values of the first caller's, and ends when all have given up.
func Guard[T any](f *Filter, load Loader[T]) Loader[T] {
	var (
		g     = guard{filter: f}
		loads share.Calls[string, T]
	)
	return func(ctx context.Context, key string) (T, error) {
		if g.rulesOut(ctx, key) {
			var none T
			return none, redisx.Errorf(redisx.ErrNotFound, "bloom.Guard %q: %.80q is not in the filter", f.name, key)
		}
		return loads.Do(ctx, key, func(ctx context.Context) (T, error) { return load(ctx, key) })
	}
}

type guard struct {
	filter  *Filter
	stalled atomic.Pointer[time.Time] // when the filter last failed to answer in time
	warned  atomic.Pointer[time.Time] // by redisx's Config.Now
}

func (g *guard) rulesOut(ctx context.Context, key string) bool {
	start, wait := time.Now(), guardWait
	if stalled := g.stalled.Load(); stalled != nil && start.Sub(*stalled) < guardRest {
		return false
	}
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, deadline.Sub(start)/2) // The loader needs time too.
	}
	maybe, built, err := g.lookUp(ctx, key, wait)
	if err != nil && time.Since(start) >= max(wait, guardStall) {
		g.stalled.Store(new(time.Now()))
	}
	switch {
	case err == nil && !built:
		g.warn(ctx, "the filter is not marked as complete; call Rebuild, or MarkBuilt once it holds every key")
	case err != nil && ctx.Err() == nil:
		g.warn(ctx, err.Error())
	}
	return built && !maybe
}

func (g *guard) lookUp(ctx context.Context, key string, wait time.Duration) (maybe, built bool, err error) {
	ctx, call := g.filter.client.Begin(ctx, "bloom.Guard", g.filter.name)
	defer call.End(&err)
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	var answer [1]bool
	built, err = g.filter.lookUp(ctx, []uint64{xxhash.Sum64String(key)}, answer[:])
	return answer[0], built, err
}

func (g *guard) warn(ctx context.Context, cause string) {
	now, last := g.filter.client.Now(), g.warned.Load()
	if last != nil && now.Sub(*last).Abs() < guardWarnEvery {
		return
	}
	isFirst := g.warned.CompareAndSwap(last, &now)
	if isFirst {
		slog.WarnContext(ctx, "bloom: a Guard is letting every key through", "filter", g.filter.name, "cause", cause)
	}
}

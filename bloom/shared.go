package bloom

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// shared runs one call at a time for each key, and gives its result to all who
// ask meanwhile. Unlike singleflight, it lets each caller leave with its own
// context, cancels the call when the last has left, and panics in the callers.
type shared[T any] struct {
	mu    sync.Mutex
	calls map[string]*sharedCall[T]
}

type sharedCall[T any] struct {
	waiters int // guarded by shared.mu
	cancel  context.CancelFunc
	done    chan struct{}

	value    T
	err      error
	panicked error
}

func (s *shared[T]) do(ctx context.Context, key string, fn func(context.Context) (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	call := s.join(ctx, key, fn)
	select {
	case <-call.done:
		if call.panicked != nil {
			panic(call.panicked)
		}
		return call.value, call.err
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		if call.waiters--; call.waiters == 0 {
			s.end(key, call)
		}
		return none, ctx.Err()
	}
}

func (s *shared[T]) join(ctx context.Context, key string, fn func(context.Context) (T, error)) *sharedCall[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := s.calls[key]
	if call == nil {
		call = &sharedCall[T]{done: make(chan struct{}), err: errors.New("bloom: the loader ended its goroutine")}
		ctx, call.cancel = context.WithCancel(context.WithoutCancel(ctx))
		if s.calls == nil {
			s.calls = map[string]*sharedCall[T]{}
		}
		s.calls[key] = call
		go s.run(ctx, key, call, fn)
	}
	call.waiters++
	return call
}

func (s *shared[T]) run(ctx context.Context, key string, call *sharedCall[T], fn func(context.Context) (T, error)) {
	defer func() {
		if r := recover(); r != nil {
			call.panicked = fmt.Errorf("%v\n\n%s", r, debug.Stack())
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.end(key, call)
		close(call.done)
	}()
	call.value, call.err = fn(ctx)
}

// end keeps later callers from joining call. s.mu is held.
func (s *shared[T]) end(key string, call *sharedCall[T]) {
	call.cancel()
	if s.calls[key] == call {
		delete(s.calls, key)
	}
}

// Package share lets concurrent callers who ask for the same thing share one call.
package share

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// Calls runs one call at a time for each key. Unlike singleflight, it lets each
// caller leave with its own context, cancels the call when the last has left,
// and panics in the callers. The zero value is ready for use.
type Calls[K comparable, T any] struct {
	mu    sync.Mutex
	calls map[K]*call[T]
}

type call[T any] struct {
	// Calls.mu guards these two.
	waiters int
	queued  bool // The call has not begun.

	cancel context.CancelFunc
	done   chan struct{}

	value    T
	err      error
	panicked error
}

var errExited = errors.New("the shared call ended its goroutine")

// Do returns the result of the call that is under way for key, or else of fn.
func (s *Calls[K, T]) Do(ctx context.Context, key K, fn func(context.Context) (T, error)) (none T, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	s.mu.Lock()
	c := s.calls[key]
	if c == nil {
		c = s.start(ctx, key, fn)
	}
	return s.wait(ctx, key, c)
}

// Fresh returns the result of a call that begins after Fresh was called, so it
// is never stale. Those who ask while one is under way share the next.
func (s *Calls[K, T]) Fresh(ctx context.Context, key K, fn func(context.Context) (T, error)) (T, error) {
	s.mu.Lock()
	c := s.calls[key]
	if c == nil { // Nobody will share this one, so it needs no goroutine.
		c = s.enter(key, func() {})
		defer s.finish(key, c)
		s.mu.Unlock()
		return fn(ctx)
	}
	if !c.queued { // It began before this caller asked, so queue the next one behind it.
		ahead := c
		c = s.start(ctx, key, func(ctx context.Context) (T, error) {
			select {
			case <-ahead.done:
			case <-ctx.Done():
			}
			s.mu.Lock()
			c.queued = false
			s.mu.Unlock()
			return fn(ctx)
		})
		c.queued = true
	}
	return s.wait(ctx, key, c)
}

// enter makes a new call the one for key. s.mu is held.
func (s *Calls[K, T]) enter(key K, cancel context.CancelFunc) *call[T] {
	if s.calls == nil {
		s.calls = map[K]*call[T]{}
	}
	c := &call[T]{done: make(chan struct{}), cancel: cancel, err: errExited}
	s.calls[key] = c
	return c
}

// start runs fn with the values of ctx. s.mu is held.
func (s *Calls[K, T]) start(ctx context.Context, key K, fn func(context.Context) (T, error)) *call[T] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c := s.enter(key, cancel)
	go func() {
		defer func() {
			if r := recover(); r != nil {
				c.panicked = fmt.Errorf("%v\n\n%s", r, debug.Stack())
			}
			s.finish(key, c)
		}()
		c.value, c.err = fn(ctx)
	}()
	return c
}

// wait unlocks s.mu and returns c's result, unless ctx ends first.
func (s *Calls[K, T]) wait(ctx context.Context, key K, c *call[T]) (none T, _ error) {
	c.waiters++
	s.mu.Unlock()
	select {
	case <-c.done:
		if c.panicked != nil {
			panic(c.panicked)
		}
		return c.value, c.err
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		c.waiters--
		if c.waiters == 0 {
			s.end(key, c)
		}
		return none, ctx.Err()
	}
}

func (s *Calls[K, T]) finish(key K, c *call[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(key, c)
	close(c.done)
}

// end keeps later callers from joining c. s.mu is held.
func (s *Calls[K, T]) end(key K, c *call[T]) {
	c.cancel()
	if s.calls[key] == c {
		delete(s.calls, key)
	}
}

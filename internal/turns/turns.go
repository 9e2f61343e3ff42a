// Package turns lets the goroutines that wait for the same thing take turns, so that only one of them asks Redis.
package turns

import (
	"context"
	"sync"
)

// Lines has a line of goroutines for each key that is in use. The zero value is ready for use.
type Lines[K comparable] struct {
	mu    sync.Mutex
	byKey map[K]*line
}

type line struct {
	turn      chan struct{} // It is full while somebody has the turn.
	dismissed chan struct{}
	members   int
}

// Do runs fn when it is the caller's turn, and returns its error. If ctx ends first,
// it returns that error. If the caller is dismissed first, it returns nil.
func (ls *Lines[K]) Do(ctx context.Context, key K, fn func() error) error {
	l := ls.join(key)
	defer ls.leave(key, l)
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		return fn()
	case <-l.dismissed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// DismissOne ends the wait of one goroutine that does not have the turn, if there is one.
func (ls *Lines[K]) DismissOne(key K) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byKey[key]; l != nil {
		select {
		case l.dismissed <- struct{}{}:
		default:
		}
	}
}

func (ls *Lines[K]) join(key K) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey == nil {
		ls.byKey = map[K]*line{}
	}
	l := ls.byKey[key]
	if l == nil {
		l = &line{turn: make(chan struct{}, 1), dismissed: make(chan struct{})}
		ls.byKey[key] = l
	}
	l.members++
	return l
}

func (ls *Lines[K]) leave(key K, l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.members--
	if l.members == 0 {
		delete(ls.byKey, key)
	}
}

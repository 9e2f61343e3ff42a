package redisx

import (
	"context"
	"time"
)

const (
	recheckEvery = time.Second
	// A write waits no longer than this for the layout's node, which may not be its own.
	recheckWait = 100 * time.Millisecond
	// idleAfter is the age from which what was last read is too old to act on.
	idleAfter = recheckEvery + recheckWait
)

// layoutRead is the start of one read of a layout.
type layoutRead struct {
	number       uint64
	at, byConfig time.Time // by the wall clock and by Config.Now
}

type layoutState struct {
	layoutRead // Recheck moves its times on when it starts another.
	fields     map[string]string
	err        error           // the layout is lost
	catchingUp <-chan struct{} // after an idle spell; closed when Recheck's wait is over
}

func (l *Layout) beginRead() layoutRead {
	return layoutRead{l.reads.Add(1), time.Now(), l.space.client.Now()}
}

// update takes in what a read found, unless one that began later has overtaken it.
func (l *Layout) update(read layoutRead, fields map[string]string) error {
	for {
		state, next := l.state.Load(), &layoutState{layoutRead: read, fields: fields}
		if state != nil && state.number > read.number {
			return state.err
		}
		if fields["id"] != l.id {
			next.fields = state.fields
			next.err = Errorf(ErrLayout, "the layout at %s was dropped, flushed or evicted after Open, and the data may be gone too; open it again", l.space.layoutKey())
		}
		if l.state.CompareAndSwap(state, next) {
			return next.err
		}
	}
}

// Check reads the layout again, and returns ErrLayout if it was lost. Reports call it.
func (l *Layout) Check(ctx context.Context) error {
	var b Batch
	verdict := l.CheckWith(&b)
	if err := l.space.client.Do(ctx, &b); err != nil {
		return err
	}
	return verdict()
}

// CheckWith is Check as a part of b, which saves a report a round trip. Call
// verdict once b has succeeded.
func (l *Layout) CheckWith(b *Batch) (verdict func() error) {
	read, cmd := l.beginRead(), l.space.addStored(b)
	return func() error { return l.update(read, cmd.Val()) }
}

// Recheck is Check for hot paths: one caller a second reads the layout, and the
// others get the last verdict. After an idle spell they wait for that read too.
// A layout that cannot be reached counts as unchanged.
func (l *Layout) Recheck(ctx context.Context) error {
	for {
		state := l.state.Load()
		age, wait := time.Since(state.at), state.catchingUp
		if now := l.space.client.cfg.Now; now != nil {
			age = max(age, now().Sub(state.byConfig).Abs())
		}
		if age >= recheckEvery {
			if wait = l.startCheck(ctx, state, age >= idleAfter); wait == nil {
				continue
			}
		}
		if wait == nil {
			return state.err
		}
		select {
		case <-wait:
		case <-ctx.Done():
		}
		return l.state.Load().err
	}
}

// startCheck returns a channel that is closed after a Check or after
// recheckWait, so that a slow one finishes behind the callers' backs. It
// returns nil if state has been replaced.
func (l *Layout) startCheck(ctx context.Context, state *layoutState, idle bool) <-chan struct{} {
	brief, done := context.WithTimeout(context.Background(), recheckWait)
	claimed := *state
	claimed.at, claimed.byConfig, claimed.catchingUp = time.Now(), l.space.client.Now(), nil
	if idle {
		claimed.catchingUp = brief.Done()
	}
	if !l.state.CompareAndSwap(state, &claimed) {
		done()
		return nil
	}
	go func() {
		defer done()
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), recheckEvery)
		defer cancel()
		_ = l.Check(detached) // Its verdict is in l.state.
	}()
	return brief.Done()
}

// Settle follows a change to the layout. It waits until a Recheck in any
// process must see the change, which takes just over a second.
func (l *Layout) Settle(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return unknownOutcome(ctx.Err())
	case <-time.After(idleAfter + recheckWait):
		return nil
	}
}

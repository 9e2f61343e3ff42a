package redisx

import (
	"context"
	"sync/atomic"
	"time"
)

// job is the commands that one caller, or one merged group of callers, waits for.
type job struct {
	ctx    context.Context
	lane   *lane // nil for Bulk
	writes bool
	plan   func(*Batch) func() error // of a Merger: makes the commands on departure

	callers atomic.Int32 // who still wait
	left    bool         // guarded by lane.mu: too late to join or withdraw

	cmds    []*command // not answered yet
	finish  func() error
	applied bool // some write has, or may have, taken effect
	retries int
	failing time.Time // since when the node has been unavailable
	err     error     // may be read once done is closed
	done    chan struct{}
}

func newJob(ctx context.Context, l *lane) *job {
	j := &job{ctx: ctx, lane: l, done: make(chan struct{})}
	j.callers.Store(1)
	return j
}

// wait returns when j is done or ctx ends. A caller who gives up before j has
// left is taken out of it, by withdraw, and nothing is sent for that caller.
func (j *job) wait(ctx context.Context, withdraw func()) error {
	if ctx.Done() == nil {
		<-j.done
		return j.err
	}
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
	}
	select {
	case <-j.done:
		return j.err
	default:
	}
	if j.abandon(withdraw) && j.writes {
		return unknownOutcome(ctx.Err())
	}
	return ctx.Err()
}

// abandon takes one caller away, and reports whether j had already left.
func (j *job) abandon(withdraw func()) bool {
	if j.lane != nil {
		j.lane.mu.Lock()
		defer j.lane.mu.Unlock()
	}
	last := j.callers.Add(-1) == 0
	if j.left {
		return true
	}
	if withdraw != nil {
		withdraw()
	}
	j.lane.waiting--
	if last {
		j.lane.remove(j)
	}
	return false
}

func (j *job) complete() {
	if j.err == nil && j.finish != nil {
		j.err = j.finish()
	}
	close(j.done)
}

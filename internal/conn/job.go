package conn

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/internal/errs"
)

// job is the commands that one caller, or one group of merged calls, waits for.
type job struct {
	ctx    context.Context
	queue  *nodeQueue // This is nil for a job that has a connection of its own.
	writes bool
	// plan makes the commands of a group just before they are first sent. It
	// returns finish, which hands the replies to the callers.
	plan   func(*Batch) func() error
	finish func() error

	callers  atomic.Int32 // The number of callers who still wait.
	dequeued bool         // The job is out of its queue, so nobody can join or withdraw. queue.mu guards this.

	cmds         []*command // These have no answer yet.
	maybeApplied bool       // Some write has, or may have, taken effect.
	retries      atomic.Int32
	failingSince time.Time
	err          error // This may be read once done is closed.
	done         chan struct{}
}

func newJob(ctx context.Context, q *nodeQueue) *job {
	j := &job{ctx: ctx, queue: q, done: make(chan struct{})}
	j.callers.Store(1)
	return j
}

// wait returns when j is done or ctx ends. A caller who gives up while j is still
// queued is taken out of it, by withdraw, and nothing is sent for that caller.
func (c *Client) wait(ctx context.Context, j *job, withdraw func()) error {
	if c.cfg.Observe != nil {
		defer func() { noteProgress(ctx, j.retries.Load()) }()
	}
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
	}
	select {
	case <-j.done: // If both are ready, the answer is preferred to the context's error.
		return j.err
	default:
	}
	hadLeft := j.abandon(withdraw)
	if hadLeft && j.writes {
		return errs.Unknown(ctx.Err())
	}
	return ctx.Err()
}

// abandon takes one caller away, and reports whether j may already have been sent.
func (j *job) abandon(withdraw func()) bool {
	if j.queue != nil {
		j.queue.mu.Lock()
		defer j.queue.mu.Unlock()
	}
	last := j.callers.Add(-1) == 0
	if j.dequeued {
		return true
	}
	if withdraw != nil {
		withdraw()
	}
	j.queue.waiting--
	if last {
		j.queue.remove(j)
	}
	return false
}

// complete wakes the callers.
func (j *job) complete() {
	if j.err == nil && j.finish != nil {
		j.err = j.finish()
	}
	close(j.done)
}

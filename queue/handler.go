package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

var (
	errGoexit   = errors.New("the handler ended its goroutine")
	errTimedOut = errors.New("timed out")
)

// job is one run of a consumer's handler.
type job struct {
	latest atomic.Pointer[Message] // The message, as it was last delivered to this consumer.
	done   chan struct{}
	// These may be read once done is closed.
	err      error
	timedOut bool // The handler failed after Config.Timeout had ended its context.
}

// returned reports whether the handler has returned.
func (j *job) returned() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// checkTimeout returns errTimedOut if the handler is still running, or failed after its time was up.
func (j *job) checkTimeout() error {
	if j.returned() && !j.timedOut {
		return nil
	}
	return errTimedOut
}

// process runs the handler for a message. It returns the verdict that is still to be reported, if any.
func (c *consumer) process(delivered Message) verdict {
	j := &job{done: make(chan struct{}), err: errGoexit}
	j.latest.Store(&delivered)
	stored, _ := c.jobs.LoadOrStore(delivered.entry, j)
	if earlier, _ := stored.(*job); earlier != j {
		// Its lease ran out during an outage, and it came back here. The handler that is at work keeps it.
		earlier.latest.Store(&delivered)
		return verdict{}
	}
	ctx, cancel := context.WithCancelCause(c.handlerCtx)
	defer cancel(nil)
	go c.runHandler(ctx, j, delivered)

	interruption := c.renewLease(j)
	c.jobs.Delete(delivered.entry)
	m := j.latest.Load()
	switch {
	case errors.Is(interruption, ErrNotHeld):
		cancel(ErrNotHeld)
	case errors.Is(interruption, errTimedOut): // The try fails now, even if the handler goes on.
		err := redisx.Errorf(context.DeadlineExceeded, "the handler ran past its Timeout of %v", c.cfg.Timeout)
		c.tell(fmt.Errorf("message %s: %w", m.ID, err))
		c.report(m.failure(err))
	}

	select {
	case <-j.done:
	case <-c.redisCtx.Done():
	}
	switch {
	case !j.returned(): // The handler is still at work, so its message comes again only when the lease runs out.
		c.abandoned.Add(1)
		return verdict{}
	case j.err == nil:
		return m.verdict(verdictAck)
	case interruption != nil:
		return verdict{}
	case c.handlerCtx.Err() != nil:
		return m.verdict(verdictReturn)
	default:
		return m.failure(j.err)
	}
}

func (c *consumer) runHandler(ctx context.Context, j *job, m Message) {
	defer close(j.done)
	defer func() {
		if r := recover(); r != nil {
			j.err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
			c.tell(fmt.Errorf("message %s: %w", m.ID, j.err))
		}
	}()
	if c.cfg.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, c.cfg.Timeout)
		defer cancel()
	}
	j.err = c.handle(ctx, m)
	j.timedOut = j.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)
}

// renewLease keeps the job's message until its handler returns or the consumer gives up. It stops early with ErrNotHeld or errTimedOut.
func (c *consumer) renewLease(j *job) error {
	var timeout <-chan time.Time
	if c.cfg.Timeout > 0 {
		timeout = time.After(c.cfg.Timeout)
	}
	pause := c.cfg.Lease / 3
	for {
		select {
		case <-j.done:
			return j.checkTimeout()
		case <-timeout:
			return j.checkTimeout() // The handler may have returned in time, during a slow renewal.
		case <-c.redisCtx.Done():
			return nil
		case <-time.After(pause):
		}
		pause = c.cfg.Lease / 3
		err := c.group.send(c.redisCtx, j.latest.Load().verdict(verdictExtend))
		if errors.Is(err, ErrNotHeld) {
			return err
		}
		if err != nil && c.redisCtx.Err() == nil {
			c.redisFailed(err)
			pause = min(pause, outagePause)
		}
	}
}

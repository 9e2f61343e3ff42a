package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/listen"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// outagePause is the time between attempts that fail, and between reports of that to Config.OnError.
	outagePause = 500 * time.Millisecond
	// stopGrace is how long handlers have to return once their contexts have ended, and Redis to take their results.
	stopGrace = 800 * time.Millisecond
)

// Consume runs handle for the group's messages, Config.Concurrency at a time,
// until ctx ends. A group that does not exist is created, at the beginning.
//
// A nil from handle acknowledges the message. An error, a panic or passing
// Config.Timeout is a failed try; see also Permanent. A handler's context ends
// too if its message is found to have gone to another consumer.
//
// When ctx ends, Consume takes no more, lets its handlers finish, reports their
// results and returns nil. After Config.Drain it ends their contexts, and a
// failure then costs no try. If a handler still does not return, Consume stops
// renewing its lease and returns an error that matches context.DeadlineExceeded.
//
// Consume outlasts an outage of Redis. It returns an error for what waiting cannot
// mend, such as a deleted group, and for results that it could not report at the end.
func (q *Queue) Consume(ctx context.Context, groupName string, handle func(ctx context.Context, m Message) error) (err error) {
	callCtx, call := q.client.Begin(ctx, "queue.Consume", q.name)
	defer call.End(&err)
	if handle == nil {
		return redisx.Errorf(redisx.ErrInvalid, "the handler is nil")
	}
	if err := checkGroup(groupName); err != nil {
		return err
	}
	c := &consumer{group: group{q: q, name: groupName}, cfg: &q.cfg, handle: handle}
	c.takeCtx, c.stopTaking = context.WithCancel(callCtx)
	c.handlerCtx, c.stopHandlers = context.WithCancel(context.WithoutCancel(ctx))
	c.redisCtx, c.stopRedis = context.WithCancel(context.WithoutCancel(callCtx))
	return c.group.explain(c.run())
}

// consumer is one call of Consume. It has Config.Concurrency workers, each of which
// handles one message at a time. Their calls to Redis share scripts, as any others do.
type consumer struct {
	group  group
	cfg    *Config
	handle func(context.Context, Message) error

	// A consumer stops in three steps: it takes no more messages, then it ends
	// the handlers' contexts, and at last it gives up on the handlers and on Redis.
	takeCtx, handlerCtx, redisCtx       context.Context
	stopTaking, stopHandlers, stopRedis func()

	jobs      sync.Map     // The *job of each entry whose lease is being renewed.
	abandoned atomic.Int64 // The handlers that had not returned by the last step.

	mu       sync.Mutex
	failure  error     // What Consume will return.
	lastTold time.Time // When Config.OnError last heard of an outage.
}

func (c *consumer) run() error {
	for c.takeCtx.Err() == nil {
		err := c.group.create(c.takeCtx)
		if err == nil {
			break
		}
		c.pauseAfter(c.takeCtx, err)
	}
	// This keeps the subscription open while all workers are busy, or it would be dialled again and again.
	unsubscribe := listen.To(c.group.q.client, c.group.q.keys.channel(), func(listen.Event) {})
	defer unsubscribe()
	var workers sync.WaitGroup
	for range c.cfg.Concurrency {
		workers.Go(c.work)
	}
	<-c.takeCtx.Done()

	go func() {
		sleep(c.handlerCtx, c.cfg.Drain)
		c.stopHandlers()
		sleep(c.redisCtx, stopGrace)
		c.stopRedis()
	}()
	workers.Wait()
	c.stopHandlers()
	c.stopRedis()
	if c.failure == nil && c.abandoned.Load() > 0 {
		return redisx.Errorf(context.DeadlineExceeded, "handlers still running after Drain: %d; their messages will come again", c.abandoned.Load())
	}
	return c.failure
}

// work is one worker. It reports on a message and asks for the next in the same round trip.
func (c *consumer) work() {
	var unreported verdict
	take := func() (answer, error) {
		if err := c.takeCtx.Err(); err != nil {
			return answer{}, err
		}
		// The exchange outlives takeCtx, or a message that is on its way would lose a try.
		a, err := c.group.exchange(c.redisCtx, request{verdict: unreported, take: true})
		if err == nil {
			unreported = verdict{}
		}
		return a, err
	}
	for c.takeCtx.Err() == nil {
		m, err := c.group.awaitMessage(c.takeCtx, take)
		if err != nil {
			c.pauseAfter(c.takeCtx, err)
			continue
		}
		unreported = c.process(m)
	}
	c.report(unreported)
}

// report sends a verdict, if there is one. It keeps trying until the handlers' time is up.
func (c *consumer) report(v verdict) {
	for v.kind != noVerdict {
		_, err := c.group.exchange(c.redisCtx, request{verdict: v})
		if err == nil {
			return
		}
		if c.handlerCtx.Err() != nil {
			c.fail(err)
			return
		}
		c.pauseAfter(c.handlerCtx, err)
	}
}

// pauseAfter follows a call to Redis that failed. It waits for the next attempt, or until ctx ends.
func (c *consumer) pauseAfter(ctx context.Context, err error) {
	if ctx.Err() == nil || isHopeless(err) {
		c.redisFailed(err)
	}
	sleep(ctx, outagePause)
}

// redisFailed stops the consumer if trying again cannot help, and otherwise reports the outage.
func (c *consumer) redisFailed(err error) {
	if isHopeless(err) {
		c.fail(err)
		return
	}
	c.mu.Lock()
	isNews := time.Since(c.lastTold) >= outagePause // All workers meet the same outage.
	if isNews {
		c.lastTold = time.Now()
	}
	c.mu.Unlock()
	if isNews {
		c.tell(err)
	}
}

// isHopeless reports whether trying again cannot help.
func isHopeless(err error) bool {
	for _, kind := range []error{redisx.ErrLayout, redisx.ErrNotFound, redisx.ErrInvalid, redis.ErrClosed} {
		if errors.Is(err, kind) {
			return true
		}
	}
	refusal, refused := errors.AsType[redis.Error](err)
	mentioned := func(words string) bool { return strings.Contains(refusal.Error(), words) }
	return refused && slices.ContainsFunc([]string{"WRONGTYPE", "NOPERM", "ACL failure", "user executing the script"}, mentioned)
}

// fail stops the consumer without waiting for Config.Drain. Consume returns the first such error.
func (c *consumer) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure == nil {
		c.failure = err
	}
	c.stopTaking()
	c.stopHandlers()
}

// tell gives Config.OnError an error that the consumer survives. It gets one at a time.
func (c *consumer) tell(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cfg.OnError(fmt.Errorf("queue.Consume %.80q: %w", c.group.q.name, c.group.explain(err)))
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

// outagePause is the least time between exchanges that fail.
const outagePause = 500 * time.Millisecond

// Consume runs handle for the group's messages, Config.Concurrency at a time,
// until ctx ends. A group that does not exist is created, at the beginning.
//
// A nil from handle acknowledges the message; an error or a panic is a failed
// try. A handler keeps its message for as long as it runs. Its context ends if
// the message is found to have gone to another consumer.
//
// When ctx ends, Consume takes no more, lets its handlers finish, reports their
// results and returns nil. After Config.Drain it cancels their contexts, and a
// failure then costs no try. It outlasts an outage of Redis, and returns an
// error only for what waiting cannot mend, such as a deleted group, or for
// results that it could not report.
func (q *Queue) Consume(ctx context.Context, group string, handle func(ctx context.Context, m Message) error) error {
	err := checkGroup(group)
	if handle == nil {
		err = redisx.Errorf(redisx.ErrInvalid, "the handler is nil")
	}
	if err == nil {
		c := &consumer{handle: handle, held: map[string]*job{}, finished: make(chan *job, q.cfg.Concurrency)}
		c.member = member{q, group}
		err = c.run(ctx)
	}
	return q.wrapGroup("consume", group, err)
}

// consumer is the state of one Consume. Only run's goroutine touches it. Each
// exchange reports what has finished and asks for as much again, so a busy
// consumer makes one round trip for many messages, and holds none in reserve.
type consumer struct {
	member
	handle   func(context.Context, Message) error
	held     map[string]*job // by entry
	running  int
	finished chan *job
	verdicts []verdict // not reported yet
	joined   bool
}

type job struct {
	msg    Message
	cancel context.CancelCauseFunc
	err    error
}

func (c *consumer) run(ctx context.Context) error {
	// work, the context of handlers and exchanges, ends a while after ctx.
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	beat, look := time.NewTicker(c.q.cfg.Lease/3), c.q.newLookout()
	defer beat.Stop()
	defer look.stop()

	var (
		fatal    error
		deadline <-chan time.Time
		resume   <-chan time.Time // set during an outage
	)
	stop, ask := ctx.Done(), true
	for {
		want := 0
		if ask && ctx.Err() == nil && fatal == nil {
			want = min(c.q.cfg.Concurrency-c.running, maxExchange)
		}
		if (want > 0 || len(c.verdicts) > 0) && resume == nil {
			asked := c.q.client.Now()
			a, err := c.trade(ctx, work, want)
			switch {
			case err == nil && want > 0:
				ask = a.wait == 0
				look.watch(a, asked)
			case err == nil:
			case hopeless(err) || ctx.Err() != nil && c.running == 0:
				if len(c.verdicts) > 0 || hopeless(err) {
					fatal = err
				}
				c.verdicts = nil
				abort()
			default:
				c.q.cfg.OnError(c.q.wrapGroup("consume", c.group, err))
				resume = time.After(outagePause)
			}
		}
		if (ctx.Err() != nil || fatal != nil) && c.running == 0 && len(c.verdicts) == 0 {
			return fatal
		}

		var ready <-chan time.Time
		if resume == nil && (len(c.verdicts) > 0 || ask && want > 0 && c.running < c.q.cfg.Concurrency) {
			ready = atOnce
		}
		select {
		case <-ready:
		case <-resume:
			resume = nil
		case j := <-c.finished:
			c.collect(work, j)
			ask = true // It rides along with the verdict.
		case <-beat.C:
			c.extendAll()
		case <-look.rung:
			ask = true
		case <-look.timer.C:
			ask = ask || look.due(ctx)
		case <-stop:
			stop, deadline = nil, time.After(c.q.cfg.Drain)
		case <-deadline:
			abort()
		}
	}
}

var atOnce = func() <-chan time.Time {
	ch := make(chan time.Time)
	close(ch)
	return ch
}()

// hopeless reports whether trying again cannot help.
func hopeless(err error) bool {
	refusal, refused := errors.AsType[redis.Error](err)
	return errors.Is(err, redisx.ErrLayout) || errors.Is(err, redisx.ErrNotFound) || errors.Is(err, redisx.ErrInvalid) || errors.Is(err, redis.ErrClosed) ||
		refused && slices.ContainsFunc([]string{"WRONGTYPE", "NOPERM", "ACL failure", "user executing the script"}, func(word string) bool {
			return strings.Contains(refusal.Error(), word)
		})
}

// trade makes one exchange, and starts a handler for each message that it brings.
func (c *consumer) trade(ctx, work context.Context, want int) (answer, error) {
	// The exchange outlives ctx, or the messages on their way would lose a try; but only by Drain.
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-detached.Done():
		case <-time.After(max(c.q.cfg.Drain, time.Second)):
			cancel()
		}
	})()
	n := min(len(c.verdicts), maxExchange)
	if i := slices.IndexFunc(c.verdicts[:n], func(v verdict) bool { return v.heavy }); i >= 0 {
		n = i + 1
	}
	a, err := c.exchangeAlone(detached, offer{verdicts: slices.Clone(c.verdicts[:n]), want: want, create: !c.joined})
	if err != nil {
		return a, err
	}
	c.joined, c.verdicts = true, c.verdicts[n:]
	for _, entry := range a.lost {
		if j := c.held[entry]; j != nil {
			j.cancel(ErrNotHeld)
			delete(c.held, entry)
		}
	}
	for _, m := range a.messages {
		if j := c.held[m.entry]; j != nil { // Its lease ran out in a pause, and it came back here.
			j.msg.Try = m.Try
			c.verdicts = slices.DeleteFunc(c.verdicts, func(v verdict) bool { return v.entry == m.entry })
		} else {
			c.start(work, m)
		}
	}
	return a, nil
}

func (c *consumer) start(work context.Context, m Message) {
	ctx, cancel := context.WithCancelCause(work)
	j := &job{msg: m, cancel: cancel, err: errGoexit}
	c.held[m.entry] = j
	c.running++
	go func() {
		defer func() {
			if r := recover(); r != nil {
				j.err = fmt.Errorf("%w: %v\n%s", errPanic, r, debug.Stack())
			}
			cancel(nil)
			c.finished <- j
		}()
		j.err = c.handle(ctx, m)
	}()
}

var (
	errGoexit = errors.New("the handler ended its goroutine")
	errPanic  = errors.New("panic")
)

// collect turns j, and whatever else has finished, into verdicts.
func (c *consumer) collect(work context.Context, j *job) {
	if len(c.finished) < c.running-1 {
		runtime.Gosched() // Quick handlers that started together can share an exchange.
	}
	for {
		c.running--
		mine := c.held[j.msg.entry] == j
		if mine {
			delete(c.held, j.msg.entry)
		}
		if errors.Is(j.err, errPanic) {
			c.q.cfg.OnError(c.q.wrapGroup("consume", c.group, fmt.Errorf("message %s: %w", j.msg.ID, j.err)))
		}
		switch {
		case j.err == nil:
			c.verdicts = append(c.verdicts, j.msg.verdict(ack))
		case !mine:
		case work.Err() != nil:
			c.verdicts = append(c.verdicts, j.msg.verdict(giveBack))
		default:
			c.verdicts = append(c.verdicts, j.msg.failure(j.err))
		}
		if len(c.finished) == 0 {
			return
		}
		j = <-c.finished
	}
}

func (c *consumer) extendAll() {
	c.verdicts = slices.DeleteFunc(c.verdicts, func(v verdict) bool { return v.kind == extend }) // left by an outage
	for _, j := range c.held {
		c.verdicts = append(c.verdicts, j.msg.verdict(extend))
	}
}

package queue

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/listen"
	"github.com/tallybit/tallybit/internal/turns"
)

const (
	// maxPause is the longest that a consumer ignores wake-ups, after several that brought it nothing.
	maxPause = 50 * time.Millisecond
	// pollEvery is how soon a new message is noticed without Pub/Sub.
	pollEvery = time.Second
	// checkClockEvery is how soon a jump of Config.Now, as in a test, is noticed. It sends nothing.
	checkClockEvery = 100 * time.Millisecond
)

// idle has a line of waiting consumers for each group and client. Only the first in
// a line asks Redis, so a message costs a few scripts, however many are waiting.
var idle turns.Lines[lineKey]

type lineKey struct {
	client        *conn.Client
	stream, group string
}

// awaitMessage calls take, which asks for a message, until it brings one or fails, or ctx ends.
func (g group) awaitMessage(ctx context.Context, take func() (answer, error)) (Message, error) {
	line := lineKey{client: g.q.client, stream: g.q.keys.stream, group: g.name}
	for {
		a, err := take()
		if err == nil && !a.found && a.wait > 0 {
			err = idle.Do(ctx, line, func() (err error) {
				a, err = g.watch(ctx, take)
				return err
			})
		}
		if a.found && a.wait == 0 {
			idle.DismissOne(line) // There may be a backlog, which the first in line alone would be slow to share out.
		}
		if err != nil || a.found {
			return a.message, err
		}
	}
}

// watch is the work of the first in line. It calls take whenever there may be a message, until there is one.
func (g group) watch(ctx context.Context, take func() (answer, error)) (answer, error) {
	woken := make(chan struct{}, 1)
	stop := listen.To(g.q.client, g.q.keys.channel(), func(e listen.Event) {
		if e.Err == nil {
			listen.Nudge(woken)
		}
	})
	defer stop()
	for pause := time.Duration(0); ctx.Err() == nil; pause = min(2*pause+time.Millisecond, maxPause) {
		if len(woken) > 0 {
			<-woken // The request below finds whatever this wake-up was for.
		}
		a, err := take()
		if err != nil || a.found {
			return a, err
		}
		// A message wakes every process, and only one gets it. Those that keep coming too late ask less often.
		sleep(ctx, min(pause-rand.N(pause/2+1), a.wait))
		g.awaitChange(ctx, a, woken)
	}
	return answer{}, ctx.Err()
}

// awaitChange returns when the answer a, which had no message, may be out of date, or ctx ends.
func (g group) awaitChange(ctx context.Context, a answer, woken <-chan struct{}) {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for {
		left := a.wait - g.q.client.Since(a.asked)
		if left <= 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-woken:
			return
		case <-time.After(min(left, checkClockEvery)):
		case <-poll.C:
			var b conn.Batch // This is one command, where an exchange is a dozen.
			wakeups := b.Read("hget", g.q.keys.state, "wakeups")
			err := g.q.client.Do(ctx, &b)
			if err != nil || wakeups.Val() != strconv.FormatInt(a.wakeups, 10) {
				return
			}
		}
	}
}

package queue

import (
	"context"
	"errors"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

// Receive waits for the group's next message, or until ctx ends. A group that
// does not exist is created, at the beginning.
func (q *Queue) Receive(ctx context.Context, groupName string) (_ Message, err error) {
	ctx, call := q.client.Begin(ctx, "queue.Receive", q.name)
	defer call.End(&err)
	return group{q: q, name: groupName}.receive(ctx, true)
}

// TryReceive is Receive that fails with ErrEmpty instead of waiting.
func (q *Queue) TryReceive(ctx context.Context, groupName string) (_ Message, err error) {
	ctx, call := q.client.Begin(ctx, "queue.TryReceive", q.name)
	defer call.End(&err)
	return group{q: q, name: groupName}.receive(ctx, false)
}

func (g group) receive(ctx context.Context, wait bool) (Message, error) {
	if err := checkGroup(g.name); err != nil {
		return Message{}, g.explain(err)
	}
	first := true
	m, err := g.awaitMessage(ctx, func() (answer, error) {
		a, err := g.takeOne(ctx)
		switch {
		case first && errors.Is(err, redisx.ErrNotFound): // Later, that means that the group was deleted.
			err = g.create(ctx)
		case !wait && !a.found && a.wait > 0:
			err = ErrEmpty
		}
		first = false
		return a, err
	})
	return m, g.explain(err)
}

// takeOne asks for one message. If ctx ends first, the exchange finishes in the
// background and returns the message, so that it loses no time and no try.
func (g group) takeOne(ctx context.Context) (answer, error) {
	if err := ctx.Err(); err != nil {
		return answer{}, err
	}
	type result struct {
		answer answer
		err    error
	}
	done := make(chan result)
	go func() {
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(g.q.cfg.Lease, time.Minute))
		defer cancel()
		a, err := g.exchange(detached, request{take: true})
		select {
		case done <- result{answer: a, err: err}:
		case <-ctx.Done():
			if a.found {
				_ = g.send(detached, a.message.verdict(verdictReturn)) // If this fails, the lease runs out.
			}
		}
	}()
	select {
	case r := <-done:
		return r.answer, r.err
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

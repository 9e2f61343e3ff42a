package queue

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

const maxReason = 2000

// Message is one delivery of a message to a group. One from Receive or
// TryReceive needs Ack or Nack within Config.Lease; Consume does that itself.
type Message struct {
	// ID is what Push returned, the same in every delivery.
	ID   string
	Body []byte
	// Try counts the deliveries to this group, from 1.
	Try int

	from  member
	entry string
}

// Receive waits for the group's next message, or until ctx ends. A group that
// does not exist is created, at the beginning.
func (q *Queue) Receive(ctx context.Context, group string) (Message, error) {
	m, err := member{q, group}.receive(ctx, true)
	return m, q.wrapGroup("receive from", group, err)
}

// TryReceive is Receive that fails with ErrEmpty instead of waiting.
func (q *Queue) TryReceive(ctx context.Context, group string) (Message, error) {
	m, err := member{q, group}.receive(ctx, false)
	return m, q.wrapGroup("receive from", group, err)
}

func (m member) receive(ctx context.Context, wait bool) (Message, error) {
	if err := checkGroup(m.group); err != nil {
		return Message{}, err
	}
	var l *lookout
	for create := true; ; create = false {
		asked := m.q.client.Now()
		a, err := m.take(ctx, create)
		switch {
		case err != nil:
			return Message{}, err
		case len(a.messages) > 0:
			return a.messages[0], nil
		case a.wait == 0:
			continue
		case !wait:
			return Message{}, ErrEmpty
		case l == nil:
			l = m.q.newLookout()
			defer l.stop()
		}
		l.watch(a, asked)
		for due := false; !due; {
			select {
			case <-ctx.Done():
				return Message{}, ctx.Err()
			case <-l.rung:
				due = true
			case <-l.timer.C:
				due = l.due(ctx)
			}
		}
	}
}

// take asks for one message. If ctx ends first, the exchange finishes behind
// the caller's back and returns the message, so that it loses no time and no try.
func (m member) take(ctx context.Context, create bool) (answer, error) {
	if err := ctx.Err(); err != nil {
		return answer{}, err
	}
	var (
		a    answer
		err  error
		done = make(chan struct{})
	)
	go func() {
		detached, cancel := m.q.detach(ctx)
		defer cancel()
		a, err = m.exchange(detached, offer{want: 1, create: create})
		select {
		case done <- struct{}{}:
		case <-ctx.Done():
			for _, msg := range a.messages {
				_ = msg.say(detached, msg.verdict(giveBack)) // Failing that, its lease runs out.
			}
		}
	}()
	select {
	case <-done:
		return a, err
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

// detach returns a context for an exchange that must outlive ctx, but not for ever.
func (q *Queue) detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), max(q.cfg.Lease, time.Minute))
}

// Ack says that the group is done with the message. It is idempotent, and
// counts even after the lease has run out.
func (m Message) Ack(ctx context.Context) error { return m.say(ctx, m.verdict(ack)) }

// Nack says that this try failed. The message comes again after its back-off,
// or becomes a dead letter with cause as its reason. It is idempotent, and does
// nothing to a message that has gone to another consumer.
func (m Message) Nack(ctx context.Context, cause error) error { return m.say(ctx, m.failure(cause)) }

// Extend starts the message's lease afresh, or returns ErrNotHeld.
func (m Message) Extend(ctx context.Context) error { return m.say(ctx, m.verdict(extend)) }

func (m Message) say(ctx context.Context, v verdict) error {
	if m.from.q == nil {
		return redisx.Errorf(redisx.ErrInvalid, "queue: %s: the message did not come from a queue", v.kind)
	}
	exchange := m.from.exchange
	if v.heavy {
		exchange = m.from.exchangeAlone
	}
	a, err := exchange(ctx, offer{verdicts: []verdict{v}})
	if err == nil && v.kind == extend && slices.Contains(a.lost, m.entry) {
		err = ErrNotHeld
	}
	return m.from.q.wrapGroup(v.kind+" a message of", m.from.group, err)
}

func (m Message) verdict(kind string) verdict { return verdict{kind: kind, entry: m.entry, try: m.Try} }

func (m Message) failure(cause error) verdict {
	v := m.verdict(fail)
	if cause != nil {
		v.reason = cause.Error()
		v.reason = strings.ToValidUTF8(v.reason[:min(len(v.reason), maxReason)], "")
	}
	if q := m.from.q; q != nil {
		v.delay, v.heavy = q.cfg.Backoff, m.Try >= q.cfg.MaxTries && len(m.Body) > MaxBody/maxExchange
		for try := 1; try < m.Try && v.delay < q.cfg.MaxBackoff; try++ {
			v.delay *= 2
		}
		// Messages that failed together should not all come back together.
		v.delay = min(v.delay+rand.N(v.delay/4+1), q.cfg.MaxBackoff)
	}
	return v
}

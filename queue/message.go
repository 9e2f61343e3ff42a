package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"

	"github.com/tallybit/tallybit/redisx"
)

// maxReason is how many bytes of an error's text a dead letter keeps.
const maxReason = 2000

// Message is one delivery of a message to a group. One from Receive or
// TryReceive needs Ack or Nack within Config.Lease; Consume does that itself.
type Message struct {
	// ID is what Push returned, the same in every delivery.
	ID   string
	Body []byte
	// Try counts the deliveries to this group, from 1.
	Try int

	group group
	entry string
}

// Permanent marks an error that trying again cannot mend. Returned by a handler
// or given to Nack, even wrapped, it makes the message a dead letter at once.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{cause: err}
}

type permanentError struct{ cause error }

func (e permanentError) Error() string { return e.cause.Error() }
func (e permanentError) Unwrap() error { return e.cause }

// Ack says that the group is done with the message. It is idempotent, and
// counts even after the lease has run out.
func (m Message) Ack(ctx context.Context) error {
	return m.report(ctx, "queue.Ack", m.verdict(verdictAck))
}

// Nack says that this try failed. The message comes again after its back-off. If it
// has no tries left, or cause is Permanent, it becomes a dead letter with cause as its
// reason. Nack is idempotent, and does nothing to a message that has gone to another consumer.
func (m Message) Nack(ctx context.Context, cause error) error {
	return m.report(ctx, "queue.Nack", m.failure(cause))
}

// Extend starts the message's lease afresh, or returns ErrNotHeld.
func (m Message) Extend(ctx context.Context) error {
	return m.report(ctx, "queue.Extend", m.verdict(verdictExtend))
}

// report is the whole of the public call that is named op.
func (m Message) report(ctx context.Context, op string, v verdict) (err error) {
	q := m.group.q
	if q == nil {
		return redisx.Errorf(redisx.ErrInvalid, "%s: the message did not come from a queue", op)
	}
	ctx, call := q.client.Begin(ctx, op, q.name)
	defer call.End(&err)
	return m.group.explain(m.group.send(ctx, v))
}

func (m Message) verdict(kind verdictKind) verdict {
	return verdict{kind: kind, entry: m.entry, try: m.Try}
}

// failure returns the verdict on a failed try.
func (m Message) failure(cause error) verdict {
	v := m.verdict(verdictRetry)
	if m.group.q == nil {
		return v // report refuses it.
	}
	cfg := &m.group.q.cfg
	_, permanent := errors.AsType[permanentError](cause)
	if permanent || m.Try >= cfg.MaxTries {
		v.kind, v.heavy = verdictDead, len(m.Body) > MaxBody/maxExchanges
		if cause != nil {
			reason := cause.Error()
			v.reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
		}
		return v
	}
	v.delay = cfg.Backoff
	for try := 1; try < m.Try && v.delay < cfg.MaxBackoff; try++ {
		v.delay *= 2
	}
	// Messages that failed together should not all come back together.
	v.delay = min(v.delay+rand.N(v.delay/4+1), cfg.MaxBackoff)
	return v
}

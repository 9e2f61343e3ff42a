package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

// MaxBatch is how many messages one script adds, if their bodies come to no more than MaxBody.
const MaxBatch = 500

// Push adds a message and returns its id. A lost reply never makes two: the
// push is repeated under a receipt. A full queue refuses it with ErrFull.
//
// With redisx.ErrUnknownOutcome the id is returned too, as the message may arrive.
func (q *Queue) Push(ctx context.Context, body []byte) (id string, err error) {
	ctx, call := q.client.Begin(ctx, "queue.Push", q.name)
	defer call.End(&err)
	return q.pushOne(ctx, body, 0)
}

// PushAt is Push for a message that no group gets before when, by the server's
// clock. Any running consumer delivers it: the producer may be gone by then.
// Until then, Cancel can take it back.
func (q *Queue) PushAt(ctx context.Context, body []byte, when time.Time) (id string, err error) {
	ctx, call := q.client.Begin(ctx, "queue.PushAt", q.name)
	defer call.End(&err)
	switch {
	case when.Year() > 9999:
		return "", redisx.Errorf(redisx.ErrInvalid, "the time %v is after the year 9999", when)
	case when.Year() < 1970:
		return q.pushOne(ctx, body, 0)
	default:
		return q.pushOne(ctx, body, when.Add(time.Millisecond-1).UnixMilli())
	}
}

func (q *Queue) pushOne(ctx context.Context, body []byte, due int64) (string, error) {
	if err := checkBody(body); err != nil {
		return "", err
	}
	p := push{due: due}
	id := p.add(body)
	_, err := pushMerger.Do(ctx, q.client, q.keys.state, q, p)
	if err != nil && !errors.Is(err, redisx.ErrUnknownOutcome) {
		return "", err
	}
	return id, err
}

// PushBatch adds messages in order and returns their ids. Up to MaxBatch of
// them, with MaxBody bytes in all, are added together or not at all. A longer
// batch goes in such parts, and an error comes with the ids of the parts before it.
func (q *Queue) PushBatch(ctx context.Context, bodies [][]byte) (ids []string, err error) {
	ctx, call := q.client.Begin(ctx, "queue.PushBatch", q.name)
	defer call.End(&err)
	for i, body := range bodies {
		if err := checkBody(body); err != nil {
			return nil, fmt.Errorf("message %d: %w", i, err)
		}
	}
	ids = make([]string, 0, len(bodies))
	for _, part := range splitForScripts(bodies, func(body []byte) (int, int) { return 1, len(body) }) {
		p, stored := push{}, len(ids)
		for _, body := range part {
			ids = append(ids, p.add(body))
		}
		if _, err := pushMerger.Do(ctx, q.client, q.keys.state, q, p); err != nil {
			return ids[:stored], err
		}
	}
	return ids, nil
}

// splitForScripts cuts items, in order, into as few parts as possible that one script each can add.
func splitForScripts[T any](items []T, size func(T) (messages, bytes int)) (parts [][]T) {
	start, messages, bytes := 0, 0, 0
	for i, item := range items {
		moreMessages, moreBytes := size(item)
		if messages+moreMessages > MaxBatch || bytes+moreBytes > MaxBody {
			parts = append(parts, items[start:i])
			start, messages, bytes = i, 0, 0
		}
		messages, bytes = messages+moreMessages, bytes+moreBytes
	}
	if start < len(items) {
		parts = append(parts, items[start:])
	}
	return parts
}

// push is messages that are added together or not at all.
type push struct {
	due             int64 // In Unix milliseconds, or 0 for at once.
	args            []any // An id and a body for each message.
	messages, bytes int
}

var lastID atomic.Int64

// add copies body, which may be read after a cancelled call has returned. An id
// starts with a rising number, so that messages due together keep their order.
func (p *push) add(body []byte) (id string) {
	last := lastID.Load()
	lastID.CompareAndSwap(last, max(last, time.Now().UnixMicro()))
	id = strconv.FormatInt(lastID.Add(1), 32) + rand.Text()[:13]
	p.args = append(p.args, id, string(body))
	p.messages, p.bytes = p.messages+1, p.bytes+len(body)
	return id
}

type pushCall = conn.Call[push, struct{}]

var (
	pushScript = conn.NewScript(conn.Idempotent, lua("common", "check", "stream", "receipt", "push"))

	// Pushes are merged by hand, so that they share one receipt and one read of the
	// queue's state. With 256 callers that is 5 times the rate of a script for each.
	pushMerger = conn.Merger[*Queue, push, struct{}]{Writes: true, Plan: planPushes}
)

// planPushes adds as few scripts as will hold the calls.
func planPushes(b *conn.Batch, q *Queue, calls []*pushCall) func() error {
	var finishers []func()
	for _, part := range splitForScripts(calls, func(call *pushCall) (int, int) { return call.In.messages, call.In.bytes }) {
		finishers = append(finishers, q.addPushScript(b, part))
	}
	return func() error {
		for _, finish := range finishers {
			finish()
		}
		return nil
	}
}

func (q *Queue) addPushScript(b *conn.Batch, calls []*pushCall) (finish func()) {
	s := takeSender()
	args := []any{q.layout.ID(), s.serial}
	for _, call := range calls {
		args = append(args, call.In.due, call.In.messages)
		args = append(args, call.In.args...)
	}
	cmd := b.Run(pushScript, q.keys.forScript(q.keys.receipt(s)), args...)
	return func() {
		s.release()
		r, err := replyOf(cmd)
		accepted := r.text()
		for i, call := range calls {
			call.Err = err
			if err == nil && (i >= len(accepted) || accepted[i] != 'y') {
				call.Err = fullError(r, call.In.messages)
			}
		}
	}
}

func fullError(r reply, adding int) error {
	limit, length, delayed, slowest := r.int(), r.int(), r.int(), r.text()
	cause := fmt.Sprintf("group %q is furthest behind; consume or delete it", slowest)
	switch {
	case length == 0:
		cause = "no group holds it up; raise the limit"
	case slowest == "":
		cause = "it has no group yet; start a consumer"
	}
	return fmt.Errorf("%w: %d messages, %d delayed and %d more would pass MaxLen %d, and %s", ErrFull, length, delayed, adding, limit, cause)
}

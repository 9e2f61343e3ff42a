package queue

import (
	"context"
	"strings"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
)

// maxExchanges is how many exchanges share a script.
const maxExchanges = 128

// verdictKind is what a consumer can say of a message. exchange.lua has the same words.
type verdictKind string

const (
	noVerdict     verdictKind = ""
	verdictAck    verdictKind = "ack"
	verdictRetry  verdictKind = "retry"
	verdictDead   verdictKind = "dead"
	verdictExtend verdictKind = "extend"
	verdictReturn verdictKind = "return" // The message was not tried.
)

// verdict is what a consumer says of one delivery.
type verdict struct {
	kind   verdictKind
	entry  string
	try    int
	delay  time.Duration
	reason string
	heavy  bool // It copies a big body to the dead letters.
}

// request is a consumer's side of an exchange: it reports on one message, takes another, or does both.
type request struct {
	verdict verdict
	take    bool
}

// answer is the server's side of an exchange.
type answer struct {
	message Message
	found   bool // There is a message.
	notHeld bool // The verdict came too late, as its message is no longer the consumer's.

	// These say when it is worth asking again: after wait, or when the count of wake-ups has changed.
	wait    time.Duration // It runs from asked. Zero means that more messages may be ready now.
	asked   conn.Moment
	wakeups int64
}

// exchangeKey is equal for the exchanges that may share a script.
type exchangeKey struct {
	group      group
	heavyEntry string // A heavy verdict has a script to itself.
}

// Exchanges are merged by hand, so that one XREADGROUP and one XACK serve them
// all. With 256 callers that is 5 times the rate of a script for each.
var (
	exchangeScript = conn.NewScript(conn.Idempotent, lua("common", "check", "stream", "receipt", "exchange"))
	exchangeMerger = conn.Merger[exchangeKey, request, answer]{Writes: true, Max: maxExchanges, Plan: planExchanges}
)

// exchange is the one call that consumers make.
func (g group) exchange(ctx context.Context, req request) (answer, error) {
	key := exchangeKey{group: g}
	if req.verdict.heavy {
		key.heavyEntry = req.verdict.entry
	}
	return exchangeMerger.Do(ctx, g.q.client, g.q.keys.state, key, req)
}

// send reports a verdict by itself. Only an extension fails for a message that is not held.
func (g group) send(ctx context.Context, v verdict) error {
	a, err := g.exchange(ctx, request{verdict: v})
	if a.notHeld && v.kind == verdictExtend {
		return ErrNotHeld
	}
	return err
}

func planExchanges(b *conn.Batch, key exchangeKey, calls []*conn.Call[request, answer]) (finish func() error) {
	var (
		want   int
		acks   []string
		others []any
	)
	for _, call := range calls {
		if call.In.take {
			want++
		}
		switch v := call.In.verdict; v.kind {
		case noVerdict:
		case verdictAck:
			acks = append(acks, v.entry)
		default:
			others = append(others, string(v.kind), v.entry, v.try, v.delay.Milliseconds(), v.reason)
		}
	}
	g, q := key.group, key.group.q
	s, asked := takeSender(), q.client.Moment()
	keys := q.keys.forScript(q.keys.receipt(s), q.keys.due(g.name), q.keys.dead(g.name))
	args := []any{q.layout.ID(), s.serial, g.name, q.cfg.Consumer, q.cfg.Lease.Milliseconds(), q.cfg.MaxTries, want, strings.Join(acks, " ")}
	cmd := b.Run(exchangeScript, keys, append(args, others...)...)

	return func() error {
		s.release()
		r, err := replyOf(cmd)
		wakeups, waitMillis, notHeld, messages := r.int(), r.int(), r.list(), r.list()
		for _, call := range calls {
			a := answer{wait: time.Duration(waitMillis) * time.Millisecond, asked: asked, wakeups: wakeups}
			if kind := call.In.verdict.kind; kind != noVerdict && kind != verdictAck {
				a.notHeld = notHeld.int() == 1
			}
			if call.In.take && len(messages) > 0 {
				a.found = true
				a.message = Message{group: g, entry: messages.text(), ID: messages.text(), Body: []byte(messages.text()), Try: int(messages.int())}
			}
			call.Out = a
		}
		return err
	}
}

package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/listen"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// maxBacklog is how many bytes wait for a slow subscriber, with eventSize added for each message.
	maxBacklog = 32 << 20
	eventSize  = 64
)

var (
	// ErrClosed means that a Subscription was closed.
	ErrClosed = errors.New("the subscription is closed")
	// ErrMissed means that a Subscription has missed messages. It goes on with the next.
	ErrMissed = errors.New("messages may have been missed")
)

var publishScript = conn.NewScript(conn.Once, lua("publish"))

// Topic broadcasts to whoever listens now. Nothing is stored, and a subscriber
// gets a message at most once. It is safe for concurrent use.
type Topic struct {
	client        *conn.Client
	name, channel string
}

// NewTopic returns the topic called name. It sends nothing.
func NewTopic(c *redisx.Client, name string) (_ *Topic, err error) {
	client := (*conn.Client)(c)
	_, call := client.Begin(context.Background(), "queue.NewTopic", name)
	defer call.End(&err)
	space, err := store.NewSpace(client, "topic", name)
	if err != nil {
		return nil, err
	}
	return &Topic{client: client, name: name, channel: topicChannel(space)}, nil
}

// Publish sends body to the present subscribers. It is sent once: a lost reply
// is redisx.ErrUnknownOutcome.
func (t *Topic) Publish(ctx context.Context, body []byte) (err error) {
	ctx, call := t.client.Begin(ctx, "queue.Publish", t.name)
	defer call.End(&err)
	if err := checkBody(body); err != nil {
		return err
	}
	return t.client.Run(ctx, publishScript, []string{t.channel}, string(body)).Err()
}

// Subscription is one subscriber's messages. All those of a client share one connection.
type Subscription struct {
	topic   *Topic
	stop    func()
	arrived chan struct{}

	mu      sync.Mutex
	backlog []listen.Event
	bytes   int
	closed  bool
}

// Subscribe returns when the server has confirmed the subscription, so that
// whatever is published afterwards arrives. ctx limits only that wait: the
// caller must Close the subscription.
func (t *Topic) Subscribe(ctx context.Context) (_ *Subscription, err error) {
	ctx, call := t.client.Begin(ctx, "queue.Subscribe", t.name)
	defer call.End(&err)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	conn.NoteReached(ctx)
	s := &Subscription{topic: t, arrived: make(chan struct{}, 1)}
	confirmed, first := make(chan error, 1), true
	s.stop = listen.To(t.client, t.channel, func(e listen.Event) {
		if first {
			first = false
			confirmed <- e.Err
		} else {
			s.add(e)
		}
	})
	select {
	case err = <-confirmed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

var (
	errReconnected = fmt.Errorf("%w: the connection broke, and is back", ErrMissed)
	errSlow        = fmt.Errorf("%w: the subscriber fell %d MB behind", ErrMissed, maxBacklog>>20)
)

func (s *Subscription) add(e listen.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(e.Err, redis.ErrClosed):
		s.closed = true
		listen.Nudge(s.arrived)
		return
	case e.Err != nil: // The gap is reported once it is over, when catching up makes sense.
		return
	case e.Ready:
		e = listen.Event{Err: errReconnected}
	case s.bytes+len(e.Payload) > maxBacklog:
		e = listen.Event{Err: errSlow}
	}
	if last := len(s.backlog) - 1; e.Err != nil && last >= 0 && s.backlog[last].Err != nil {
		return // One error stands for the whole gap.
	}
	s.backlog, s.bytes = append(s.backlog, e), s.bytes+len(e.Payload)+eventSize
	listen.Nudge(s.arrived)
}

// Receive waits for the next message, or until ctx ends. Where messages were
// lost to a broken connection or to slow reading, it returns ErrMissed in their place.
func (s *Subscription) Receive(ctx context.Context) (_ []byte, err error) {
	ctx, call := s.topic.client.Begin(ctx, "queue.Subscription.Receive", s.topic.name)
	defer call.End(&err)
	for ctx.Err() == nil {
		e, ok := s.next()
		if e.Err != nil {
			return nil, e.Err
		}
		if ok {
			return []byte(e.Payload), nil
		}
		select {
		case <-s.arrived:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (s *Subscription) next() (e listen.Event, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.backlog) > 0:
		e, s.backlog[0] = s.backlog[0], listen.Event{}
		s.backlog, s.bytes = s.backlog[1:], s.bytes-len(e.Payload)-eventSize
	case s.closed:
		e.Err = ErrClosed
	default:
		return e, false
	}
	if s.closed || len(s.backlog) > 0 {
		listen.Nudge(s.arrived) // Another goroutine may be in Receive.
	}
	return e, true
}

// Close ends the subscription. Receive then returns ErrClosed.
func (s *Subscription) Close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed, s.backlog = true, nil
	listen.Nudge(s.arrived)
}

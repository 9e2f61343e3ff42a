package queue_test

import (
	"context"
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/queue"
	"github.com/tallybit/tallybit/redisx"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // Many tests mostly wait, so more can run than there are cores.
	suite.RunWithoutLeaks(m, "queue", "internal/listen")
}

func open(t *testing.T, c *redisx.Client, cfg queue.Config) *queue.Queue {
	t.Helper()
	return suite.Must(queue.Open(t.Context(), c, "q", cfg))(t)
}

func key(e *suite.Env, part string) string { return e.Prefix + ":{queue:q}:" + part }

func push(t *testing.T, q *queue.Queue, bodies ...string) (ids []string) {
	t.Helper()
	for _, body := range bodies {
		ids = append(ids, suite.Must(q.Push(t.Context(), []byte(body)))(t))
	}
	return ids
}

// pushDelayed pushes messages that are due in an hour.
func pushDelayed(t *testing.T, q *queue.Queue, bodies ...string) (ids []string) {
	t.Helper()
	for _, body := range bodies {
		ids = append(ids, suite.Must(q.PushAt(t.Context(), []byte(body), time.Now().Add(time.Hour)))(t))
	}
	return ids
}

// makeDue ends the delay of those of the messages that are still delayed.
func makeDue(t *testing.T, e *suite.Env, ids ...string) {
	t.Helper()
	for _, id := range ids {
		suite.OK(t, e.Admin.ZAddXX(t.Context(), key(e, "delayed"), redis.Z{Score: 1, Member: id}).Err())
	}
}

// expect waits for the group's next message, which must be body on its given try.
func expect(t *testing.T, q *queue.Queue, group, body string, try int) queue.Message {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // Less than an idle consumer's slowest poll.
	defer cancel()
	m := suite.Must(q.Receive(ctx, group))(t)
	suite.Equal(t, []any{string(m.Body), m.Try}, []any{body, try})
	return m
}

func empty(t *testing.T, q *queue.Queue, group string) {
	t.Helper()
	_, err := q.TryReceive(t.Context(), group)
	suite.Is(t, err, queue.ErrEmpty)
}

func stats(t *testing.T, q *queue.Queue) queue.Stats {
	t.Helper()
	return suite.Must(q.Stats(t.Context()))(t)
}

func awaitLength(t *testing.T, q *queue.Queue, n int64) {
	t.Helper()
	suite.Eventually(t, "the queue's length", func() bool { s := stats(t, q); return s.Length+s.Delayed == n })
}

// consume runs Consume until stop, which returns its error, or the end of the test.
func consume(t *testing.T, q *queue.Queue, group string, handle func(context.Context, queue.Message) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- q.Consume(ctx, group, handle) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { _ = stop() })
	return stop
}

// relay returns a handler that passes its messages on.
func relay() (func(context.Context, queue.Message) error, <-chan queue.Message) {
	got := make(chan queue.Message, 1000)
	return func(_ context.Context, m queue.Message) error { got <- m; return nil }, got
}

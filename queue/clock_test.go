package queue_test

import (
	"context"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/queue"
	"github.com/tallybit/tallybit/redisx/redistest"
)

func TestFrozenClock(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // Less than an idle consumer's slowest poll.
	defer cancel()
	c, clock := redistest.New(t)
	q := suite.Must(queue.Open(ctx, c, "q", queue.Config{Lease: time.Minute, Backoff: time.Hour, MaxTries: 3}))(t)
	// after returns the message that comes exactly d from now.
	after := func(d time.Duration) queue.Message {
		t.Helper()
		clock.Advance(d - time.Millisecond)
		_, err := q.TryReceive(ctx, "g")
		suite.Is(t, err, queue.ErrEmpty)
		clock.Advance(time.Millisecond)
		return suite.Must(q.TryReceive(ctx, "g"))(t)
	}
	suite.Must(q.PushAt(ctx, nil, clock.Now().Add(time.Hour)))(t)
	suite.Equal(t, after(time.Hour).Try, 1)
	suite.OK(t, after(time.Minute).Nack(ctx, nil))
	suite.Equal(t, after(time.Hour).Try, 3)

	// A waiting consumer notices a jump. The last lease runs out in it too.
	id := suite.Must(q.PushAt(ctx, nil, clock.Now().Add(24*time.Hour)))(t)
	time.AfterFunc(50*time.Millisecond, func() { clock.Advance(24 * time.Hour) })
	suite.Equal(t, suite.Must(q.Receive(ctx, "g"))(t).ID, id)
	suite.Equal(t, suite.Collect(t, q.DeadLetters(ctx, "g"))[0].Tries, 3)
}

package queue_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/queue"
	"github.com/tallybit/tallybit/redisx"
)

func TestGroupsGetEverythingOnce(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var (
		q   = open(t, e.Client, queue.Config{})
		mu  sync.Mutex
		got = map[string][]string{}
	)
	ids := suite.Must(q.PushBatch(t.Context(), make([][]byte, 300)))(t)
	for _, group := range []string{"a", "b"} {
		suite.OK(t, q.CreateGroup(t.Context(), group, queue.Beginning))
	}
	for i, group := range []string{"a", "a", "b", "b"} {
		consume(t, open(t, e.NewClient(t), queue.Config{Lease: time.Hour, Concurrency: 1 + 100*i}), group, func(_ context.Context, m queue.Message) error {
			mu.Lock()
			defer mu.Unlock()
			got[group] = append(got[group], m.ID)
			return nil
		})
	}
	ids = append(ids, push(t, q, make([]string, 50)...)...)
	awaitLength(t, q, 0)
	mu.Lock()
	defer mu.Unlock()
	for _, group := range []string{"a", "b"} {
		suite.Equal(t, slices.Sorted(slices.Values(got[group])), ids)
	}
}

func TestConcurrencyIsKept(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const concurrency = 140 // More than one exchange brings.
	var running atomic.Int64
	q, release := open(t, e.Client, queue.Config{Concurrency: concurrency, Consumer: "me", Lease: time.Hour}), make(chan struct{})
	suite.Must(q.PushBatch(t.Context(), make([][]byte, 200)))(t)
	consume(t, q, "g", func(context.Context, queue.Message) error {
		if running.Add(1) > concurrency {
			t.Error("too many handlers run")
		}
		<-release
		running.Add(-1)
		return nil
	})
	suite.Eventually(t, "all handlers", func() bool { return running.Load() == concurrency })
	g := stats(t, q).Groups[0]
	close(release)
	suite.Equal(t, g, queue.GroupStats{Name: "g", Lag: 60, InFlight: concurrency, Consumers: map[string]int64{"me": concurrency}})
	awaitLength(t, q, 0)
}

// A busy machine may rightly lose so short a lease, so it gets more than one chance.
func TestSlowHandlerKeepsItsMessage(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var (
		runs atomic.Int64
		q    *queue.Queue
	)
	for range 2 {
		q = open(t, e.NewClient(t), queue.Config{Lease: 300 * time.Millisecond})
		consume(t, q, "g", func(context.Context, queue.Message) error {
			if runs.Add(1) == 1 {
				time.Sleep(2 * time.Second)
			}
			return nil
		})
	}
	suite.Eventually(t, "a job that runs once", func() bool {
		runs.Store(0)
		push(t, q, "slow")
		awaitLength(t, q, 0)
		return runs.Load() == 1
	})
}

func TestFailuresAreRetried(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const backoff = 20 * time.Millisecond
	reported, times := make(chan error, 10), make(chan time.Time, 10)
	q := open(t, e.Client, queue.Config{MaxTries: 4, Backoff: backoff, Lease: time.Hour, OnError: func(err error) { reported <- err }})
	id := push(t, q, "x")[0]
	consume(t, q, "g", func(_ context.Context, m queue.Message) error {
		switch times <- time.Now(); m.Try {
		case 1:
			panic("boom")
		case 2:
			runtime.Goexit()
		}
		return fmt.Errorf("try %d %s", m.Try, strings.Repeat("é", 5000))
	})
	awaitLength(t, q, 0)
	suite.Equal(t, len(times), 4)
	for last, pause := <-times, backoff; len(times) > 0; pause *= 2 {
		next := <-times
		suite.Equal(t, next.Sub(last) >= pause-time.Millisecond, true)
		last = next
	}
	suite.Fails(t, <-reported, "panic: boom", id)
	letters := suite.Collect(t, q.DeadLetters(t.Context(), "g"))
	l := letters[0]
	suite.Equal(t, []any{len(letters), l.ID, l.Tries, l.Reason[:5], len(l.Reason), time.Since(l.At).Abs() < time.Hour}, []any{1, id, 4, "try 4", 2000, true})
}

func TestCancelDrains(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q, started := open(t, e.Client, queue.Config{Concurrency: 2, Drain: time.Hour}), make(chan struct{}, 5)
	push(t, q, "1", "2", "3", "4", "5")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-started; <-started; cancel() }()
	suite.OK(t, q.Consume(ctx, "g", func(own context.Context, _ queue.Message) error {
		started <- struct{}{}
		<-ctx.Done()
		time.Sleep(20 * time.Millisecond)
		return own.Err()
	}))
	s := stats(t, q)
	suite.Equal(t, []int64{s.Length, s.Groups[0].Lag, s.Groups[0].InFlight}, []int64{3, 3, 0})
}

func TestDrainHasALimit(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q := open(t, e.Client, queue.Config{Drain: 10 * time.Millisecond, MaxTries: 1, Lease: time.Hour})
	push(t, q, "x")
	ctx, cancel := context.WithCancel(t.Context())
	suite.OK(t, q.Consume(ctx, "g", func(own context.Context, _ queue.Message) error {
		cancel()
		<-own.Done()
		return own.Err()
	}))
	expect(t, q, "g", "x", 1)
}

func TestDrainBoundsAHandlerThatIgnoresIt(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q := open(t, e.Client, queue.Config{Drain: 10 * time.Millisecond, Lease: 300 * time.Millisecond})
	push(t, q, "x")
	ctx, cancel := context.WithCancel(t.Context())
	err := q.Consume(ctx, "g", func(context.Context, queue.Message) error {
		cancel()
		<-t.Context().Done()
		return nil
	})
	suite.Is(t, err, context.DeadlineExceeded, "still running after Drain: 1")
	expect(t, q, "g", "x", 2) // Its lease is no longer renewed.
}

func TestTimeoutFailsTheTry(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	reported, release := make(chan error, 10), make(chan struct{})
	q := open(t, e.Client, queue.Config{
		Timeout: 20 * time.Millisecond, MaxTries: 2, Backoff: 1, Lease: time.Hour, OnError: func(err error) { reported <- err },
	})
	id := push(t, q, "x")[0]
	stop := consume(t, q, "g", func(ctx context.Context, m queue.Message) error {
		if m.Try == 1 { // The first try ignores its context.
			<-release
		}
		<-ctx.Done()
		if _, has := ctx.Deadline(); !has {
			t.Error("the handler's context has no deadline")
		}
		return ctx.Err()
	})
	awaitLength(t, q, 0)
	close(release)
	suite.OK(t, stop())
	suite.Equal(t, len(reported), 2)
	suite.Is(t, <-reported, context.DeadlineExceeded, id, "Timeout of 20ms")
	letters := suite.Collect(t, q.DeadLetters(t.Context(), "g"))
	suite.Equal(t, []any{len(letters), letters[0].Tries, letters[0].Reason}, []any{1, 2, "the handler ran past its Timeout of 20ms"})
}

func TestPermanentErrorIsADeadLetterAtOnce(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, q, cause := t.Context(), open(t, e.Client, queue.Config{Concurrency: 1}), errors.New("no such user")
	suite.Is(t, queue.Permanent(cause), cause)
	push(t, q, "received", "fine", "consumed")
	suite.OK(t, expect(t, q, "g", "received", 1).Nack(ctx, queue.Permanent(cause)))
	consume(t, q, "g", func(_ context.Context, m queue.Message) error {
		if string(m.Body) == "fine" {
			return queue.Permanent(nil)
		}
		return fmt.Errorf("send: %w", queue.Permanent(cause))
	})
	awaitLength(t, q, 0)
	var got []string
	for _, l := range suite.Collect(t, q.DeadLetters(ctx, "g")) {
		got = append(got, fmt.Sprintf("%s, try %d, %s", l.Body, l.Tries, l.Reason))
	}
	suite.Equal(t, got, []string{"received, try 1, no such user", "consumed, try 1, send: no such user"})
}

func TestLostMessageCancelsItsHandler(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q, causes := open(t, e.Client, queue.Config{Concurrency: 1, Lease: 300 * time.Millisecond, Consumer: "me"}), make(chan error, 1)
	push(t, q, "x")
	consume(t, q, "g", func(ctx context.Context, m queue.Message) error {
		if m.Try > 1 {
			return nil
		}
		err := q.DeleteConsumer(ctx, "g", "me")
		<-ctx.Done()
		causes <- errors.Join(err, context.Cause(ctx))
		return ctx.Err()
	})
	suite.Is(t, <-causes, queue.ErrNotHeld)
	awaitLength(t, q, 0)
}

func TestIdleConsumerIsQuiet(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	spy := e.Spy(t)
	handle, _ := relay()
	consume(t, open(t, spy.Client, queue.Config{}), "g", handle)
	probes := func(trip []string) bool { return slices.Equal(trip, []string{"hget"}) }
	suite.Eventually(t, "the first probe", func() bool { return slices.ContainsFunc(spy.Trips(), probes) })
	start := time.Now()
	time.Sleep(500 * time.Millisecond)
	suite.Equal(t, len(spy.Trips()) <= int(2*time.Since(start).Seconds()), true)
}

// deaf is a client whose subscriptions hear nothing.
type deaf struct{ redis.UniversalClient }

func (d deaf) Subscribe(ctx context.Context, channels ...string) *redis.PubSub {
	return d.UniversalClient.Subscribe(ctx, channels[0]+"-elsewhere")
}

func TestWakesWithoutPubSub(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q := open(t, suite.Must(redisx.New(deaf{e.Redis}, redisx.Config{Prefix: e.Prefix}))(t), queue.Config{})
	defer time.AfterFunc(100*time.Millisecond, func() { _, _ = q.Push(t.Context(), []byte("x")) }).Stop()
	expect(t, q, "g", "x", 1)
}

func TestConsumerOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	spy, reported := e.Spy(t), make(chan error, 100)
	q := open(t, spy.Client, queue.Config{Lease: time.Hour, OnError: func(err error) { reported <- err }})
	push(t, q, "x")
	consume(t, q, "g", func(_ context.Context, m queue.Message) error {
		if string(m.Body) == "x" {
			spy.After(func([]redis.Cmder) error { return refusal("ERR not now") })
		}
		return nil
	})
	suite.Fails(t, <-reported, "not now", `"g"`)
	spy.After(nil)
	push(t, q, "y")
	awaitLength(t, q, 0)
}

type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) RedisError()     {}

// refusing is a client that drops its next round trip unsent.
type refusing struct {
	redis.UniversalClient
	armed *atomic.Bool
}

func (r refusing) Pipeline() redis.Pipeliner {
	return refusingPipe{r.UniversalClient.Pipeline(), r.armed}
}

type refusingPipe struct {
	redis.Pipeliner
	armed *atomic.Bool
}

func (p refusingPipe) Exec(ctx context.Context) ([]redis.Cmder, error) {
	if p.armed.Swap(false) {
		return nil, refusal("ERR not now")
	}
	return p.Pipeliner.Exec(ctx)
}

func TestFailedAckIsRedelivered(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var armed atomic.Bool
	c := suite.Must(redisx.New(refusing{e.Redis, &armed}, redisx.Config{Prefix: e.Prefix}))(t)
	q := open(t, c, queue.Config{Lease: 50 * time.Millisecond, OnError: func(error) {}})
	push(t, q, "x")
	m := expect(t, q, "g", "x", 1)
	armed.Store(true)
	suite.Fails(t, m.Ack(t.Context()), "not now")
	suite.OK(t, expect(t, q, "g", "x", 2).Ack(t.Context()))
	suite.Equal(t, stats(t, q).Groups[0].InFlight, 0)

	// Consume sends a failed acknowledgement again.
	push(t, q, "y")
	consume(t, q, "g", func(_ context.Context, m queue.Message) error { armed.Store(m.Try == 1); return nil })
	observer := open(t, e.Client, queue.Config{})
	awaitLength(t, observer, 0)
	suite.Equal(t, stats(t, observer).Groups[0].InFlight, 0)
}

// A lease runs out, as in an outage, and an idle worker of the same Consume gets the message.
func TestMessageThatComesBackStaysWithItsHandler(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q := open(t, e.Client, queue.Config{Concurrency: 2, Lease: time.Hour, MaxTries: 2})
	handled, release := make(chan string, 5), make(chan struct{})
	consume(t, q, "g", func(_ context.Context, m queue.Message) error {
		handled <- string(m.Body)
		if string(m.Body) != "slow" {
			return nil
		}
		<-release
		return errors.New("no")
	})
	push(t, q, "slow")
	suite.Equal(t, <-handled, "slow")
	entry := e.Admin.ZRange(t.Context(), key(e, "due:g"), 0, 0).Val()[0]
	suite.OK(t, e.Admin.ZAdd(t.Context(), key(e, "due:g"), redis.Z{Member: entry}).Err())
	push(t, q, "quick")
	suite.Equal(t, <-handled, "quick")
	close(release)
	awaitLength(t, q, 0)
	suite.Equal(t, []int{len(handled), suite.Collect(t, q.DeadLetters(t.Context(), "g"))[0].Tries}, []int{0, 2})
}

// A renewal of the lease is held up until after the Timeout, but the handler had returned in time.
func TestSlowRenewalIsNoTimeout(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const messages, timeout = 16, time.Second
	spy, reported, renewing := e.Spy(t), make(chan error, messages), make(chan struct{})
	q := open(t, spy.Client, queue.Config{
		Concurrency: messages, Lease: 900 * time.Millisecond, Timeout: timeout, OnError: func(err error) { reported <- err },
	})
	holdUp := sync.OnceFunc(func() {
		close(renewing)
		time.Sleep(timeout)
	})
	spy.After(func(cmds []redis.Cmder) error {
		if strings.Contains(fmt.Sprint(cmds[0].Args()...), "extend") && cmds[0].Name() == "evalsha" {
			holdUp()
		}
		return nil
	})
	suite.Must(q.PushBatch(t.Context(), make([][]byte, messages)))(t)
	stop := consume(t, q, "g", func(context.Context, queue.Message) error {
		<-renewing
		time.Sleep(50 * time.Millisecond) // The other workers begin their renewals meanwhile.
		return nil
	})
	awaitLength(t, open(t, e.Client, queue.Config{}), 0)
	suite.OK(t, stop())
	suite.Equal(t, len(reported), 0)
}

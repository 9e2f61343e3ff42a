package queue_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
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

func TestFollowsTheModel(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	type group struct {
		name string
		next int
		held []queue.Message
		dead int64
	}
	var (
		ctx, r = t.Context(), rand.New(rand.NewPCG(5, 6))
		q      = open(t, e.Client, queue.Config{MaxLen: 12, MaxTries: 1, Lease: time.Hour})
		groups = []*group{{name: "a"}, {name: "b"}}
		ids    []string
	)
	length := func() int64 {
		lowest := len(ids)
		for _, g := range groups {
			if lowest = min(lowest, g.next); len(g.held) > 0 {
				lowest = min(lowest, slices.Index(ids, g.held[0].ID))
			}
		}
		return int64(len(ids) - lowest)
	}
	for _, g := range groups {
		suite.OK(t, q.CreateGroup(ctx, g.name, queue.Beginning))
	}
	for range 400 {
		switch g, action := groups[r.IntN(2)], r.IntN(10); {
		case action < 2 && length() == 12:
			_, err := q.Push(ctx, nil)
			suite.Is(t, err, queue.ErrFull)
		case action < 2:
			ids = append(ids, push(t, q, strconv.Itoa(len(ids)))...)
		case action < 6 && g.next == len(ids):
			empty(t, q, g.name)
		case action < 6:
			g.held = append(g.held, expect(t, q, g.name, strconv.Itoa(g.next), 1))
			g.next++
		case len(g.held) > 0:
			i := r.IntN(len(g.held))
			if action == 6 {
				suite.OK(t, g.held[i].Nack(ctx, nil))
				g.dead++
			} else {
				suite.OK(t, g.held[i].Ack(ctx))
			}
			g.held = slices.Delete(g.held, i, i+1)
		}
		s := stats(t, q)
		suite.Equal(t, s.Length, length())
		for i, g := range groups {
			got := s.Groups[i]
			suite.Equal(t, []int64{got.Lag, got.InFlight, got.Dead}, []int64{int64(len(ids) - g.next), int64(len(g.held)), g.dead})
		}
	}
}

func TestBodiesAreBinary(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, q := t.Context(), open(t, e.Client, queue.Config{MaxTries: 1})
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	for _, body := range [][]byte{{}, []byte(" a  b "), every, bytes.Repeat(every, queue.MaxBody/256)} {
		id := suite.Must(q.PushAt(ctx, body, time.Now().Add(10*time.Millisecond)))(t)
		suite.OK(t, expect(t, q, "g", string(body), 1).Nack(ctx, errors.New("no")))
		letter := suite.Collect(t, q.DeadLetters(ctx, "g"))[0]
		suite.Equal(t, bytes.Equal(letter.Body, body), true)
		suite.OK(t, q.Requeue(ctx, letter))
		m := expect(t, q, "g", string(body), 1)
		suite.Equal(t, m.ID, id)
		suite.OK(t, m.Ack(ctx))
	}
}

func TestBatchesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q := open(t, e.Client, queue.Config{Concurrency: 1})
	bodies := make([][]byte, queue.MaxBatch+20)
	bodies[3], bodies[4] = make([]byte, queue.MaxBody), make([]byte, queue.MaxBody)
	ids := suite.Must(q.PushBatch(t.Context(), bodies))(t)
	suite.Equal(t, len(slices.Compact(slices.Sorted(slices.Values(ids)))), len(bodies))
	handle, got := relay()
	consume(t, q, "g", handle)
	for i, id := range ids {
		m := <-got
		suite.Equal(t, []any{m.ID, len(m.Body)}, []any{id, len(bodies[i])})
	}
	awaitLength(t, q, 0)
}

func TestLimitRefuses(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, q := t.Context(), open(t, e.Client, queue.Config{MaxLen: 3})
	push(t, q, "1", "2")
	_, err := q.PushBatch(ctx, make([][]byte, 2))
	suite.Is(t, err, queue.ErrFull, "MaxLen 3", "no group")
	suite.Must(q.PushAt(ctx, nil, time.Now().Add(time.Hour)))(t)

	suite.OK(t, q.CreateGroup(ctx, "slow", queue.Beginning))
	suite.OK(t, expect(t, q, "quick", "1", 1).Ack(ctx))
	producer := open(t, e.NewClient(t), queue.Config{})
	id, err := producer.Push(ctx, nil)
	suite.Is(t, err, queue.ErrFull, `"slow"`)
	suite.Equal(t, id, "")
	suite.OK(t, expect(t, q, "slow", "1", 1).Ack(ctx))
	push(t, producer, "3")

	suite.OK(t, q.SetLimits(ctx, 20, 0))
	var (
		wg       sync.WaitGroup
		accepted atomic.Int64
	)
	for range 100 {
		wg.Go(func() {
			if _, err := producer.Push(ctx, nil); err == nil {
				accepted.Add(1)
			} else if !errors.Is(err, queue.ErrFull) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	suite.Equal(t, []int64{accepted.Load(), stats(t, q).Length}, []int64{17, 19})
}

func TestDelayedNeedNoProducer(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	handle, got := relay()
	q := open(t, e.Client, queue.Config{})
	suite.Must(q.PushAt(t.Context(), []byte("much later"), time.Now().Add(time.Hour)))(t)
	consume(t, q, "g", handle)
	suite.Eventually(t, "the group", func() bool { return len(stats(t, q).Groups) == 1 })
	suite.Equal(t, stats(t, q).Groups[0].Delayed, 1)

	producer, when := open(t, e.NewClient(t), queue.Config{}), time.Now().Add(150*time.Millisecond)
	overdue := suite.Must(producer.PushAt(t.Context(), nil, time.Unix(-1, 0)))(t)
	suite.Equal(t, (<-got).ID, overdue)
	id := suite.Must(producer.PushAt(t.Context(), nil, when))(t)
	suite.Equal(t, (<-got).ID, id)
	suite.Equal(t, time.Now().Before(when), false)
	awaitLength(t, q, 1)
}

func TestDelayedKeepTheirOrder(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q, when := open(t, e.Client, queue.Config{}), time.Now().Add(100*time.Millisecond)
	for i := range 150 { // Some fall due before they are pushed.
		suite.Must(q.PushAt(t.Context(), []byte(strconv.Itoa(i)), when))(t)
		if i == 20 {
			time.Sleep(time.Until(when))
		}
	}
	for i := range 150 {
		expect(t, q, "g", strconv.Itoa(i), 1)
	}
}

func TestReceiveWaits(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	q := open(t, e.Client, queue.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := q.Receive(ctx, "g")
	suite.Is(t, err, context.DeadlineExceeded)

	got := make(chan string, 50)
	for range cap(got) {
		go func() {
			m, err := q.Receive(t.Context(), "g")
			if err != nil {
				t.Error(err)
			}
			got <- m.ID
		}()
	}
	time.Sleep(20 * time.Millisecond)
	ids := push(t, open(t, e.NewClient(t), queue.Config{}), make([]string, cap(got))...)
	var received []string
	for range ids {
		received = append(received, <-got)
	}
	suite.Equal(t, slices.Sorted(slices.Values(received)), ids)
}

func TestCancelledReceiveCostsNoTry(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	spy, gone := e.Spy(t), make(chan struct{})
	q := open(t, spy.Client, queue.Config{Lease: time.Hour, MaxTries: 1})
	empty(t, q, "g")
	push(t, q, "a")
	ctx, cancel := context.WithCancel(t.Context())
	spy.After(func([]redis.Cmder) error { cancel(); <-gone; return nil })
	_, err := q.Receive(ctx, "g")
	suite.Is(t, err, context.Canceled)
	close(gone)
	expect(t, q, "g", "a", 1)
}

func TestExtendKeepsAMessage(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	a, b := open(t, e.Client, queue.Config{Lease: 20 * time.Millisecond}), open(t, e.Client, queue.Config{Lease: time.Hour})
	push(t, a, "x")
	stale := expect(t, a, "g", "x", 1)
	m := expect(t, b, "g", "x", 2)
	suite.Is(t, stale.Extend(ctx), queue.ErrNotHeld)
	suite.OK(t, stale.Nack(ctx, nil))
	suite.Equal(t, stats(t, a).Groups[0].InFlight, 1)

	deadline := func() float64 { return e.Admin.ZRangeWithScores(ctx, key(e, "due:g"), 0, 0).Val()[0].Score }
	before := deadline()
	time.Sleep(3 * time.Millisecond)
	suite.OK(t, m.Extend(ctx))
	suite.Equal(t, deadline() > before, true)
	suite.OK(t, m.Ack(ctx))
	suite.OK(t, m.Ack(ctx))
	suite.Is(t, m.Extend(ctx), queue.ErrNotHeld)
}

func TestRefusesBadInput(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, huge := t.Context(), strings.Repeat("x", redisx.MaxName+1)
	for _, cfg := range []queue.Config{
		{MaxLen: -1}, {MaxDead: -1}, {Concurrency: -1}, {Concurrency: 1 << 20}, {Lease: 30}, {MaxTries: -1}, {Backoff: -1}, {MaxBackoff: -1},
		{Backoff: time.Hour, MaxBackoff: time.Second}, {Drain: -1}, {Timeout: -1}, {Consumer: "(waiting)"}, {Consumer: huge},
	} {
		_, err := queue.Open(ctx, e.Client, "q", cfg)
		suite.Is(t, err, redisx.ErrInvalid, `queue.Open "q"`)
	}
	suite.Equal(t, len(e.Keys(t)), 0)

	q, big := open(t, e.Client, queue.Config{}), make([]byte, queue.MaxBody+1)
	topic := suite.Must(queue.NewTopic(e.Client, "t"))(t)
	handle, _ := relay()
	errs := []error{
		second(queue.Open(ctx, nil, "q", queue.Config{})), second(queue.Open(ctx, e.Client, "", queue.Config{})),
		second(q.Push(ctx, big)), second(q.PushBatch(ctx, [][]byte{nil, big})), second(q.PushAt(ctx, nil, time.Unix(1<<50, 0))),
		second(q.Receive(ctx, "")), second(q.TryReceive(ctx, huge)), q.Consume(ctx, "", handle), q.Consume(ctx, "g", nil),
		q.CreateGroup(ctx, "g", 7), q.DeleteGroup(ctx, ""), q.DeleteConsumer(ctx, "g", ""), q.SetLimits(ctx, 0, 0),
		q.Requeue(ctx, queue.DeadLetter{}), queue.Message{}.Ack(ctx), queue.Message{}.Nack(ctx, nil),
		second(q.Cancel(ctx, "")), q.Discard(ctx, queue.DeadLetter{ID: "a", Group: "g", Entry: "+"}),
		second(queue.NewTopic(e.Client, "")), topic.Publish(ctx, big),
	}
	for _, err := range q.DeadLetters(ctx, "") {
		errs = append(errs, err)
	}
	suite.Equal(t, len(errs), 21)
	for _, err := range errs {
		suite.Is(t, err, redisx.ErrInvalid, "queue.")
	}
	suite.Equal(t, stats(t, q), queue.Stats{})
	suite.Is(t, q.Replay(ctx, "g"), redisx.ErrNotFound, `"g"`)
}

func second[T any](_ T, err error) error { return err }

func TestEveryCallIsObserved(t *testing.T) {
	t.Parallel()
	client, observed := suite.New(t).Observed(t)
	ctx, q := t.Context(), open(t, client, queue.Config{MaxTries: 1})
	push(t, q, "a")
	suite.Must(q.PushBatch(ctx, make([][]byte, 1)))(t)
	suite.Must(q.Cancel(ctx, pushDelayed(t, q, "b")[0]))(t)
	m := expect(t, q, "g", "a", 1)
	suite.OK(t, errors.Join(m.Extend(ctx), m.Nack(ctx, nil), suite.Must(q.TryReceive(ctx, "g"))(t).Ack(ctx)))
	letter := suite.Collect(t, q.DeadLetters(ctx, "g"))[0]
	suite.OK(t, errors.Join(q.Requeue(ctx, letter), q.Discard(ctx, letter)))
	consuming, cancel := context.WithCancel(ctx)
	suite.OK(t, q.Consume(consuming, "g", func(context.Context, queue.Message) error { cancel(); return nil }))
	stats(t, q)
	suite.OK(t, errors.Join(q.CreateGroup(ctx, "g", queue.Tail), q.Replay(ctx, "g"), q.DeleteConsumer(ctx, "g", "c"), q.DeleteGroup(ctx, "g")))
	topic, _ := subscribe(t, client, "q")
	suite.OK(t, errors.Join(topic.Publish(ctx, nil), q.SetLimits(ctx, 1, 1), q.Drop(ctx)))

	var want []string
	for name := range strings.FieldsSeq("Open Push PushBatch PushAt Cancel Receive Extend Nack TryReceive Ack DeadLetters Requeue Discard " +
		"Consume Stats CreateGroup Replay DeleteConsumer DeleteGroup Subscribe Publish SetLimits Drop") {
		want = append(want, "queue."+name+" q")
	}
	suite.Equal(t, observed(), want)
}

func TestOneRoundTripEach(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	spy := e.Spy(t)
	q := open(t, spy.Client, queue.Config{})
	for range 2 { // The first pass loads the scripts.
		spy.Trips()
		push(t, q, "a")
		suite.OK(t, expect(t, q, "g", "a", 1).Ack(t.Context()))
	}
	suite.Equal(t, fmt.Sprint(spy.Trips()), "[[evalsha] [evalsha] [evalsha]]")
}

// Two deliveries of one message are extended at once, so that many of the calls share a script.
func TestStaleDeliveryDoesNotSpoilTheLatest(t *testing.T) {
	t.Parallel()
	q := open(t, suite.New(t).Client, queue.Config{Lease: time.Hour, Backoff: 1})
	push(t, q, "x")
	stale := expect(t, q, "g", "x", 1)
	suite.OK(t, stale.Nack(t.Context(), nil))
	latest := expect(t, q, "g", "x", 2)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if err := stale.Extend(t.Context()); !errors.Is(err, queue.ErrNotHeld) {
				t.Errorf("the stale delivery got %v", err)
			}
		})
		wg.Go(func() {
			if err := latest.Extend(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

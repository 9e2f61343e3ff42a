package queue_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/queue"
	"github.com/tallybit/tallybit/redisx"
)

func countScripts(spy *suite.Spy) (n int) {
	for _, name := range slices.Concat(spy.Trips()...) {
		if name == "evalsha" {
			n++
		}
	}
	return n
}

// Redis keeps a record for each consumer's name, and a group's upkeep reads them all.
func TestHandlesOfAProcessAreOneConsumer(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	tidied := map[string]bool{}
	for range 20 {
		q := open(t, e.Client, queue.Config{})
		push(t, q, "x")
		suite.OK(t, expect(t, q, "g", "x", 1).Ack(t.Context()))
		suite.Equal(t, len(stats(t, q).Groups[0].Consumers), 1)
		tidied[e.Admin.HGet(t.Context(), key(e, "state"), "tidied:g").Val()] = true
	}
	suite.Equal(t, len(tidied) <= 3, true) // Not yet, once, and on a very slow machine again.
}

func TestAMessageWakesFewConsumers(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const consumers, messages = 100, 20
	spy, producer := e.Spy(t), open(t, e.Client, queue.Config{})
	handle, got := relay()
	for i := range consumers {
		consume(t, open(t, spy.Client, queue.Config{Concurrency: 1 + i%2}), "g", handle)
	}
	asked := 0
	suite.Eventually(t, "each consumer's first look", func() bool {
		asked += countScripts(spy)
		return asked >= 3*consumers // Each has opened the queue and made sure of the group, too.
	})
	for range messages {
		id := push(t, producer, "x")[0]
		suite.Equal(t, (<-got).ID, id)
		awaitLength(t, producer, 0)
	}
	if scripts := countScripts(spy); scripts > consumers+8*messages {
		t.Errorf("%d messages cost %d scripts", messages, scripts)
	}
}

// No handler returns before all have a message, so each consumer must have woken another.
func TestOneBatchWakesAllThatItNeeds(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const consumers = 20
	var started sync.WaitGroup
	started.Add(consumers)
	q := open(t, e.Client, queue.Config{Concurrency: 1, Lease: time.Hour})
	for range consumers {
		consume(t, q, "g", func(context.Context, queue.Message) error {
			started.Done()
			started.Wait()
			return nil
		})
	}
	time.Sleep(100 * time.Millisecond) // Most are idle by now.
	suite.Must(q.PushBatch(t.Context(), make([][]byte, consumers)))(t)
	awaitLength(t, q, 0)
}

func TestDeletingAGroupEndsAllItsIdleConsumers(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ended := make(chan error)
	q := open(t, e.Client, queue.Config{Concurrency: 1})
	var started sync.WaitGroup
	started.Add(10)
	push(t, q, make([]string, 10)...)
	for range 10 {
		go func() {
			ended <- q.Consume(t.Context(), "g", func(context.Context, queue.Message) error { started.Done(); started.Wait(); return nil })
		}()
	}
	awaitLength(t, q, 0)
	suite.OK(t, q.DeleteGroup(t.Context(), "g"))
	for range 10 {
		suite.Is(t, <-ended, redisx.ErrNotFound)
	}
}

// manyPending returns a queue whose group "g" has more messages pending than one script removes.
func manyPending(t *testing.T, e *suite.Env, c *redisx.Client) (*queue.Queue, []string) {
	t.Helper()
	ctx, q := t.Context(), open(t, c, queue.Config{Lease: time.Hour, Concurrency: 100})
	ids := suite.Must(q.PushBatch(ctx, make([][]byte, 1600)))(t)
	suite.OK(t, q.CreateGroup(ctx, "g", queue.Beginning))
	read := &redis.XReadGroupArgs{Group: "g", Consumer: "(waiting)", Streams: []string{key(e, "stream"), ">"}, Block: -1}
	suite.OK(t, e.Admin.XReadGroup(ctx, read).Err())
	suite.Equal(t, stats(t, q).Groups[0].Retrying, 1600)
	return q, ids
}

func TestReplayAndDeleteGroupWorkInSteps(t *testing.T) {
	t.Parallel()
	for _, change := range []func(*queue.Queue, context.Context, string) error{(*queue.Queue).Replay, (*queue.Queue).DeleteGroup} {
		e := suite.New(t)
		spy := e.Spy(t)
		q, _ := manyPending(t, e, spy.Client)
		spy.Trips()
		suite.OK(t, change(q, t.Context(), "g"))
		suite.Equal(t, countScripts(spy), 4)
		suite.OK(t, q.CreateGroup(t.Context(), "g", queue.Beginning))
		g := stats(t, q).Groups[0]
		suite.Equal(t, []int64{g.Lag, g.Retrying}, []int64{1600, 0})
	}
}

// Replay stops after its first step. Another group's consumer must not trim what that step cleared.
func TestInterruptedReplayLosesNothing(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	q, ids := manyPending(t, e, spy.Client)
	suite.OK(t, q.CreateGroup(ctx, "other", queue.Tail))
	ids = append(ids, push(t, q, "last")...)
	m := expect(t, q, "other", "last", 1)
	spy.LoseReply("eval")
	suite.Is(t, q.Replay(ctx, "g"), redisx.ErrUnknownOutcome)
	suite.OK(t, m.Ack(ctx))
	suite.Equal(t, stats(t, q).Length, 1601)
	suite.Equal(t, suite.Must(q.TryReceive(ctx, "g"))(t).ID, ids[0])
	suite.Equal(t, stats(t, q).Groups[0].Lag, 1600)
}

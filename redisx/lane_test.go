package redisx

import (
	"context"
	"errors"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

func TestQueueIsBounded(t *testing.T) {
	c := &Client{}
	c.main.flights = maxFlights // As if the node had stopped answering.
	jobs := make([]*job, MaxWaiting)
	for i := range jobs {
		jobs[i] = newJob(t.Context(), &c.main)
		if err := c.main.submit(jobs[i], false); err != nil {
			t.Fatal(err)
		}
	}
	var b Batch
	b.Write("set", "k", 1)
	if err := c.Do(t.Context(), &b); !errors.Is(err, ErrBusy) || errors.Is(err, ErrUnknownOutcome) {
		t.Fatalf("a call past the limit gave %v", err)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := jobs[0].wait(ended, nil); !errors.Is(err, context.Canceled) || len(c.main.jobs) != MaxWaiting-1 {
		t.Fatalf("a caller that gave up got %v and left %d calls queued", err, len(c.main.jobs))
	}
	if err := c.main.submit(jobs[0], false); err != nil {
		t.Fatalf("its place was not freed: %v", err)
	}
}

func TestEmptyFlightIsNoAnswer(t *testing.T) {
	c := &Client{rdb: redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})}
	t.Cleanup(func() { _ = c.rdb.Close() })
	if c.send(nil); c.answered.Load() {
		t.Fatal("a flight that sent nothing counts as answered, so the next call would wait for a Cluster's map past its context")
	}
}

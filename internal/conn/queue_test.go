package conn

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/errs"
)

func TestQueueIsBounded(t *testing.T) {
	c := &Client{}
	c.mainQueue.roundTrips = maxOverlap // As if the node had stopped answering.
	jobs := make([]*job, MaxWaiting)
	for i := range jobs {
		jobs[i] = newJob(t.Context(), &c.mainQueue)
		if err := c.mainQueue.submit(jobs[i]); err != nil {
			t.Fatal(err)
		}
	}
	var b Batch
	b.Write("set", "k", 1)
	if err := c.Do(t.Context(), &b); !errors.Is(err, errs.ErrBusy) || errors.Is(err, errs.ErrUnknownOutcome) {
		t.Fatalf("a call past the limit gave %v", err)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.wait(ended, jobs[0], nil); !errors.Is(err, context.Canceled) || len(c.mainQueue.jobs) != MaxWaiting-1 {
		t.Fatalf("a caller that gave up got %v and left %d calls queued", err, len(c.mainQueue.jobs))
	}
	if err := c.mainQueue.submit(jobs[0]); err != nil {
		t.Fatalf("its place was not freed: %v", err)
	}
}

func TestOnlyALongLinkOverlapsRoundTripsForFewCallers(t *testing.T) {
	for shortest, want := range map[time.Duration]int{20 * time.Microsecond: 1, 250 * time.Microsecond: 2, time.Millisecond: maxOverlap} {
		var k link
		k.measure(time.Second)
		k.measure(shortest)
		if k.allowedRoundTrips(1) != 1 {
			t.Errorf("two round trips were enough to judge a link of %v", shortest)
		}
		for range 1000 {
			k.measure(time.Second) // The server has become busy.
		}
		if few, many := k.allowedRoundTrips(1), k.allowedRoundTrips(manyCallers); few != want || many != want+maxOverlap-1 {
			t.Errorf("a link of %v has room for %d, and %d with many callers; want %d and 3 more", shortest, few, many, want)
		}
	}
}

func TestEmptyRoundTripIsNoAnswer(t *testing.T) {
	c := &Client{rdb: redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})}
	t.Cleanup(func() { _ = c.rdb.Close() })
	if c.send(nil); c.everAnswered.Load() {
		t.Fatal("a round trip that sent nothing counts as answered, so the next call would wait for a Cluster's map past its context")
	}
}

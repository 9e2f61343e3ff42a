package demo

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tallybit/tallybit/lock"
	"github.com/tallybit/tallybit/queue"
	"github.com/tallybit/tallybit/rank"
	"github.com/tallybit/tallybit/ratelimit"
	"github.com/tallybit/tallybit/sets"
)

func (t *tour) friends(ctx context.Context) error {
	friends, err := sets.Open(ctx, t.client, "friends", sets.Config{})
	if err != nil {
		return err
	}
	ada, bo := friends.Set("ada"), friends.Set("bo")
	if err := cmp.Or(ada.Add(ctx, "cy", "di", "ed"), bo.Add(ctx, "di", "ed", "flo")); err != nil {
		return err
	}
	var shared []string
	for name, err := range sets.And(ada, bo).Members(ctx) {
		if err != nil {
			return err
		}
		shared = append(shared, name)
	}
	slices.Sort(shared)
	t.say("ada knows cy, di and ed; bo knows di, ed and flo. Both know: %s.", strings.Join(shared, ", "))
	return nil
}

func (t *tour) scores(ctx context.Context) error {
	boards, err := rank.Open(ctx, t.client, "game", rank.Config{})
	if err != nil {
		return err
	}
	board := boards.AllTime()
	for _, e := range []rank.Entry{{Member: "cy", Score: 70}, {Member: "bo", Score: 90}, {Member: "ada", Score: 40}, {Member: "ada", Score: 50}} {
		if _, err := board.Add(ctx, e.Member, e.Score); err != nil {
			return err
		}
	}
	top, err := board.Top(ctx, 3)
	t.say("A tie goes to whoever got there first.")
	for _, e := range top {
		t.say("%d. %-3s %d", e.Rank, e.Member, e.Score)
	}
	return err
}

func (t *tour) locks(ctx context.Context) error {
	m, err := lock.New(t.client, "order:17", lock.Config{})
	if err != nil {
		return err
	}
	first, err := m.Lock(ctx)
	if err != nil {
		return err
	}
	_, refusal := m.TryLock(ctx)
	t.say("A holds the lock, with fencing number %d. B is refused: %v.", first.Fence(), errors.Is(refusal, lock.ErrHeld))
	if err := first.Unlock(ctx); err != nil {
		return err
	}
	return m.Do(ctx, func(ctx context.Context) error {
		t.say("A lets go. B gets the lock, with fencing number %d.", lock.Fence(ctx))
		return nil
	})
}

func (t *tour) limits(ctx context.Context) error {
	sms, err := ratelimit.New(t.client, "sms", ratelimit.Window(3, time.Hour))
	if err != nil {
		return err
	}
	for try := 1; try <= 4; try++ {
		switch d, err := sms.Allow(ctx, "+1-555-0100", 1); {
		case err != nil:
			return err
		case d.OK:
			t.say("Message %d passes, with %d left.", try, d.Remaining)
		default:
			t.say("Message %d is refused, for %v.", try, d.RetryAfter.Round(time.Second))
		}
	}
	return nil
}

func (t *tour) mail(ctx context.Context) error {
	q, err := queue.Open(ctx, t.client, "mail", queue.Config{})
	if err != nil {
		return err
	}
	if _, err := q.Push(ctx, []byte("the welcome mail")); err != nil {
		return err
	}
	if _, err := q.PushAt(ctx, []byte("the reminder, pushed with a delay of 200 ms"), time.Now().Add(200*time.Millisecond)); err != nil {
		return err
	}
	for range 2 {
		m, err := q.Receive(ctx, "senders")
		if err != nil {
			return err
		}
		t.say("A worker gets %s.", m.Body)
		if err := m.Ack(ctx); err != nil {
			return err
		}
	}
	return nil
}

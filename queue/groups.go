package queue

import (
	"context"
	"fmt"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/redisx"
)

var (
	createGroupScript    = groupScript(conn.Idempotent, "create_group")
	deleteGroupScript    = groupScript(conn.Idempotent, "delete_group")
	deleteConsumerScript = groupScript(conn.Idempotent, "delete_consumer")
	replayScript         = groupScript(conn.Once, "replay")
)

func groupScript(policy conn.Policy, name string) *conn.Script {
	return conn.NewScript(policy, lua("common", "check", "stream", name))
}

// group is one consumer group, as one handle sees it.
type group struct {
	q    *Queue
	name string
}

// explain puts the group's name before an error.
func (g group) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("group %.80q: %w", g.name, err)
}

// Start is where a new group begins.
type Start int

const (
	// Beginning is the oldest message that is kept.
	Beginning Start = iota
	// Tail is the next message to arrive.
	Tail
)

// CreateGroup makes a group, and leaves one that exists as it is. From then on
// messages are kept for it. Create all groups before the first consumer runs:
// what the existing groups have acknowledged is gone.
func (q *Queue) CreateGroup(ctx context.Context, groupName string, start Start) (err error) {
	ctx, call := q.client.Begin(ctx, "queue.CreateGroup", q.name)
	defer call.End(&err)
	if start != Beginning && start != Tail {
		return redisx.Errorf(redisx.ErrInvalid, "start %d is neither Beginning nor Tail", start)
	}
	_, err = q.runForGroup(ctx, createGroupScript, groupName, start == Tail)
	return err
}

// create is CreateGroup at the Beginning, for a consumer.
func (g group) create(ctx context.Context) error {
	_, err := g.q.run(ctx, createGroupScript, g.q.keys.ofGroup(g.name), g.name, false)
	return err
}

// DeleteGroup deletes a group, if it exists, with its dead letters, and trims
// what was kept for it alone. Its consumers end with redisx.ErrNotFound. A
// queue without groups keeps its messages for the next one.
//
// After redisx.ErrUnknownOutcome the group may be partly deleted, so call it again.
func (q *Queue) DeleteGroup(ctx context.Context, groupName string) (err error) {
	ctx, call := q.client.Begin(ctx, "queue.DeleteGroup", q.name)
	defer call.End(&err)
	return q.runInSteps(ctx, deleteGroupScript, groupName)
}

// DeleteConsumer forgets a consumer, and offers its messages to the others at once.
func (q *Queue) DeleteConsumer(ctx context.Context, groupName, consumer string) (err error) {
	ctx, call := q.client.Begin(ctx, "queue.DeleteConsumer", q.name)
	defer call.End(&err)
	if err := checkConsumer(consumer); err != nil {
		return err
	}
	return q.runInSteps(ctx, deleteConsumerScript, groupName, consumer)
}

// Replay makes the group get every message that is kept, again, from its first try.
// If it fails after it has begun, the queue's consumers finish it.
func (q *Queue) Replay(ctx context.Context, groupName string) (err error) {
	ctx, call := q.client.Begin(ctx, "queue.Replay", q.name)
	defer call.End(&err)
	for begun, ended := false, false; !ended; {
		r, err := q.runForGroup(ctx, replayScript, groupName, begun)
		if err != nil {
			return errs.HalfDone(begun, err)
		}
		begun, ended = r.int() == 1, r.int() == 1
	}
	return nil
}

// runForGroup sends a script whose own keys are the group's, and whose first own argument is its name.
func (q *Queue) runForGroup(ctx context.Context, s *conn.Script, groupName string, args ...any) (reply, error) {
	if err := checkGroup(groupName); err != nil {
		return nil, err
	}
	r, err := q.run(ctx, s, q.keys.ofGroup(groupName), append([]any{groupName}, args...)...)
	return r, group{q: q, name: groupName}.explain(err)
}

// runInSteps repeats runForGroup for as long as the script says that there is more to do.
func (q *Queue) runInSteps(ctx context.Context, s *conn.Script, groupName string, args ...any) error {
	for begun := false; ; begun = true {
		r, err := q.runForGroup(ctx, s, groupName, args...)
		hasMore := r.int() == 1
		if err != nil || !hasMore {
			return errs.HalfDone(begun, err)
		}
	}
}

package conn

import (
	"cmp"
	"context"
	"slices"
)

const defaultMaxCalls = 250

// Call is one caller's part in a group of merged calls.
type Call[In, Out any] struct {
	In  In
	Out Out
	Err error // This fails the one caller alone.
}

// Merger serves concurrent calls of one kind with few commands. Calls for one node
// with an equal G form a group, and each group is planned as it leaves. Op is built
// on it, and serves most needs. A Merger holds no state, so declare it once, as a
// package variable.
type Merger[G comparable, In, Out any] struct {
	// Writes says whether the commands of Plan have a Policy that writes.
	Writes bool
	// OneCommand says that Plan puts the keys of different calls into one
	// command. Where the server demands it, a group then keeps to one hash tag.
	OneCommand bool
	// Max is the most calls in a group, 250 by default. It bounds a script's time.
	Max int
	// Plan adds the group's commands to b. The function that it returns, which
	// may be nil, runs when all have succeeded, and sets each call's Out or
	// Err. An error from it or from a command goes to every caller in the
	// group. Neither function may block or keep calls.
	Plan func(b *Batch, group G, calls []*Call[In, Out]) (finish func() error)
}

type groupKey[G comparable] struct {
	hashTag string
	group   G
}

type group[In, Out any] struct {
	job   *job
	calls []*Call[In, Out]
}

// Do makes one call, and waits as Client.Do does. key is one of the keys that
// the call touches, all of which share a hash tag. After a context's error, in
// may still be read, so it must not point to memory that the caller will change.
func (m *Merger[G, In, Out]) Do(ctx context.Context, c *Client, key string, g G, in In) (out Out, err error) {
	err = c.RetryCrossSlot(func(slotted bool) error {
		id := groupKey[G]{group: g}
		if m.OneCommand && slotted {
			id.hashTag = HashTag(key)
		}
		call := &Call[In, Out]{In: in}
		if err := m.send(ctx, c, key, id, call); err != nil {
			return err
		}
		out = call.Out
		return call.Err
	})
	return out, err
}

// send adds call to a group in its node's queue, and waits for the group.
func (m *Merger[G, In, Out]) send(ctx context.Context, c *Client, key string, id groupKey[G], call *Call[In, Out]) error {
	if err := c.admit(ctx, m.Writes); err != nil {
		return err
	}
	q := c.queueFor(ctx, key)
	q.mu.Lock()
	if err := q.addCaller(); err != nil {
		q.mu.Unlock()
		return err
	}
	joined := m.join(ctx, q, id)
	joined.calls = append(joined.calls, call)
	q.dispatch()
	q.mu.Unlock()

	withdraw := func() {
		i := slices.Index(joined.calls, call)
		joined.calls = slices.Delete(joined.calls, i, i+1)
		groups := m.openGroups(q)
		if len(joined.calls) == 0 && groups[id] == joined {
			delete(groups, id)
		}
	}
	return c.wait(ctx, joined.job, withdraw)
}

// openGroups returns those of m's groups that can still be joined. q.mu is held.
func (m *Merger[G, In, Out]) openGroups(q *nodeQueue) map[groupKey[G]]*group[In, Out] {
	groups, ok := q.openGroups[m].(map[groupKey[G]]*group[In, Out])
	if !ok {
		if q.openGroups == nil {
			q.openGroups = map[any]any{}
		}
		groups = map[groupKey[G]]*group[In, Out]{}
		q.openGroups[m] = groups
	}
	return groups
}

// join counts the caller into the open group, or into a new one. q.mu is held.
func (m *Merger[G, In, Out]) join(ctx context.Context, q *nodeQueue, id groupKey[G]) *group[In, Out] {
	groups := m.openGroups(q)
	open := groups[id]
	if open != nil && len(open.calls) < cmp.Or(m.Max, defaultMaxCalls) {
		open.job.callers.Add(1)
		return open
	}
	fresh := &group[In, Out]{job: newJob(ctx, q)}
	fresh.job.writes = m.Writes
	fresh.job.plan = func(b *Batch) func() error { return m.Plan(b, id.group, fresh.calls) }
	groups[id] = fresh
	q.jobs = append(q.jobs, fresh.job)
	return fresh
}

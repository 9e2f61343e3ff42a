package redisx

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Call is one caller's part in a merged group.
type Call[In, Out any] struct {
	In  In
	Out Out
	Err error // fails this caller alone
}

// Merger folds concurrent calls of one kind into few commands. Calls for one
// node with an equal G form a group, and each group is planned as it leaves.
// A Merger holds no state: declare it once, as a package variable.
type Merger[G comparable, In, Out any] struct {
	// Writes says whether Plan's commands change anything.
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
	tag   string
	group G
}

type group[In, Out any] struct {
	*job
	calls []*Call[In, Out]
}

// Do makes one call, and waits as Client.Do does. key is one of the keys that
// the call touches, all of which share a hash tag. After a context's error, in
// may still be read, so it must not point to memory that the caller will change.
func (m *Merger[G, In, Out]) Do(ctx context.Context, c *Client, key string, g G, in In) (Out, error) {
	var none Out
	if err := ctx.Err(); err != nil {
		return none, err
	}
	id := groupKey[G]{group: g}
	slotted := m.OneCommand && c.slotted.Load()
	if slotted {
		id.tag = hashTag(key)
	}
	call := &Call[In, Out]{In: in}
	l := c.laneFor(ctx, key)
	l.mu.Lock()
	if err := l.admit(); err != nil {
		l.mu.Unlock()
		return none, err
	}
	grp := m.join(ctx, l, id)
	grp.calls = append(grp.calls, call)
	l.dispatch(ctx.Done() == nil)

	err := grp.wait(ctx, func() {
		i := slices.Index(grp.calls, call)
		grp.calls = slices.Delete(grp.calls, i, i+1)
		if groups := m.groups(l); len(grp.calls) == 0 && groups[id] == grp {
			delete(groups, id)
		}
	})
	if err == nil {
		return call.Out, call.Err
	}
	if m.OneCommand && !slotted && redis.HasErrorPrefix(err, "CROSSSLOT") {
		// A proxy, or a Cluster of one node, behind a plain client.
		c.slotted.Store(true)
		return m.Do(ctx, c, key, g, in)
	}
	return none, err
}

// groups returns those of m's groups that can still be joined. l.mu is held.
func (m *Merger[G, In, Out]) groups(l *lane) map[groupKey[G]]*group[In, Out] {
	groups, ok := l.open[m].(map[groupKey[G]]*group[In, Out])
	if !ok {
		if l.open == nil {
			l.open = map[any]any{}
		}
		groups = map[groupKey[G]]*group[In, Out]{}
		l.open[m] = groups
	}
	return groups
}

// join counts the caller into the open group, or into a new one. l.mu is held.
func (m *Merger[G, In, Out]) join(ctx context.Context, l *lane, id groupKey[G]) *group[In, Out] {
	limit := m.Max
	if limit == 0 {
		limit = 250
	}
	groups := m.groups(l)
	if grp := groups[id]; grp != nil && len(grp.calls) < limit {
		grp.callers.Add(1)
		return grp
	}
	grp := &group[In, Out]{job: newJob(ctx, l)}
	grp.writes = m.Writes
	grp.plan = func(b *Batch) func() error { return m.Plan(b, id.group, grp.calls) }
	groups[id] = grp
	l.jobs = append(l.jobs, grp.job)
	return grp
}

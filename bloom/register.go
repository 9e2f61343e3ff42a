package bloom

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
)

// register lists names in each copy of the register.
func (f *Filter) register(ctx context.Context, ttl time.Duration, names ...string) error {
	args := []any{ttl.Milliseconds()}
	for _, name := range names {
		args = append(args, name)
	}
	var b conn.Batch
	for _, key := range registerKeys(f.space) {
		b.Run(registerScript, []string{key}, args...)
	}
	return f.client.Do(ctx, &b)
}

// registered returns what any copy of the register lists.
func (f *Filter) registered(ctx context.Context) ([]string, error) {
	var (
		b      conn.Batch
		copies []*redis.StringSliceCmd
		all    []string
	)
	for _, key := range registerKeys(f.space) {
		cmd := redis.NewStringSliceCmd(ctx, "smembers", key)
		b.Add(conn.Read, key, cmd)
		copies = append(copies, cmd)
	}
	if err := f.client.Do(ctx, &b); err != nil {
		return nil, err
	}
	for _, cmd := range copies {
		all = append(all, cmd.Val()...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// sweep deletes the registered layers that the layout does not name. A build claims before it
// registers, and the layout is read last, so those layers are dead for good. The layout names
// only the newest layer of a Rebuild, so while one runs, only that Rebuild itself may sweep.
func (f *Filter) sweep(ctx context.Context, own *layer) (deadNames []string, err error) {
	names, err := f.registered(ctx)
	if err != nil {
		return nil, err
	}
	st, err := f.readLayout(ctx, toWrite)
	if err != nil || st.rebuilding() && st.next.name != own.name {
		return nil, err
	}
	var dead []*layer
	for _, name := range names {
		if name == inUse || st.named[name] != nil {
			continue
		}
		deadNames = append(deadNames, name)
		if l, err := parseLayer(f.space, name, 1); err == nil {
			dead = append(dead, l)
		}
	}
	return deadNames, f.unlink(ctx, dead)
}

// unregister takes swept layers off the register. That waits for the next build's
// sweep, because a write whose caller gave up may arrive late and make a key again.
func (f *Filter) unregister(ctx context.Context, names []string) error {
	var b conn.Batch
	for _, key := range registerKeys(f.space) {
		for _, name := range names {
			b.Write("srem", key, name)
		}
	}
	return f.client.Do(ctx, &b)
}

func (f *Filter) unlink(ctx context.Context, layers []*layer) error {
	const keysPerTrip = 64 // Freeing a shard takes the server far longer than a small command does.
	pipe := bulk.NewPipe(ctx, f.client, keysPerTrip)
	for _, l := range layers {
		for _, key := range l.keys {
			pipe.Batch().Write("unlink", key)
			pipe.Then(nil)
		}
	}
	return pipe.Flush()
}

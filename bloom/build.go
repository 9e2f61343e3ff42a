package bloom

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tallybit/tallybit/bloom/internal/blocks"
	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
)

// build makes a new layer the current one. Creation, rotation, growth, Rebuild and
// Import all take these steps:
//
//  1. Claim: name the new layer in the layout, in place of any other claim.
//  2. Allocate its shards. Nobody else ever does, so a lost one stays lost.
//  3. Flag the current layer as superseded, which sends every call to the layout.
//  4. Fill the new layer, in a Rebuild or Import. Meanwhile adds go to both.
//  5. Switch, if the claim still stands.
//  6. Delete the layers that the layout no longer names.
//
// The layout changes only by compare-and-swap. A process may stop or stall after
// any step: there is no lease, and nothing depends on a clock.
type build struct {
	filter *Filter
	// claimField is fieldNext for a Rebuild or Import, and otherwise fieldGrowing.
	// With two fields, a filter can grow while it is rebuilt.
	claimField string
	expected   fields // The layout must hold these for the build to go on.
	changes    fields // These are made to the layout with the switch.

	kept    []*layer // These layers of the filter stay under the new ones.
	made    []*layer // The last of these becomes current. Only step 4 can make more than one.
	flagged *layer   // This is the layer of step 3.

	ttl    time.Duration // Unless it is zero, it starts afresh with the switch.
	keyTTL time.Duration // New keys get this TTL.
}

func (f *Filter) newBuild(from *state, claimField string, first *layer) *build {
	return &build{
		filter:     f,
		claimField: claimField,
		expected:   fields{fieldID: from.id, claimField: from.fields[claimField]},
		changes:    fields{claimField: "", fieldGrowing: "", fieldFull: ""},
		made:       []*layer{first},
		ttl:        from.config.TTL,
		keyTTL:     from.config.TTL,
	}
}

func (b *build) top() *layer { return b.made[len(b.made)-1] }

// run takes all the steps. fill is step 4, and may be nil.
func (b *build) run(ctx context.Context, fill func() error) (err error) {
	f, switched := b.filter, false
	claimed, err := b.claim(ctx, b.ttl)
	if errors.Is(err, ErrOvertaken) {
		return err
	}
	defer func() { // This is deferred because the caller's iterator may panic.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*buildTimeout(b.top()))
		defer cancel()
		if !switched {
			switched, err = b.giveUp(ctx, err)
		}
		if switched {
			// The filter is right even if this fails, and the next build sweeps again.
			_ = f.register(ctx, b.keyTTL, inUse)
			_, _ = f.sweep(ctx, b.top())
		}
	}()
	if err != nil {
		return err
	}
	if err := b.prepare(ctx, claimed); err != nil {
		return err
	}
	if fill != nil {
		if err := fill(); err != nil {
			return err
		}
	}
	if err := b.checkNewShards(ctx); err != nil {
		return err
	}
	b.changes[fieldCurrent] = b.top().name
	b.changes[fieldOlder] = strings.Join(layerNames(slices.Concat(b.kept, b.made[:len(b.made)-1])), " ")
	after, err := f.swapLayout(ctx, b.expected, b.changes, b.ttl)
	switched = err == nil && b.top().in(after.layers.all) >= 0
	if !switched {
		return cmp.Or(err, ErrOvertaken)
	}
	return nil
}

// claim names the build's newest layer in the layout.
func (b *build) claim(ctx context.Context, ttl time.Duration) (*state, error) {
	name := b.top().name
	st, err := b.filter.swapLayout(ctx, b.expected, fields{b.claimField: name}, ttl)
	if err != nil || st.fields[b.claimField] != name {
		return nil, cmp.Or(err, ErrOvertaken)
	}
	b.expected[b.claimField] = name
	return st, nil
}

// prepare deletes what earlier builds left, and does steps 2 and 3.
func (b *build) prepare(ctx context.Context, claimed *state) error {
	f := b.filter
	// The layers in use are listed again, in case the register was evicted.
	if err := f.register(ctx, b.keyTTL, append(layerNames(claimed.layers.all), b.top().name)...); err != nil {
		return err
	}
	dead, err := f.sweep(ctx, b.top())
	if err != nil {
		return err
	}
	if err := f.unregister(ctx, dead); err != nil {
		return err
	}
	if err := b.allocate(ctx); err != nil {
		return err
	}
	if claimed.layers.current == nil {
		return nil
	}
	b.flagged = claimed.layers.current
	return b.supersede(ctx, b.flagged)
}

// extend gives a Rebuild or Import another layer to fill. Adds follow the claim,
// so it moves to that layer only when the layer is allocated.
func (b *build) extend(ctx context.Context, l *layer) error {
	outgrown := b.top()
	b.made = append(b.made, l)
	if err := b.filter.register(ctx, b.keyTTL, l.name); err != nil {
		return err
	}
	if err := b.allocate(ctx); err != nil {
		return err
	}
	if err := b.supersede(ctx, outgrown); err != nil {
		return err
	}
	_, err := b.claim(ctx, 0)
	return err
}

func (b *build) allocate(ctx context.Context) error {
	return b.runOnShards(ctx, createShardScript, b.top(), blocks.Live)
}

func (b *build) supersede(ctx context.Context, l *layer) error {
	return b.runOnShards(ctx, supersedeShardScript, l, blocks.Superseded)
}

// runOnShards runs a function of shard.lua on each shard of l, with the flag that it is to set or clear.
func (b *build) runOnShards(ctx context.Context, script *conn.Script, l *layer, flag byte) error {
	const patternBytes = 8 << 10 // This is how much of a shard the script writes at a time.
	pattern := make([]byte, patternBytes/l.BlockBytes*l.BlockBytes)
	l.SetFlags(pattern, flag)
	pipe := b.filter.newShardPipe(ctx)
	for shard, key := range l.keys {
		size := l.ShardBytes(shard)
		pipe.Batch().ExpectBytes(size)
		pipe.Batch().Run(script, []string{key, scratchKey(key)}, pattern[:min(size, len(pattern))], size, b.made[0].token, b.keyTTL.Milliseconds())
		pipe.Then(nil)
	}
	return pipe.Flush()
}

// checkNewShards checks that no shard of the new layers is lost, and starts the TTLs afresh.
// The layout's starts last, with the switch, so that no key outlives it.
func (b *build) checkNewShards(ctx context.Context) error {
	pipe := bulk.NewPipe(ctx, b.filter.client, bulk.DefaultWeight)
	restartTTL := func(key string) {
		if b.ttl != 0 {
			pipe.Batch().Expire(key, b.ttl.Milliseconds())
		}
	}
	for _, l := range b.made {
		for _, key := range l.keys {
			restartTTL(key)
			live := pipe.Batch().Read("getbit", key, 0)
			pipe.Then(func() error {
				if live.Val() != int64(1) {
					return errNewShardLost
				}
				return nil
			})
		}
	}
	for _, key := range registerKeys(b.filter.space) {
		restartTTL(key)
	}
	return pipe.Flush()
}

var errNewShardLost = errLost("a shard of the new filter")

// giveUp undoes a build that failed with cause, as far as Redis can be reached.
// It may find that the switch was made after all, and only its reply lost.
func (b *build) giveUp(ctx context.Context, cause error) (switched bool, err error) {
	f := b.filter
	before, err := f.readLayout(ctx, toRead)
	if err != nil {
		return false, cause
	}
	claim := before.fields[b.claimField]
	stillClaimed := slices.Contains(layerNames(b.made), claim)
	if !stillClaimed {
		claim = b.top().name // The claim itself may still be on its way.
	}
	withdrawal := fields{b.claimField: ""}
	if before.layers.current == nil {
		// The filter never had a layer. Its whole layout goes, which frees the name for other settings.
		for name := range before.fields {
			withdrawal[name] = ""
		}
	}
	st, err := f.swapLayout(ctx, fields{fieldID: b.expected[fieldID], b.claimField: claim}, withdrawal, 0)
	switch {
	case err != nil:
		return false, cause
	case b.top().in(st.layers.all) >= 0:
		return true, nil
	case before.id != b.expected[fieldID]:
		cause = errLost("the layout")
	case !stillClaimed && errors.Is(cause, ErrLost):
		cause = ErrOvertaken // Whoever took over has swept this build's shards.
	}
	_ = f.unlink(ctx, b.made)
	if b.flagged != nil && b.flagged.name == st.fields[fieldCurrent] {
		_ = b.runOnShards(ctx, reinstateShardScript, b.flagged, blocks.Superseded)
	}
	return false, cause
}

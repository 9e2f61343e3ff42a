package bloom

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
)

// timeToAllocate is a generous guess at how long so many bytes take to allocate, in whole seconds.
func timeToAllocate(bytes int64) time.Duration {
	const bytesPerSecond = 20 << 20
	return time.Duration(bytes/bytesPerSecond) * time.Second
}

// buildTimeout is how long a process may work on a layer before others think it dead.
// Being wrong costs time, never an item.
func buildTimeout(l *layer) time.Duration { return 3*time.Second + timeToAllocate(l.Bytes()) }

// pause sleeps between two looks at what another process does. It sleeps longer as the wait goes on.
func pause(waitingSince time.Time) {
	time.Sleep(time.Millisecond + rand.N(time.Millisecond+min(time.Since(waitingSince)/2, 30*time.Millisecond)))
}

// ensureLayer returns a state that is fit for the purpose. If a new layer is needed, it makes
// one, or waits for the process that is doing so. That is the filter's first layer, the
// first of a new window or, for a write, one on top of a layer that is full.
func (f *Filter) ensureLayer(ctx context.Context, why purpose) (*state, error) {
	var (
		awaited string
		since   conn.Moment
	)
	for {
		st, err := f.readLayout(ctx, why)
		if err != nil {
			return nil, err
		}
		var makeLayer func(context.Context, *state) error
		switch {
		case st.id == "":
			return nil, errLost("the layout")
		case f.outdated(st, 0):
			makeLayer = f.addFirstLayer
		case why == toWrite && st.full:
			makeLayer = f.grow
		default:
			return st, nil
		}
		if st.growing != nil && st.growing.name != awaited {
			awaited, since = st.growing.name, f.client.Moment()
		}
		if st.growing != nil && f.client.Since(since) < buildTimeout(st.growing) {
			pause(since.Wall)
			continue
		}
		if err := makeLayer(ctx, st); err != nil && !errors.Is(err, ErrOvertaken) {
			return nil, err
		}
	}
}

// addFirstLayer gives a new filter, or a new window, its first layer.
func (f *Filter) addFirstLayer(ctx context.Context, st *state) (err error) {
	var first *layer
	if present := st.layers.present(); len(present) > 0 {
		// With the same shape, an item's blocks in both windows lie on one node.
		first = newLayer(f.space, present[0].Shape, present[0].capacity)
	} else {
		first, err = f.firstLayer(st.config)
		if err != nil {
			return err
		}
	}
	b := f.newBuild(st, fieldGrowing, first)
	b.expected[fieldCurrent] = st.fields[fieldCurrent]
	b.changes[fieldNext] = "" // Format 1 made its claim there, and its process may have died.
	b.changes[fieldEpoch] = strconv.FormatInt(st.config.windowAt(st.now.UnixMilli()), 10)
	b.changes[fieldPrevious] = ""
	if st.windowsBehind(0) == 1 {
		// No add to a layer is acknowledged after its window, so it is needed for just one more.
		b.changes[fieldPrevious] = strings.Join(layerNames(st.layers.present()), " ")
	}
	return b.run(ctx, nil)
}

// grow puts a larger layer on top of those that are full. It expires with the rest of the filter.
func (f *Filter) grow(ctx context.Context, st *state) error {
	top, err := f.addedLayer(st.config, st.layers.present())
	if err != nil {
		return err
	}
	var batch conn.Batch
	left := redis.NewDurationCmd(ctx, time.Millisecond, "pttl", f.space.LayoutKey())
	batch.Add(conn.Read, f.space.LayoutKey(), left)
	if err := f.client.Do(ctx, &batch); err != nil {
		return err
	}
	b := f.newBuild(st, fieldGrowing, top)
	b.expected[fieldCurrent] = st.fields[fieldCurrent]
	b.kept, b.ttl, b.keyTTL = st.layers.present(), 0, 0
	if left.Val() >= 0 {
		b.keyTTL = left.Val() + time.Millisecond
	}
	return b.run(ctx, nil)
}

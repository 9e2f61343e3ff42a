package bloom

import (
	"context"
	"errors"
	"time"
)

// timeToMake is a generous guess at how long a generation's bytes take to allocate, in whole seconds.
func timeToMake(s shape) time.Duration {
	const bytesASecond = 20 << 20
	return time.Duration(s.bytes()/bytesASecond) * time.Second
}

// patience is how long making a generation may take before others think its maker dead.
// Being wrong costs time, never an item.
func patience(s shape) time.Duration { return 3*time.Second + timeToMake(s) }

// renew returns a state whose current generation is fit for use. It makes the first
// one, or that of a rotating filter's new window, or waits for whoever is at it.
func (f *Filter) renew(ctx context.Context) (*state, error) {
	var (
		awaited *generation
		since   time.Time
	)
	for {
		st, err := f.refresh(ctx)
		switch {
		case err != nil:
			return nil, err
		case st.id == "":
			return nil, errLost("the layout")
		case !st.due(0):
			return st, nil
		case !st.next.is(awaited):
			awaited, since = st.next, time.Now()
		}
		if awaited != nil && time.Since(since) < patience(awaited.shape) {
			time.Sleep(min(time.Millisecond+time.Since(since)/4, 20*time.Millisecond))
			continue
		}
		s, err := f.shapeFor(st.Config)
		if st.current != nil {
			s = st.current.shape // An item's two blocks then lie on one node.
		}
		if err == nil {
			err = f.replace(ctx, st, s, st.rotation(), nil)
		}
		if err != nil && !errors.Is(err, ErrOvertaken) {
			return nil, err
		}
	}
}

// renewDetached finishes a rotation even if every caller has a short deadline.
func (f *Filter) renewDetached(ctx context.Context) (*state, error) {
	limit := time.Minute
	if g := f.seen.Load().current; g != nil {
		limit += 2 * patience(g.shape)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	return f.renew(ctx)
}

// rotation returns the fields that start the present window. No add to a
// generation is acknowledged after its window, so it is needed for just one more.
func (st *state) rotation() []any {
	if st.Window == 0 {
		return nil
	}
	var previous *generation
	epoch := st.epochAt(st.now)
	if epoch == st.epoch+1 {
		previous = st.current
	}
	return []any{fieldEpoch, epoch, fieldPrevious, previous.String()}
}

package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
)

const (
	// NodeMarkers is enough markers for each node of a Cluster of up to about 16 to have one.
	NodeMarkers = 32
	// watchWait is how long a call waits for the markers, whose nodes may not be its own.
	watchWait = 100 * time.Millisecond
)

// nodeWatch is the last look at the markers of a structure that has no shards.
type nodeWatch struct {
	lookedAt atomic.Pointer[conn.Moment] // This is nil unless WatchNodes was called.
	lost     atomic.Pointer[error]
}

// WatchNodes is for a structure whose keys are spread over a Cluster by name, so that
// no marker shares their slots. It gives every node a marker. From then on Recheck looks
// at them once a second, and returns ErrLayout if a node has lost its data.
func (l *Layout) WatchNodes(ctx context.Context) error {
	client := l.space.client
	if client.Slotted() && !client.ReadOnly() {
		if err := l.Markers(NodeMarkers).MakeAll(ctx); err != nil {
			return err
		}
	}
	l.watch.lookedAt.Store(new(client.Moment()))
	l.lookAtNodes(ctx)
	return nil
}

// recheckNodes returns the last verdict on the nodes. One caller a second renews it first.
func (l *Layout) recheckNodes(ctx context.Context) error {
	client, last := l.space.client, l.watch.lookedAt.Load()
	if last == nil {
		return nil
	}
	if client.Since(*last) >= RecheckEvery {
		isFirst := l.watch.lookedAt.CompareAndSwap(last, new(client.Moment()))
		if isFirst {
			l.lookAtNodes(ctx)
		}
	}
	if lost := l.watch.lost.Load(); lost != nil {
		return *lost
	}
	return nil
}

// lookAtNodes renews the verdict. If a node is slow, it goes on in the background.
func (l *Layout) lookAtNodes(ctx context.Context) {
	markers := l.Markers(NodeMarkers)
	if !markers.Made(0) {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), RecheckEvery)
		defer cancel()
		l.readMarkers(ctx, markers)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(watchWait):
	}
}

// readMarkers asks for each marker by itself, so that a node that does not answer hides no other node's loss.
func (l *Layout) readMarkers(ctx context.Context, markers Markers) {
	var looks errgroup.Group
	for shard := range NodeMarkers {
		looks.Go(func() error {
			var b conn.Batch
			verdict := markers.CheckWith(&b, shard)
			if err := l.space.client.Do(ctx, &b); err != nil {
				return err
			}
			err := verdict()
			if errors.Is(err, errs.ErrLayout) {
				l.watch.lost.Store(&err)
			}
			return err
		})
	}
	if err := looks.Wait(); err == nil {
		l.watch.lost.Store(nil)
	}
}

package lock

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/redisx"
)

//go:embed lua
var luaFiles embed.FS

var (
	lua = conn.LuaFolder(luaFiles)

	acquireOp = conn.NewOp(conn.OpConfig{Policy: conn.Idempotent, Helpers: lua("common", "line"), Body: lua("acquire"), MaxCalls: 64})
	extendOp  = conn.NewOp(conn.OpConfig{Policy: conn.Idempotent, Helpers: lua("common"), Body: lua("extend"), MaxCalls: 64})
	// Sent a second time, a release would report a sound hold as lost.
	releaseOp = conn.NewOp(conn.OpConfig{Policy: conn.Once, Helpers: lua("common"), Body: lua("release"), MaxCalls: 64})
	// This release leaves its answer in the ticket's cancelled key, so it can be sent again.
	cancelOp = conn.NewOp(conn.OpConfig{Policy: conn.Idempotent, Helpers: lua("common"), Body: lua("release"), MaxCalls: 64})
)

// The statuses of common.lua.
const (
	statusHeld = iota + 1
	statusNotHeld
	statusAgain
	statusUpgrade
	statusTooDeep
)

// cancelGrace is how long past the end of its context a call waits for its ticket to be cancelled.
const cancelGrace = 100 * time.Millisecond

// ticket is one call's claim on a lock, first as a waiter and then as a holder.
type ticket struct {
	mutex *Mutex
	id    string // It starts with its mode.
}

// run sends a script that answers whether the ticket held the lock, and returns ErrNotHeld
// if it did not. It repeats the script for as long as that answers statusAgain.
func (t ticket) run(ctx context.Context, op *conn.Op, keys []string, arg int64) error {
	for {
		reply, err := op.Run(ctx, t.mutex.client, keys, t.id, t.mutex.owner, arg)
		if err != nil {
			return err
		}
		status, err := reply.Int()
		switch {
		case err != nil || status == statusHeld:
			return err
		case status == statusNotHeld:
			return ErrNotHeld
		}
	}
}

// release ends the ticket's hold. If that fails or ctx ends, it cancels the ticket, because others are waiting.
func (t ticket) release(ctx context.Context) error {
	releaseErr := t.run(ctx, releaseOp, t.mutex.keys, 0)
	if releaseErr == nil || errors.Is(releaseErr, ErrNotHeld) {
		return releaseErr
	}
	err := t.cancel(ctx)
	switch {
	case err == nil || !errors.Is(releaseErr, redisx.ErrUnknownOutcome):
		return err
	case errors.Is(err, ErrNotHeld):
		return fmt.Errorf("the hold is gone, but whether it lasted until now is not known: %w", releaseErr)
	default:
		return releaseErr
	}
}

// cancel ends the ticket's hold or its place in line, and has Redis refuse any request for it
// that is still on its way. If ctx ends first, that goes on in the background.
func (t ticket) cancel(ctx context.Context) error {
	conn.NoteReached(ctx)
	done := make(chan error, 1)
	go func() {
		detached, stop := context.WithTimeout(context.Background(), DefaultLease)
		defer stop()
		done <- t.run(detached, cancelOp, t.keys(), rand.Int64())
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(cancelGrace):
		return errs.Unknown(ctx.Err())
	}
}

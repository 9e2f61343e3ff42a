package store

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/internal/share"
)

var (
	//go:embed lua/read.lua
	readLua string
	//go:embed lua/create.lua
	createLua string
	//go:embed lua/set.lua
	setLua string
	//go:embed lua/upgrade.lua
	upgradeLua string

	readScript           = conn.NewScript(conn.Read, readLua)
	replicatedReadScript = conn.NewScript(conn.ReplicatedRead, readLua)
	createScript         = conn.NewScript(conn.Idempotent, createLua, readLua)
	setScript            = conn.NewScript(conn.Idempotent, setLua, readLua)
	upgradeScript        = conn.NewScript(conn.Idempotent, upgradeLua, readLua)
)

// Layout is the stored settings that give a structure's bytes their meaning.
// It is a hash, at the part "layout" of the Root slot, with the caller's fields,
// "format", and a random "id" that tells it from one made after a flush.
type Layout struct {
	space   *Space
	id      string
	anyID   bool              // This is true for a Layout from Follow.
	implied map[string]string // These are the fields that a format 1 layout lacks, if it was not upgraded.

	reads      atomic.Uint64 // The number of reads that have begun.
	latest     atomic.Pointer[Snapshot]
	rechecks   share.Calls[struct{}, struct{}]
	freshReads share.Calls[bool, *Snapshot] // The key says whether the read waits for the replicas.
	watch      nodeWatch
}

// LayoutKey returns the key of the structure's layout.
func (s *Space) LayoutKey() string { return s.Root().Key("layout") }

// Follow returns a Layout that is tied to no id, for a structure that outlives the loss of its
// layout. It shows whatever is stored, and has no fields while nothing is, or until its first read.
func (s *Space) Follow() *Layout {
	l := &Layout{space: s, anyID: true}
	l.latest.Store(&Snapshot{})
	return l
}

// Space returns the keys of the structure.
func (l *Layout) Space() *Space { return l.space }

// ID returns the random id given at creation, or at the upgrade from format 1.
func (l *Layout) ID() string { return l.id }

// Latest returns what the last read found.
func (l *Layout) Latest() *Snapshot { return l.latest.Load() }

// Get returns a field, as last read.
func (l *Layout) Get(name string) string { return l.Fields()[name] }

// Fields returns all fields, as last read. The map is shared, and must not be changed.
func (l *Layout) Fields() map[string]string { return l.latest.Load().fields }

// Int returns a field as a number from low to high. Anything else is ErrLayout.
func (l *Layout) Int(name string, low, high int64) (int64, error) {
	n, err := strconv.ParseInt(l.Get(name), 10, 64)
	if err != nil || n < low || n > high {
		return 0, errs.Errorf(errs.ErrLayout, "%s is %q at %s, not a number from %d to %d", name, l.Get(name), l.space.LayoutKey(), low, high)
	}
	return n, nil
}

// SafeNow returns Config.Now, or the server's time if that was earlier at the last read.
// Whatever deletes data or shortens its life goes by it, so that one host with a fast
// clock cannot destroy the data of the others.
func (l *Layout) SafeNow() time.Time {
	return l.space.client.Now().Add(-l.latest.Load().clock.hostAhead)
}

// Set changes fields together, to their Want, and deletes those whose Want is empty.
// Other processes see the change at their next Check or Recheck.
func (l *Layout) Set(ctx context.Context, fields ...Field) error {
	changes := map[string]string{}
	for _, f := range fields {
		changes[f.Name] = f.Want
	}
	if _, err := l.Swap(ctx, map[string]string{idField: l.id}, changes, 0); err != nil {
		return err
	}
	// A read that began during the write may have missed it. update keeps the read that
	// began last, so only a new read is sure to replace that one.
	err := l.Check(ctx)
	return errs.HalfDone(!errors.Is(err, errs.ErrLayout), err)
}

// Swap makes the changes together if the layout has the expected fields, and returns the layout
// as it then is. An empty value stands for an absent field. A ttl other than zero is set with the changes.
func (l *Layout) Swap(ctx context.Context, expected, changes map[string]string, ttl time.Duration) (*Snapshot, error) {
	args := []any{ttl.Milliseconds(), len(expected)}
	args = appendPairs(args, expected)
	args = appendPairs(args, changes)
	read, err := l.runAndRead(ctx, setScript, args...)
	if err != nil {
		return nil, err
	}
	read.replicated = true
	return &read, l.update(&read)
}

package redisx

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

const formatVersion = "1"

var (
	//go:embed layout.lua
	layoutSource string
	//go:embed layout_set.lua
	layoutSetSource string

	createLayout = NewScript(Idempotent, layoutSource)
	setLayout    = NewScript(Idempotent, layoutSetSource)
)

// Field is one setting of a layout.
type Field struct {
	Name string
	// Want is the caller's value. Empty adopts the stored one.
	Want string
	// Default is stored at creation where Want is empty.
	Default string
}

// IntField returns a Field for a number, where a want of zero adopts the stored one.
func IntField[N ~int | ~int64](name string, want, byDefault N) Field {
	f := Field{Name: name, Default: strconv.FormatInt(int64(byDefault), 10)}
	if want != 0 {
		f.Want = strconv.FormatInt(int64(want), 10)
	}
	return f
}

// Layout is the stored settings that give a structure's bytes their meaning.
// It is a hash, at the part "layout" of the Root slot, with the caller's fields,
// "format", and a random "id" that tells it from one made after a flush.
type Layout struct {
	space *Space
	id    string
	reads atomic.Uint64 // how many have begun
	state atomic.Pointer[layoutState]
}

func (s *Space) layoutKey() string { return s.Root().Key("layout") }

func (s *Space) addStored(b *Batch) *redis.MapStringStringCmd {
	key := s.layoutKey()
	cmd := redis.NewMapStringStringCmd(context.Background(), "hgetall", key)
	b.Add(Read, key, cmd)
	return cmd
}

// Stored returns the structure's stored settings, or ErrNotFound. It creates nothing.
func (s *Space) Stored(ctx context.Context) (map[string]string, error) {
	var b Batch
	cmd := s.addStored(&b)
	if err := s.client.Do(ctx, &b); err != nil {
		return nil, err
	}
	if len(cmd.Val()) == 0 {
		return nil, Errorf(ErrNotFound, "no %s structure called %q is stored under the prefix %q", s.kind, s.name, s.client.cfg.Prefix)
	}
	return cmd.Val(), nil
}

// Open stores the fields if the structure is new, and otherwise compares them
// with those stored. A difference is ErrLayout. Of two processes that create
// at once, one wins whole. Opening what exists writes nothing.
func (s *Space) Open(ctx context.Context, fields ...Field) (*Layout, error) {
	fields = append([]Field{{Name: "format", Want: formatVersion}, {Name: "id", Default: rand.Text()}}, fields...)
	l := &Layout{space: s}
	read := l.beginRead()
	stored, err := s.Stored(ctx)
	if errors.Is(err, ErrNotFound) && !s.client.cfg.MustExist {
		stored, err = s.create(ctx, fields)
	}
	if err != nil {
		return nil, err
	}
	for _, f := range fields {
		have, ok := stored[f.Name]
		if !ok {
			return nil, Errorf(ErrLayout, "%s is missing from the layout at %s", f.Name, s.layoutKey())
		}
		if f.Want != "" && f.Want != have {
			return nil, Errorf(ErrLayout, "%s is %s in Redis but %s here; use the stored %s or another name", f.Name, have, f.Want, f.Name)
		}
	}
	l.id = stored["id"]
	return l, l.update(read, stored)
}

// create stores the fields unless there is a layout, and returns what is stored.
func (s *Space) create(ctx context.Context, fields []Field) (map[string]string, error) {
	var args []any
	for _, f := range fields {
		args = append(args, f.Name, cmp.Or(f.Want, f.Default))
	}
	pairs, err := s.client.Run(ctx, createLayout, []string{s.layoutKey()}, args...).StringSlice()
	stored := map[string]string{}
	for i := 1; i < len(pairs); i += 2 {
		stored[pairs[i-1]] = pairs[i]
	}
	return stored, err
}

// ID returns the random id given at creation.
func (l *Layout) ID() string { return l.id }

// Get returns a field, as last read.
func (l *Layout) Get(name string) string { return l.state.Load().fields[name] }

// Fields returns all fields, as last read. The map is shared, and must not be changed.
func (l *Layout) Fields() map[string]string { return l.state.Load().fields }

// Int returns a field as a number from low to high. Anything else is ErrLayout.
func (l *Layout) Int(name string, low, high int64) (int64, error) {
	n, err := strconv.ParseInt(l.Get(name), 10, 64)
	if err != nil || n < low || n > high {
		return 0, Errorf(ErrLayout, "%s is %q at %s, not a number from %d to %d", name, l.Get(name), l.space.layoutKey(), low, high)
	}
	return n, nil
}

// Set changes fields together, to their Want. Other processes see the change
// at their next Check or Recheck.
func (l *Layout) Set(ctx context.Context, fields ...Field) error {
	args := []any{l.id}
	for _, f := range fields {
		args = append(args, f.Name, f.Want)
	}
	if err := l.space.client.Run(ctx, setLayout, []string{l.space.layoutKey()}, args...).Err(); err != nil {
		return err
	}
	// Only a read that begins after the write outranks all that may have missed it.
	err := l.Check(ctx)
	if err != nil && !errors.Is(err, ErrLayout) {
		return unknownOutcome(err)
	}
	return err
}

package redisx

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	formatVersion = "1"
	recheckEvery  = time.Second
	// A write waits no longer than this for the layout's node, which may not be its own.
	recheckWait = 100 * time.Millisecond
)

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
	state atomic.Pointer[layoutState]
}

type layoutState struct {
	fields       map[string]string
	err          error     // the layout is lost
	at, byConfig time.Time // when it was last looked at, by the wall clock and by Config.Now
}

func (s *Space) layoutKey() string { return s.Root().Key("layout") }

// Stored returns the structure's stored settings, or ErrNotFound. It creates nothing.
func (s *Space) Stored(ctx context.Context) (map[string]string, error) {
	var b Batch
	cmd := redis.NewMapStringStringCmd(ctx, "hgetall", s.layoutKey())
	b.Add(Read, s.layoutKey(), cmd)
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
	stored, err := s.Stored(ctx)
	if errors.Is(err, ErrNotFound) && !s.client.cfg.MustExist {
		var args []any
		for _, f := range fields {
			args = append(args, f.Name, cmp.Or(f.Want, f.Default))
		}
		stored, err = s.write(ctx, createLayout, args)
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
	l := &Layout{space: s, id: stored["id"]}
	return l, l.update(stored)
}

func (s *Space) write(ctx context.Context, script *Script, args []any) (map[string]string, error) {
	pairs, err := s.client.Run(ctx, script, []string{s.layoutKey()}, args...).StringSlice()
	fields := map[string]string{}
	for i := 1; i < len(pairs); i += 2 {
		fields[pairs[i-1]] = pairs[i]
	}
	return fields, err
}

// update takes in what was just read from Redis.
func (l *Layout) update(fields map[string]string) error {
	next := &layoutState{fields: fields, at: time.Now(), byConfig: l.space.client.Now()}
	if fields["id"] != l.id {
		next.fields = l.state.Load().fields
		next.err = Errorf(ErrLayout, "the layout at %s was dropped, flushed or evicted after Open, and the data may be gone too; open it again", l.space.layoutKey())
	}
	l.state.Store(next)
	return next.err
}

// ID returns the random id given at creation.
func (l *Layout) ID() string { return l.id }

// Get returns a field, as last read.
func (l *Layout) Get(name string) string { return l.state.Load().fields[name] }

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
	stored, err := l.space.write(ctx, setLayout, args)
	if err != nil {
		return err
	}
	return l.update(stored)
}

// Check reads the layout again, and returns ErrLayout if it was lost. Reports call it.
func (l *Layout) Check(ctx context.Context) error {
	stored, err := l.space.Stored(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	return l.update(stored)
}

// Recheck is Check for hot paths: one caller a second reads the layout, and the
// others get the last verdict. A layout that cannot be reached counts as unchanged.
func (l *Layout) Recheck(ctx context.Context) error {
	state, now := l.state.Load(), l.space.client.cfg.Now
	if time.Since(state.at) < recheckEvery && (now == nil || now().Sub(state.byConfig).Abs() < recheckEvery) {
		return state.err
	}
	claimed := *state
	claimed.at, claimed.byConfig = time.Now(), l.space.client.Now()
	if l.state.CompareAndSwap(state, &claimed) {
		l.checkBriefly(ctx)
	}
	return l.state.Load().err
}

// checkBriefly waits a moment for a Check, and lets a slow one finish behind the caller's back.
func (l *Layout) checkBriefly(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), recheckEvery)
		defer cancel()
		_ = l.Check(detached) // Its verdict is in l.state.
	}()
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(recheckWait):
	}
}

// CheckWith is Check as a part of b, which saves a report a round trip. Call
// verdict once b has succeeded.
func (l *Layout) CheckWith(b *Batch) (verdict func() error) {
	key := l.space.layoutKey()
	cmd := redis.NewMapStringStringCmd(context.Background(), "hgetall", key)
	b.Add(Read, key, cmd)
	return func() error { return l.update(cmd.Val()) }
}

package bloom

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/share"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

var (
	// ErrLost means that the filter, or the part of it that was needed, has been
	// evicted, flushed or dropped, or has expired. Rebuild and Import restore it.
	// It also matches redisx.ErrLayout.
	ErrLost = redisx.Errorf(redisx.ErrLayout, "the filter is lost")
	// ErrFull ends an add to a filter that would have to grow past Config.MaxBytes.
	// Look-ups go on.
	ErrFull = errors.New("the filter is full")
	// ErrOvertaken ends a Rebuild or Import when a later one has taken its place.
	ErrOvertaken = errors.New("a later Rebuild or Import has taken over")

	errRotating = redisx.Errorf(redisx.ErrInvalid, "a rotating filter cannot be rebuilt, marked as built, exported or imported")
)

func errLost(what string) error {
	return redisx.Errorf(ErrLost, "%s was evicted, flushed or dropped, or has expired; rebuild the filter, or drop it and open it again", what)
}

// Filter is a Bloom filter in Redis: a set that may wrongly say that it holds
// an item, and never wrongly that it does not. Items are any strings.
//
// A Filter is safe for concurrent use, and concurrent calls share round trips.
// It follows a growth or a Rebuild by any process, and needs no closing.
type Filter struct {
	client      *conn.Client
	space       *store.Space
	layout      *store.Layout
	name        string
	openedID    string // the id of the layout that Open found
	hasBitfield bool
	maxBytes    int64
	localBytes  int64

	latest     atomic.Pointer[state]        // the layout's latest read, decoded
	decoding   sync.Mutex                   // is held while latest is replaced
	layerWaits share.Calls[purpose, *state] // lets concurrent callers share one ensureLayer
}

// Open returns the filter called name, and allocates it if it is new. Settings that
// differ from the stored ones are redisx.ErrLayout, but a size that the filter had
// before a Rebuild still opens it. Open never repairs a filter: if part of it is
// lost, calls return ErrLost until a Rebuild or Import.
func Open(ctx context.Context, c *redisx.Client, name string, cfg Config) (_ *Filter, err error) {
	client := (*conn.Client)(c)
	ctx, call := client.Begin(ctx, "bloom.Open", name)
	defer call.End(&err)

	f := &Filter{client: client, name: name, maxBytes: cmp.Or(cfg.MaxBytes, MaxBytes), localBytes: cfg.LocalCopy}
	f.latest.Store(&state{layers: &layerSet{}})
	f.space, err = store.NewSpace(client, "bloom", name)
	if err != nil {
		return nil, err
	}
	f.layout = f.space.Follow()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	f.hasBitfield, err = client.HasBitfield(ctx)
	if err != nil {
		return nil, err
	}
	// A process that gives up creating the filter deletes the layout, so this may take several tries.
	for range 3 {
		err = f.tryOpen(ctx, cfg)
		if !errors.Is(err, ErrLost) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if client.ReadOnly() {
		return f, nil
	}
	if err := f.upgrade(ctx); err != nil {
		return nil, err
	}
	if !f.latest.Load().snapshot.Replicated() {
		_, _ = f.readLayout(ctx, toWrite) // This only spares the first add a round trip.
	}
	return f, nil
}

// tryOpen opens the layout, and waits until it names a layer. It returns ErrLost
// if the layout was deleted meanwhile, whether or not another has taken its place.
func (f *Filter) tryOpen(ctx context.Context, cfg Config) (err error) {
	f.openedID, err = f.openLayout(ctx, cfg, false)
	if err != nil {
		return err
	}
	st, err := f.ensureLayer(ctx, toRead)
	if err == nil && st.id != f.openedID {
		return errLost("the layout")
	}
	return err
}

// openLayout compares cfg with the layout, or stores it, and returns the layout's id.
// Where an earlier layout was lost, as the caller knows or the register shows, the
// new one names a layer that has no keys, so that the filter stays lost.
func (f *Filter) openLayout(ctx context.Context, cfg Config, wasLost bool) (string, error) {
	st, err := f.readLayout(ctx, toRead)
	if err != nil {
		return "", err
	}
	if st.id != "" && slices.ContainsFunc(st.sizes, cfg.size().accepts) {
		cfg.Capacity, cfg.ErrorRate = 0, 0 // The filter has this size, or had it before a Rebuild.
	}
	// The stored settings serve as defaults, in case the layout vanishes at this moment.
	filled := Config{
		Capacity:  cmp.Or(cfg.Capacity, st.config.Capacity),
		ErrorRate: cmp.Or(cfg.ErrorRate, st.config.ErrorRate, DefaultErrorRate),
		Window:    cmp.Or(cfg.Window, st.config.Window),
		TTL:       cmp.Or(cfg.TTL, st.config.TTL),
	}
	if filled.Window != 0 && st.now.IsZero() {
		return "", errors.New("a rotating filter goes by the server's clock, and the server refuses TIME")
	}
	if filled.Capacity == 0 {
		missing := redisx.Errorf(redisx.ErrNotFound, "no filter of this name is stored")
		return "", redisx.Errorf(redisx.ErrInvalid, "%w, and a new one needs a capacity from 1 to %d", missing, int64(MaxCapacity))
	}
	var lostLayer string
	if st.id == "" {
		first, err := f.firstLayer(filled) // This also refuses a size that is past the limits.
		if err != nil {
			return "", err
		}
		registered, err := f.registered(ctx)
		if err != nil {
			return "", err
		}
		if wasLost || slices.Contains(registered, inUse) {
			lostLayer = first.name
		}
	}
	layout, err := f.space.Open(ctx, store.Spec{NoticesLoss: true, Fields: []store.Field{
		{Name: fieldCurrent, Default: lostLayer},
		{Name: fieldHash, Want: "xxh64"},
		withSetter(store.IntField(fieldCapacity, cfg.Capacity, filled.Capacity), "Rebuild"),
		withSetter(field(fieldRate, cfg.ErrorRate, filled.ErrorRate, formatRate), "Rebuild"),
		field(fieldWindow, cfg.Window, filled.Window, time.Duration.String),
		field(fieldTTL, cfg.TTL, filled.TTL, time.Duration.String),
		store.IntField(fieldEpoch, 0, filled.windowAt(st.now.UnixMilli())),
	}})
	if err != nil {
		return "", err
	}
	if filled.TTL != 0 && lostLayer != "" { // No build will give the layout its TTL.
		_, err = f.swapLayout(ctx, fields{fieldCurrent: lostLayer}, nil, filled.TTL)
	}
	return layout.ID(), err
}

func field[T comparable](name string, want, byDefault T, format func(T) string) store.Field {
	var zero T
	f := store.Field{Name: name, Default: format(byDefault)}
	if want != zero {
		f.Want = format(want)
	}
	return f
}

func withSetter(f store.Field, setter string) store.Field {
	f.Setter = setter
	return f
}

func formatRate(rate float64) string { return strconv.FormatFloat(rate, 'g', -1, 64) }

// Drop deletes the filter. Stop its writers first. Later calls on it return ErrLost.
func (f *Filter) Drop(ctx context.Context) (err error) {
	ctx, call := f.client.Begin(ctx, "bloom.Drop", f.name)
	defer call.End(&err)
	if err := f.space.Drop(ctx); err != nil {
		return err
	}
	_, err = f.readLayout(ctx, toRead) // This ends the local copy at once.
	return err
}

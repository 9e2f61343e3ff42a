package signin

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/cursor"
	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Config holds a population's settings. They are stored at creation, and after
// that a zero field adopts the stored value.
type Config struct {
	// Zone decides when a day begins. The default is UTC.
	Zone *time.Location
	// KeepDays is how long the days of a month are kept after that month ends.
	// The default is for ever. Months, segments, calendars and counters never expire.
	KeepDays int
}

// Population is a set of users, with their events, segments, check-in programmes
// and counters. It and its handles are safe for concurrent use, and concurrent
// calls share round trips.
type Population[ID redisx.AnyID] struct {
	core *core
	ids  *idmap.IDMap[ID]
}

// core is the part of a Population that does not depend on the type of its ids.
type core struct {
	client  *conn.Client
	name    string
	space   *store.Space
	layout  *store.Layout
	keep    store.Keep
	shards  *idmap.Shards
	cursors cursor.Codec

	wasFormat1  bool // The population was created in format 1.
	onMiniredis bool // The server is miniredis, whose Lua and SETBIT are slow.

	namesKey string
	listings sync.Map // From a dataset's field to its listing, as last seen.

	// fastestFetch is the highest rate at which bitmaps have arrived, in bytes a second.
	fastestFetch atomic.Int64
}

// Open returns the population called name, and creates it if it is new. ids is
// redisx.Dense or redisx.Mapped. Settings that differ from the stored ones are
// redisx.ErrLayout.
func Open[ID redisx.AnyID](ctx context.Context, c *redisx.Client, name string, ids redisx.IDs[ID], cfg Config) (_ *Population[ID], err error) {
	client := (*conn.Client)(c)
	ctx, call := client.Begin(ctx, "signin.Open", name)
	defer call.End(&err)
	space, err := store.NewSpace(client, "signin", name)
	if err != nil {
		return nil, err
	}
	idFields, err := idmap.IDs[ID](ids).Fields()
	if err != nil {
		return nil, err
	}
	zoneField, err := store.ZoneField(cfg.Zone)
	if err != nil {
		return nil, err
	}
	keepField, err := store.KeepField(cfg.KeepDays)
	if err != nil {
		return nil, err
	}
	layout, err := space.Open(ctx, store.Spec{
		Fields:       append([]store.Field{zoneField, keepField, createdInField, cursor.KeyField()}, idFields...),
		Upgrade:      upgrade(idmap.IDs[ID](ids)),
		ReadsFormat1: true,
	})
	if err != nil {
		return nil, err
	}
	idMap, err := idmap.IDs[ID](ids).Bind(layout)
	if err != nil {
		return nil, err
	}
	opened, err := newCore(ctx, name, layout, idMap.Shards)
	if err != nil {
		return nil, err
	}
	return &Population[ID]{core: opened, ids: idMap}, nil
}

func newCore(ctx context.Context, name string, layout *store.Layout, shards *idmap.Shards) (*core, error) {
	keep, err := layout.Keep()
	if err != nil {
		return nil, err
	}
	cursors, err := cursor.For(layout)
	if err != nil {
		return nil, err
	}
	namesKey, err := openNames(ctx, layout)
	if err != nil {
		return nil, err
	}
	space := layout.Space()
	hasBitfield, err := space.Client().HasBitfield(ctx)
	if err != nil {
		return nil, err
	}
	return &core{
		client: space.Client(), name: name, space: space, layout: layout, keep: keep, shards: shards, cursors: cursors,
		wasFormat1: layout.Get(createdInField.Name) == createdInField.Format1, onMiniredis: !hasBitfield, namesKey: namesKey,
	}, nil
}

// Today returns the date in the population's zone.
func (p *Population[ID]) Today() period.Day { return p.core.keep.Today() }

// Config returns the stored settings.
func (p *Population[ID]) Config() Config {
	return Config{Zone: p.core.keep.Zone(), KeepDays: p.core.keep.Days()}
}

package nearby

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/golang/geo/s2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/redisx"
)

// Zones is a collection of polygons that can be asked which of them hold a point,
// such as the areas that shops deliver to. It is safe for concurrent use, from any
// number of processes.
type Zones struct {
	client *conn.Client
	space  *store.Space
	layout *store.Layout
	name   string
	state  atomic.Pointer[zoneState] // This is what At last saw.
}

// Zone is a polygon with its id.
type Zone struct {
	ID      string
	Polygon Polygon
}

// OpenZones returns the zones called name, and creates them if they are new.
func OpenZones(ctx context.Context, c *redisx.Client, name string) (_ *Zones, err error) {
	z := &Zones{client: (*conn.Client)(c), name: name}
	z.state.Store(&zoneState{})
	ctx, call := z.client.Begin(ctx, "nearby.OpenZones", name)
	defer call.End(&err)
	z.space, err = store.NewSpace(z.client, "zones", name)
	if err != nil {
		return nil, err
	}
	z.layout, err = z.space.Open(ctx, store.Spec{})
	if err != nil {
		return nil, err
	}
	return z, nil
}

// All keys share the layout's slot, so that one script can replace a zone.
func (z *Zones) zoneKey(id string) string    { return z.space.Root().Key("zone", id) }
func (z *Zones) cellKey(token string) string { return z.space.Root().Key("cell", token) }
func (z *Zones) stateKey() string            { return z.space.Root().Key("state") }

// Put stores a zone, in place of any that has the id. At sees the old polygon or the new one, never neither.
func (z *Zones) Put(ctx context.Context, id string, polygon Polygon) (err error) {
	ctx, call := z.client.Begin(ctx, "nearby.Zones.Put", z.name)
	defer call.End(&err)
	w, err := newZoneWrite(Zone{ID: id, Polygon: polygon})
	if err != nil {
		return err
	}
	return z.write(ctx, []zoneWrite{w})
}

// Load is Put for many zones. A bad one is reported and the rest are stored. A
// load that was interrupted can be run again.
func (z *Zones) Load(ctx context.Context, zones iter.Seq2[Zone, error]) (_ redisx.LoadReport, err error) {
	ctx, call := z.client.Begin(ctx, "nearby.Zones.Load", z.name)
	defer call.End(&err)
	const polygonBytesAtOnce = 128 << 10
	var writer backgroundWriter
	latest, accepted, bytes := map[string]zoneWrite{}, 0, 0
	gather := func(zone Zone) (full bool, err error) {
		w, err := newZoneWrite(zone)
		if err != nil {
			return false, err
		}
		latest[zone.ID] = w
		accepted++
		bytes += len(w.polygon)
		return bytes >= polygonBytesAtOnce, nil
	}
	flush := func() error {
		writes := slices.Collect(maps.Values(latest))
		err := writer.start(accepted, func() error { return z.write(ctx, writes) })
		latest, accepted, bytes = map[string]zoneWrite{}, 0, 0
		return err
	}
	return writer.finish(bulk.Load(ctx, zones, gather, flush))
}

// Remove deletes zones. Ids that are not stored are no error.
func (z *Zones) Remove(ctx context.Context, ids ...string) (err error) {
	ctx, call := z.client.Begin(ctx, "nearby.Zones.Remove", z.name)
	defer call.End(&err)
	writes := make([]zoneWrite, len(ids))
	for i, id := range ids {
		if err := validateID(id); err != nil {
			return err
		}
		writes[i] = zoneWrite{id: id}
	}
	return z.write(ctx, writes)
}

// Get returns a zone's polygon as it was given, or ErrNotFound.
func (z *Zones) Get(ctx context.Context, id string) (_ Polygon, err error) {
	ctx, call := z.client.Begin(ctx, "nearby.Zones.Get", z.name)
	defer call.End(&err)
	if err := validateID(id); err != nil {
		return nil, err
	}
	if err := z.layout.Recheck(ctx); err != nil {
		return nil, err
	}
	var b conn.Batch
	reply := b.Read("hget", z.zoneKey(id), "polygon")
	if err := z.client.Do(ctx, &b); err != nil {
		return nil, err
	}
	stored, err := reply.Text()
	if errors.Is(err, redis.Nil) {
		return nil, redisx.Errorf(redisx.ErrNotFound, "there is no zone %q", id)
	}
	polygon, ok := decodePolygon(stored)
	if !ok {
		return nil, errForeignData(z.zoneKey(id))
	}
	return polygon, nil
}

// Drop deletes all the zones. Stop their writers first.
func (z *Zones) Drop(ctx context.Context) (err error) {
	ctx, call := z.client.Begin(ctx, "nearby.Zones.Drop", z.name)
	defer call.End(&err)
	return z.space.Drop(ctx)
}

func errForeignData(key string) error {
	return redisx.Errorf(redisx.ErrLayout, "%s holds something that this package did not write", key)
}

// zoneWrite replaces a zone or, if it has no polygon, removes it.
type zoneWrite struct {
	id      string
	polygon []byte
	cells   []zoneCell
	// oldCells is the tokens of the cells that the zone is thought to be in, with spaces between.
	oldCells string
}

func newZoneWrite(zone Zone) (zoneWrite, error) {
	if err := validateID(zone.ID); err != nil {
		return zoneWrite{}, err
	}
	s, err := zone.Polygon.compile()
	if err != nil {
		return zoneWrite{}, fmt.Errorf("zone %q: %w", zone.ID, err)
	}
	return zoneWrite{id: zone.ID, polygon: zone.Polygon.encode(), cells: zoneCells(zone.ID, s)}, nil
}

// write runs a script for each zone. A script must name all its keys, so one that finds
// the zone in other cells than it was told changes nothing, and is sent again with those.
func (z *Zones) write(ctx context.Context, writes []zoneWrite) error {
	wrote := false
	for len(writes) > 0 {
		if err := z.layout.Recheck(ctx); err != nil {
			return errs.HalfDone(wrote, err)
		}
		var again []zoneWrite
		pipe := bulk.NewPipe(ctx, z.client, bulk.DefaultWeight)
		for _, w := range writes {
			reply := z.addWrite(pipe.Batch(), w)
			pipe.Then(func() error {
				oldCells, refused := reply.Val().(string)
				if refused {
					w.oldCells = oldCells
					again = append(again, w)
				}
				wrote = wrote || !refused
				return nil
			})
		}
		if err := pipe.Flush(); err != nil {
			return errs.HalfDone(wrote, err)
		}
		writes = again
	}
	return nil
}

func (z *Zones) addWrite(b *conn.Batch, w zoneWrite) *redis.Cmd {
	var (
		tokens  []string
		entries []any
		level   int
	)
	for _, cell := range w.cells {
		tokens, level = append(tokens, cell.id.ToToken()), cell.id.Level()
		entries = append(entries, cell.entry)
	}
	oldTokens := strings.Fields(w.oldCells)
	resized := len(oldTokens) > 0 && s2.CellIDFromToken(oldTokens[0]).Level() != level

	keys := []string{z.zoneKey(w.id), z.stateKey()}
	left := slices.DeleteFunc(oldTokens, func(token string) bool { return slices.Contains(tokens, token) })
	for _, token := range slices.Concat(tokens, left) {
		keys = append(keys, z.cellKey(token))
	}
	args := []any{w.id, zoneBucket(w.id), w.oldCells, strings.Join(tokens, " "), w.polygon, 1 << level, resized}
	return b.Run(zoneWriteScript, keys, append(args, entries...)...)
}

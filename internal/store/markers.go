package store

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
)

const (
	markersPerGroup = 32
	// survivorField is in a layout that was created although a marker of an earlier one was there.
	survivorField = "survivor"
)

// markerNames are the end of a marker's key, and the layout field that records its group.
type markerNames struct{ keyEnd, fieldStart, fieldValue string }

var (
	plainMarkers = markerNames{keyEnd: ":%marker", fieldStart: "marked-", fieldValue: "1"}
	idMapMarkers = markerNames{keyEnd: ":ids:made", fieldStart: "id-group-", fieldValue: "begun"}
)

// Markers let a report tell a shard that is empty from one whose node has lost its data.
//
// Each shard has a small key that never expires. It is made before the shard's first
// write, with those of its neighbours, and the layout then records their group. Nothing
// makes the key again, so its absence shows a loss even after writers have gone on.
type Markers struct {
	layout  *Layout
	shards  int
	names   markerNames
	buckets int           // This is the number of bits in each marker of an id map.
	made    []atomic.Bool // This says for each group whether the layout has been seen to record it.
}

// Markers returns the markers of a structure that has so many shards.
func (l *Layout) Markers(shards int) Markers {
	return Markers{layout: l, shards: shards, names: plainMarkers, made: make([]atomic.Bool, shards/markersPerGroup+1)}
}

// IDMapMarkers returns the markers of mapped ids. Each is also a bitmap, in which package
// idmap records which of the shard's buckets it has made.
func (l *Layout) IDMapMarkers(shards, buckets int) Markers {
	m := l.Markers(shards)
	m.names, m.buckets = idMapMarkers, buckets
	return m
}

// Key returns the key of a shard's marker, for a script that checks it by itself.
func (m Markers) Key(shard int) string { return string(m.layout.space.Shard(shard)) + m.names.keyEnd }

func (m Markers) groupField(shard int) string {
	return m.names.fieldStart + strconv.Itoa(shard/markersPerGroup)
}

// Made reports whether the shard is known to have been given a marker.
func (m Markers) Made(shard int) bool {
	made := &m.made[shard/markersPerGroup]
	if !made.Load() && m.layout.Get(m.groupField(shard)) != "" {
		made.Store(true)
	}
	return made.Load()
}

// Make must come before a write to the shard. It sends something only the first time.
func (m Markers) Make(ctx context.Context, shard int) error {
	if m.Made(shard) {
		return nil
	}
	if err := m.layout.Check(ctx); err != nil {
		return err
	}
	if m.Made(shard) { // Another process has made it.
		return nil
	}
	var b conn.Batch
	first := shard - shard%markersPerGroup
	for i := first; i < min(first+markersPerGroup, m.shards); i++ {
		if m.names == idMapMarkers {
			b.Write("setbit", m.Key(i), m.buckets, 0) // This creates the key at its full length, and changes no bucket's bit.
		} else {
			b.Write("set", m.Key(i), "1")
		}
	}
	if err := m.layout.space.client.Do(ctx, &b); err != nil {
		return err
	}
	return m.layout.Set(ctx, Field{Name: m.groupField(shard), Want: m.names.fieldValue})
}

// MakeAll is Make for every shard.
func (m Markers) MakeAll(ctx context.Context) error {
	for shard := 0; shard < m.shards; shard += markersPerGroup {
		if err := m.Make(ctx, shard); err != nil {
			return err
		}
	}
	return nil
}

// CheckWith appends to b a look at the shard's marker. Add it after the reads of the
// shard, so that it shows any loss that they met, and call verdict once b has succeeded.
// A loss is ErrLayout.
func (m Markers) CheckWith(b *conn.Batch, shard int) (verdict func() error) {
	if !m.Made(shard) {
		return func() error { return nil }
	}
	exists := b.Read("exists", m.Key(shard))
	return func() error {
		n, err := exists.Int()
		if err == nil && n == 0 {
			return m.Lost(shard)
		}
		return err
	}
}

// Lost returns the error for a shard that has lost its marker, or another part of its id map.
func (m Markers) Lost(shard int) error {
	if m.names == idMapMarkers {
		return errs.Errorf(errs.ErrLayout, "part of the id map at %s:ids was evicted, deleted or lost in a failover; "+
			"after a failover repeat the call, and otherwise restore the keys or drop the structure", m.layout.space.Shard(shard))
	}
	return errs.Errorf(errs.ErrLayout, "the key %s is gone, so its node has lost data and any answer would be short; "+
		"restore the node or drop the structure, or accept the loss by setting each missing marker to 1", m.Key(shard))
}

// findSurvivor returns a marker of the first group, or "" if there is none. If a structure
// has one and no layout, the node that held the layout has lost its data.
func (s *Space) findSurvivor(ctx context.Context) (string, error) {
	if !s.client.Slotted() {
		return "", nil
	}
	var b conn.Batch
	looks := map[string]*redis.Cmd{}
	for shard := range markersPerGroup {
		for _, names := range []markerNames{plainMarkers, idMapMarkers} {
			key := string(s.Shard(shard)) + names.keyEnd
			looks[key] = b.Read("exists", key)
		}
	}
	if err := s.client.Do(ctx, &b); err != nil {
		return "", err
	}
	for key, look := range looks {
		if look.Val() != int64(0) {
			return key, nil
		}
	}
	return "", nil
}

// checkSurvivor refuses a layout that was created over what was left of an earlier structure.
func (s *Space) checkSurvivor(fields map[string]string) error {
	if fields[survivorField] == "" {
		return nil
	}
	return errs.Errorf(errs.ErrLayout, "the layout was gone while %s was still there, so a node has lost its part of the data; restore that node, "+
		"or start afresh: run HDEL %s %s, and then open the structure and drop it", fields[survivorField], s.LayoutKey(), survivorField)
}

package nearby

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/cursor"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/nearby/internal/geohash"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// DefaultMaxDelay is the default of Config.MaxDelay.
	DefaultMaxDelay = 10 * time.Minute
	// MaxAhead is how far in the future an item's time may be. One from a wrong clock
	// would otherwise shut out every true position until its time came.
	MaxAhead = time.Minute
	// MaxSplitFor is the highest Config.SplitFor.
	MaxSplitFor = 20_000_000

	maxDuration = 20 * 365 * 24 * time.Hour
	// maxWriteTime is how long a write may be under way. The tombstone or the
	// receipt that should stop a late write is kept that much longer.
	maxWriteTime = time.Minute
	// A key of 8,000 items takes about 1 MB, and areas fill shards unevenly.
	shardItems = 4000
	// An area is 2^10 columns wide, which is 611 m at the equator.
	defaultAreaLevel = 10
)

// These are the settings in the layout. indexing.go has the fields of the indexed tag.
const (
	ttlField       = "ttl-ms"
	maxDelayField  = "max-delay-ms"
	shardsField    = "shards"
	areaLevelField = "area-bits"
	cursorKeyField = "cursor-key"
)

// Config holds an index's settings, which are stored with it. A zero field
// adopts the stored value, or takes its default when the index is new.
type Config struct {
	// TTL makes an item expire that long after its time. By default none expires.
	TTL time.Duration
	// MaxDelay is how late a position may arrive, and so how long a removal is
	// remembered. A time older than MaxDelay, or than TTL, is ErrExpired.
	MaxDelay time.Duration
	// IndexBy names a tag with few values, such as a status. A search for one of
	// its values then reads no other items. It may be set on an index that has
	// items, and Open then goes through them once. It cannot be changed after.
	IndexBy string
	// SplitFor splits the index by area over enough keys, spread over a
	// Cluster, for that many items. By default it is not split.
	SplitFor int
	// Area is the width of a split index's areas, rounded to 611 m times a
	// power of two. The default suits a city; raise it where items are sparse.
	Area Distance
}

// Index is a set of items that can be searched by place. It is safe for
// concurrent use, from any number of processes.
type Index struct {
	client  *conn.Client
	space   *store.Space
	layout  *store.Layout
	name    string
	cursors cursor.Codec
	markers store.Markers // A plain index makes none, since its layout is on the same node as its items.

	ttl, maxDelay time.Duration
	areaLevel     int
	parts         []*part // one, or those that hold the areas of a split index
	homes         []*part // of a split index

	spacings  squareMap[Distance]
	counts    squareMap[rememberedCount]
	overflows squareMap[time.Time]
	claiming  claimSet
}

// Open returns the index called name, and creates it if it is new. Settings
// that differ from those stored are ErrLayout.
func Open(ctx context.Context, c *redisx.Client, name string, cfg Config) (_ *Index, err error) {
	x := &Index{client: (*conn.Client)(c), name: name}
	ctx, call := x.client.Begin(ctx, "nearby.Open", name)
	defer call.End(&err)

	if err := cfg.validate(); err != nil {
		return nil, err
	}
	x.space, err = store.NewSpace(x.client, "nearby", name)
	if err != nil {
		return nil, err
	}
	layout, err := x.space.Open(ctx, store.Spec{
		Fields:       cfg.fields(),
		HasTTL:       func(fields map[string]string) bool { return fields[ttlField] != "0" },
		Upgrade:      x.upgrade,
		ReadsFormat1: true,
	})
	if err != nil {
		return nil, err
	}
	if err := x.readSettings(layout); err != nil {
		return nil, err
	}
	if layout.Format1() && x.ttl > 0 {
		return nil, redisx.Errorf(redisx.ErrLayout, "an index with a TTL cannot be read in format 1, and a client that only reads cannot upgrade it; "+
			"open it once with a client that may write, after which older versions of Tallybit can no longer use it")
	}
	if !x.client.ReadOnly() {
		err = x.markers.MakeAll(ctx)
	}
	if err == nil && cfg.IndexBy != "" {
		err = x.indexBy(ctx, cfg.IndexBy)
	}
	if err != nil {
		return nil, err
	}
	return x, nil
}

func (cfg Config) validate() error {
	outside := func(d time.Duration) bool { return d != 0 && (d < time.Millisecond || d > maxDuration) }
	switch {
	case outside(cfg.TTL) || outside(cfg.MaxDelay):
		return redisx.Errorf(redisx.ErrInvalid, "TTL %v and MaxDelay %v must each be zero, or from 1ms to 20 years", cfg.TTL, cfg.MaxDelay)
	case cfg.SplitFor < 0 || cfg.SplitFor > MaxSplitFor:
		return redisx.Errorf(redisx.ErrInvalid, "SplitFor %d is outside 0 to %d", cfg.SplitFor, MaxSplitFor)
	case cfg.Area != 0 && !(cfg.Area >= 10*Meter && cfg.Area <= 10_000*Kilometer):
		return redisx.Errorf(redisx.ErrInvalid, "Area %v is outside 10m to 10000km", cfg.Area)
	case cfg.IndexBy != "" && Tags{cfg.IndexBy: ""}.validate() != nil:
		return redisx.Errorf(redisx.ErrInvalid, "IndexBy %s must be the name of a tag: UTF-8, and at most %d bytes", quote(cfg.IndexBy), MaxTags-2)
	}
	return nil
}

func (cfg Config) fields() []store.Field {
	areaLevel := 0
	if cfg.Area > 0 {
		areaLevel = int(math.Round(math.Log2(float64(cfg.Area / columnWidth))))
	}
	indexBy := notIndexed
	if cfg.IndexBy != "" {
		indexBy = readyPrefix + cfg.IndexBy
	}
	return []store.Field{
		store.IntField(ttlField, cfg.TTL.Milliseconds(), 0),
		store.IntField(maxDelayField, cfg.MaxDelay.Milliseconds(), DefaultMaxDelay.Milliseconds()),
		store.IntField(shardsField, (cfg.SplitFor+shardItems-1)/shardItems, 0),
		store.IntField(areaLevelField, areaLevel, defaultAreaLevel),
		{Name: cursorKeyField, Default: rand.Text()},
		{Name: indexByField, Default: indexBy, Format1: notIndexed},
	}
}

// readSettings takes the settings from the layout.
func (x *Index) readSettings(layout *store.Layout) error {
	ttl, ttlErr := layout.Int(ttlField, 0, maxDuration.Milliseconds())
	maxDelay, delayErr := layout.Int(maxDelayField, 1, maxDuration.Milliseconds())
	areaLevel, areaErr := layout.Int(areaLevelField, 1, geohash.Bits)
	shards, shardsErr := layout.Int(shardsField, 0, MaxSplitFor/shardItems)
	cursors, keyErr := cursor.New(layout.Get(cursorKeyField))
	if err := errors.Join(ttlErr, delayErr, areaErr, shardsErr, keyErr); err != nil {
		return err
	}
	x.layout, x.cursors, x.areaLevel = layout, cursors, int(areaLevel)
	x.ttl, x.maxDelay = time.Duration(ttl)*time.Millisecond, time.Duration(maxDelay)*time.Millisecond
	x.markers = layout.Markers(int(shards))
	x.makeParts(int(shards))
	return nil
}

// upgrade gives an index with a TTL the sets of times that format 1 lacked. Each item is
// entered by a script that reads it afresh, so other upgrades and writers cannot get in the way.
func (x *Index) upgrade(ctx context.Context, layout *store.Layout) error {
	if err := x.readSettings(layout); err != nil {
		return err
	}
	if x.ttl == 0 {
		return nil
	}
	return x.rewriteAll(ctx, slices.Concat(x.parts, x.homes))
}

// Drop deletes the index. Stop its writers first.
func (x *Index) Drop(ctx context.Context) (err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Drop", x.name)
	defer call.End(&err)
	return x.space.Drop(ctx)
}

// expiredBefore returns the stamp below which an item has expired. It is 0 if none does.
func (x *Index) expiredBefore() int64 {
	if x.ttl == 0 {
		return 0
	}
	return max(1, x.layout.SafeNow().Add(-x.ttl).UnixMicro())
}

// tombstoneLife returns how long a removal must be remembered, to stop the positions from before it.
func (x *Index) tombstoneLife() time.Duration {
	if x.ttl == 0 {
		return x.maxDelay + maxWriteTime
	}
	return min(x.maxDelay+maxWriteTime, x.ttl)
}

package nearby

import (
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// part is a group of keys in one slot that holds items. A plain index has one part. A split index
// has one in each shard, for some of the areas. Each of its shards also has a home, which says
// where some of the ids are. A home has much the same keys, so it is a part with isHome set.
type part struct {
	index  *Index
	shard  int
	isHome bool
	slot   store.Slot

	geo, items, times string
	fixedKeys         []string // in the order in which common.lua takes them

	// checkedIn is the Unix second in which a script last found none of the keys lost.
	checkedIn atomic.Int64
	// manyExpiredIn is the second in which too many items to list were last found to have expired.
	manyExpiredIn atomic.Int64
}

// makeParts makes the one part of a plain index, or a part and a home for each shard.
func (x *Index) makeParts(shards int) {
	x.parts, x.homes = nil, nil
	if shards == 0 {
		x.parts = []*part{x.newPart(0, false, x.space.Root())}
	}
	for i := range shards {
		x.parts = append(x.parts, x.newPart(i, false, x.space.Shard(i)))
		x.homes = append(x.homes, x.newPart(i, true, x.space.Shard(i).Sub("home")))
	}
}

func (x *Index) newPart(shard int, isHome bool, slot store.Slot) *part {
	p := &part{index: x, shard: shard, isHome: isHome, slot: slot, geo: slot.Key("geo"), items: slot.Key("items"), times: slot.Key("times")}
	first := p.geo
	if isHome {
		first = slot.Key("moving")
	}
	p.fixedKeys = []string{first, p.items, slot.Key("gone"), slot.Key("kept"), p.times, slot.Key("receipts")}
	return p
}

// valueSet returns the key of the GEO set for one value of the indexed tag.
func (p *part) valueSet(value string) string { return p.slot.Key("by", value) }

// scriptInput returns the keys and the arguments that common.lua takes, for some values of the indexed tag.
func (p *part) scriptInput(values []string) (keys []string, args []any) {
	keys = slices.Clip(p.fixedKeys)
	for _, value := range values {
		keys = append(keys, p.valueSet(value))
	}
	return keys, []any{len(values), p.isHome, p.index.versionSize() + 1}
}

func (x *Index) isSplit() bool { return x.homes != nil }

// area numbers the areas of a split index in the order of their codes.
func (x *Index) area(c geohash.Code) uint64 { return uint64(c) >> (2 * x.areaLevel) }

// partAt deals the areas out to the parts in turn, so that a city loads them all alike.
func (x *Index) partAt(c geohash.Code) *part { return x.parts[x.area(c)%uint64(len(x.parts))] }

// partsOf returns the parts that hold a range of codes.
func (x *Index) partsOf(codes codeRange) []*part {
	areas := x.area(codes.last) - x.area(codes.first) + 1
	if areas >= uint64(len(x.parts)) {
		return x.parts
	}
	parts, first := make([]*part, areas), x.partAt(codes.first).shard
	for i := range parts {
		parts[i] = x.parts[(first+i)%len(x.parts)]
	}
	return parts
}

// partsIn returns the parts that hold a box.
func (x *Index) partsIn(box geohash.Box) []*part {
	columns, rows := box.Span(x.areaLevel)
	if float64(columns)*float64(rows) >= float64(len(x.parts)) {
		return x.parts
	}
	var parts []*part
	for _, area := range box.Squares(x.areaLevel) {
		parts = append(parts, x.partAt(area.First))
	}
	slices.SortFunc(parts, func(a, b *part) int { return a.shard - b.shard })
	return slices.Compact(parts)
}

// ownerOf returns the keys that decide about an id: its home, or the one part of a plain index.
func (x *Index) ownerOf(id string) *part {
	if !x.isSplit() {
		return x.parts[0]
	}
	return x.homes[xxhash.Sum64String(id)%uint64(len(x.homes))]
}

package nearby

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/nearby/internal/geohash"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// MaxGridAcross is the most cells across that Grid can be asked for.
	MaxGridAcross = 128
	// maxGridSquares makes the cells of a very tall viewport larger than was asked for.
	maxGridSquares = 1 << 17
)

// Cell is a rectangle of the map, with the number of items in it.
type Cell struct {
	Center Point
	Count  int64
}

// Grid counts the items that have all the tags, in the cells that cover a map's
// viewport, about so many across. It returns the cells that have any.
//
// The cells are fixed on the map, so they stay in place while it is panned, and
// those on the viewport's edge reach beyond it and count all their items. A viewport
// whose west is greater than its east lies across the antimeridian.
//
// With no tag, or only the one in Config.IndexBy, the time it takes does not grow with
// the number of items. For any other tag the server looks at each item in the viewport.
func (x *Index) Grid(ctx context.Context, southWest, northEast Point, across int, tags Tags) (_ []Cell, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Grid", x.name)
	defer call.End(&err)

	viewport, level, err := gridOf(southWest, northEast, across)
	if err := errors.Join(err, tags.validate()); err != nil {
		return nil, err
	}
	if err := x.layout.Recheck(ctx); err != nil {
		return nil, err
	}
	swept := true
	if x.ttl > 0 {
		_, swept, err = x.countAndSweep(ctx)
		if err != nil {
			return nil, err
		}
	}
	f := x.newFilter(tags, 0, onlyCount)
	ranges, err := x.withoutEmptyRegions(ctx, f, cellRanges(viewport, level), level)
	if err != nil {
		return nil, err
	}
	counts, err := x.countRanges(ctx, f, ranges)
	if err == nil && (f.tags != "" || !swept) {
		counts, err = x.countPassing(ctx, f, ranges, counts)
	}
	if err != nil {
		return nil, err
	}
	cells := []Cell{}
	for i, r := range ranges {
		if counts[i] > 0 {
			south := r.first.Square(level).Box()
			cells = append(cells, Cell{Center: Point{Lat: south.North, Lon: (south.West + south.East) / 2}, Count: int64(counts[i])})
		}
	}
	return cells, nil
}

// gridOf checks a viewport, and returns the level of the squares that are as wide as its cells.
func gridOf(southWest, northEast Point, across int) (viewport geohash.Box, level int, err error) {
	if err := errors.Join(southWest.ValidateCenter(), northEast.ValidateCenter()); err != nil {
		return viewport, 0, err
	}
	switch {
	case southWest.Lat > northEast.Lat:
		return viewport, 0, redisx.Errorf(redisx.ErrInvalid, "the south-west corner's latitude %v is north of the north-east corner's %v", southWest.Lat, northEast.Lat)
	case across < 1 || across > MaxGridAcross:
		return viewport, 0, redisx.Errorf(redisx.ErrInvalid, "%d cells across is outside 1 to %d", across, MaxGridAcross)
	}
	viewport = geohash.Box{South: southWest.Lat, North: northEast.Lat, West: southWest.Lon, East: northEast.Lon}
	if viewport.West > viewport.East {
		viewport.East += 360
	} else if viewport.West < 180 {
		viewport.East = min(viewport.East, 180-1e-9) // The column at 180 is the map's first.
	}
	width := Distance((viewport.East-viewport.West)/180) * halfWay
	level = min(levelFor(width/Distance(across)/math.Sqrt2), geohash.Bits-1)
	for {
		columns, rows := viewport.Span(level)
		if rows <= maxGridSquares/columns {
			return viewport, level, nil
		}
		level++
	}
}

// cellRanges returns the codes of each cell. A square is twice as wide as it is
// high, so a cell is two of them, one above the other, whose codes follow each other.
func cellRanges(viewport geohash.Box, level int) []codeRange {
	var ranges []codeRange
	size := geohash.Code(2) << (2 * level)
	for _, square := range viewport.Squares(level) {
		first := square.First / size * size
		ranges = append(ranges, codeRange{first: first, last: first + size - 1})
	}
	return slices.Compact(ranges)
}

// withoutEmptyRegions leaves out the cells in larger squares that hold nothing. It does
// so only where each cell would take a command in every shard of a split index. For
// a city on the map of a country, that is 12 times as fast.
func (x *Index) withoutEmptyRegions(ctx context.Context, f filter, ranges []codeRange, level int) ([]codeRange, error) {
	if !x.isSplit() || len(x.partsOf(ranges[0])) < len(x.parts) {
		return ranges, nil
	}
	for _, coarse := range []int{min(level+4, geohash.Bits), min(level+2, geohash.Bits)} {
		var regions []codeRange
		position := map[geohash.Square]int{}
		for _, r := range ranges {
			square := r.first.Square(coarse)
			if _, listed := position[square]; !listed {
				position[square] = len(regions)
				regions = append(regions, codesOf(square))
			}
		}
		counts, err := x.countRanges(ctx, f, regions)
		if err != nil {
			return nil, err
		}
		ranges = slices.DeleteFunc(ranges, func(r codeRange) bool { return counts[position[r.first.Square(coarse)]] == 0 })
	}
	return ranges, nil
}

// countPassing has the server go through the members of the ranges, and returns how many in each pass the filter.
func (x *Index) countPassing(ctx context.Context, f filter, ranges []codeRange, members []int) ([]int, error) {
	pipe, counts := bulk.NewPipe(ctx, x.client, maxRoundItems/itemsPerWeight), make([]int, len(ranges))
	var add func(cell int, r *geoRead)
	add = func(cell int, r *geoRead) {
		r.addScript(pipe, f)
		pipe.Then(func() error {
			counts[cell] += r.passed
			if r.scanned == r.limit {
				add(cell, &geoRead{part: r.part, codes: codeRange{first: r.last.code, last: r.codes.last}, after: r.last.id, limit: maxRead})
			}
			return nil
		})
	}
	for cell, codes := range ranges {
		if members[cell] == 0 {
			continue
		}
		for _, p := range x.partsOf(codes) {
			add(cell, &geoRead{part: p, codes: codes, limit: min(members[cell]+1, maxRead)})
		}
	}
	return counts, explainLoss(pipe.Flush())
}

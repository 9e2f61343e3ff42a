package nearby

import (
	"cmp"
	"math"
)

// region is the geometry of a search: which points are inside, and how they rank.
type region struct {
	center   Point
	cosLat   float64
	radius   Distance // holds the box, if there is one
	box      Box
	farthest bool
	past     Distance // earlier pages had all lower ranks
}

func newRegion(q *Query) region {
	return region{
		center: q.Center, cosLat: cos(q.Center.Lat), box: q.Box, farthest: q.Farthest, past: Distance(math.Inf(-1)),
		radius: min(cmp.Or(q.Radius, q.Box.Width/2+q.Box.Height/2, 2*halfWay), 2*halfWay),
	}
}

// rank returns the distance to p, negated where the farthest come first.
func (r *region) rank(p Point) (rank Distance, inside bool) {
	dLat, dLon, cosLat := p.Lat-r.center.Lat, p.Lon-r.center.Lon, cos(p.Lat)
	rank = arc(dLat, dLon, r.cosLat*cosLat)
	inside = rank <= r.radius && r.inBox(dLat, dLon, cosLat)
	if r.farthest {
		rank = -rank
	}
	return rank, inside
}

func (r *region) inBox(dLat, dLon, cosLat float64) bool {
	return r.box == Box{} || Distance(math.Abs(dLat)*degree)*earthRadius <= r.box.Height/2 && arc(0, dLon, cosLat*cosLat) <= r.box.Width/2
}

// bound returns a rank that no point of a square can beat, and whether any can be a hit.
//
// It puts the most favourable value of each term into the haversine formula.
// That holds at the poles and across the antimeridian, and tightens as squares shrink.
func (r *region) bound(first code, bits int) (best Distance, possible bool) {
	const rounding = 1e-7 // The formula loses half its digits near the antipode.
	x, y := first.lines()
	south, north := edge(y, MaxLat), edge(y+1<<bits, MaxLat)
	west, east := edge(x, 180), edge(x+1<<bits, 180)
	toMiddle := math.Abs(r.center.Lon - (west+east)/2)
	toMiddle = min(toMiddle, 360-toMiddle)
	nearLon, farLon := max(0, toMiddle-(east-west)/2), min(180, toMiddle+(east-west)/2)
	nearLat := func(lat float64) float64 { return max(0, south-lat, lat-north) }
	lat, leastCos := r.center.Lat, cos(max(-south, north))

	near := arc(nearLat(lat), nearLon, r.cosLat*leastCos) * (1 - rounding)
	if near > r.radius || !r.inBox(nearLat(lat), nearLon, leastCos) {
		return 0, false
	}
	if !r.farthest && r.past < 0 {
		return near, true
	}
	far := (1 + rounding) * min(
		arc(max(lat-south, north-lat), farLon, r.cosLat*cos(nearLat(0))),
		halfWay-arc(nearLat(-lat), 180-farLon, r.cosLat*leastCos)*(1-rounding))
	if r.farthest {
		return -far, -near >= r.past
	}
	return near, far >= r.past
}

// cover returns up to four squares, 2^bits columns wide, that hold the region.
func (r *region) cover() (firsts []code, bits int) {
	reach := float64((r.radius + Meter) / earthRadius)
	if math.Abs(r.center.Lat)*degree+reach >= math.Pi/2 {
		return []code{0}, gridBits
	}
	dLat, dLon := reach/degree, math.Asin(min(1, math.Sin(reach)/r.cosLat))/degree
	column := func(lon float64) uint32 { return uint32((lon + 540) / 360 * gridSize) } // Counted from a turn earlier.
	west, east := column(r.center.Lon-dLon), column(r.center.Lon+dLon)
	south, north := line(r.center.Lat-dLat, MaxLat), line(r.center.Lat+dLat, MaxLat)
	for east>>bits-west>>bits > 1 || north>>bits-south>>bits > 1 {
		bits++
	}
	for x := west >> bits; x <= east>>bits; x++ {
		for y := south >> bits; y <= north>>bits; y++ {
			firsts = append(firsts, interleave(x<<bits%gridSize, y<<bits))
		}
	}
	return firsts, bits
}

// size returns about how many codes the region holds.
func (r *region) size() float64 {
	area := math.Pi * r.radius * r.radius
	if r.box != (Box{}) {
		area = r.box.Width * r.box.Height
	}
	const square = columnWidth * columnWidth * MaxLat / 180
	return min(max(float64(area/square)/max(r.cosLat, 0.08), 1), codes)
}

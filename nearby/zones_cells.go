package nearby

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/golang/geo/s2"
)

// S2 divides the Earth into square cells, at levels that each halve the width.
// A zone is entered in the cells that it touches, at the one level whose cells
// are about as wide as its radius. An entry says whether the cell's center is
// in the zone, and holds the zone's edges in that cell. A point in the cell is
// on the center's side unless the line between them crosses an odd number of edges.
//
//	entry    [length of id: 2][number of corners: 2][center is inside: 1][id][corner][corner]…
//	corner   [an edge joins it to the corner before: 1][x: 8][y: 8][z: 8]
//
// A cell is a hash of buckets, each a row of entries, and a zone's id picks its bucket.
// Redis sends a few long values several times faster than many short ones, and a write
// copies only one bucket.
const (
	zoneFinestLevel = 20 // Its cells are about 9 m wide.
	zoneBuckets     = 64
	zoneHeaderBytes = 5
	zoneCornerBytes = 1 + 3*8
	// zonePadding widens a cell by some micrometers, so that rounding loses none of its edges.
	zonePadding = 1e-12
)

// zoneCell is a zone's entry in one cell.
type zoneCell struct {
	id    s2.CellID
	entry []byte
}

func zoneBucket(id string) uint64 { return xxhash.Sum64String(id) % zoneBuckets }

// zoneCells returns the cells that the zone touches, each with its entry.
func zoneCells(id string, s *shape) []zoneCell {
	circle := s.circle()
	level := min(s2.AvgEdgeMetric.ClosestLevel(circle.Radius().Radians()), zoneFinestLevel)
	var cells []zoneCell
	for _, cellID := range s2.SimpleRegionCovering(circle.Expanded(circle.Radius()/100), circle.Center(), level) {
		cell := s2.CellFromCellID(cellID)
		edges, inside := s.edgesIn(cell), s.containsOnSphere(cellID.Point())
		if inside || len(edges) > 0 {
			cells = append(cells, zoneCell{id: cellID, entry: encodeZoneEntry(id, inside, edges)})
		}
	}
	return cells
}

func (s *shape) edgesIn(cell s2.Cell) []s2.Edge {
	var edges []s2.Edge
	square := cell.BoundUV().ExpandedByMargin(zonePadding)
	for _, ring := range append([]*s2.Loop{s.outer}, s.holes...) {
		for i := range ring.NumEdges() {
			edge := ring.Edge(i)
			from, to, onFace := s2.ClipToPaddedFace(edge.V0, edge.V1, cell.Face(), zonePadding)
			if _, _, inCell := s2.ClipEdge(from, to, square); onFace && inCell {
				edges = append(edges, edge)
			}
		}
	}
	return edges
}

func encodeZoneEntry(id string, centerInside bool, edges []s2.Edge) []byte {
	corners := make([]byte, 0, (len(edges)+1)*zoneCornerBytes)
	for i, edge := range edges {
		if i == 0 || edge.V0 != edges[i-1].V1 {
			corners = appendZoneCorner(corners, false, edge.V0)
		}
		corners = appendZoneCorner(corners, true, edge.V1)
	}
	entry := make([]byte, 0, zoneHeaderBytes+len(id)+len(corners))
	entry = binary.BigEndian.AppendUint16(entry, uint16(len(id)))
	entry = binary.BigEndian.AppendUint16(entry, uint16(len(corners)/zoneCornerBytes))
	entry = append(entry, boolByte(centerInside))
	return append(append(entry, id...), corners...)
}

func appendZoneCorner(entry []byte, joined bool, p s2.Point) []byte {
	return appendFloat64s(append(entry, boolByte(joined)), p.X, p.Y, p.Z)
}

func appendFloat64s(b []byte, values ...float64) []byte {
	for _, v := range values {
		b = binary.BigEndian.AppendUint64(b, math.Float64bits(v))
	}
	return b
}

func readUint16(s string) int { return int(binary.BigEndian.Uint16([]byte(s[:2]))) }

func readFloat64(s string) float64 {
	return math.Float64frombits(binary.BigEndian.Uint64([]byte(s[:8])))
}

func boolByte(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// zoneEntry is a decoded entry.
type zoneEntry struct {
	id           string
	centerInside bool
	corners      string
}

// cutZoneEntry returns the first entry of a bucket, and the rest.
func cutZoneEntry(bucket string) (entry zoneEntry, rest string, ok bool) {
	if len(bucket) < zoneHeaderBytes {
		return entry, "", false
	}
	idEnd := zoneHeaderBytes + readUint16(bucket)
	end := idEnd + readUint16(bucket[2:])*zoneCornerBytes
	if len(bucket) < end {
		return entry, "", false
	}
	return zoneEntry{id: bucket[zoneHeaderBytes:idEnd], centerInside: bucket[4] == 1, corners: bucket[idEnd:end]}, bucket[end:], true
}

// holds reports whether the zone holds the point at the end of line, which starts at the cell's center.
func (e zoneEntry) holds(line *s2.EdgeCrosser) bool {
	inside := e.centerInside
	for rest := e.corners; rest != ""; rest = rest[zoneCornerBytes:] {
		var corner s2.Point
		corner.X, corner.Y, corner.Z = readFloat64(rest[1:]), readFloat64(rest[9:]), readFloat64(rest[17:])
		if rest[0] == 0 {
			line.RestartAt(corner)
		} else if line.EdgeOrVertexChainCrossing(corner) {
			inside = !inside
		}
	}
	return inside
}

// A stored polygon is its rings as they were given:
//
//	[number of points: 2][latitude: 8][longitude: 8][latitude: 8]…
func (p Polygon) encode() []byte {
	var b []byte
	for _, ring := range p {
		b = binary.BigEndian.AppendUint16(slices.Grow(b, 2+16*len(ring)), uint16(len(ring)))
		for _, point := range ring {
			b = appendFloat64s(b, point.Lat, point.Lon)
		}
	}
	return b
}

func decodePolygon(stored string) (p Polygon, ok bool) {
	for len(stored) >= 2 {
		points := readUint16(stored)
		stored = stored[2:]
		if len(stored) < 16*points {
			return nil, false
		}
		ring := make([]Point, points)
		for i := range ring {
			ring[i] = Point{Lat: readFloat64(stored), Lon: readFloat64(stored[8:])}
			stored = stored[16:]
		}
		p = append(p, ring)
	}
	return p, stored == ""
}

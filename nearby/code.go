package nearby

// code is the score that GEOADD gives a point. The map is cut into 2^26 columns
// and 2^26 rows, and the bits of the two numbers alternate:
//
//	x25 y25 x24 y24 … x0 y0    x counts from 180°W, y from MaxLat south
//
// So a run of 4^n codes that starts at a multiple of 4^n is a square of the grid.
type code uint64

const (
	gridBits = 26
	gridSize = 1 << gridBits
	codes    = gridSize * gridSize
)

func (p Point) code() code {
	if p.Lon == 180 {
		p.Lon = -180 // The same meridian, and inside the grid.
	}
	return interleave(line(p.Lon, 180), line(p.Lat, MaxLat))
}

// point returns the middle of c's square, as GEOPOS does.
func (c code) point() Point {
	x, y := c.lines()
	return Point{Lat: (edge(y, MaxLat) + edge(y+1, MaxLat)) / 2, Lon: (edge(x, 180) + edge(x+1, 180)) / 2}
}

// geohash returns what GEOHASH does: the standard form, whose rows run from
// pole to pole, with a zero for an eleventh character.
func (p Point) geohash() string {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	c, text := interleave(line(p.Lon, 180), line(p.Lat, 90)), []byte("00000000000")
	for i := range 10 {
		text[i] = alphabet[c>>(2*gridBits-5*(i+1))&31]
	}
	return string(text)
}

// line returns the column or row of a coordinate that runs from -limit to limit.
func line(degrees, limit float64) uint32 {
	return uint32(min(max((degrees+limit)/(2*limit)*gridSize, 0), gridSize-1))
}

// edge returns the coordinate at which a column or row begins.
func edge(n uint32, limit float64) float64 {
	return float64(float64(n)/gridSize*(2*limit)) - limit // The conversion forbids a fused multiply-add.
}

func interleave(x, y uint32) code { return code(spread(x)<<1 | spread(y)) }

func (c code) lines() (x, y uint32) { return squeeze(uint64(c) >> 1), squeeze(uint64(c)) }

// spread puts a zero before each bit.
func spread(n uint32) uint64 {
	v := uint64(n)
	v = (v | v<<16) & 0x0000FFFF0000FFFF
	v = (v | v<<8) & 0x00FF00FF00FF00FF
	v = (v | v<<4) & 0x0F0F0F0F0F0F0F0F
	v = (v | v<<2) & 0x3333333333333333
	return (v | v<<1) & 0x5555555555555555
}

// squeeze undoes spread.
func squeeze(v uint64) uint32 {
	v &= 0x5555555555555555
	v = (v | v>>1) & 0x3333333333333333
	v = (v | v>>2) & 0x0F0F0F0F0F0F0F0F
	v = (v | v>>4) & 0x00FF00FF00FF00FF
	v = (v | v>>8) & 0x0000FFFF0000FFFF
	return uint32(v | v>>16)
}

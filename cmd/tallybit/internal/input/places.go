package input

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

var (
	placeNames = strings.Fields(`id placeid poiid locationid storeid shopid stationid stopid siteid icao code key`)
	latNames   = strings.Fields(`lat latitude latitudedeg latdeg decimallatitude stoplat gpslat y 纬度`)
	lonNames   = strings.Fields(`lon lng longitude long longitudedeg londeg decimallongitude stoplon gpslon gpslng x 经度`)
)

// Places reads points from a table, from JSON or from GeoJSON. It leaves the range of a coordinate to use.
func (r *Reader) Places(src Source, use func(id string, lat, lon float64) error) error {
	isCoordinate := func(cell string) bool { return isDegrees(cell) || isWKT(cell) }
	sc := schema{
		columns: []column{
			idColumn:  {what: "id", flag: "--id", given: r.ID, names: placeNames, fits: isID},
			latColumn: {what: "latitude", flag: "--lat", given: r.Lat, names: latNames, fits: isCoordinate},
			lonColumn: {what: "longitude", flag: "--lon", given: r.Lon, names: lonNames, fits: isCoordinate},
		},
		guess:        guessPoint,
		idIsOptional: true,
	}
	var sums columnSums
	return r.eachRow(src, sc, func(row *row) error {
		r.places++
		if row.index[latColumn] == row.index[lonColumn] && isDegrees(row.picked[latColumn]) {
			return Stop(errors.New("--lat and --lon name the same column"))
		}
		lat, lon, err := point(row.picked[latColumn], row.picked[lonColumn])
		if err != nil {
			return err
		}
		if sums.isTotal(row, lat) {
			return errors.New("this is a row of totals, not a place")
		}
		id := row.picked[idColumn]
		switch {
		case row.index[idColumn] == notFound:
			id = strconv.FormatInt(r.places, 10)
		case id == "": // The sign keeps it apart from the ids of the other rows.
			id = "#" + strconv.FormatInt(r.places, 10)
		}
		if err := r.checkID(id); err != nil {
			return err
		}
		return use(strings.Clone(id), lat, lon)
	})
}

var totalLabel = regexp.MustCompile(`(?i)^(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|average|mean|合计|总计|合計)\s*(?::|\(.*\))?$`)

// columnSums adds up the latitudes, as a spreadsheet's row of totals does.
type columnSums struct {
	lat  float64
	rows int
}

// isTotal tells a row of totals from a place that is called Total: it is the table's last row, or has the sum of those above.
func (s *columnSums) isTotal(row *row, lat float64) bool {
	isSum := s.rows > 1 && math.Abs(lat-s.lat) < 0.006 // It may be rounded to two places.
	id := row.picked[idColumn]
	label := id
	if first := slices.IndexFunc(row.cells, isFilled); id == "" && first >= 0 {
		label = row.cells[first]
	}
	labelled := len(label) < 40 && totalLabel.MatchString(label)
	if row.cells != nil && (labelled || id == "" && row.index[idColumn] != notFound) {
		if isSum || labelled && (id == "" || row.text.endsSoon()) {
			return true
		}
	}
	s.lat += lat
	s.rows++
	return false
}

// endsSoon reports whether no further row with numbers follows.
func (t *text) endsSoon() bool {
	rest := t.peek(512)
	return len(rest) < 512 && !decimalNumber.MatchString(rest)
}

var decimalNumber = regexp.MustCompile(`\d[.,]\d+\D+\d+[.,]\d`)

// guessPoint takes the only column of WKT points. Where no header names any column, it takes
// the only two columns of degrees, latitude first. Ids can be numbers too, but whole ones.
func guessPoint(rows [][]string, index []int, named bool) {
	if index[latColumn] != notFound || index[lonColumn] != notFound {
		return
	}
	if columns := mostly(rows, nil, isWKT); len(columns) == 1 {
		index[latColumn], index[lonColumn] = columns[0], columns[0]
		return
	}
	for _, required := range []string{".,", "0123456789"} {
		columns := mostly(rows, index, func(cell string) bool { return isDegrees(cell) && strings.ContainsAny(cell, required) })
		if len(columns) == 2 && !named {
			index[latColumn], index[lonColumn] = columns[0], columns[1]
			return
		}
	}
}

// wktPoint matches a point in well-known text. Its groups are the reference system, the longitude and the latitude.
var wktPoint = regexp.MustCompile(`(?i)^(?:SRID=(\d+);\s*)?POINT\s*Z?M?\s*\(\s*(\S+)\s+([^\s)]+)[^(),]*\)$`)

func isWKT(cell string) bool { return strings.HasSuffix(cell, ")") && wktPoint.MatchString(cell) }

// point reads two cells of degrees, or one of well-known text given twice.
func point(latCell, lonCell string) (lat, lon float64, err error) {
	if isWKT(latCell) {
		m := wktPoint.FindStringSubmatch(latCell)
		if system := m[1]; system != "" && system != "4326" {
			return 0, 0, fmt.Errorf("the point is in SRID %s; export it in degrees, as SRID 4326", system)
		}
		lonCell, latCell = m[2], m[3]
	}
	lat, latErr := degrees("latitude", latCell, "N", "S")
	lon, lonErr := degrees("longitude", lonCell, "E", "W")
	return lat, lon, cmp.Or(latErr, lonErr)
}

func isDegrees(cell string) bool {
	if !strings.ContainsFunc(cell, unicode.IsDigit) {
		return false
	}
	n, err := degrees("", strings.TrimRight(cell, "EW"), "N", "S")
	return err == nil && math.Abs(n) <= 180
}

var plainNumber = strings.NewReplacer(",", ".", "−", "-", "°", "")

// degrees reads a decimal number, with a point or a comma, and with a sign or a letter for its side.
func degrees(what, cell, positive, negative string) (float64, error) {
	n, err := strconv.ParseFloat(cell, 64)
	if err != nil {
		text := strings.TrimSuffix(plainNumber.Replace(width.Fold.String(cell)), positive)
		text, isNegative := strings.CutSuffix(text, negative)
		text = strings.TrimSpace(text)
		if isNegative {
			text = "-" + text
		}
		n, err = strconv.ParseFloat(text, 64)
	}
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("the %s %s is not a number of degrees, such as -16.7", what, quote(cell))
	}
	return n, nil
}

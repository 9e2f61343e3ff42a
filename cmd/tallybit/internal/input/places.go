package input

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"golang.org/x/text/width"
)

var (
	placeNames = strings.Fields(`id placeid poiid locationid storeid shopid stationid stopid siteid icao code key`)
	latNames   = strings.Fields(`lat latitude latitudedeg latdeg decimallatitude stoplat gpslat y 纬度`)
	lonNames   = strings.Fields(`lon lng longitude long longitudedeg londeg decimallongitude stoplon gpslon gpslng x 经度`)
)

// Places reads points from a table, from JSON or from GeoJSON. It leaves the range of a coordinate to use.
func (r *Reader) Places(src Source, use func(id string, lat, lon float64) error) error {
	sc := schema{
		columns: []column{
			{"id", "--id", r.ID, placeNames, isFilled},
			{"latitude", "--lat", r.Lat, latNames, isDegrees},
			{"longitude", "--lon", r.Lon, lonNames, isDegrees},
		},
		guess: guessPoint,
		anyID: true,
	}
	return r.table(src, sc, func(cells []string) error {
		lat, latErr := degrees("latitude", cells[1], "N", "S")
		lon, lonErr := degrees("longitude", cells[2], "E", "W")
		if err := cmp.Or(checkID(cells[0]), latErr, lonErr); err != nil {
			return err
		}
		return use(strings.Clone(cells[0]), lat, lon)
	})
}

// guessPoint takes the only two columns of degrees, latitude first. Ids can be numbers too, but whole ones.
func guessPoint(rows [][]string, index []int) {
	for _, mark := range []string{".,", "0123456789"} {
		columns := mostly(rows, index, func(cell string) bool { return isDegrees(cell) && strings.ContainsAny(cell, mark) })
		if len(columns) == 2 && index[1] < 0 && index[2] < 0 {
			copy(index[1:], columns)
		}
	}
}

func isDegrees(cell string) bool {
	n, err := degrees("", strings.TrimRight(cell, "EW"), "N", "S")
	return err == nil && math.Abs(n) <= 180
}

var plainNumber = strings.NewReplacer(",", ".", "−", "-", "°", "")

// degrees reads a decimal number, with a point or a comma, and with a sign or a letter for its side.
func degrees(what, cell, positive, negative string) (float64, error) {
	n, err := strconv.ParseFloat(cell, 64)
	if err != nil {
		text, south := strings.CutSuffix(strings.TrimSuffix(plainNumber.Replace(width.Fold.String(cell)), positive), negative)
		if text = strings.TrimSpace(text); south {
			text = "-" + text
		}
		n, err = strconv.ParseFloat(text, 64)
	}
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, fmt.Errorf("the %s %s is not a number of degrees, such as -16.7", what, quote(cell))
	}
	return n, nil
}

package report

import (
	"fmt"
	"math"
	"strconv"

	"github.com/tallybit/tallybit/nearby"
)

// Place is one of the results of a search.
type Place struct {
	ID     string  `json:"id"`
	Lat    float64 `json:"lat"`
	Lon    float64 `json:"lon"`
	Meters float64 `json:"meters"`
}

// NewPlaces returns the report of hits. The index holds a point to about 0.6 m, so further digits would be noise.
func NewPlaces(hits []nearby.Hit) Report {
	places := mapped(hits, func(h nearby.Hit) Place {
		return Place{ID: h.ID, Lat: math.Round(h.Point.Lat*1e6) / 1e6, Lon: math.Round(h.Point.Lon*1e6) / 1e6, Meters: round(float64(h.Distance))}
	})
	t := table{Head: []string{"id", "lat", "lon", "meters"}}
	for _, p := range places {
		distance := decimal(p.Meters, 2)
		distance.shown = fmt.Sprintf("%.0f m", p.Meters)
		if p.Meters >= 999.5 {
			distance.shown = fmt.Sprintf("%.1f km", p.Meters/1000)
		}
		t.Rows = append(t.Rows, []cell{text(p.ID), decimal(p.Lat, 6), decimal(p.Lon, 6), distance})
	}
	r := Report{data: places, records: t.records()}
	t.Head = []string{"id", "lat", "lon", "distance"}
	r.addSection(section{Title: "Places", About: "Nearest first.", Wide: true, Table: &t})
	return r
}

func decimal(x float64, digits int) cell {
	s := strconv.FormatFloat(x, 'f', digits, 64)
	return cell{shown: s, raw: s, Number: true}
}

package report

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tallybit/tallybit/nearby"
)

// Loaded is the result of a load, in rows.
type Loaded struct {
	Stored   int64 `json:"stored"`
	Rejected int64 `json:"rejected"`
}

func (l Loaded) records() table {
	return table{Head: []string{"stored", "rejected"}, Rows: [][]cell{{number(l.Stored), number(l.Rejected)}}}
}

func (l Loaded) print(t *terminal) {
	t.line("Rows stored: %s, rejected: %s", t.count(l.Stored), t.count(l.Rejected))
}

func (l Loaded) draw(p *page) {
	p.figure(commas(l.Stored), "rows stored")
	p.figure(commas(l.Rejected), "rows rejected")
}

// Lookups is the result of checking items against a Bloom filter.
type Lookups struct {
	Checked int64 `json:"checked"`
	Maybe   int64 `json:"maybe"`
}

func (l Lookups) records() table {
	return table{Head: []string{"checked", "maybe"}, Rows: [][]cell{{number(l.Checked), number(l.Maybe)}}}
}

func (l Lookups) print(t *terminal) {
	t.line("Items checked: %s, maybe present: %s, certainly absent: %s", t.count(l.Checked), t.count(l.Maybe), t.count(l.Checked-l.Maybe))
}

func (l Lookups) draw(p *page) {
	p.figure(commas(l.Checked), "items checked")
	p.figure(commas(l.Maybe), "maybe present")
	p.figure(commas(l.Checked-l.Maybe), "certainly absent")
}

// Places is the result of a search, nearest first.
type Places []Place

// Place is one of Places.
type Place struct {
	ID     string  `json:"id"`
	Lat    float64 `json:"lat"`
	Lon    float64 `json:"lon"`
	Meters float64 `json:"meters"`
}

// NewPlaces returns the report of hits. The index holds a point to about 0.6 m, so further digits would be noise.
func NewPlaces(hits []nearby.Hit) Places {
	return mapped(hits, func(h nearby.Hit) Place {
		return Place{h.ID, math.Round(h.Point.Lat*1e6) / 1e6, math.Round(h.Point.Lon*1e6) / 1e6, round(float64(h.Distance))}
	})
}

// MarshalJSON writes the places.
func (ps Places) MarshalJSON() ([]byte, error) { return json.Marshal(list([]Place(ps))) }

func (ps Places) records() table {
	t := table{Head: []string{"id", "lat", "lon", "meters"}}
	for _, p := range ps {
		distance := decimal(p.Meters, 2)
		if distance.shown = fmt.Sprintf("%.0f m", p.Meters); p.Meters >= 999.5 {
			distance.shown = fmt.Sprintf("%.1f km", p.Meters/1000)
		}
		t.Rows = append(t.Rows, []cell{text(p.ID), decimal(p.Lat, 6), decimal(p.Lon, 6), distance})
	}
	return t
}

func (ps Places) table() *table {
	t := ps.records()
	t.Head[3] = "distance"
	return &t
}

func (ps Places) print(t *terminal) { t.table(*ps.table(), nil) }

func (ps Places) draw(p *page) {
	p.add(section{Title: "Places", About: "Nearest first.", Wide: true, Table: ps.table()})
}

// Structures is what a server holds under a prefix.
type Structures []Structure

// Structure is one of Structures.
type Structure struct {
	Kind     string            `json:"kind"`
	Name     string            `json:"name"`
	Settings map[string]string `json:"settings"`
	Keys     int64             `json:"keys"`
	Bytes    int64             `json:"bytes"`
	// Expiring is how many of the keys have a TTL. The two times are nil if none has.
	Expiring    int64      `json:"expiring"`
	FirstExpiry *time.Time `json:"first_expiry"`
	LastExpiry  *time.Time `json:"last_expiry"`
	// Evictable says that the server's eviction policy could delete some of the keys.
	Evictable bool `json:"evictable"`
}

// MarshalJSON writes the structures.
func (ss Structures) MarshalJSON() ([]byte, error) { return json.Marshal(list([]Structure(ss))) }

func (s Structure) settings() string {
	pairs := mapped(slices.Sorted(maps.Keys(s.Settings)), func(name string) string { return name + "=" + s.Settings[name] })
	return strings.Join(pairs, " ")
}

func stamp(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Format(time.RFC3339)
}

func (ss Structures) records() table {
	t := table{Head: []string{"kind", "name", "keys", "bytes", "expiring", "first_expiry", "last_expiry", "evictable", "settings"}}
	for _, s := range ss {
		t.Rows = append(t.Rows, []cell{
			text(s.Kind), text(s.Name), number(s.Keys), number(s.Bytes), number(s.Expiring),
			text(stamp(s.FirstExpiry)), text(stamp(s.LastExpiry)), text(fmt.Sprint(s.Evictable)), text(s.settings()),
		})
	}
	return t
}

func (s Structure) expiry() string {
	expiry := "no key expires"
	if s.Expiring > 0 {
		expiry = fmt.Sprintf("keys that expire: %d, from %s to %s", s.Expiring, stamp(s.FirstExpiry), stamp(s.LastExpiry))
	}
	if s.Evictable {
		expiry += "; CAN BE EVICTED"
	}
	return expiry
}

func (ss Structures) print(t *terminal) {
	if len(ss) == 0 {
		t.line("Nothing is stored under this prefix.")
	}
	for _, s := range ss {
		t.line("%s  keys: %s, bytes: %s", t.Bold(Plain(s.Kind+" "+s.Name)), t.count(s.Keys), t.count(s.Bytes))
		if len(s.Settings) > 0 {
			t.line("    %s", Plain(s.settings()))
		}
		t.line("    %s", s.expiry())
	}
}

func (ss Structures) draw(p *page) {
	t := table{Head: []string{"kind", "name", "keys", "bytes", "expiry", "settings"}}
	for _, s := range ss {
		t.Rows = append(t.Rows, []cell{text(s.Kind), text(s.Name), number(s.Keys), number(s.Bytes), text(s.expiry()), text(s.settings())})
	}
	p.add(section{Title: "Stored structures", Wide: true, Table: &t})
}

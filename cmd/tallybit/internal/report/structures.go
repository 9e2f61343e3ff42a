package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Structure is one of the things that a server holds under a prefix.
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

	// Events is set for a population, and Queue for a queue.
	Events []string `json:"events,omitempty"`
	Queue  *Queue   `json:"queue,omitempty"`
}

// InFormat1 reports whether the structure has yet to be upgraded, or its upgrade to be finished.
func (s Structure) InFormat1() bool {
	return s.Settings["format"] == "1" || s.Settings["upgrading"] != ""
}

// Queue counts a queue's messages.
type Queue struct {
	Length  int64        `json:"length"`
	Delayed int64        `json:"delayed"`
	Groups  []QueueGroup `json:"groups"`
}

// QueueGroup counts the messages of one of a queue's consumer groups.
type QueueGroup struct {
	Name     string `json:"name"`
	Lag      int64  `json:"lag"`
	InFlight int64  `json:"in_flight"`
	Retrying int64  `json:"retrying"`
	Dead     int64  `json:"dead"`
}

// NewStructures returns the report of an inspection.
func NewStructures(all []Structure) Report {
	r := Report{data: append([]Structure{}, all...), records: recordsOf(all)}
	if len(all) == 0 {
		r.summary = []cell{text("Nothing is stored under this prefix.")}
		r.addSection(section{Title: "Stored structures"})
	}
	for _, s := range []section{overviewOf(all), eventsOf(all), queuesOf(all)} {
		if len(s.Table.Rows) > 0 {
			r.addSection(s)
		}
	}
	return r
}

// chosenSettings are those that an application chooses. The others are bookkeeping, which only JSON and CSV have.
var chosenSettings = strings.Fields(`ids id-min id-max id-type zone keep-days hours online-seconds max-pages
	capacity error-rate ttl window ttl-ms by reverse order cap max-len max-dead`)

func (s Structure) settings(names []string) string {
	return strings.Join(mapped(names, func(name string) string { return name + "=" + s.Settings[name] }), " ")
}

// summary returns the chosen settings that are switched on.
func (s Structure) summary() string {
	return s.settings(slices.DeleteFunc(slices.Clone(chosenSettings), func(name string) bool {
		return slices.Contains([]string{"", "0", "0s", "no"}, s.Settings[name])
	}))
}

func stamp(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Format(time.RFC3339)
}

// recordsOf gives a queue the lag and the dead letters of all its groups together.
func recordsOf(all []Structure) [][]string {
	t := table{Head: []string{"kind", "name", "keys", "bytes", "expiring", "first_expiry", "last_expiry", "evictable", "settings", "lag", "dead"}}
	for _, s := range all {
		var lagCell, deadCell cell
		if s.Queue != nil {
			var lag, dead int64
			for _, g := range s.Queue.Groups {
				lag, dead = lag+g.Lag, dead+g.Dead
			}
			lagCell, deadCell = number(lag), number(dead)
		}
		t.Rows = append(t.Rows, []cell{
			text(s.Kind), text(s.Name), number(s.Keys), number(s.Bytes), number(s.Expiring), text(stamp(s.FirstExpiry)), text(stamp(s.LastExpiry)),
			text(strconv.FormatBool(s.Evictable)), text(s.settings(slices.Sorted(maps.Keys(s.Settings)))), lagCell, deadCell,
		})
	}
	return t.records()
}

func overviewOf(all []Structure) section {
	t := table{Head: []string{"kind", "name", "keys", "size", "expiring", "settings"}}
	var evictable, old bool
	for _, s := range all {
		name := text(s.Name)
		if s.Evictable {
			name.shown, evictable = name.shown+" (!)", true
		}
		if s.InFormat1() {
			name.shown, old = name.shown+" (1)", true
		}
		size := cell{shown: size(s.Bytes), Number: true}
		t.Rows = append(t.Rows, []cell{text(s.Kind), name, number(s.Keys), size, number(s.Expiring), text(s.summary())})
	}
	overview := section{Title: "Stored structures", Wide: true, Table: &t}
	if evictable {
		overview.Note = "(!) CAN BE EVICTED. "
	}
	if old {
		overview.Note += "(1) In format 1; see 'tallybit upgrade --help'."
	}
	return overview
}

func size(bytes int64) string {
	n := float64(bytes)
	for _, unit := range []string{"B", "KB", "MB", "GB"} {
		if n < 999.5 {
			return fmt.Sprintf("%.3g %s", n, unit)
		}
		n /= 1000
	}
	return fmt.Sprintf("%.1f TB", n)
}

// eventsOf lists as many of each population's events as fit a line.
func eventsOf(all []Structure) section {
	t := table{Head: []string{"population", "events", "names"}}
	for _, s := range all {
		if len(s.Events) == 0 {
			continue
		}
		names := []rune(Plain(strings.Join(s.Events[:min(len(s.Events), 60)], ", ")))
		if len(names) > 60 {
			names = append(names[:59], '…')
		}
		t.Rows = append(t.Rows, []cell{text(s.Name), number(int64(len(s.Events))), text(string(names))})
	}
	return section{Title: "Events", Wide: true, Table: &t}
}

func queuesOf(all []Structure) section {
	t := table{Head: []string{"queue", "length", "delayed", "group", "lag", "in flight", "retrying", "dead letters"}}
	for _, s := range all {
		if s.Queue == nil {
			continue
		}
		groups := s.Queue.Groups
		if len(groups) == 0 {
			groups = []QueueGroup{{Name: "(none)"}}
		}
		for _, g := range groups {
			t.Rows = append(t.Rows, []cell{
				text(s.Name), number(s.Queue.Length), number(s.Queue.Delayed),
				text(g.Name), number(g.Lag), number(g.InFlight), number(g.Retrying), number(g.Dead),
			})
		}
	}
	return section{Title: "Queues", About: "The lag is the messages that a group has yet to be given.", Wide: true, Table: &t}
}

// Upgraded is a structure that was brought to the present format.
type Upgraded struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// NewUpgraded returns the report of an upgrade.
func NewUpgraded(all []Upgraded) Report {
	t := table{Head: []string{"kind", "name"}, Rows: mapped(all, func(s Upgraded) []cell { return []cell{text(s.Kind), text(s.Name)} })}
	r := Report{data: append([]Upgraded{}, all...), records: t.records(), summary: []cell{text("Structures upgraded: "), number(int64(len(all)))}}
	s := section{Title: "Structures upgraded", Wide: true}
	if len(all) > 0 {
		s.Table = &t
	}
	r.addSection(s)
	return r
}

// NewLoaded returns the report of a load, in rows.
func NewLoaded(stored, rejected int64) Report {
	t := table{Head: []string{"stored", "rejected"}, Rows: [][]cell{{number(stored), number(rejected)}}}
	r := Report{records: t.records(), summary: []cell{text("Rows stored: "), number(stored), text(", rejected: "), number(rejected)}}
	r.data = struct {
		Stored   int64 `json:"stored"`
		Rejected int64 `json:"rejected"`
	}{Stored: stored, Rejected: rejected}
	r.addFigure(commas(stored), "rows stored")
	r.addFigure(commas(rejected), "rows rejected")
	return r
}

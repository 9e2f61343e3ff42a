package report

import (
	"fmt"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin"
)

// ActiveRow is the active users of one period, by lifecycle.
type ActiveRow struct {
	Period      period.Day `json:"period"`
	Active      int64      `json:"active"`
	New         int64      `json:"new"`
	Returning   int64      `json:"returning"`
	Resurrected int64      `json:"resurrected"`
	Dormant     int64      `json:"dormant"`
}

// NewActive returns the report of lifecycle.
func NewActive(timeline Timeline, lifecycle []signin.LifecycleRow) Report {
	rows := mapped(lifecycle, func(r signin.LifecycleRow) ActiveRow {
		return ActiveRow{Period: r.Period.First, Active: r.Active, New: r.New, Returning: r.Returning, Resurrected: r.Resurrected, Dormant: r.Dormant}
	})
	const active, fresh, returning, resurrected, dormant = 1, 2, 3, 4, 5
	t := &table{Head: []string{"period", "active", "new", "returning", "resurrected", "dormant"}, barColumn: active}
	r := Report{data: rows}
	var (
		arrived int64
		latest  ActiveRow // the last whole period, if there is one
	)
	for i, row := range rows {
		t.Rows = append(t.Rows, []cell{timeline.label(row.Period), number(row.Active), number(row.New), number(row.Returning), number(row.Resurrected), number(row.Dormant)})
		r.note = timeline.note(row.Period)
		arrived += row.New
		if i == 0 || !timeline.partial(row.Period) {
			latest = row
		}
	}
	r.records = t.records()
	t.foldEmpty(shortestGap, "users", timeline.By)
	if len(rows) > 0 {
		r.addFigure(commas(latest.Active), "active, "+timeline.label(latest.Period).shown)
		r.addFigure(commas(arrived), "new users")
	}
	r.addSection(barSection("Active users", fmt.Sprintf("Users with any event in the %v.", timeline.By), t, r.note, t.series(active, "blue")))
	gone := t.series(dormant, "grey")
	gone.values = mapped(gone.values, func(n float64) float64 { return -n })
	s := barSection("Lifecycle", fmt.Sprintf("Dormant: active the %v before, but not in this one.", timeline.By), t, r.note,
		t.series(returning, "blue"), t.series(resurrected, "amber"), t.series(fresh, "green"), gone)
	s.Table = t
	r.addSection(s)
	return r
}

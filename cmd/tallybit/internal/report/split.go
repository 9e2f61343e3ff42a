package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tallybit/tallybit/signin"
)

// curveColors are the CSS classes of the curves that one chart can tell apart.
var curveColors = []string{"blue", "amber", "green", "red", "violet", "cyan", "pink", "grey"}

// NewSplit returns the report of a table for each value of a column, the value with most users first.
func NewSplit(q Retention, column string, byValue map[string]signin.RetentionTable) Report {
	groups, allCohorts := []group{}, []Cohort{}
	for value, table := range byValue {
		g := q.group(table)
		g.Value = value
		groups, allCohorts = append(groups, g), append(allCohorts, g.Cohorts...)
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Or(cmp.Compare(b.users, a.users), cmp.Compare(a.Value, b.Value)) })
	header := append([]string{"value"}, q.records(group{})[0]...)
	r := Report{data: groups, records: [][]string{header}, summary: []cell{text(q.about())}}

	var curves []series
	for i, g := range groups[:min(len(groups), len(curveColors))] {
		curves = append(curves, series{Name: g.label(), Class: curveColors[i], values: g.average})
	}
	allFit := len(curves) == len(groups)
	if s := q.averageSection("Average retention by "+Plain(column), true, curves...); s.Chart != nil {
		if !allFit {
			s.About += fmt.Sprintf(" These are the %d values with most users; each value has its own curve below.", len(curves))
		}
		r.addSection(s)
	}

	darkest := darkestOf(allCohorts) // A shade means the same in every table.
	for _, g := range groups {
		for _, record := range q.records(g)[1:] {
			r.records = append(r.records, append([]string{withoutFormula(Plain(g.Value))}, record...))
		}
		cohorts := q.cohortSection(g, darkest)
		cohorts.Title, cohorts.printTitle = Plain(column)+" = "+g.label(), true
		r.note = cohorts.Note
		r.addSection(cohorts)
		if !allFit && len(g.average) > 0 {
			r.addSection(q.averageSection("Average for "+cohorts.Title, cohorts.Wide, series{Class: "blue", values: g.average}))
		}
	}
	return r
}

func (g group) label() string { return cmp.Or(Plain(g.Value), "(empty)") }

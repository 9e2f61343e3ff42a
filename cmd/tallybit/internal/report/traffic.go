package report

import (
	"encoding/json"
	"fmt"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

// Traffic is the visitors and views of a site, or of some of its pages.
type Traffic struct {
	Timeline
	Visits
	Series []PeriodVisits
	Top    []PageVisits
}

// Visits is an estimate of the visitors, and the exact views.
type Visits struct {
	Visitors int64 `json:"visitors"`
	Views    int64 `json:"views"`
}

// PeriodVisits is the traffic of one period.
type PeriodVisits struct {
	Period period.Day `json:"period"`
	Visits
}

// PageVisits is the traffic of one page.
type PageVisits struct {
	Page string `json:"page"`
	Visits
}

// NewTraffic returns the report of a counter's answers.
func NewTraffic(t Timeline, total uv.Stats, series []uv.Point, top []uv.PageStats) Traffic {
	visits := func(s uv.Stats) Visits { return Visits{s.Visitors, s.Views} }
	return Traffic{
		Timeline: t, Visits: visits(total),
		Series: mapped(series, func(p uv.Point) PeriodVisits { return PeriodVisits{p.Period.First, visits(p.Stats)} }),
		Top:    mapped(top, func(p uv.PageStats) PageVisits { return PageVisits{p.Page, visits(p.Stats)} }),
	}
}

// MarshalJSON writes the totals and both lists.
func (r Traffic) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Visits
		Series []PeriodVisits `json:"series"`
		Top    []PageVisits   `json:"top"`
	}{r.Visits, list(r.Series), list(r.Top)})
}

func (r Traffic) series() table {
	t := table{Head: []string{"period", "visitors", "views"}}
	for _, p := range r.Series {
		t.Rows = append(t.Rows, []cell{r.label(p.Period), number(p.Visitors), number(p.Views)})
		t.Note = r.note(p.Period)
	}
	return t
}

func (r Traffic) top() table {
	t := table{Head: []string{"views", "visitors", "page"}}
	for _, p := range r.Top {
		t.Rows = append(t.Rows, []cell{number(p.Views), number(p.Visitors), text(p.Page)})
	}
	return t
}

// records has the periods, and then the top pages, which have no period.
func (r Traffic) records() table {
	t := r.series()
	t.Head = append(t.Head, "page")
	for i, row := range t.Rows {
		t.Rows[i] = append(row, cell{})
	}
	for _, p := range r.Top {
		t.Rows = append(t.Rows, []cell{{}, number(p.Visitors), number(p.Views), text(p.Page)})
	}
	return t
}

func (r Traffic) print(t *terminal) {
	t.line("%s views by about %s visitors\n", t.count(r.Views), t.count(r.Visitors))
	t.table(r.series(), mapped(r.Series, func(p PeriodVisits) int64 { return p.Visitors }))
	if len(r.Top) > 0 {
		t.line("")
		t.table(r.top(), nil)
	}
}

func (r Traffic) draw(p *page) {
	p.figure(commas(r.Visitors), "visitors")
	p.figure(commas(r.Views), "views")
	t, top := r.series(), r.top()
	labels := mapped(t.Rows, func(row []cell) string { return row[0].shown })
	chartOf := func(name, class string, value func(PeriodVisits) float64) *chart {
		return bars(labels, t.Note != "", series{name, class, mapped(r.Series, value)})
	}
	p.add(section{
		Title: "Visitors", About: fmt.Sprintf("Each counts once a %v. Estimated to within about 1%%.", r.By), Wide: len(labels) >= many, Note: t.Note,
		Chart: chartOf("visitors", "blue", func(p PeriodVisits) float64 { return float64(p.Visitors) }),
	})
	p.add(section{
		Title: "Views", About: "Counted exactly.", Wide: len(labels) >= many, Note: t.Note, Table: &t,
		Chart: chartOf("views", "green", func(p PeriodVisits) float64 { return float64(p.Views) }),
	})
	if len(r.Top) > 0 {
		for i, page := range r.Top {
			top.Rows[i][2].Bar = round(100 * float64(page.Views) / float64(max(1, r.Top[0].Views)))
		}
		p.add(section{Title: "Top pages", About: "By views.", Wide: true, Table: &top})
	}
}

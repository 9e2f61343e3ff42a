package report

import (
	"fmt"
	"strconv"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

// Traffic is the visitors and views of a site, or of some of its pages.
type Traffic struct {
	Visits
	Series []PeriodVisits `json:"series"`
	Top    []PageVisits   `json:"top"`
	// TopCapped says that Top may lack a page, because the counter reached its cap on pages.
	TopCapped bool `json:"top_capped,omitempty"`
}

// Visits is an estimate of the visitors, and the exact views.
type Visits struct {
	Visitors int64 `json:"visitors"`
	Views    int64 `json:"views"`
	// Capped says that both may be short, because the counter reached its cap on pages.
	Capped bool `json:"capped,omitempty"`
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

const cappedNote = "capped: the counter reached its limit on pages a day, so figures with ≥ may be short, and a top page may be missing; SetMaxPages raises the limit"

// NewTraffic returns the report of a counter's answers.
func NewTraffic(timeline Timeline, total uv.Stats, points []uv.Point, top uv.Ranking) Report {
	visits := func(s uv.Stats) Visits { return Visits{Visitors: s.Visitors, Views: s.Views, Capped: s.Capped} }
	data := Traffic{
		Visits: visits(total), TopCapped: top.Capped,
		Series: mapped(points, func(p uv.Point) PeriodVisits { return PeriodVisits{Period: p.Period.First, Visits: visits(p.Stats)} }),
		Top:    mapped(top.Pages, func(p uv.PageStats) PageVisits { return PageVisits{Page: p.Page, Visits: visits(p.Stats)} }),
	}
	views, visitors := data.cell(data.Views), data.cell(data.Visitors)
	r := Report{data: data, records: data.records(), summary: []cell{views, text(" views by about "), visitors, text(" visitors")}}
	r.addFigure(visitors.shown, "visitors")
	r.addFigure(views.shown, "views")
	if data.Capped || data.TopCapped {
		r.warning = cappedNote
	}

	const visitorsColumn, viewsColumn = 1, 2
	t := &table{Head: []string{"period", "visitors", "views"}, barColumn: visitorsColumn}
	for _, p := range data.Series {
		t.Rows = append(t.Rows, []cell{timeline.label(p.Period), p.cell(p.Visitors), p.cell(p.Views)})
		r.note = timeline.note(p.Period)
	}
	t.foldEmpty(shortestGap, "views", timeline.By)
	r.addSection(barSection("Visitors", fmt.Sprintf("Each counts once a %v. Estimated to within about 1%%.", timeline.By), t, r.note, t.series(visitorsColumn, "blue")))
	viewsSection := barSection("Views", "Counted exactly.", t, r.note, t.series(viewsColumn, "green"))
	viewsSection.Table = t
	r.addSection(viewsSection)

	if len(data.Top) > 0 {
		pages := &table{Head: []string{"views", "visitors", "page"}}
		for _, p := range data.Top {
			page := text(p.Page)
			page.Bar = round(100 * float64(p.Views) / float64(max(1, data.Top[0].Views)))
			pages.Rows = append(pages.Rows, []cell{p.cell(p.Views), p.cell(p.Visitors), page})
		}
		r.addSection(section{Title: "Top pages", About: "By views.", Wide: true, Table: pages})
	}
	return r
}

// cell shows one of v's numbers, as a lower bound if it is capped.
func (v Visits) cell(n int64) cell {
	c := number(n)
	if v.Capped {
		c.shown = "≥" + c.shown
	}
	return c
}

// records has the periods, and then the top pages, which have no period. The column "capped" is there only if some figure is.
func (data Traffic) records() [][]string {
	t := table{Head: []string{"period", "visitors", "views", "page"}}
	if data.Capped || data.TopCapped {
		t.Head = append(t.Head, "capped")
	}
	add := func(period string, v Visits, page string) {
		row := []cell{text(period), number(v.Visitors), number(v.Views), text(page), text(strconv.FormatBool(v.Capped))}
		t.Rows = append(t.Rows, row[:len(t.Head)])
	}
	for _, p := range data.Series {
		add(p.Period.String(), p.Visits, "")
	}
	for _, p := range data.Top {
		add("", p.Visits, p.Page)
	}
	return t.records()
}

package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin"
)

// Retention describes a report on how many of each period's new users were active in the periods after it.
type Retention struct {
	Timeline Timeline
	Periods  int
	// LastDay is the day of the data's last event.
	LastDay period.Day
	// Return names the event that counts as coming back, if it is another.
	Return string
}

// Cohort is one row of a report on retention.
type Cohort struct {
	Period period.Day `json:"period"`
	Size   int64      `json:"size"`
	// Retained has an entry for each of the periods, from one period later. It is nil past the data.
	Retained []*int64 `json:"retained"`
}

// known returns the cells of c that lie within the data.
func (c Cohort) known() []*int64 {
	if end := slices.Index(c.Retained, nil); end >= 0 {
		return c.Retained[:end]
	}
	return c.Retained
}

// group is the cohorts of all users, or of those who have one value of a column.
type group struct {
	Value   string   `json:"value"`
	Cohorts []Cohort `json:"cohorts"`
	users   int64
	average []float64 // in percent, over the cells whose period is over
}

// NewRetention returns the report of table.
func NewRetention(q Retention, table signin.RetentionTable) Report {
	g := q.group(table)
	cohorts := q.cohortSection(g, darkestOf(g.Cohorts))
	cohorts.printAbove = q.about()
	r := Report{data: g.Cohorts, records: q.records(g), note: cohorts.Note, sections: []section{cohorts}}
	if len(g.average) > 0 {
		r.addFigure(percent(g.average[0])+"%", fmt.Sprintf("back after one %v", q.Timeline.By))
		r.addSection(q.averageSection("Average retention", cohorts.Wide, series{Class: "blue", values: g.average}))
	}
	return r
}

func (q Retention) group(table signin.RetentionTable) group {
	g := group{Cohorts: []Cohort{}, average: mapped(table.Average, func(share float64) float64 { return 100 * share })}
	for _, c := range table.Cohorts {
		row := Cohort{Period: c.Period.First, Size: c.Size, Retained: make([]*int64, q.Periods)}
		for n := 0; n < len(c.Retained) && c.Retained[n].Period.First <= q.LastDay; n++ {
			row.Retained[n] = &c.Retained[n].Users
		}
		g.Cohorts, g.users = append(g.Cohorts, row), g.users+c.Size
	}
	return g
}

func (q Retention) records(g group) [][]string {
	records := [][]string{{"period", "size"}}
	for n := range q.Periods {
		records[0] = append(records[0], fmt.Sprintf("%v_%d", q.Timeline.By, n+1))
	}
	for _, c := range g.Cohorts {
		retained := make([]string, q.Periods)
		for n, users := range c.known() {
			retained[n] = strconv.FormatInt(*users, 10)
		}
		records = append(records, append([]string{c.Period.String(), strconv.FormatInt(c.Size, 10)}, retained...))
	}
	return records
}

// darkestOf returns the percentage that gets the last shade. It passes over the highest
// hundredth of the cells, or one tiny cohort at 100% would leave all the others pale.
func darkestOf(cohorts []Cohort) float64 {
	var all []float64
	for _, c := range cohorts {
		for _, retained := range c.known() {
			if *retained > 0 {
				all = append(all, 100*float64(*retained)/float64(c.Size))
			}
		}
	}
	if len(all) == 0 {
		return 100
	}
	slices.Sort(all)
	return all[len(all)*99/100]
}

// triangle is the cohorts in percent, shaded, with the average as the last row.
// Each shaded cell ends in a space or in the mark of a partial period, so that the digits align in text.
func (q Retention) triangle(g group, darkest float64) *table {
	t := &table{Head: []string{"cohort", "users"}, Triangle: true}
	depth := len(g.Cohorts[0].known())
	for n := range depth {
		t.Head = append(t.Head, fmt.Sprintf("%+4d ", n+1))
	}
	shaded := func(v float64, mark string) cell {
		return cell{shown: fmt.Sprintf("%4s%s", percent(v), mark), Number: true, Shade: min(shades, 1+int(v/darkest*shades))}
	}
	addRow := func(label cell, size int64) (shadedCells []cell) {
		row := append([]cell{label, number(size)}, slices.Repeat([]cell{{Number: true}}, depth)...)
		t.Rows = append(t.Rows, row)
		return row[firstShaded:]
	}
	for _, c := range g.Cohorts {
		row := addRow(q.Timeline.label(c.Period), c.Size)
		if c.Size == 0 {
			continue
		}
		for n, retained := range c.known() {
			mark := " "
			if q.Timeline.partial(q.Timeline.By.Add(c.Period, n+1).First) {
				mark = "*"
			}
			row[n] = shaded(100*float64(*retained)/float64(c.Size), mark)
			row[n].Title = commas(*retained)
		}
	}
	t.foldEmpty(3, "new users", q.Timeline.By)
	row := addRow(text("average"), g.users)
	for n, v := range g.average {
		row[n] = shaded(v, " ")
	}
	return t
}

func (q Retention) cohortSection(g group, darkest float64) section {
	s := section{Title: "Retention by cohort", About: q.about(), Wide: true, Table: &table{}}
	if len(g.Cohorts) == 0 {
		return s
	}
	last := g.Cohorts[len(g.Cohorts)-1]
	s.Note = q.Timeline.note(q.Timeline.By.Add(last.Period, len(last.known())).First)
	s.Table = q.triangle(g, darkest)
	depth, cohorts := len(s.Table.Head)-firstShaded, len(s.Table.Rows)-1
	s.Wide = depth > 5 || cohorts > 12 || len(g.average) == 0
	// Past this size a table no longer fits a screen, so the cohorts are drawn along the time axis.
	if depth > 0 && (cohorts > 40 || depth > 20) {
		s.Chart = heatMap(table{Rows: s.Table.Rows[:cohorts]}, depth, darkest)
		s.About += " Cohorts run from left to right, and n from top to bottom."
	}
	return s
}

func heatMap(cohorts table, depth int, darkest float64) *chart {
	grid := mapped(cohorts.Rows, func(row []cell) []int {
		return mapped(row[min(len(row), firstShaded):], func(c cell) int { return c.Shade })
	})
	c := heat(cohorts.labels(), grid, depth)
	for i, size := range cohorts.values(1) {
		c.Tips[i] += "\nusers: " + commas(int64(size))
	}
	for shade := 1; shade <= shades; shade++ {
		c.Legend = append(c.Legend, series{Name: "≥ " + percent(darkest*float64(shade-1)/shades) + "%", Class: "s" + strconv.Itoa(shade)})
	}
	return c
}

func (q Retention) averageSection(title string, wide bool, curves ...series) section {
	about := fmt.Sprintf("Percent who %s n %vs later, over all cohorts, weighted by size.", q.cameBack(), q.Timeline.By)
	return section{Title: title, About: about, Wide: wide, Chart: lines(curves...)}
}

func (q Retention) about() string {
	return fmt.Sprintf("Percent of each %v's new users who %s n %[1]vs later.", q.Timeline.By, q.cameBack())
}

func (q Retention) cameBack() string {
	if q.Return == "" {
		return "were active"
	}
	return fmt.Sprintf("did %q", Plain(q.Return))
}

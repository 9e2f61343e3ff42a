package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tallybit/tallybit/period"
)

// table is the common form of text, CSV and HTML tables.
type table struct {
	Head []string
	Rows [][]cell
	// Triangle is set for a table of cohorts.
	Triangle bool
	// barColumn, unless it is 0, is the column that a terminal also draws as bars.
	barColumn int
}

// firstShaded is the first column of a triangle after the cohort's name and size.
const firstShaded = 2

type cell struct {
	// shown is for people, raw for CSV, and value for charts.
	shown, raw string
	value      int64
	// Number cells stand to the right, and need no guard against formulas.
	Number bool
	// Shade is from 1 to shades in a heat map, and 0 elsewhere.
	Shade int
	// Bar is the length, in percent, of a bar behind the text.
	Bar   float64
	Title string
	// Span is set in the only cell of a folded row. It is how many columns the cell covers.
	Span int
}

// Text is the cell as people read it.
func (c cell) Text() string { return c.shown }

func text(s string) cell {
	s = Plain(s)
	return cell{shown: s, raw: s}
}

func number(n int64) cell {
	return cell{shown: commas(n), raw: strconv.FormatInt(n, 10), value: n, Number: true}
}

func commas(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// IsNumber reports whether a column holds numbers.
func (t table) IsNumber(column int) bool {
	i := slices.IndexFunc(t.Rows, func(row []cell) bool { return !isFolded(row) })
	return i >= 0 && t.Rows[i][column].Number
}

// gapBefore returns the spaces before a column in text. Shaded cells touch each other.
func (t table) gapBefore(column int) string {
	if column == 0 || t.Triangle && column > firstShaded {
		return ""
	}
	return "  "
}

// records returns the table as CSV has it.
func (t table) records() [][]string {
	records := [][]string{t.Head}
	for _, row := range t.Rows {
		records = append(records, mapped(row, func(c cell) string {
			if c.Number {
				return c.raw
			}
			return withoutFormula(c.raw)
		}))
	}
	return records
}

func (t table) labels() []cell { return mapped(t.Rows, func(row []cell) cell { return row[0] }) }

func (t table) values(column int) []float64 {
	return mapped(t.Rows, func(row []cell) float64 {
		if isFolded(row) {
			return 0
		}
		return float64(row[column].value)
	})
}

func (t table) series(column int, class string) series {
	return series{Name: t.Head[column], Class: class, values: t.values(column)}
}

func isFolded(row []cell) bool { return row[0].Span > 0 }

// shortestGap is the shortest run of periods without activity that becomes one row, as after
// a stray early date. A shorter run stays, since folding it would distort the charts' time axis.
const shortestGap = 30

// foldEmpty makes one row of each run of at least shortest periods whose numbers are all zero.
func (t *table) foldEmpty(shortest int, missing string, by period.Grain) {
	all := t.Rows
	t.Rows = nil
	for len(all) > 0 {
		n := 0
		for n < len(all) && !slices.ContainsFunc(all[n], func(c cell) bool { return c.value != 0 }) {
			n++
		}
		if n >= shortest {
			run := fmt.Sprintf("%s to %s: no %s in %d %vs", all[0][0].shown, all[n-1][0].shown, missing, n, by)
			t.Rows = append(t.Rows, []cell{{shown: run, Span: len(t.Head)}})
		} else {
			n = max(n, 1)
			t.Rows = append(t.Rows, all[:n]...)
		}
		all = all[n:]
	}
}

// Timeline is how a report is cut into periods.
type Timeline struct {
	By period.Grain
	// Through is the last day that the data covers in full.
	Through period.Day
}

// partial reports whether the data ends before the period that holds day does.
func (t Timeline) partial(day period.Day) bool { return t.By.Of(day).Last > t.Through }

// label is a period's cell.
func (t Timeline) label(day period.Day) cell {
	c := cell{shown: t.By.Label(day), raw: day.String()}
	if t.partial(day) {
		c.shown += "*"
	}
	return c
}

// note explains the mark, if the period that holds last has one.
func (t Timeline) note(last period.Day) string {
	if !t.partial(last) {
		return ""
	}
	return fmt.Sprintf("* partial: the data ends before %s is over", t.By.Label(t.Through+1))
}

// barSection draws series over the periods of a table. There is a note only if the last period is partial.
func barSection(title, about string, t *table, note string, stack ...series) section {
	return section{Title: title, About: about, Wide: len(t.Rows) >= many, Note: note, Chart: bars(t.labels(), note != "", stack...)}
}

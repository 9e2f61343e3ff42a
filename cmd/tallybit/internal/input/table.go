package input

import (
	"fmt"
	"slices"
	"strings"
)

// layout is how one file is read.
type layout struct {
	sep       string
	header    []string // nil if there is none
	start     int64    // the line of the header, or 0
	index     []int    // of each column of the schema; -1 is unknown
	rest      int      // of the column that continues the schema's last, or -1
	assumed   bool     // some column was found by its place or its values
	score     int      // how well the sample fits
	dataAbove int      // rows above the header that could be data
	first     []string // the first row that could be data or a header
}

// table passes the schema's cells of each row to use.
func (r *Reader) table(src Source, sc schema, use func(cells []string) error) error {
	return r.read(src, func(s *scanner) error {
		if isJSON(s) {
			return r.records(s, sc, use)
		}
		l, err := r.findLayout(s, sc)
		if err != nil || l == nil {
			return err
		}
		split, picked := splitter{sep: l.sep}, make([]string, len(l.index))
		for s.more() {
			r.at.Line = s.line
			cells, err := split.next(s)
			if r.at.Line <= l.start || err == nil && isEmpty(cells) {
				continue
			}
			if err == nil {
				if err = l.pick(picked, cells, sc); err == nil {
					err = use(picked)
				}
				if err == nil || slices.Equal(cells, l.header) { // Joined files repeat their header.
					continue
				}
			}
			if err := r.settle(err); err != nil {
				return err
			}
		}
		return nil
	})
}

func isEmpty(cells []string) bool {
	for _, cell := range cells {
		if cell != "" {
			return false
		}
	}
	return true
}

// pick copies the needed cells of a row.
func (l *layout) pick(picked, cells []string, sc schema) error {
	// A separator inside a cell shifts the cells after it, which is harmless only in free text at the end.
	if n := len(l.header); n > 0 && len(cells) > n && !isEmpty(cells[n:]) && (l.sep != spaces || slices.Max(l.index) >= len(l.index)) {
		return fmt.Errorf("%d cells where the header has %d; a cell that holds the separator %q needs quotes", len(cells), n, l.sep)
	}
	for i, at := range l.index {
		if at >= len(cells) {
			return fmt.Errorf("the row %s ends before the %s, which is column %d", quote(strings.Join(cells, l.sep)), sc.columns[i].what, at+1)
		}
		picked[i] = cells[at]
	}
	if l.rest >= 0 && l.rest < len(cells) && cells[l.rest] != "" {
		picked[len(picked)-1] += " " + cells[l.rest]
	}
	return nil
}

package input

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// row is one row of a table, or one JSON record.
type row struct {
	// picked has a cell for each column of the schema.
	picked []string
	// index says where in the file each of them is from, or is notFound.
	index []int
	// cells is all the cells of a table's row, and text what is left of the file. Both are nil for JSON.
	cells []string
	text  *text
}

// eachRow passes on the rows of a table or of JSON that Where picks.
func (r *Reader) eachRow(src Source, sc schema, use func(*row) error) error {
	firstCondition := len(sc.columns)
	for _, c := range r.Where {
		sc, _ = sc.with(column{what: "condition", flag: "--where", given: c.Column})
	}
	labels := make([]spellings, len(sc.columns))
	for i, c := range r.Where {
		labels[firstCondition+i].twin(c.Values[0])
	}
	filtered := func(row *row) error {
		for i := range sc.columns {
			if sc.columns[i].fits != nil {
				continue
			}
			if twin, found := labels[i].twin(row.picked[i]); found {
				r.notice("line %d: %s is spelled almost like %s, but %s takes them as different values", r.at.Line, quote(row.picked[i]), quote(twin), sc.columns[i].flag)
			}
		}
		for i, c := range r.Where {
			if !c.holds(row.picked[firstCondition+i]) {
				return errLeftOut
			}
		}
		return use(row)
	}
	return r.read(src, func(t *text) error {
		if title, ok := t.findJSON(); ok {
			return r.readRecords(t, t.records(title), sc, filtered)
		}
		return r.readTable(t, sc, filtered)
	})
}

func (r *Reader) readTable(t *text, sc schema, use func(*row) error) error {
	l, err := r.findLayout(t, sc)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	splitter := newSplitter(l.sep)
	splitter.looksLikeRows = r.strayQuoteTest(l, sc)
	current := &row{picked: make([]string, len(l.index)), index: l.index, text: t}
	return r.each(t, t.lines(untrimmed), func(line string) error {
		cells, err := splitter.split(line, t)
		switch {
		case r.at.Line <= l.headerLine || err == nil && isEmpty(cells):
			return errNotARow
		case err != nil:
			return err
		case slices.Equal(cells, l.header): // Joined files repeat their header.
			return errNotARow
		}
		if err := l.pick(current.picked, cells, sc); err != nil {
			return err
		}
		current.cells = cells
		return use(current)
	})
}

// strayQuoteTest returns a splitter's looksLikeRows. Two stray quotes on different
// lines look just like one quoted cell, except that each of the lines is a good row.
func (r *Reader) strayQuoteTest(l layout, sc schema) func(firstLine, lastLine string) bool {
	noticed := false
	return func(firstLine, lastLine string) bool {
		if !l.fits(strings.Split(firstLine, l.sep), sc) || !l.fits(strings.Split(lastLine, l.sep), sc) {
			return false
		}
		// Programs that write commas and semicolons quote their cells. Those that write tabs seldom do.
		asRows, reading := true, "the lines are read as rows"
		if l.sep == "," || l.sep == ";" {
			asRows, reading = false, "the lines are read as one row; if they are several, remove the quote"
		}
		if !noticed {
			r.notice("line %d opens a quote that a later line closes, yet both look like rows; here and below, %s", r.at.Line, reading)
		}
		noticed = true
		return asRows
	}
}

func isEmpty(cells []string) bool { return !slices.ContainsFunc(cells, isFilled) }

// pick copies the schema's cells of a row.
func (l *layout) pick(picked, cells []string, sc schema) error {
	// A separator inside a cell shifts the cells after it, which is harmless only in free text at the end.
	if n := len(l.header); n > 0 && len(cells) > n && !isEmpty(cells[n:]) && (l.sep != spaces || slices.Max(l.index) >= len(l.index)) {
		return fmt.Errorf("%d cells where the header has %d; a cell that holds the separator %q needs quotes", len(cells), n, l.sep)
	}
	for i, at := range l.index {
		switch {
		case at != notFound && at < len(cells):
			picked[i] = cells[at]
		case at == notFound || sc.columns[i].fits == nil:
			picked[i] = ""
		default:
			return fmt.Errorf("the row %s ends before the %s, which is column %d", quote(strings.Join(cells, l.sep)), sc.columns[i].what, at+1)
		}
	}
	if l.clock != notFound && l.clock < len(cells) && cells[l.clock] != "" {
		picked[timeColumn] += " " + cells[l.clock]
	}
	return nil
}

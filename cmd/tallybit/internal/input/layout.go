package input

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// sampleRows is how many rows decide a table's separator, header and columns.
const sampleRows = 500

// layout is how the rows of one file are read.
type layout struct {
	sep        string
	header     []string // nil if there is none
	headerLine int64    // 0 if there is none
	index      []int    // of each column of the schema
	clock      int      // the index of the column that continues the time, or notFound
}

// candidate is the layout that a file would have with one of the separators.
type candidate struct {
	layout
	score     int      // how well the sample fits
	assumed   bool     // some column was found by its place or its values
	dataAbove int      // rows above the header that could be data
	example   []string // the header, or else a row
}

// separatorHint is the first line with which Excel is told the separator.
var separatorHint = regexp.MustCompile(`^"?(?i:sep)=([^"\n])"?\n`)

// findLayout tries each separator on the first rows. It returns io.EOF for a file without rows.
func (r *Reader) findLayout(t *text, sc schema) (layout, error) {
	separators, firstLine := []string{",", "\t", ";", "|", spaces}, int64(1)
	if hint := separatorHint.FindStringSubmatch(t.peek(16)); hint != nil {
		separators, firstLine = hint[1:], 2
	}
	if r.Sep != "" {
		separators = []string{r.Sep}
	}
	var best candidate
	for i, sep := range separators {
		rows, lines := sample(t.preview(), sep, firstLine)
		if c := sc.try(sep, rows, lines); i == 0 || c.score > best.score {
			best = c
		}
	}
	switch {
	case best.example == nil && t.end != nil && trim(t.unread) == "":
		return layout{}, io.EOF
	case best.example == nil:
		return layout{}, errors.New("no row could be read: the file starts with rows that are empty or too long")
	case len(best.example) == 1 && slices.Contains(best.index[1:], notFound):
		return layout{}, fmt.Errorf("cannot find the columns of %s; --sep gives the separator", quote(best.example[0]))
	}
	if err := sc.checkFound(best.index, best.example); err != nil {
		return layout{}, err
	}
	r.noticeLayout(sc, best)
	best.headerLine = max(best.headerLine, firstLine-1)
	return best.layout, nil
}

func (r *Reader) noticeLayout(sc schema, best candidate) {
	if best.dataAbove > 0 {
		r.notice("the header is on line %d; rows above it that look like data, and are left out: %d", best.headerLine, best.dataAbove)
	}
	r.noticeID(sc, best.header, best.index)
	if !best.assumed {
		return
	}
	var parts, flags []string
	if best.header != nil {
		parts = append(parts, fmt.Sprintf("line %d as the header", best.headerLine))
	}
	for i, c := range sc.columns {
		if c.given == "" && best.index[i] != notFound {
			parts = append(parts, fmt.Sprintf("column %d as the %s", best.index[i]+1, c.what))
			flags = append(flags, c.flag)
		}
	}
	r.notice("reading %s; to choose, use %s", strings.Join(parts, ", "), strings.Join(flags, ", "))
}

// sample returns the first rows that are not empty, from firstLine on, and the line of each.
func sample(t *text, sep string, firstLine int64) (rows [][]string, lines []int64) {
	splitter := newSplitter(sep)
	for line, err := range t.lines(untrimmed) {
		if len(rows) == sampleRows || t.line > 20*sampleRows {
			break
		}
		if err != nil {
			continue // It is reported when the rows are read.
		}
		start := t.line
		if cells, err := splitter.split(line, t); err == nil && !isEmpty(cells) && start >= firstLine {
			rows, lines = append(rows, slices.Clone(cells)), append(lines, start)
		}
	}
	return rows, lines
}

// try finds the header and the columns of a sample, and scores the result.
func (sc schema) try(sep string, rows [][]string, lines []int64) candidate {
	c := candidate{layout: layout{sep: sep, clock: notFound}}
	if len(rows) == 0 {
		return c
	}
	var above [][]string
	c.example = rows[len(rows)/2]
	headerRow, named := sc.findHeader(rows)
	if headerRow != notFound {
		c.header, c.headerLine, c.example = rows[headerRow], lines[headerRow], rows[headerRow]
		above, rows = rows[:headerRow], rows[headerRow+1:]
	}
	c.index = sc.match(c.header, rows)
	byName := slices.Clone(c.index)
	sc.guess(rows, c.index, named > 0)
	// Among named columns, one that is merely first may as well be a price as a user.
	firstIsID := sc.idIsOptional || named == 0 && (c.header == nil || len(c.header) == 2)
	if c.index[idColumn] == notFound && firstIsID {
		c.index[idColumn] = firstSpare(c.index, len(c.example), rows)
	}
	for i, column := range sc.columns {
		if column.given != "" {
			c.index[i] = byName[i] // What the user named is never guessed.
		}
	}
	c.assumed = !slices.Equal(c.index, byName)
	if sc.findClock != nil && c.index[timeColumn] != notFound {
		c.clock = sc.findClock(c.header, rows, c.index)
	}
	c.score = min(len(c.example), 2) + 2*named + 10*c.countFitting(rows, sc)
	c.dataAbove = c.countFitting(above, sc)
	return c
}

// countFitting returns how many of rows could be read.
func (l layout) countFitting(rows [][]string, sc schema) (n int) {
	for _, row := range rows {
		if l.fits(row, sc) {
			n++
		}
	}
	return n
}

func (l layout) fits(row []string, sc schema) bool {
	picked := make([]string, len(l.index))
	if l.pick(picked, row, sc) != nil {
		return false
	}
	for i, c := range sc.columns {
		optional := c.fits == nil || i == idColumn && sc.idIsOptional
		if !optional && !c.fits(picked[i]) {
			return false
		}
	}
	return true
}

// findHeader returns the row that names most columns, and how many it names. Failing
// that, it is the first row of words above the data, or notFound.
func (sc schema) findHeader(rows [][]string) (header, named int) {
	header = notFound
	inData, usualWidth := false, len(rows[len(rows)/2])
	for i, row := range rows {
		names := sc.countNamed(row)
		isData := !inData && slices.ContainsFunc(row, sc.columns[1].fits)
		inData = inData || isData && len(row) >= usualWidth
		// A row that lacks a name may be a title, or a user who is called "user".
		isTitle := i+1 < len(rows) && len(row) < len(rows[i+1])
		plausible := !isData && !inData && (len(row) >= usualWidth || len(row) > 1 && names > 0 && !isTitle)
		namesMore := names > named && (names == len(sc.columns) || plausible)
		firstOfWords := header == notFound && plausible && i+1 < len(rows) && !slices.ContainsFunc(row, startsWithDigit)
		if namesMore || firstOfWords {
			header, named = i, names
		}
	}
	if named == 0 && !inData { // Nothing looks like data, so nothing can be told from it.
		header = min(header, 0)
	}
	return header, named
}

// countNamed returns how many of the schema's columns row names.
func (sc schema) countNamed(row []string) (n int) {
	for _, c := range sc.columns {
		_, notNumber := strconv.Atoi(c.given)
		byGivenName := c.given != "" && notNumber != nil
		if byGivenName && c.findGiven(row) != notFound || !byGivenName && len(c.candidates(row, nil)) > 0 {
			n++
		}
	}
	return n
}

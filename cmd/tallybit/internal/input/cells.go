package input

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// spaces is the separator that stands for any run of spaces and tabs.
const spaces = " "

// maxCells is the width of the widest row, and of a spreadsheet.
const maxCells = 16_384

var errTooWide = fmt.Errorf("more than %d cells", maxCells)

// splitter cuts rows into trimmed cells. It gives encoding/csv one row at a
// time, so that a stray quote cannot swallow the rows after it.
type splitter struct {
	sep string
	// looksLikeRows, if set, is asked about a quoted cell that spans lines: are those lines rows themselves?
	looksLikeRows func(firstLine, lastLine string) bool

	cells  []string
	row    strings.Reader
	buffer *bufio.Reader // on row
	csv    *csv.Reader   // on buffer; nil where sep is not one character
}

func newSplitter(sep string) *splitter {
	p := &splitter{sep: sep}
	if comma, size := utf8.DecodeRuneInString(sep); size == len(sep) && sep != spaces {
		p.buffer = bufio.NewReader(&p.row)
		p.csv = csv.NewReader(p.buffer) // It adds no buffer of its own to a bufio.Reader.
		p.csv.Comma, p.csv.FieldsPerRecord, p.csv.ReuseRecord = comma, -1, true
		p.csv.TrimLeadingSpace = sep != "\t"
	}
	return p
}

// split returns the cells of the row that starts with line, and consumes any
// further lines of it from t. The result is valid until the next call.
func (p *splitter) split(line string, t *text) ([]string, error) {
	if len(line) >= maxCells && p.sep != spaces && strings.Count(line, p.sep) >= maxCells {
		return nil, errTooWide
	}
	if !p.splitUnquoted(line) && !p.splitCSV(line) && !p.splitLines(line, t) {
		p.splitLoosely(line)
	}
	for i, cell := range p.cells {
		p.cells[i] = trim(cell)
	}
	if p.sep == spaces {
		p.cells = joinTimes(p.cells)
	}
	return p.cells, nil
}

// splitUnquoted reports whether line has no quote, and so needs no parser.
// It makes a load 1.7 times as fast as encoding/csv alone does.
func (p *splitter) splitUnquoted(line string) bool {
	if len(p.sep) != 1 || p.sep == spaces {
		return false
	}
	cells, sep, start := p.cells[:0], p.sep[0], 0
	for i := range len(line) {
		switch line[i] {
		case sep:
			cells, start = append(cells, line[start:i]), i+1
		case '"':
			return false
		}
	}
	cells = append(cells, line[start:])
	p.cells = cells
	return true
}

// splitCSV reports whether row is one row of well-formed CSV.
func (p *splitter) splitCSV(row string) bool {
	if p.csv == nil {
		return false
	}
	p.row.Reset(row)
	p.buffer.Reset(&p.row)
	start := p.csv.InputOffset()
	cells, err := p.csv.Read()
	p.cells = append(p.cells[:0], cells...)
	return err == nil && p.csv.InputOffset()-start == int64(len(row))
}

// splitLines reports whether a later line closes the quote that line leaves open, and the lines make one row.
func (p *splitter) splitLines(line string, t *text) bool {
	if strings.Count(line, `"`)%2 == 0 {
		return false
	}
	ahead := t.peek(MaxLine - len(line))
	size := 0
	for next := range strings.Lines(ahead) {
		size += len(next)
		if strings.Count(next, `"`)%2 == 0 {
			continue
		}
		rest := ahead[:size]
		if p.looksLikeRows != nil && p.looksLikeRows(line, strings.TrimSuffix(next, "\n")) {
			return false
		}
		row := line + "\n" + strings.TrimSuffix(rest, "\n")
		if !p.splitCSV(row) && !p.splitLoosely(row) {
			return false
		}
		t.skip(rest)
		return true
	}
	return false
}

// splitLoosely takes quotes as text unless they enclose a whole cell, as in
// `"Big" Shop` and `Pier 12"`. It also serves the separators that encoding/csv lacks.
// It reports false if a line ends outside quotes, so that row is more than one row.
func (p *splitter) splitLoosely(row string) bool {
	p.cells = p.cells[:0]
	if p.sep == spaces {
		row = strings.Trim(row, " \t")
	}
	for more := true; more; {
		cell, after, quoted := p.cutQuotedCell(row)
		if !quoted {
			cell, row, more = p.cutAtSeparator(row)
			if strings.Contains(cell, "\n") {
				return false
			}
		} else {
			_, row, more = p.cutAtSeparator(after)
		}
		p.cells = append(p.cells, cell)
	}
	return true
}

func (p *splitter) cutAtSeparator(row string) (before, after string, found bool) {
	if p.sep != spaces {
		return strings.Cut(row, p.sep)
	}
	i := strings.IndexAny(row, " \t")
	if i < 0 {
		return row, "", false
	}
	return row[:i], strings.TrimLeft(row[i:], " \t"), true
}

// cutQuotedCell reports whether row starts with a cell that is wholly in quotes.
func (p *splitter) cutQuotedCell(row string) (cell, after string, ok bool) {
	inside, ok := strings.CutPrefix(strings.TrimLeft(row, " "), `"`)
	after = inside
	for doubled := ok; doubled; {
		_, after, ok = strings.Cut(after, `"`)
		after, doubled = strings.CutPrefix(after, `"`)
	}
	if !ok {
		return "", "", false
	}
	if beforeSeparator, _, _ := p.cutAtSeparator(after); strings.Trim(beforeSeparator, " \t") != "" {
		return "", "", false
	}
	return strings.ReplaceAll(inside[:len(inside)-len(after)-1], `""`, `"`), after, true
}

// joinTimes makes one cell of the words of a time, in a table that spaces separate.
func joinTimes(words []string) []string {
	cells := words[:0]
	for _, word := range words {
		first := len(cells) - wordsOfSameTime(cells, word)
		if first < len(cells) {
			word = strings.Join(cells[first:], " ") + " " + word
		}
		cells = append(cells[:first], word)
	}
	return cells
}

// wordsOfSameTime returns how many of the last cells are one time with word:
// a clock after a date, a zone after a clock, or a year after a day and a month's name.
func wordsOfSameTime(cells []string, word string) int {
	n := len(cells)
	if n == 0 || word == "" {
		return 0
	}
	last := cells[n-1]
	switch {
	case clockStart(word) == 0, strings.Contains(last, ":") && detachedZone.MatchString(word):
		if isTime(last) {
			return 1
		}
	case n >= 2 && len(word) == 4 && isDigits(word):
		before := cells[n-2]
		if startsWithDigit(before) != startsWithDigit(last) && isTime(before+" "+last+" "+word) {
			return 2
		}
	}
	return 0
}

// detachedZone matches what nothing but a zone, AM or PM is likely to be after a clock. -12 may well be a number.
var detachedZone = regexp.MustCompile(`^(?:[+-][01]\d:?\d\d|[+-]0\d|\+1\d|(?i:Z|UTC|GMT|AM|PM)|[ECMP][SD]T|(?:AK|AE|NZ)[SD]T|[HBIJK]ST|[CE]ES?T|MSK|HKT|SGT)$`)

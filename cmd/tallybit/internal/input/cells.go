package input

import (
	"errors"
	"slices"
	"strings"
)

// spaces is the separator that stands for any run of spaces and tabs.
const spaces = " "

var errOpenQuote = errors.New("a quoted cell is never closed")

// splitter cuts rows into trimmed cells. encoding/csv would take several times
// as long, has no limit on a row, and lets one stray quote swallow the rows after it.
type splitter struct {
	sep   string
	cells []string
}

// next consumes one row. The result is valid until the next call.
func (p *splitter) next(s *scanner) ([]string, error) {
	window := s.text[:min(len(s.text), MaxLine+1)]
	line, err := s.nextLine()
	if err != nil {
		return nil, err
	}
	p.cells = p.cells[:0]
	if len(p.sep) == 1 && p.sep != spaces && p.splitPlain(line) {
		return p.cells, nil
	}
	p.cells = p.cells[:0]
	for at, end := 0, len(line); ; {
		for at < end && isBlank(window[at]) && (p.sep == spaces || window[at] != p.sep[0]) {
			at++
		}
		if p.sep == spaces && at == end {
			return p.cells, nil
		}
		cell, size, err := p.cell(window[at:], end-at)
		if err != nil {
			return nil, err
		}
		p.add(cell)
		if at += size; at > end { // The cell held line breaks.
			rest, _, _ := strings.Cut(window[at:], "\n")
			next := at + len(rest)
			s.skip(min(next-end, len(s.text)))
			if end = next; end > MaxLine {
				return nil, errTooLong
			}
		}
		if at == end {
			return p.cells, nil
		}
		at += len(p.sep)
	}
}

// splitPlain is the quick way for most rows. It gives up at a quote.
func (p *splitter) splitPlain(line string) bool {
	sep, start := p.sep[0], 0
	for i := range len(line) {
		switch line[i] {
		case sep:
			p.cells = append(p.cells, trim(line[start:i]))
			start = i + 1
		case '"':
			return false
		}
	}
	p.cells = append(p.cells, trim(line[start:]))
	return true
}

// cell reads the cell at the start of text, whose first line has lineLen bytes.
// size reaches to the separator after it, or to the end of a line.
func (p *splitter) cell(text string, lineLen int) (cell string, size int, err error) {
	if lineLen > 0 && text[0] == '"' {
		closing := closingQuote(text)
		for size = closing + 1; closing > 0; size++ {
			if size == len(text) || text[size] == '\n' || strings.HasPrefix(text[size:], p.sep) || p.sep == spaces && isBlank(text[size]) {
				return strings.ReplaceAll(text[1:closing], `""`, `"`), size, nil
			}
			if !isBlank(text[size]) {
				break
			}
		}
		if closing < 0 || closing > lineLen {
			return "", 0, errOpenQuote
		}
		// The quotes are part of the text, as in: "Big" Shop.
	}
	if p.sep == spaces {
		for size = 0; size < lineLen && !isBlank(text[size]); {
			size++
		}
	} else if size = strings.Index(text[:lineLen], p.sep); size < 0 {
		size = lineLen
	}
	return text[:size], size, nil
}

func closingQuote(text string) int {
	for at := 1; ; at += 2 {
		i := strings.IndexByte(text[at:], '"')
		if i < 0 {
			return -1
		}
		if at += i; at+1 == len(text) || text[at+1] != '"' {
			return at
		}
	}
}

// add appends a cell. Where spaces separate, the words of one time make one cell.
func (p *splitter) add(cell string) {
	cell = trim(cell)
	if n := len(p.cells); p.sep == spaces && n > 0 {
		if words := continuesTime(p.cells, cell); words > 0 {
			p.cells = append(p.cells[:n-words], strings.Join(p.cells[n-words:], " ")+" "+cell)
			return
		}
	}
	p.cells = append(p.cells, cell)
}

// continuesTime returns how many of the last cells are one time with word:
// a clock after a date, a zone after a clock, or a year after a day and a month's name.
func continuesTime(cells []string, word string) int {
	n := len(cells)
	last := cells[n-1]
	switch {
	case len(word) < 1 || len(last) < 2 && n < 2 || len(last) > 40:
		return 0
	case len(word) >= 4 && isDigit(word[0]) && (word[1] == ':' || word[2] == ':'), strings.Contains(last, ":") && isZone(word):
		if isTime(last) {
			return 1
		}
	case len(word) == 4 && n >= 2 && isDigits(word):
		if before := cells[n-2]; len(before) <= 9 && (monthOf(last) > 0 || monthOf(before) > 0) && isTime(before+" "+last+" "+word) {
			return 2
		}
	}
	return 0
}

// zoneNames are short names that nothing but a zone is likely to have after a clock.
var zoneNames = strings.Fields("EST EDT CST CDT MST MDT PST PDT AKST AKDT HST BST CET CEST EET EEST MSK IST JST KST HKT SGT AEST AEDT NZST NZDT")

func isZone(word string) bool {
	if word[0] == '+' || word[0] == '-' {
		if len(word) == 3 { // Hours alone, as PostgreSQL writes them. -12 may well be a number.
			return isDigits(word[1:]) && (word[1] == '0' || word[0] == '+' && word[1] == '1')
		}
		return len(word) >= 5 && (word[1] == '0' || word[1] == '1') && !strings.Contains(word, ".")
	}
	return isUTC(word) || slices.Contains(zoneNames, word) || strings.EqualFold(word, "am") || strings.EqualFold(word, "pm")
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func isDigit(c byte) bool { return c-'0' <= 9 }

func isDigits(s string) bool {
	for i := range len(s) {
		if !isDigit(s[i]) {
			return false
		}
	}
	return s != ""
}

func trim(s string) string {
	if s == "" || s[0]-'!' < 0x5e && s[len(s)-1]-'!' < 0x5e {
		return s
	}
	return strings.TrimSpace(strings.TrimRight(s, "\x00")) // Fixed-width exports pad with NUL.
}

package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// sampleRows is how many rows decide a table's separator, header and columns.
const sampleRows = 200

// findLayout tries each separator on the first rows. It returns nil for a file without rows.
func (r *Reader) findLayout(s *scanner, sc schema) (*layout, error) {
	seps := []string{",", "\t", ";", "|", spaces}
	if first, _, _ := strings.Cut(s.text, "\n"); len(first) == 5 && strings.EqualFold(first[:4], "sep=") { // Excel's hint.
		seps = []string{first[4:]}
		s.skip(len(first))
	}
	if r.Sep != "" {
		seps = []string{r.Sep}
	}
	var best *layout
	for _, sep := range seps {
		if l := sc.try(s.preview(), sep); best == nil || l.score > best.score {
			best = l
		}
	}
	switch {
	case best.first == nil && strings.TrimSpace(s.text) == "":
		return nil, nil
	case best.first == nil:
		return nil, errors.New("no row could be read: each is too long or has an open quote")
	case len(best.first) == 1:
		return nil, fmt.Errorf("cannot find the columns of %s; --sep gives the separator", quote(best.first[0]))
	}
	if err := sc.missing(best.index, best.first); err != nil {
		return nil, err
	}
	if best.dataAbove > 0 {
		r.Notice(fmt.Sprintf("%s: the header is on line %d; rows above it that look like data, and are left out: %d", r.at.File, best.start, best.dataAbove))
	}
	if best.assumed {
		var parts, flags []string
		if best.header != nil {
			parts = append(parts, fmt.Sprintf("line %d as the header", best.start))
		}
		for i, c := range sc.columns {
			if c.given == "" {
				parts, flags = append(parts, fmt.Sprintf("column %d as the %s", best.index[i]+1, c.what)), append(flags, c.flag)
			}
		}
		r.Notice(fmt.Sprintf("%s: reading %s; to choose, use %s", r.at.File, strings.Join(parts, ", "), strings.Join(flags, ", ")))
	}
	return best, nil
}

// missing describes the first column that was not found among cells.
func (sc schema) missing(index []int, cells []string) error {
	shown := make([]string, min(len(cells), 12))
	for i := range shown {
		shown[i] = quote(cells[i])
	}
	among := strings.Join(shown, ", ")
	for i, c := range sc.columns {
		if index[i] < 0 && c.given != "" {
			return fmt.Errorf("%s %s names no column among %s", c.flag, quote(c.given), among)
		}
	}
	for i, c := range slices.Backward(sc.columns) {
		if index[i] < 0 {
			return fmt.Errorf("cannot tell which column is the %s among %s; give its name or number with %s", c.what, among, c.flag)
		}
		if j := slices.Index(index, index[i]); j != i && i > 0 && (j > 0 || !sc.anyID) {
			return fmt.Errorf("%s and %s name the same column", sc.columns[j].flag, c.flag)
		}
	}
	return sc.checkBareID(cells, index[0])
}

// qualifiedID matches buyer_id, buyerId and buyer.id, but not paid.
var qualifiedID = regexp.MustCompile(`[_ .-](?i:id)$|[a-z]I[dD]$`)

// checkBareID refuses a plain "id" beside another kind of id. It probably numbers
// the rows, and would make a new user of each.
func (sc schema) checkBareID(header []string, id int) error {
	c, other := sc.columns[0], slices.IndexFunc(header, qualifiedID.MatchString)
	if sc.anyID || c.given != "" || other < 0 || other == id || !slices.Contains(bareIDs, fold(header[id])) {
		return nil
	}
	return fmt.Errorf("cannot tell whether %s or %s is the user; say which with %s", quote(header[id]), quote(header[other]), c.flag)
}

// try finds the layout that the sample has if sep is its separator.
func (sc schema) try(s *scanner, sep string) *layout {
	var (
		rows  [][]string
		lines []int64
		split = splitter{sep: sep}
		l     = &layout{sep: sep, rest: -1}
	)
	for tries := 0; s.more() && len(rows) < sampleRows && tries < 50*sampleRows; tries++ {
		line := s.line
		if cells, err := split.next(s); err == nil && !isEmpty(cells) {
			rows, lines = append(rows, slices.Clone(cells)), append(lines, line)
		}
	}
	if len(rows) == 0 {
		return l
	}
	var above [][]string
	header, named := sc.findHeader(rows)
	if header >= 0 {
		l.header, l.start, above, rows = rows[header], lines[header], rows[:header], rows[header+1:]
	}
	l.index = sc.match(l.header, rows)
	if l.first = l.header; header < 0 {
		l.first = rows[len(rows)/2]
	}
	l.assumed = slices.Contains(l.index, -1)
	if named == 0 {
		sc.guess(rows, l.index)
	}
	// Among named columns, one that is merely first may as well be a price as a user.
	if l.index[0] < 0 && (sc.anyID || named == 0 && (header < 0 || len(l.header) == len(l.index))) {
		l.index[0] = spare(l.index, len(l.first), rows)
	}
	for i, c := range sc.columns {
		if c.given != "" && c.find(l.header, nil, nil) < 0 {
			l.index[i] = -1
		}
	}
	l.score = min(len(l.first), 2) + 2*named
	if !slices.Contains(l.index, -1) {
		if sc.rest != nil {
			l.rest = sc.rest(l.header, rows, l.index)
		}
		l.score, l.dataAbove = l.score+10*l.fitting(rows, sc), l.fitting(above, sc)
	}
	return l
}

// fitting returns how many of rows could be read.
func (l *layout) fitting(rows [][]string, sc schema) (n int) {
	picked := make([]string, len(l.index))
	for _, row := range rows {
		if l.pick(picked, row, sc) == nil && sc.fits(picked) {
			n++
		}
	}
	return n
}

// findHeader returns the row that names most columns, and how many it names. Failing
// that, it is the first row of words above the data, or -1.
func (sc schema) findHeader(rows [][]string) (header, named int) {
	header = -1
	inData, widest := false, len(rows[len(rows)/2])
	for i, row := range rows {
		n := 0
		for _, c := range sc.columns {
			if _, err := strconv.Atoi(c.given); err == nil {
				c.given = ""
			}
			if c.find(row, nil, nil) >= 0 {
				n++
			}
		}
		isData := slices.ContainsFunc(row, sc.columns[1].fits)
		inData = inData || isData && len(row) >= widest
		// A row that lacks a name may be a title, or a user who is called "user".
		plausible := !isData && !inData && len(row) > 1 && (len(row) >= widest || n > 0 && !isTitle(row, rows[i+1:]))
		if n > named && (n == len(sc.columns) || plausible) || header < 0 && plausible && i+1 < len(rows) && !slices.ContainsFunc(row, startsWithDigit) {
			header, named = i, n
		}
	}
	if named == 0 && !inData { // Nothing looks like data, so nothing can be told from it.
		header = min(header, 0)
	}
	return header, named
}

func startsWithDigit(cell string) bool { return cell != "" && isDigit(cell[0]) }

// isTitle reports whether row is narrower than the row below it.
func isTitle(row []string, below [][]string) bool { return len(below) > 0 && len(row) < len(below[0]) }

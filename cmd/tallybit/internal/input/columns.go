package input

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// column is a column that a kind of table needs.
type column struct {
	what, flag string
	given      string // by the user
	names      []string
	fits       func(cell string) bool
}

// schema is what a kind of table needs. The id is its first column.
type schema struct {
	columns []column
	// guess fills the entries of index that are -1, but for the id's, from the rows of a table that has no header.
	guess func(rows [][]string, index []int)
	// rest, if set, finds in a table with a header the column that continues the last one, or returns -1.
	rest func(header []string, rows [][]string, index []int) int
	// anyID lets the first spare column be the id where no name says so.
	anyID bool
}

// match finds each column by what the user gave or by its usual names.
func (sc schema) match(header []string, rows [][]string) []int {
	index := slices.Repeat([]int{-1}, len(sc.columns))
	for _, given := range []bool{true, false} {
		for i, c := range sc.columns {
			if (c.given != "") == given {
				index[i] = c.find(header, rows, index)
			}
		}
	}
	return index
}

func (c column) find(header []string, rows [][]string, taken []int) int {
	if c.given != "" {
		if n, err := strconv.Atoi(c.given); err == nil {
			if n < 1 || header != nil && n > len(header) {
				return -1
			}
			return n - 1
		}
		if i := slices.Index(header, c.given); i >= 0 {
			return i
		}
		return slices.IndexFunc(header, func(cell string) bool { return cell != "" && fold(cell) == fold(c.given) })
	}
	found, best := -1, 0
	for i, cell := range header {
		rank := slices.Index(c.names, fold(cell))
		if rank < 0 || slices.Contains(taken, i) {
			continue
		}
		if count(rows, i, c.fits) == 0 { // As "time" beside "date", holding only the clock.
			rank += len(c.names)
		}
		if found < 0 || rank < best {
			found, best = i, rank
		}
	}
	return found
}

// fold reduces a name to its letters and digits, without a unit in brackets: "User ID (hashed)" is "userid".
func fold(name string) string {
	if i := strings.IndexAny(name, "(["); i > 0 {
		name = name[:i]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (sc schema) fits(picked []string) bool {
	for i, c := range sc.columns {
		if !c.fits(picked[i]) {
			return false
		}
	}
	return true
}

// count returns in how many rows the cell of a column fits.
func count(rows [][]string, column int, fits func(string) bool) (n int) {
	for _, row := range rows {
		if column < len(row) && fits(row[column]) {
			n++
		}
	}
	return n
}

// mostly returns the columns, not among taken, whose cells fit in at least half of the rows.
func mostly(rows [][]string, taken []int, fits func(string) bool) (columns []int) {
	if len(rows) == 0 {
		return nil
	}
	for i := range rows[len(rows)/2] {
		if !slices.Contains(taken, i) && 2*count(rows, i, fits) >= len(rows) {
			columns = append(columns, i)
		}
	}
	return columns
}

// spare returns the first column that is not taken and has values, or -1.
func spare(taken []int, width int, rows [][]string) int {
	for i := range width {
		if !slices.Contains(taken, i) && (len(rows) == 0 || count(rows, i, isFilled) > 0) {
			return i
		}
	}
	return -1
}

func isFilled(cell string) bool { return cell != "" }

package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// notFound is the index of a column that has not been found.
const notFound = -1

// column is a column that a kind of table needs.
type column struct {
	what, flag string
	given      string   // by the user: a name, or a number from 1
	names      []string // the usual ones, folded, the likeliest first
	// fits says whether a cell could belong to the column. It is nil where any cell does, even a missing one.
	fits func(cell string) bool
}

// schema is what a kind of table needs. A row with a time or a latitude, which is the second column, is data and not a header.
type schema struct {
	columns []column
	// guess finds columns by their values, and fills in their entries of index. named says that a header names some.
	guess func(rows [][]string, index []int, named bool)
	// findClock, if set, returns the column of clock times that belong to the dates, or notFound.
	findClock func(header []string, rows [][]string, index []int) int
	// idIsOptional is set for places: any spare column can name them, or else their rows' numbers.
	idIsOptional bool
}

// Activity has an id and a time, and places have an id, a latitude and a longitude.
const (
	idColumn   = 0
	timeColumn = 1
	latColumn  = 1
	lonColumn  = 2
)

// with returns the schema with one more column, and that column's index.
func (sc schema) with(c column) (schema, int) {
	sc.columns = append(slices.Clip(sc.columns), c)
	return sc, len(sc.columns) - 1
}

// match finds each column by what the user gave or by its usual names.
func (sc schema) match(header []string, rows [][]string) []int {
	index := slices.Repeat([]int{notFound}, len(sc.columns))
	var taken []int
	for i, c := range sc.columns {
		if c.given != "" {
			index[i] = c.findGiven(header)
		}
		if c.given != "" && c.fits != nil {
			taken = append(taken, index[i])
		}
	}
	for i, c := range sc.columns {
		if c.given != "" {
			continue
		}
		if named := c.candidates(header, taken); len(named) > 0 {
			index[i] = sc.choose(i, named, rows)
			taken = append(taken, index[i])
		}
	}
	return index
}

func (c column) findGiven(header []string) int {
	if n, err := strconv.Atoi(c.given); err == nil {
		if n < 1 || header != nil && n > len(header) {
			return notFound
		}
		return n - 1
	}
	if i := slices.Index(header, c.given); i >= 0 {
		return i
	}
	// JSON's members of "properties" go by their own names.
	wanted := []string{fold(c.given), fold(strings.TrimPrefix(c.given, "properties."))}
	return slices.IndexFunc(header, func(cell string) bool { return cell != "" && slices.Contains(wanted, fold(cell)) })
}

// candidates returns the columns that have one of the usual names, the likeliest first.
func (c column) candidates(header []string, taken []int) (named []int) {
	rank := func(i int) int { return slices.Index(c.names, fold(header[i])) }
	for i := range header {
		if header[i] != "" && rank(i) >= 0 && !slices.Contains(taken, i) {
			named = append(named, i)
		}
	}
	slices.SortStableFunc(named, func(a, b int) int { return rank(a) - rank(b) })
	return named
}

// choose returns the first of the candidates that fits in most rows. It passes
// over a "time" that holds only the clock, and a "user_id" that most rows lack.
func (sc schema) choose(which int, candidates []int, rows [][]string) int {
	fits := sc.columns[which].fits
	if fits == nil {
		return candidates[0]
	}
	for n, i := range candidates {
		// Places that share an id replace each other, so they are better off with none.
		mergesPlaces := which == idColumn && sc.idIsOptional && n > 0 && hasRepeats(rows, i)
		if 2*count(rows, i, fits) > len(rows) && !mergesPlaces {
			return i
		}
	}
	if i := slices.IndexFunc(candidates, func(i int) bool { return count(rows, i, fits) > 0 }); i >= 0 {
		return candidates[i]
	}
	return candidates[0]
}

// checkFound describes the first column that was not found, or that is ambiguous. cells is the header, or else a row.
func (sc schema) checkFound(index []int, cells []string) error {
	shown := make([]string, min(len(cells), 12))
	for i := range shown {
		shown[i] = quote(cells[i])
	}
	among := strings.Join(shown, ", ")
	for i, c := range sc.columns {
		if index[i] == notFound && c.given != "" {
			return fmt.Errorf("%s %s names no column among %s", c.flag, quote(c.given), among)
		}
	}
	for i, c := range slices.Backward(sc.columns) {
		if index[i] == notFound && (i != idColumn || !sc.idIsOptional) {
			return fmt.Errorf("cannot tell which column is the %s among %s; give its name or number with %s", c.what, among, c.flag)
		}
	}
	if sc.idIsOptional {
		return nil
	}
	if index[idColumn] == index[timeColumn] {
		return fmt.Errorf("%s and %s name the same column", sc.columns[idColumn].flag, sc.columns[timeColumn].flag)
	}
	return sc.checkBareID(cells, index[idColumn])
}

// qualifiedID matches buyer_id, buyerId and buyer.id, but not paid.
var qualifiedID = regexp.MustCompile(`[_ .-](?i:id)$|[a-z]I[dD]$`)

// checkBareID refuses a plain "id" beside another kind of id. It probably numbers
// the rows, and would make a new user of each.
func (sc schema) checkBareID(header []string, id int) error {
	c := sc.columns[idColumn]
	isBare := func(name string) bool { return slices.Contains(bareIDs, fold(name)) }
	if c.given != "" || id >= len(header) || !isBare(header[id]) {
		return nil
	}
	for _, name := range header {
		if !isBare(name) && (qualifiedID.MatchString(name) || slices.Contains(c.names, fold(name))) {
			return fmt.Errorf("cannot tell whether %s or %s is the user; say which with %s", quote(header[id]), quote(name), c.flag)
		}
	}
	return nil
}

// noticeID tells the user where the ids come from, if that is not the column with the likeliest name.
func (r *Reader) noticeID(sc schema, header []string, index []int) {
	c, chosen := sc.columns[idColumn], index[idColumn]
	named := c.candidates(header, index[1:])
	switch {
	case chosen == notFound:
		r.notice("the rows have no id or name, so each is called by its number; to choose, use %s", c.flag)
	case c.given == "" && len(named) > 0 && named[0] != chosen:
		r.notice("reading %s as the id, since most rows have no %s; to choose, use %s", quote(header[chosen]), quote(header[named[0]]), c.flag)
	}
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

// count returns in how many rows the cell of a column fits.
func count(rows [][]string, column int, fits func(string) bool) (n int) {
	for _, row := range rows {
		if column < len(row) && fits(row[column]) {
			n++
		}
	}
	return n
}

func hasRepeats(rows [][]string, column int) bool {
	seen := map[string]bool{}
	filled := count(rows, column, func(cell string) bool {
		if cell != "" {
			seen[cell] = true
		}
		return cell != ""
	})
	return len(seen) < filled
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

// firstSpare returns the first column that is not taken and has values.
func firstSpare(taken []int, width int, rows [][]string) int {
	for i := range width {
		if !slices.Contains(taken, i) && (len(rows) == 0 || count(rows, i, isFilled) > 0) {
			return i
		}
	}
	return notFound
}

func isFilled(cell string) bool { return cell != "" }

// roundedID is a number of 12 digits or more, as a spreadsheet saves it.
var roundedID = regexp.MustCompile(`^\d(?:[.,]\d+)?[eE]\+(?:1[1-9]|[2-9]\d)$`)

// checkID refuses what exports write in place of an id, which would make one user of many.
func checkID(id string) error {
	switch id {
	case "":
		return errors.New("the id is empty")
	case "NULL", "null", `\N`, "None", "undefined", "<NA>", "NaN", "N/A", "n/a", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!":
		return fmt.Errorf("the id is %s, which stands for a missing value", id)
	}
	switch n := len(id); {
	case n >= 5 && id[n-3] == '+' && roundedID.MatchString(id):
		return fmt.Errorf("the id %s was rounded, as spreadsheets do to long numbers; export the column as text", id)
	case id[0] == '"' && strings.Count(id, `"`) == 1:
		return fmt.Errorf("the id %s starts with a quote that is never closed", quote(id))
	}
	return nil
}

func isID(cell string) bool { return checkID(cell) == nil }

// checkID is the function of that name, but also refuses an id in which the decoder has replaced bytes, since different ids could have become the same.
func (r *Reader) checkID(id string) error {
	if r.Encoding != nil && strings.Contains(id, "\uFFFD") {
		return fmt.Errorf("the id %s has bytes that are not text in this --encoding", quote(id))
	}
	return checkID(id)
}

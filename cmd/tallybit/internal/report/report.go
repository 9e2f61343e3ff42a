// Package report writes the command's results: as text for a terminal or a
// pipe, as JSON, as CSV, and as one HTML file that needs nothing else.
//
// Pages and ids come from outside, so each form keeps them inert.
package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Report is the result of one command, in all its forms.
type Report struct {
	// data is the JSON form, which is a contract, and records is the CSV form.
	data    any
	records [][]string

	// Text shows the summary and the sections' tables. A page shows the figures and the whole sections.
	summary  []cell
	figures  []figure
	sections []section

	// note says which figures are partial, and warning which may be short.
	note, warning string
}

// figure is a headline number.
type figure struct{ Value, Label string }

// section is a card of a page. A table beside a chart is folded away there.
type section struct {
	Title, About string
	Wide         bool
	Chart        *chart
	Table        *table
	Months       []month
	Funnel       []funnelBar
	Note         string
	// Text leaves out About, and Title unless printTitle is set. It puts printAbove above the table.
	printTitle bool
	printAbove string
}

func (r *Report) addFigure(value, label string) {
	r.figures = append(r.figures, figure{Value: value, Label: label})
}

func (r *Report) addSection(s section) { r.sections = append(r.sections, s) }

// Remark returns the words on figures that are partial or capped, which JSON and CSV have no place for.
func (r Report) Remark() string {
	return strings.Trim(strings.TrimPrefix(r.note, "* ")+"; "+r.warning, "; ")
}

// Plain spells out what would steer a terminal or reorder a line: ESC becomes \x1b.
func Plain(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// steering is what encoding/json lets through and a terminal may obey.
var steering = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

func marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	return steering.ReplaceAllFunc(data, func(char []byte) []byte {
		r, _ := utf8.DecodeRune(char)
		return fmt.Appendf(nil, `\u%04x`, r)
	}), err
}

// JSON writes r on one line.
func JSON(w io.Writer, r Report) error {
	data, err := marshal(r.data)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s\n", data)
	return err
}

// formula matches where a spreadsheet would start one, also if it takes the semicolon as the separator.
var formula = regexp.MustCompile(`(^|;)([\s"]*[=+\-@])`)

func withoutFormula(text string) string { return formula.ReplaceAllString(text, "$1'$2") }

// CSV writes r as one table with a header.
func CSV(w io.Writer, r Report) error { return csv.NewWriter(w).WriteAll(r.records) }

// mapped returns the value of each item. The result is never nil, so JSON prints an empty one as [].
func mapped[T, V any](items []T, value func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}

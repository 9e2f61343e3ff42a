package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Style is what the place that text goes to can show. The zero value suits a pipe.
type Style struct {
	Color bool
	// Width is the terminal's, in columns, or 0 for a pipe.
	Width int
}

// Text writes r for people to read.
func Text(w io.Writer, r Report, style Style) error {
	t := terminal{Style: style}
	if r.summary != nil {
		t.line(strings.Join(mapped(r.summary, t.show), ""))
	}
	for _, s := range r.sections {
		t.section(s)
	}
	t.note(r.warning)
	_, err := io.WriteString(w, t.String())
	return err
}

type terminal struct {
	Style
	strings.Builder
}

// Select Graphic Rendition parameters.
const (
	bold = "1"
	dim  = "2"
)

// shades is the number of steps in a heat map.
const shades = 8

// shadeCodes set both colours, so that they read on a light and on a dark terminal.
var shadeCodes = [shades + 1]string{
	"", "38;5;16;48;5;195", "38;5;16;48;5;153", "38;5;16;48;5;117", "38;5;16;48;5;75",
	"38;5;16;48;5;33", "38;5;231;48;5;26", "38;5;231;48;5;20", "38;5;231;48;5;18",
}

func (s Style) paint(code, text string) string {
	if !s.Color || code == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Bold returns text as a heading.
func (s Style) Bold(text string) string { return s.paint(bold, text) }

func (t *terminal) line(text string) { t.WriteString(strings.TrimRight(text, " ") + "\n") }

// show leaves out the thousands' commas in a pipe, where they would only hinder.
func (t *terminal) show(c cell) string {
	if c.Number && t.Width == 0 {
		return strings.ReplaceAll(c.shown, ",", "")
	}
	return c.shown
}

func (t *terminal) note(note string) {
	if note != "" {
		t.line(t.paint(dim, note))
	}
}

func (t *terminal) section(s section) {
	if s.Months != nil {
		t.calendar(s.Months)
	}
	if s.Table == nil {
		return
	}
	if t.Len() > 0 {
		t.line("")
	}
	if len(s.Table.Rows) == 0 {
		t.line("Nothing to show.")
		return
	}
	if s.printTitle {
		t.line(t.Bold(s.Title))
	}
	t.note(s.printAbove)
	widths := t.columnWidths(s.Table)
	t.table(s.Table, widths)
	t.note(s.Note)
	if hidden := len(s.Table.Head) - len(widths); hidden > 0 {
		t.note(fmt.Sprintf("%d more columns do not fit; --html and --csv have them all", hidden))
	}
}

// columnWidths returns the width of each column. It leaves out the last columns of a triangle that is too wide.
func (t *terminal) columnWidths(tb *table) (widths []int) {
	const widest = 60 // One long page must not push the whole column out.
	total := 0
	for i, name := range tb.Head {
		size := len(name)
		for _, row := range tb.Rows {
			if !isFolded(row) {
				size = max(size, min(widest, columns(t.show(row[i]))))
			}
		}
		total += len(tb.gapBefore(i)) + size
		if tb.Triangle && i > firstShaded && t.Width > 0 && total > t.Width {
			break
		}
		widths = append(widths, size)
	}
	return widths
}

// table aligns the columns. Where there is room and colour, each row ends in a bar.
func (t *terminal) table(tb *table, widths []int) {
	align := func(row []cell) (line string) {
		for i, size := range widths {
			line += tb.gapBefore(i) + t.paint(shadeCodes[row[i].Shade], pad(t.show(row[i]), size, tb.IsNumber(i)))
		}
		return line
	}
	head := align(mapped(tb.Head, text))
	t.line(t.Bold(strings.TrimRight(head, " ")))
	bars, room := tb.values(tb.barColumn), float64(min(30, t.Width-len(head)-3))
	highest := max(1, slices.Max(bars))
	for i, row := range tb.Rows {
		switch {
		case isFolded(row):
			t.note(row[0].shown)
		case t.Color && tb.barColumn > 0 && room >= 8:
			t.line(align(row) + "  " + t.paint("38;5;33", strings.Repeat("■", int(math.Ceil(bars[i]*room/highest)))))
		default:
			t.line(align(row))
		}
	}
}

func pad(s string, size int, right bool) string {
	gap := strings.Repeat(" ", max(0, size-columns(s)))
	if right {
		return gap + s
	}
	return s + gap
}

// columns returns how wide a terminal shows s.
func columns(s string) (n int) {
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

package report

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
)

// Lookups is the result of checking items against a Bloom filter.
type Lookups struct {
	Checked int64 `json:"checked"`
	Maybe   int64 `json:"maybe"`
}

func (l Lookups) String() string {
	return fmt.Sprintf("Items checked: %d, maybe present: %d, certainly absent: %d", l.Checked, l.Maybe, l.Checked-l.Maybe)
}

// NewLookups returns the report of l.
func NewLookups(l Lookups) Report {
	t := table{Head: []string{"checked", "maybe"}, Rows: [][]cell{{number(l.Checked), number(l.Maybe)}}}
	r := Report{data: l, records: t.records(), summary: []cell{text(l.String())}}
	r.addFigure(commas(l.Checked), "items checked")
	r.addFigure(commas(l.Maybe), "maybe present")
	r.addFigure(commas(l.Checked-l.Maybe), "certainly absent")
	return r
}

// Form is one of the ways to print a report.
type Form int

// The forms.
const (
	AsText Form = iota
	AsJSON
	AsCSV
)

// ItemList writes items as they come, since there may be more than memory holds.
type ItemList struct {
	form  Form
	out   *bufio.Writer // It keeps its first error for Close.
	csv   *csv.Writer
	empty bool
}

// NewItemList starts a list on w.
func NewItemList(w io.Writer, form Form) *ItemList {
	l := &ItemList{form: form, out: bufio.NewWriterSize(w, 64<<10), empty: true}
	switch form {
	case AsJSON:
		_, _ = l.out.WriteString(`{"items":[`)
	case AsCSV:
		l.csv = csv.NewWriter(l.out) // It adds no buffer of its own to a bufio.Writer.
		_ = l.csv.Write([]string{"item"})
	}
	return l
}

// Add writes an item.
func (l *ItemList) Add(item string) (err error) {
	switch l.form {
	case AsJSON:
		if !l.empty {
			_ = l.out.WriteByte(',')
		}
		data, _ := marshal(item) // Any string can be marshalled.
		_, err = l.out.Write(data)
	case AsCSV:
		err = l.csv.Write([]string{withoutFormula(Plain(item))})
	default:
		_, err = l.out.WriteString(Plain(item) + "\n")
	}
	l.empty = false
	return err
}

// Close ends the list. Only JSON has a place for the totals.
func (l *ItemList) Close(totals Lookups) error {
	if l.form == AsJSON {
		_, _ = fmt.Fprintf(l.out, `],"checked":%d,"maybe":%d}`+"\n", totals.Checked, totals.Maybe)
	}
	return l.out.Flush()
}

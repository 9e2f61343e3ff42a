package input

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

const (
	// chunkRecords is how many JSON records are decoded together. The first chunk also shows which
	// members there are, so a member that only one record in a thousand has can be named by a flag.
	chunkRecords = 5000
	// chunksAhead is how many chunks are decoded on other goroutines while one is used. On two cores a load is then
	// about 1.5 times as fast.
	chunksAhead = 4
	// maxPaths is how many spellings of one member's name are told apart.
	maxPaths = 8
)

// geometryColumns are picked from each record of a file of places, after the other columns.
var geometryColumns = [][]memberPath{{{"type"}}, {{"geometry", "type"}}, {{"geometry", "coordinates", "1"}}}

// record is a JSON record, with the cause of its rejection if it has one.
type record struct {
	line int64
	text string
	err  error
}

// chunk is some records that one goroutine decodes.
type chunk struct {
	records []record
	size    int      // of their text
	cells   []string // of one record after another
	decoded sync.WaitGroup
}

// recordReader is the reading of one file of JSON Lines, of a JSON array of objects or of GeoJSON.
type recordReader struct {
	reader *Reader
	schema schema
	use    func(*row) error

	// columns has the paths of the schema's columns, then of the clock, and for places the geometryColumns.
	columns  [][]memberPath
	row      row
	decoding []*chunk
}

// readRecords is readTable for JSON.
func (r *Reader) readRecords(t *text, records rawRows, sc schema, use func(*row) error) error {
	rr, next := recordReader{reader: r, schema: sc, use: use}, new(chunk)
	for text, err := range records {
		if err != nil && !errors.Is(err, errTooLong) {
			return cmp.Or(rr.advance(next, 0), err)
		}
		next.records, next.size = append(next.records, record{line: t.line, text: text, err: err}), next.size+len(text)
		if len(next.records) == chunkRecords || next.size >= blockSize {
			if err := rr.advance(next, chunksAhead); err != nil {
				return err
			}
			next = &chunk{records: make([]record, 0, len(next.records))}
		}
	}
	return rr.advance(next, 0)
}

// advance starts to decode a chunk, and uses the oldest chunks until only ahead of them are left.
func (rr *recordReader) advance(next *chunk, ahead int) error {
	if rr.columns == nil {
		if err := rr.findColumns(next.records); err != nil {
			return err
		}
	}
	columns := rr.columns
	next.decoded.Go(func() { next.decode(columns) })
	rr.decoding = append(rr.decoding, next)
	for len(rr.decoding) > ahead {
		oldest := rr.decoding[0]
		rr.decoding = rr.decoding[1:]
		oldest.decoded.Wait()
		for i, record := range oldest.records {
			rr.reader.at.Line = record.line
			if record.err == nil {
				record.err = rr.useCells(oldest.cells[i*len(columns):][:len(columns)])
			}
			if err := rr.reader.finishRow(record.err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *chunk) decode(columns [][]memberPath) {
	p := newPicker(columns)
	c.cells = make([]string, len(c.records)*len(columns))
	for i, r := range c.records {
		if r.err == nil {
			c.records[i].err = p.pick(c.cells[i*len(columns):], r.text)
		}
	}
}

// useCells passes on the row of a record. It refuses a GeoJSON feature that is not a point.
func (rr *recordReader) useCells(cells []string) error {
	n := len(rr.schema.columns)
	picked, clock, geometry := cells[:n], cells[n], cells[n+1:]
	if picked[timeColumn] != "" && clock != "" {
		picked[timeColumn] += " " + clock
	}
	if len(geometry) > 0 {
		recordType, geometryType, lat := geometry[0], geometry[1], geometry[2]
		isFeature := recordType == "Feature" || lat != ""
		if isFeature && (!strings.EqualFold(geometryType, "Point") || lat == "") {
			rr.reader.places++
			return fmt.Errorf("the feature's geometry is %s, not a Point with a longitude and a latitude", quote(geometryType))
		}
	}
	rr.row.picked = picked
	return rr.use(&rr.row)
}

// findColumns finds the schema's columns among the members of some records, unless all of those are rejected.
func (rr *recordReader) findColumns(records []record) error {
	header, paths, rows := tableOf(records)
	if len(rows) == 0 {
		return nil
	}
	sc := rr.schema
	index, clock := sc.match(header, rows), notFound
	if sc.idIsOptional && sc.columns[latColumn].given+sc.columns[lonColumn].given == "" {
		sc.guess(rows, index, true)
	}
	if sc.idIsOptional && index[idColumn] == notFound && sc.columns[idColumn].given == "" {
		index[idColumn] = column{given: "name"}.findGiven(header)
	}
	if err := sc.checkFound(index, header); err != nil {
		return err
	}
	if sc.findClock != nil {
		clock = sc.findClock(header, rows, index)
	}
	rr.reader.noticeID(sc, header, index)
	rr.row.index = index
	for _, at := range append(slices.Clip(index), clock) {
		rr.columns = append(rr.columns, paths[at])
	}
	if sc.idIsOptional {
		rr.columns = append(rr.columns, geometryColumns...)
	}
	return nil
}

// tableOf returns records as a table, with a column for each name of a member, in whichever
// letter case, and the paths that lead to each column. It gives the broken records their errors.
func tableOf(records []record) (header []string, paths map[int][]memberPath, rows [][]string) {
	columns, paths := map[string]int{}, map[int][]memberPath{}
	addPath := func(at int, path memberPath) {
		if len(paths[at]) < maxPaths && !slices.ContainsFunc(paths[at], func(known memberPath) bool { return slices.Equal(known, path) }) {
			paths[at] = append(paths[at], path)
		}
	}
	for i, record := range records {
		members, err := allMembers(record.text)
		if len(members) == 0 {
			records[i].err = cmp.Or(record.err, err, errors.New("the record is empty"))
			continue
		}
		row := make([]string, len(header))
		for _, m := range members {
			at, known := columns[strings.ToLower(m.name)]
			if !known && len(header) == maxMembers {
				continue
			}
			if !known {
				at = len(header)
				columns[strings.ToLower(m.name)] = at
				header, row = append(header, m.name), slices.Concat(row, []string{""})
			}
			row[at] = cmp.Or(row[at], m.value)
			addPath(at, m.path)
			// Some records may keep the member among their properties, and others not.
			if len(m.path) > 1 && m.path[0] == "properties" {
				addPath(at, m.path[1:])
			} else {
				addPath(at, slices.Concat(memberPath{"properties"}, m.path))
			}
		}
		rows = append(rows, row)
	}
	return header, paths, rows
}

// Package input reads activity tables, access logs, places and lists of items
// as people save them. All are streamed, in memory that does not grow with the file.
//
// A bad row goes to Reader.Reject and the rest are read. An error is returned
// only where going on could give a wrong result, or no result at all.
package input

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding"

	"github.com/tallybit/tallybit/period"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

const (
	// maxLeadingRejections ends a file that is plainly not what the command was told.
	maxLeadingRejections = 1000
	// spareRejections is by how many a file's rejected rows may outnumber its bytes.
	// Only a packed file can get there, and its rejections would fill a disk.
	spareRejections = 100_000
)

// Source is a file to read.
type Source struct {
	// Name is what messages call it.
	Name string
	Open func() (io.ReadCloser, error)
	// IsStream is set for a pipe or a terminal, which can be read only once. Size is in bytes, and 0 for a stream.
	IsStream bool
	Size     int64
}

// File returns the source at path, which is stdin for Stdin.
func File(path string, stdin io.Reader) Source {
	if path == Stdin {
		return Source{Name: "stdin", IsStream: true, Open: func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil }}
	}
	src := Source{Name: path, IsStream: true, Open: func() (io.ReadCloser, error) { return os.Open(path) }}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		src.IsStream, src.Size = false, info.Size()
	}
	return src
}

// Position is where a row starts.
type Position struct {
	File string
	Line int64
}

func (p Position) String() string { return fmt.Sprintf("%s: line %d", p.File, p.Line) }

// Options is what a user may say about a file. The zero value finds everything out.
type Options struct {
	// Encoding is that of files without a byte-order mark. Nil is UTF-8.
	Encoding encoding.Encoding
	// ID, Time, Lat, Lon, Event and Split are each a column's name or its number from 1.
	ID, Time, Lat, Lon, Event, Split string
	// NeedsEvent looks for the column of events under its usual names, if Event is empty.
	NeedsEvent bool
	// Where picks the rows of a table or of JSON.
	Where []Condition
	// Sep separates cells. A space stands for any run of spaces and tabs.
	Sep string
	// Order settles dates like 03/04/2025.
	Order DateOrder
	// Zone is where days begin, and the zone of times that name none. Nil is UTC.
	Zone *time.Location
	// LastDay, if set, leaves out the rows of later days.
	LastDay period.Day
	// LogFormat, if set, describes the lines of a log.
	LogFormat *LogFormat
	// Visitor says which address of a log line is the visitor.
	Visitor Visitor
	// NoAssets leaves out a log's requests for styles, scripts, images and fonts.
	NoAssets bool
}

// Reader reads sources, one at a time. Each of its methods passes rows to a
// function that may reject the row, by returning an error, or end the reading,
// by returning one wrapped with Stop.
type Reader struct {
	*Options
	Reject func(Position, error)
	// Notice is told what was assumed about a file.
	Notice func(string)
	// Bytes counts what was read, before unpacking.
	Bytes atomic.Int64
	// Counts covers all sources so far.
	Counts Counts

	times  timeParser
	places int64 // the rows of places so far, in all sources

	// These describe the present source.
	at       Position
	anyGood  bool
	rejected int64
}

// Counts says what became of the rows.
type Counts struct {
	Used, Rejected int64
	// LeftOut is the rows that Where or NoAssets left out, and Later those after LastDay.
	LeftOut, Later int64
}

// A function that is given a row returns one of these if the row is neither used nor rejected.
var (
	errNotARow = errors.New("a blank row, a header or a comment")
	errLeftOut = errors.New("left out by a flag")
	errLater   = errors.New("left out for its day")
)

// At returns the position of the row that is being passed on.
func (r *Reader) At() Position { return r.at }

func (r *Reader) notice(format string, args ...any) {
	r.Notice(r.at.File + ": " + fmt.Sprintf(format, args...))
}

// checkLastDay leaves out the present row if its day is too late. It names the first few such rows.
func (r *Reader) checkLastDay(day period.Day) error {
	if r.LastDay == 0 || day <= r.LastDay {
		return nil
	}
	if r.Counts.Later < 10 {
		r.notice("line %d: left out: %v is after %v", r.at.Line, day, r.LastDay)
	}
	return errLater
}

type stopError struct{ error }

func (s stopError) Unwrap() error { return s.error }

// Stop marks an error as one that ends the reading.
func Stop(err error) error { return stopError{err} }

// finishRow counts the present row and reports its error. It returns an error if the reading must end.
func (r *Reader) finishRow(err error) error {
	switch {
	case err == nil:
		r.Counts.Used++
	case errors.Is(err, errNotARow):
		return nil
	case errors.Is(err, errLeftOut):
		r.Counts.LeftOut++
	case errors.Is(err, errLater):
		r.Counts.Later++
	default:
		return r.reject(err)
	}
	r.anyGood = true
	return nil
}

func (r *Reader) reject(err error) error {
	if _, fatal := errors.AsType[stopError](err); fatal {
		return fmt.Errorf("line %d: %w", r.at.Line, err)
	}
	r.Reject(r.at, err)
	r.rejected++
	r.Counts.Rejected++
	switch {
	case !r.anyGood && r.rejected == maxLeadingRejections:
		return fmt.Errorf("the first %d rows were all rejected, so the rest was not read; the last because %s", r.rejected, err.Error())
	case r.rejected > spareRejections+r.Bytes.Load():
		return fmt.Errorf("%d rows were rejected, more than the packed file has bytes, so the rest was not read", r.rejected)
	}
	return nil
}

// read opens src as text for parse, and puts its name before any error.
func (r *Reader) read(src Source, parse func(*text) error) error {
	r.at, r.anyGood, r.rejected = Position{File: src.Name}, false, 0
	r.times.order = r.Order
	file, err := src.Open()
	if err != nil {
		return err // It names the file.
	}
	defer func() { _ = file.Close() }()
	t, err := openText(src.Name, countingReader{from: file, count: &r.Bytes}, r.Encoding)
	if err == nil {
		err = parse(t)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", src.Name, err)
	}
	return nil
}

type countingReader struct {
	from  io.Reader
	count *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.count.Add(int64(n))
	return n, err
}

// each passes on the text of each row, and counts what becomes of it.
func (r *Reader) each(t *text, rows rawRows, use func(row string) error) error {
	for row, err := range rows {
		r.at.Line = t.line
		if err == nil {
			err = use(row)
		} else if !errors.Is(err, errTooLong) {
			return err
		}
		if err := r.finishRow(err); err != nil {
			return err
		}
	}
	return nil
}

// Items reads one item a line, without the spaces around it.
func (r *Reader) Items(src Source, use func(item string) error) error {
	return r.read(src, func(t *text) error {
		return r.each(t, t.lines(trim), func(line string) error { return use(strings.Clone(line)) })
	})
}

// quote shows a value in a message, cut to a readable length.
func quote(s string) string {
	const longest = 60
	if len(s) > longest {
		return fmt.Sprintf("%q…", strings.ToValidUTF8(s[:longest], ""))
	}
	return fmt.Sprintf("%q", s)
}

// trim also removes NUL bytes, with which fixed-width exports pad their cells.
func trim(s string) string {
	if s == "" || isVisibleASCII(s[0]) && isVisibleASCII(s[len(s)-1]) {
		return s
	}
	return strings.TrimSpace(strings.Trim(s, "\x00"))
}

func isVisibleASCII(c byte) bool { return '!' <= c && c <= '~' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func startsWithDigit(s string) bool { return s != "" && isDigit(s[0]) }

func isDigits(s string) bool { return s != "" && strings.TrimLeft(s, "0123456789") == "" }

// Package input reads activity tables, access logs, places and lists of items
// as people save them. All are streamed, in memory that does not grow with the file.
//
// A bad row goes to Reader.Reject and the rest are read. An error is returned
// only where going on could give a wrong result.
package input

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Source is a file to read.
type Source struct {
	// Name is what messages call it. The ending .gz says that it is packed.
	Name string
	Open func() (io.ReadCloser, error)
}

// File returns the source at path, which is stdin for Stdin.
func File(path string, stdin io.Reader) Source {
	if path == Stdin {
		return Source{"stdin", func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil }}
	}
	return Source{path, func() (io.ReadCloser, error) { return os.Open(path) }}
}

// Position is where a row starts.
type Position struct {
	File string
	Line int64
}

func (p Position) String() string { return fmt.Sprintf("%s: line %d", p.File, p.Line) }

// Options is what a user may say about a file. The zero value finds everything out.
type Options struct {
	// ID, Time, Lat and Lon are each a column's name or its number from 1.
	ID, Time, Lat, Lon string
	// Sep separates cells. A space stands for any run of spaces and tabs.
	Sep string
	// Order settles dates like 03/04/2025.
	Order DateOrder
	// Zone is where days begin, and the zone of times that name none. Nil is UTC.
	Zone *time.Location
}

// Reader reads sources, one at a time. Each of its methods passes rows to a
// function that may reject the row, by returning an error, or end the reading,
// by returning one wrapped with Stop.
type Reader struct {
	Options
	Reject func(Position, error)
	// Notice is told what was assumed about a file.
	Notice func(string)
	// Bytes counts what was read, before unpacking.
	Bytes atomic.Int64

	at Position
}

// At returns the position of the row that is being passed on.
func (r *Reader) At() Position { return r.at }

type stop struct{ error }

func (s stop) Unwrap() error { return s.error }

// Stop marks an error as one that ends the reading.
func Stop(err error) error { return stop{err} }

// settle deals with the outcome of the present row.
func (r *Reader) settle(err error) error {
	if err == nil {
		return nil
	}
	if _, fatal := errors.AsType[stop](err); fatal {
		return fmt.Errorf("line %d: %w", r.at.Line, err)
	}
	r.Reject(r.at, err)
	return nil
}

type countingReader struct {
	io.Reader
	n *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n.Add(int64(n))
	return n, err
}

// read opens src as text for parse.
func (r *Reader) read(src Source, parse func(*scanner) error) (err error) {
	defer func() {
		if path, ok := err.(*fs.PathError); ok { //nolint:errorlint // Only a bare one repeats the name.
			err = path.Err
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", src.Name, err)
		}
	}()
	file, err := src.Open()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var raw io.Reader = bufio.NewReaderSize(countingReader{file, &r.Bytes}, 1<<16)
	if strings.EqualFold(filepath.Ext(src.Name), ".gz") {
		if raw, err = gzip.NewReader(raw); err != nil {
			return fmt.Errorf("not a gzip file: %w", err)
		}
	}
	r.at = Position{File: src.Name}
	done := make(chan struct{})
	defer close(done)
	s := newScanner(transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), done)
	if s.failure() == nil {
		err = parse(s)
	}
	if failure := s.failure(); failure != nil {
		return failure
	}
	return err
}

// eachLine passes on every line that is not blank, trimmed. The text is part of
// a large block, so what outlives the call must be cloned.
func (r *Reader) eachLine(s *scanner, row func(line string) error) error {
	for s.more() {
		r.at.Line = s.line
		line, err := s.nextLine()
		if line = strings.TrimSpace(line); line != "" {
			err = row(line)
		}
		if err := r.settle(err); err != nil {
			return err
		}
	}
	return nil
}

// Items reads one item a line, without the spaces around it.
func (r *Reader) Items(src Source, use func(item string) error) error {
	return r.read(src, func(s *scanner) error {
		return r.eachLine(s, func(line string) error { return use(strings.Clone(line)) })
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

package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
)

// MaxLine is the length, in bytes, of the longest line, row or JSON record.
const MaxLine = 256 << 10

const blockSize = 8 * MaxLine

var errTooLong = fmt.Errorf("longer than the limit of %d KiB", MaxLine>>10)

// scanner holds a window on a text, in which every line ends in \n. After more,
// the window is longer than MaxLine or reaches the end, so a parser can look
// through a whole row, and change its mind, without reading.
type scanner struct {
	text string // not consumed yet
	line int64  // of text[0]

	from    io.Reader
	buf     []byte
	afterCR bool
	err     error
}

func newScanner(from io.Reader) *scanner {
	s := &scanner{from: from, line: 1, buf: make([]byte, 0, 1<<12)}
	s.more()
	return s
}

// more reports whether any text is left.
func (s *scanner) more() bool {
	if len(s.text) <= MaxLine && s.err == nil {
		s.fill()
	}
	return s.text != ""
}

func (s *scanner) fill() {
	buf := append(s.buf[:0], s.text...)
	for len(buf) < blockSize && s.err == nil {
		if len(buf) == cap(buf) {
			buf = append(buf, 0)[:len(buf)]
		}
		var n int
		n, s.err = s.from.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+s.unifyLineEnds(buf[len(buf):len(buf)+n])]
	}
	if s.failure() != nil { // A row that the failure cut short could pass for a whole one.
		buf = buf[:bytes.LastIndexByte(buf, '\n')+1]
	}
	s.buf, s.text = buf, string(buf)
}

// unifyLineEnds turns \r\n and \r into \n, in place, and returns the new length.
func (s *scanner) unifyLineEnds(p []byte) (n int) {
	for rest := p; len(rest) > 0; {
		if s.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		var run []byte
		run, rest, s.afterCR = bytes.Cut(rest, []byte{'\r'})
		n += copy(p[n:], run)
		if s.afterCR {
			p[n] = '\n'
			n++
		}
	}
	return n
}

func (s *scanner) failure() error {
	if errors.Is(s.err, io.ErrUnexpectedEOF) {
		return errors.New("the file is cut off")
	}
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}

// skip consumes n bytes.
func (s *scanner) skip(n int) {
	s.line += int64(strings.Count(s.text[:n], "\n"))
	s.text = s.text[n:]
}

// nextLine consumes a line. For one past MaxLine it returns errTooLong.
func (s *scanner) nextLine() (string, error) {
	s.line++
	line, rest, ended := strings.Cut(s.text, "\n")
	s.text = rest
	if len(line) <= MaxLine {
		return line, nil
	}
	for !ended && s.more() {
		_, s.text, ended = strings.Cut(s.text, "\n")
	}
	return "", errTooLong
}

// preview returns a scanner on the whole lines of the window, which leaves s as it is.
func (s *scanner) preview() *scanner {
	text := s.text
	if end := strings.LastIndexByte(text, '\n'); s.err == nil && end >= 0 {
		text = text[:end+1]
	}
	return &scanner{text: text, line: s.line, err: io.EOF}
}

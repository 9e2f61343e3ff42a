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

// blockSize is still above MaxLine where every line end shrinks.
const blockSize = 6 * MaxLine

var errTooLong = fmt.Errorf("longer than the limit of %d KiB", MaxLine>>10)

// scanner holds a window on a text, in which every line ends in \n. After more,
// the window is longer than MaxLine or reaches the end, so a parser can look
// through a whole row, and change its mind, without reading.
type scanner struct {
	text string // not consumed yet
	line int64  // of text[0]

	blocks <-chan block
	err    error // of the last block
}

type block struct {
	data []byte
	err  error
}

// newScanner reads ahead, beside the parser, until stop is closed.
func newScanner(from io.Reader, stop <-chan struct{}) *scanner {
	blocks := make(chan block)
	go readAhead(from, blocks, stop)
	s := &scanner{line: 1, blocks: blocks}
	s.more()
	return s
}

// readAhead fills two buffers in turn. The scanner is done with one when it takes the other.
func readAhead(from io.Reader, blocks chan<- block, stop <-chan struct{}) {
	var (
		buffers [2]bytes.Buffer
		afterCR bool
	)
	for i := 0; ; i ^= 1 {
		buffers[i].Reset()
		_, err := io.CopyN(&buffers[i], from, blockSize)
		select {
		case blocks <- block{unifyLineEnds(buffers[i].Bytes(), &afterCR), err}:
		case <-stop:
			return
		}
		if err != nil {
			return
		}
	}
}

// unifyLineEnds turns \r\n and \r into \n, in place.
func unifyLineEnds(p []byte, afterCR *bool) []byte {
	out := p[:0]
	for rest := p; len(rest) > 0; {
		if *afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		var run []byte
		run, rest, *afterCR = bytes.Cut(rest, []byte{'\r'})
		if out = append(out, run...); *afterCR {
			out = append(out, '\n')
		}
	}
	return out
}

// more reports whether any text is left.
func (s *scanner) more() bool {
	if len(s.text) <= MaxLine && s.err == nil {
		s.fill()
	}
	return s.text != ""
}

func (s *scanner) fill() {
	b := <-s.blocks
	s.text, s.err = s.text+string(b.data), b.err
	if s.failure() != nil { // A row that the failure cut short could pass for a whole one.
		s.text = s.text[:strings.LastIndexByte(s.text, '\n')+1]
	}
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

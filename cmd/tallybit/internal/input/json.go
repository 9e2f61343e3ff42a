package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// recordSeparator stands before each record of a JSON text sequence.
const recordSeparator = "\x1e"

// maxSkipped is the size of the largest record within a list that is rejected by itself. A larger one ends the reading.
const maxSkipped = 32 << 20

var (
	// jsonStart allows a few lines of title or comment above the first record.
	jsonStart = regexp.MustCompile(`\A(?:\s*[^\s{\[,;"\x1e][^\n,;\t]*\n){0,3}[\s\x1e]*(\[\s*[{\]]|\{\s*")`)
	// featureList matches where the features of a GeoJSON collection begin.
	featureList = regexp.MustCompile(`"features"\s*:\s*\[`)
	// wrappedList matches where the records begin in the answer of an API, such as {"data": [{…}]}.
	wrappedList = regexp.MustCompile(`\A\{\s*"(?i:data|items|records|rows|results|events)"\s*:\s*\[`)
	// moreRecords matches a second list or object after the end of a list, or after the end of the object around it.
	moreRecords = regexp.MustCompile(`\A[\s,]*[\[{]|[}\]]\s*[\[{]|"features"\s*:\s*\[`)
)

// findJSON reports whether the text is JSON, and returns what stands before the JSON.
func (t *text) findJSON() (title string, ok bool) {
	match := jsonStart.FindStringSubmatchIndex(t.peek(16 << 10))
	if match == nil {
		return "", false
	}
	return t.peek(match[2]), true
}

// records returns the records of the JSON that follows title. Where each has a line of its own, a broken one spoils no other.
func (t *text) records(title string) rawRows {
	document := t.peek(blockSize)[len(title):]
	list := wrappedList.FindString(document)
	// Some applications have a member of their own called "features".
	if strings.Contains(document, `"FeatureCollection"`) || strings.Contains(document, `"Feature"`) {
		if features := featureList.FindStringIndex(document[:min(len(document), MaxLine)]); features != nil {
			list = document[:features[1]]
		}
	}
	inList := list != "" || document[0] == '['
	if !inList && hasRecordLines(document) {
		return t.lines(trimRecord)
	}
	t.skip(title + strings.TrimSuffix(list, "["))
	return func(yield func(string, error) bool) {
		s := &jsonStream{from: t, line: t.line + 1}
		s.decoder = json.NewDecoder(s)
		if err := s.eachValue(inList, yield); err != nil {
			yield("", err)
		}
	}
}

func trimRecord(line string) string {
	return trim(strings.TrimRight(strings.TrimPrefix(trim(line), recordSeparator), ","))
}

// hasRecordLines reports whether one of the first lines is a whole record. An indented one may be part of a larger record.
func hasRecordLines(document string) bool {
	for line := range strings.Lines(document) {
		line = strings.TrimPrefix(line, recordSeparator)
		if strings.HasPrefix(line, "{") && (len(line) > MaxLine || json.Valid([]byte(trimRecord(line)))) {
			return true
		}
	}
	return false
}

// jsonStream lets a json.Decoder read a text, and adds line numbers and a limit on one value.
type jsonStream struct {
	decoder *json.Decoder
	from    *text
	// pending is what the decoder has read past the last value. It starts at this offset and on this line.
	pending      bytes.Buffer
	offset, line int64
	failure      error // of from
}

func (s *jsonStream) Read(p []byte) (int, error) {
	if s.pending.Len() > maxSkipped {
		s.failure = fmt.Errorf("a JSON record is longer than %d MiB", maxSkipped>>20)
		return 0, s.failure
	}
	n, err := s.from.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte(recordSeparator), []byte(" ")))
	s.pending.Write(p[:n])
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure = err
	}
	return n, err
}

// currentLine returns the line that the decoder has reached.
func (s *jsonStream) currentLine() int64 {
	decoded := s.pending.Next(int(s.decoder.InputOffset() - s.offset))
	s.offset += int64(len(decoded))
	s.line += int64(bytes.Count(decoded, []byte("\n")))
	return s.line
}

// eachValue passes on the values of the list that starts next, or else all values, until use returns false.
func (s *jsonStream) eachValue(inList bool, use func(string, error) bool) error {
	if inList {
		if _, err := s.decoder.Token(); err != nil {
			return s.explain(err)
		}
	}
	var value json.RawMessage
	for s.decoder.More() {
		if err := s.decoder.Decode(&value); err != nil {
			return s.explain(err)
		}
		s.from.line = s.currentLine() - int64(bytes.Count(value, []byte("\n")))
		var err error
		if len(value) > MaxLine {
			value, err = nil, errTooLong
		}
		if !use(string(value), err) {
			return nil
		}
	}
	if !inList {
		return s.failure
	}
	if _, err := s.decoder.Token(); err != nil {
		return s.explain(err)
	}
	line := s.currentLine()
	_, _ = io.CopyN(io.Discard, s, blockSize) // It goes to pending, and an error to failure.
	if moreRecords.Match(s.pending.Bytes()) {
		return fmt.Errorf("line %d: more records follow the end of the JSON list; give each list as a file of its own", line)
	}
	return s.failure
}

func (s *jsonStream) explain(err error) error {
	switch {
	case s.failure != nil:
		return s.failure
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("a JSON list or record is never closed: the file is cut off or broken")
	}
	return fmt.Errorf("line %d or soon after: this is not valid JSON: %w", s.currentLine(), err)
}

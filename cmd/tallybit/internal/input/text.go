package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the length, in bytes, of the longest line, row or JSON record.
const MaxLine = 256 << 10

// blockSize is how much of a file is read at once. The first block tells the file's form.
const blockSize = 4 * MaxLine

var errTooLong = fmt.Errorf("longer than the limit of %d KiB", MaxLine>>10)

// text is a file as UTF-8, in which every line ends in \n. It is read a block at a time, and
// its lines are parts of a block, so whatever keeps a line for long must clone it.
type text struct {
	// unread is what is left of the blocks so far.
	unread string
	// end is io.EOF or a failure, once no block follows.
	end error
	// line is the number of the last line that was consumed, or that of the last JSON record.
	line int64

	blocks *blockReader
	// next gets the next block from another goroutine, which reads, unpacks and decodes it while this one is parsed.
	next chan block
}

// rawRows is lines or JSON records that have yet to be parsed. errTooLong rejects one, and any other error is the last.
type rawRows = iter.Seq2[string, error]

const (
	isSpreadsheet = "this is a spreadsheet or an archive: save it as CSV"
	isArchive     = "this is an archive: unpack it first"
	isDatabase    = "this is a binary data file: export it as CSV"
	isBinary      = "this is a binary file, not text"
)

// binaryFiles are those that get passed in place of text, by the bytes that mark them.
var binaryFiles = []struct {
	offset       int
	mark, advice string
}{
	{mark: "PK\x03\x04", advice: isSpreadsheet},       // xlsx, ods, zip
	{mark: "\xd0\xcf\x11\xe0", advice: isSpreadsheet}, // xls
	{mark: "\x1f\x8b", advice: isArchive},             // gzip within gzip
	{mark: "\xfd7zXZ", advice: isArchive},
	{mark: "\x28\xb5\x2f\xfd", advice: isArchive}, // zstd
	{mark: "7z\xbc\xaf", advice: isArchive},
	{mark: "Rar!\x1a", advice: isArchive},
	{offset: 4, mark: "1AY&SY", advice: isArchive},        // bzip2
	{offset: 257, mark: "ustar\x00", advice: isArchive},   // tar
	{offset: 257, mark: "ustar  \x00", advice: isArchive}, // GNU tar
	{mark: "PAR1\x15", advice: isDatabase},                // Parquet
	{mark: "SQLite format 3\x00", advice: isDatabase},
	{mark: "%PDF-", advice: isBinary},
	{mark: "\x89PNG", advice: isBinary},
	{mark: "\xff\xd8\xff", advice: isBinary}, // JPEG
	{mark: "\x7fELF", advice: isBinary},
}

// notText matches the zeros and control bytes of other binary data, which can be valid UTF-8.
var notText = regexp.MustCompile(`(?:[^\x00]\x00){6}|(?:[\x02-\x08].*){4}`)

const encodingAdvice = "name its encoding with --encoding, such as gbk, windows-1252, shift_jis or utf-16le"

// openText unpacks and decodes a file.
func openText(name string, file io.Reader, enc encoding.Encoding) (*text, error) {
	raw := bufio.NewReaderSize(file, 64<<10)
	start, _ := raw.Peek(2) // A failure comes again with the next read.
	if string(start) == "\x1f\x8b" || strings.EqualFold(filepath.Ext(name), ".gz") {
		unpacked, err := gzip.NewReader(raw)
		if err != nil {
			return nil, fmt.Errorf("not a gzip file: %w", err)
		}
		raw = bufio.NewReaderSize(unpacked, 64<<10)
	}
	start, _ = raw.Peek(512)
	for _, kind := range binaryFiles {
		if bytes.HasPrefix(start[min(kind.offset, len(start)):], []byte(kind.mark)) {
			return nil, errors.New(kind.advice)
		}
	}

	var decoder transform.Transformer = transform.Nop
	if enc != nil {
		decoder = enc.NewDecoder()
	}
	decoded := transform.NewReader(raw, transform.Chain(unicode.BOMOverride(decoder), encoding.UTF8Validator))
	t := &text{blocks: &blockReader{from: decoded}, next: make(chan block, 1)}
	t.readAhead()
	if notText.MatchString(t.peek(512)) {
		return nil, errors.New("this is a binary file, or text that is not UTF-8; if it is text, " + encodingAdvice)
	}
	if t.end != nil && !errors.Is(t.end, io.EOF) {
		return nil, t.end
	}
	return t, nil
}

// fill makes unread longer than MaxLine, unless the file ends before that.
func (t *text) fill() {
	if t.end == nil && len(t.unread) <= MaxLine {
		next := <-t.next
		t.unread, t.end = t.unread+next.text, next.end
		t.readAhead()
	}
}

func (t *text) readAhead() {
	if t.end == nil {
		go func() { t.next <- t.blocks.read() }()
	}
}

// peek returns up to n of the next bytes, without consuming them.
func (t *text) peek(n int) string {
	t.fill()
	return t.unread[:min(n, len(t.unread))]
}

// skip consumes text that peek has returned.
func (t *text) skip(seen string) {
	t.unread, t.line = t.unread[len(seen):], t.line+int64(strings.Count(seen, "\n"))
}

// Read consumes bytes, and counts no lines.
func (t *text) Read(p []byte) (int, error) {
	n := copy(p, t.peek(len(p)))
	t.unread = t.unread[n:]
	if t.unread == "" {
		return n, t.end
	}
	return n, nil
}

// preview returns a text of the whole lines in the present block, which can be read without consuming them.
func (t *text) preview() *text {
	block := t.unread
	if lastEnd := strings.LastIndexByte(block, '\n'); t.end == nil && lastEnd >= 0 {
		block = block[:lastEnd]
	}
	return &text{unread: block, end: io.EOF}
}

// lines returns the lines, each as clean makes it. It leaves out those that are then empty.
func (t *text) lines(clean func(line string) string) rawRows {
	return func(yield func(string, error) bool) {
		for size := 0; ; {
			t.fill()
			line, rest, hasEnd := strings.Cut(t.unread, "\n")
			t.unread, size = rest, size+len(line)
			switch {
			case hasEnd:
			case t.end == nil: // The line is too long, and goes on in the next block.
				continue
			case !errors.Is(t.end, io.EOF): // A line that a failure cut short could pass for a whole one.
				yield("", t.end)
				return
			case size == 0:
				return
			}
			t.line++
			var err error
			if size > MaxLine {
				line, err = "", errTooLong
			}
			line, size = clean(line), 0
			if (line != "" || err != nil) && !yield(line, err) {
				return
			}
		}
	}
}

func untrimmed(line string) string { return line }

// block is a piece of a file. end is io.EOF or a failure if it is the last.
type block struct {
	text string
	end  error
}

// blockReader turns \r\n and \r into \n, and words the failures of what it reads from.
type blockReader struct {
	from    io.Reader
	buffer  bytes.Buffer
	afterCR bool
	lines   int
}

func (r *blockReader) read() block {
	r.buffer.Reset()
	_, err := io.CopyN(&r.buffer, r.from, blockSize)
	text := r.buffer.String()
	if r.afterCR {
		text = strings.TrimPrefix(text, "\n")
	}
	r.afterCR = strings.HasSuffix(text, "\r")
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	r.lines += strings.Count(text, "\n")
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		err = fmt.Errorf("line %d is not UTF-8 text; unless the file is binary, %s, or pass over stray bytes with --encoding utf-8", r.lines+1, encodingAdvice)
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the file is cut off")
	}
	return block{text: text, end: err}
}

package feed

import (
	"bufio"
	"io"
	"strings"
	"sync"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
)

// remarksOnScreen is how many remarks on single rows a terminal gets. A file or a pipe gets all.
const remarksOnScreen = 20

// Console is standard error: messages, and on a terminal a line of progress below them.
type Console struct {
	mu      sync.Mutex
	out     *bufio.Writer
	width   int // 0 unless it is a terminal
	status  int // the length of the line of progress
	remarks int
}

// NewConsole returns a Console on w, which is a terminal if it has a width.
func NewConsole(w io.Writer, width int) *Console {
	return &Console{out: bufio.NewWriter(w), width: width}
}

// Say writes a message.
func (c *Console) Say(message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.write("tallybit: " + strings.Join(strings.Fields(message), " "))
	_ = c.out.Flush() // There is nowhere left to report a failure.
}

// Remark writes a message on one row, of which there may be millions.
func (c *Console) Remark(where input.Position, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remarks++
	switch {
	case c.width == 0 || c.remarks <= remarksOnScreen:
		c.write(where.String() + ": " + message)
	case c.remarks == remarksOnScreen+1:
		c.write("… and more; add 2>FILE to list every row")
	}
}

func (c *Console) write(line string) {
	c.clear()
	_, _ = c.out.WriteString(report.Plain(line) + "\n")
}

func (c *Console) clear() {
	if c.status > 0 {
		_, _ = c.out.WriteString("\r" + strings.Repeat(" ", c.status) + "\r")
		c.status = 0
	}
}

func (c *Console) progress(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.width > 0 {
		c.clear()
		c.status, _ = c.out.WriteString(line[:min(len(line), c.width-1)])
	}
	_ = c.out.Flush()
}

// Flush takes the line of progress away, and writes what is held back.
func (c *Console) Flush() { c.progress("") }

package feed

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

// Each item is its own line's number, and the load refuses one in ten.
func TestPositionsLeadBackToLines(t *testing.T) {
	var text, got, want strings.Builder
	r := rand.New(rand.NewPCG(1, 1))
	for line := 1; line < 9000; line++ {
		if line < 3000 || line < 6000 && line%2 == 0 || line >= 6000 && r.IntN(2) == 0 {
			text.WriteString(strconv.Itoa(line))
		}
		text.WriteString("\n")
	}
	files := NewFiles([]string{input.Stdin}, strings.NewReader(text.String()), new(input.Options), NewConsole(&got, 0))
	suite.Must(Run(t.Context(), files, (*input.Reader).Items, func(_ context.Context, items iter.Seq2[string, error]) (report redisx.LoadReport, _ error) {
		for item, err := range items {
			suite.OK(t, err)
			if r.IntN(10) > 0 {
				report.Stored++
				continue
			}
			report.Reject(report.Stored+report.Rejected, errors.New(item))
			fmt.Fprintf(&want, "stdin: line %s: rejected: %[1]s\n", item)
		}
		return report, nil
	}))(t)
	files.console.Flush()
	suite.Equal(t, got.String(), want.String())
}

func TestATerminalGetsProgressAndOnlyTheFirstRemarks(t *testing.T) {
	var screen strings.Builder
	c := NewConsole(&screen, 8)
	c.progress("10% read")
	for i := range 100 {
		c.Remark(rowNumber(i), "bad")
	}
	c.Flush()
	suite.Equal(t, strings.HasPrefix(screen.String(), "10% rea\r       \rusable row 0: bad\n"), true)
	suite.Equal(t, strings.Count(screen.String(), "\n"), remarksOnScreen+1)
}

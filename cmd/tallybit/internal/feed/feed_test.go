package feed

import (
	"strings"
	"testing"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/internal/suite"
)

func TestATerminalGetsProgressAndOnlyTheFirstRemarks(t *testing.T) {
	var screen strings.Builder
	c := NewConsole(&screen, 8)
	c.progress("10% read")
	for i := range 100 {
		c.Remark(input.Position{File: "a", Line: int64(i)}, "bad")
	}
	c.Flush()
	suite.Equal(t, strings.HasPrefix(screen.String(), "10% rea\r       \ra: line 0: bad\n"), true)
	suite.Equal(t, strings.Count(screen.String(), "\n"), remarksOnScreen+1)
}

package rank_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/ranksuite"
)

func TestSuite(t *testing.T) { ranksuite.Run(t, suite.Embedded(t)) }

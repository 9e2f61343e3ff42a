package sets_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/setssuite"
)

func TestSuite(t *testing.T) { setssuite.Run(t, suite.Embedded(t)) }

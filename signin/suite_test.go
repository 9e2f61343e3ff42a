package signin_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/signinsuite"
)

func TestSuite(t *testing.T) { signinsuite.Run(t, suite.Embedded(t)) }

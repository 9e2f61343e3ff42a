package nearby_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/nearbysuite"
)

func TestSuite(t *testing.T) { nearbysuite.Run(t, suite.Embedded(t)) }

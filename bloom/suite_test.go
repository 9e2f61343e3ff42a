package bloom_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/bloomsuite"
)

func TestSuite(t *testing.T) { bloomsuite.Run(t, suite.Embedded(t)) }

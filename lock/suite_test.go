package lock_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/locksuite"
)

func TestSuite(t *testing.T) { locksuite.Run(t, suite.Embedded(t)) }

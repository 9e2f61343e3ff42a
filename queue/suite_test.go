package queue_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/queuesuite"
)

func TestSuite(t *testing.T) { queuesuite.Run(t, suite.Embedded(t)) }

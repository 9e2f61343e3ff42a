package ratelimit_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/ratelimitsuite"
)

func TestSuite(t *testing.T) { ratelimitsuite.Run(t, suite.Embedded(t)) }

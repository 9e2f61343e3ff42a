package redisx_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/redisxsuite"
)

func TestSuite(t *testing.T) { redisxsuite.Run(t, suite.Embedded(t)) }

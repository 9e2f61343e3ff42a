package uv_test

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/internal/suite/uvsuite"
)

func TestSuite(t *testing.T) { uvsuite.Run(t, suite.Embedded(t)) }

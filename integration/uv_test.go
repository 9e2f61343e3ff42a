package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/uvsuite"
)

func TestUV(t *testing.T) { eachServer(t, "uv", uvsuite.Run) }

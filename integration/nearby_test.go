package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/nearbysuite"
)

func TestNearby(t *testing.T) { eachServer(t, "nearby", nearbysuite.Run) }

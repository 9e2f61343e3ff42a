package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/setssuite"
)

func TestSets(t *testing.T) { eachServer(t, "sets", setssuite.Run) }

package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/ranksuite"
)

func TestRank(t *testing.T) { eachServer(t, "rank", ranksuite.Run) }

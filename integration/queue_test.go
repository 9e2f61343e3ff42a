package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/queuesuite"
)

func TestQueue(t *testing.T) { eachServer(t, "queue", queuesuite.Run) }

package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/locksuite"
)

func TestLock(t *testing.T) { eachServer(t, "lock", locksuite.Run) }

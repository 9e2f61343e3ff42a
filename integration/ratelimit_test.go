package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/ratelimitsuite"
)

func TestRatelimit(t *testing.T) { eachServer(t, "ratelimit", ratelimitsuite.Run) }

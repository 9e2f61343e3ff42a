package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/redisxsuite"
)

func TestRedisx(t *testing.T) { eachServer(t, "redisx", redisxsuite.Run) }

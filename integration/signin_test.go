package integration

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite/signinsuite"
)

func TestSignin(t *testing.T) { eachServer(t, "signin", signinsuite.Run) }

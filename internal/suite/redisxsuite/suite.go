// Package redisxsuite tests the shared client's behaviour on any server.
package redisxsuite

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
)

// Run runs the suite.
func Run(t *testing.T, s suite.Server) {
	t.Helper()
	s.Run(t,
		loneCallIsOneRoundTrip, concurrentCallsMerge, longLinkCarriesSeveralRoundTrips,
		callersGetTheirOwnReplies, cancelledCallIsWithdrawn,
		lostReplies, unknownScriptIsSentWhole, wrongTypeNamesTheKey, nativeProbe,
		layoutComparesAndAdopts, concurrentOpens, lostLayoutIsNoticed, lateReadUndoesNothing, idleProcessCatchesUp,
		zones, keepPolicy, dropSparesNeighbours,
	)
}

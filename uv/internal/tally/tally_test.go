package tally

import (
	"fmt"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv/internal/hll"
)

// The receipts of stored loads depend on where a chunk ends, also when visits wait in bins.
func TestWhereAChunkEnds(t *testing.T) {
	var (
		chunk  Chunk
		visits int64
	)
	for ; !chunk.Full(); visits++ {
		tally, _ := chunk.At(Stamp{Day: period.Day(2 - visits%2)})
		chunk.Add(tally, fmt.Sprintf("/%0300d", visits), hll.EntryOf("a"))
	}
	tallies := chunk.Finish()
	suite.Equal(t, []int64{int64(tallies[0].Stamp.Day), tallies[0].Site.Views + tallies[1].Site.Views}, []int64{1, visits})
	suite.Equal(t, len(tallies[0].Pages)+len(tallies[1].Pages), int(visits))
	suite.Equal(t, fmt.Sprint(visits, " ", tallies[0].Digest), "143630 c54a422ad482c058")
	suite.Equal(t, []any{chunk.Full(), len(chunk.Finish())}, []any{false, 0})
}

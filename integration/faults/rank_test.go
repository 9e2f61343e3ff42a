package faults

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/rank"
	"github.com/tallybit/tallybit/redisx"
)

func init() { workloads["rank"] = rankWorkload }

// rankWorkload adds to a few shared members, and gives new ids to a board and to feeds, some of which it removes again.
func rankWorkload(t *testing.T, c *redisx.Client) workload {
	var (
		board = suite.Must(rank.Open(t.Context(), c, "faults", rank.Config{}))(t).AllTime()
		feeds = suite.Must(rank.OpenFeeds(t.Context(), c, "faults", rank.FeedConfig{Cap: rank.MaxCap}))(t)
		adds  [4][notApplied + 1]atomic.Int64 // by member and outcome
		next  atomic.Int64
		model sync.Map // id to outcome: applied is stored, and notApplied is not
	)
	feed := func(n int64) rank.Feed { return feeds.Feed(strconv.FormatInt(n%4, 10)) }
	return workload{
		Step: func(ctx context.Context, _ int, r *rand.Rand) (err error) {
			n := next.Add(1)
			id, remove := strconv.FormatInt(n, 10), board.Remove
			switch r.IntN(5) {
			case 0, 1:
				i := r.IntN(len(adds))
				sum, err := board.Add(ctx, "shared"+strconv.Itoa(i), 1)
				if adds[i][outcomeOf(err)].Add(1); err != nil {
					return err
				}
				e, err := board.Rank(ctx, "shared"+strconv.Itoa(i))
				if errors.Is(err, redisx.ErrNotFound) || err == nil && e.Score < sum {
					t.Errorf("after a sum of %d: %+v, %v", sum, e, err)
				}
				return err
			case 2:
				err = board.Set(ctx, id, -n)
			case 3:
				var best int64
				if best, err = board.KeepBest(ctx, id, -n); err == nil && best != -n {
					t.Errorf("member %s got the score %d", id, best)
				}
			default:
				err, remove = feed(n).Push(ctx, rank.Item{ID: id}), feed(n).Remove
			}
			if model.Store(id, outcomeOf(err)); err != nil || r.IntN(3) > 0 {
				return err
			}
			err = remove(ctx, id)
			model.Store(id, map[outcome]outcome{applied: notApplied, unknown: unknown, notApplied: applied}[outcomeOf(err)])
			return err
		},
		Verify: func(t *testing.T) {
			ctx, stored := t.Context(), map[string]int{}
			for i := range adds {
				sum, least := suite.Must(board.Add(ctx, "shared"+strconv.Itoa(i), 0))(t), adds[i][applied].Load()
				if most := least + adds[i][unknown].Load(); sum < least || sum > most {
					t.Errorf("member %d has %d, want %d to %d", i, sum, least, most)
				}
			}
			for _, e := range suite.Collect(t, board.Between(ctx, math.MinInt64, -1)) {
				stored[strconv.FormatInt(-e.Score, 10)]++
			}
			for n := range int64(4) {
				for cursor, more := rank.Cursor(""), true; more; more = cursor != "" {
					items, next, err := feed(n).Page(ctx, cursor, rank.MaxFeedPage)
					cursor = suite.Must(next, err)(t)
					for _, item := range items {
						stored[item.ID]++
					}
				}
			}
			for key, o := range model.Range {
				id, _ := key.(string)
				if n := stored[id]; n > 1 || o == applied && n == 0 || o == notApplied && n == 1 {
					t.Errorf("%s is stored %d times after outcome %d", id, n, o)
				}
				delete(stored, id)
			}
			suite.Equal(t, len(stored), 0)
		},
	}
}

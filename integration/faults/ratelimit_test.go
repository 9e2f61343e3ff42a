package faults

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/ratelimit"
	"github.com/tallybit/tallybit/redisx"
)

func init() { workloads["ratelimit"] = ratelimitWorkload }

// ratelimitWorkload spends under two rules so slow that no permit comes back.
func ratelimitWorkload(t *testing.T, c *redisx.Client) workload {
	const limit, period = 50_000, 80_000 * time.Hour
	var (
		rules   = []ratelimit.Rule{ratelimit.Window(limit, period), ratelimit.Bucket(limit, period, limit)}
		l       = suite.Must(ratelimit.New(c, "api", rules...))(t)
		spent   [12][notApplied + 1]atomic.Int64 // by key and outcome
		granted sync.Map                         // key and Remaining: no two grants may share them
	)
	return workload{
		Step: func(ctx context.Context, _ int, r *rand.Rand) error {
			key, cost := r.IntN(len(spent)), 1+r.IntN(2)
			if r.IntN(20) == 0 {
				return l.Reset(ctx, "unused")
			}
			d, err := l.Allow(ctx, strconv.Itoa(key), cost)
			if err != nil || d.OK {
				spent[key][outcomeOf(err)].Add(int64(cost))
			}
			if d.OK {
				if _, twice := granted.LoadOrStore([2]int{key, d.Remaining}, true); twice {
					t.Errorf("two grants of key %d left %d permits", key, d.Remaining)
				}
			}
			return err
		},
		Verify: func(t *testing.T) {
			for key := range spent {
				var used []int64
				for _, rule := range rules {
					d := suite.Must(suite.Must(ratelimit.New(c, "api", rule))(t).Peek(t.Context(), strconv.Itoa(key), 1))(t)
					used = append(used, int64(limit-d.Remaining))
				}
				least := spent[key][applied].Load()
				if most := least + spent[key][unknown].Load(); used[0] < least || used[0] > most || used[0] != used[1] {
					t.Errorf("key %d has spent %v, want the same %d to %d under both rules", key, used, least, most)
				}
			}
		},
	}
}

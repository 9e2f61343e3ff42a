package faults

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets"
)

func init() { workloads["sets"] = setsWorkload }

// setsWorkload adds new members to two sets and removes some again. One set starts too large for one key.
func setsWorkload(t *testing.T, c *redisx.Client) workload {
	type pair struct{ set, member string }
	var (
		f     = suite.Must(sets.Open(t.Context(), c, "faults", sets.Config{Reverse: true}))(t)
		names = []string{"large", "small"}
		next  atomic.Int64
		mu    sync.Mutex
		model = map[pair]outcome{} // applied is in the set, and notApplied is not
	)
	enter := func(p pair, o outcome) {
		mu.Lock()
		defer mu.Unlock()
		model[p] = o
	}
	first := make([]string, 520)
	for i := range first {
		first[i] = "first" + strconv.Itoa(i)
		enter(pair{"large", first[i]}, applied)
	}
	suite.OK(t, f.Set("large").Add(t.Context(), first...))

	return workload{
		Step: func(ctx context.Context, _ int, r *rand.Rand) (err error) {
			p := pair{names[r.IntN(2)], strconv.FormatInt(next.Add(1), 10)}
			if r.IntN(8) == 0 {
				_, err = f.Load(ctx, suite.Seq([]sets.Record{{Set: p.set, Member: p.member}}))
			} else {
				err = f.Set(p.set).Add(ctx, p.member)
			}
			if enter(p, outcomeOf(err)); err != nil {
				return err
			}
			found, err := f.Set(p.set).Has(ctx, p.member)
			if err != nil {
				return err
			}
			n, err := sets.Or(f.SetsOf(p.member), f.SetsOf("nobody")).Count(ctx)
			if err == nil && (!found || n != 1) {
				t.Errorf("%v was added, yet Has says %v and it is in %d sets", p, found, n)
			}
			if err != nil || r.IntN(3) > 0 {
				return err
			}
			err = f.Set(p.set).Remove(ctx, p.member)
			enter(p, map[outcome]outcome{applied: notApplied, unknown: unknown, notApplied: applied}[outcomeOf(err)])
			return err
		},
		Verify: func(t *testing.T) {
			ctx, listed := t.Context(), map[pair]bool{}
			for _, name := range names {
				members := suite.Collect(t, f.Set(name).Members(ctx))
				suite.Equal(t, suite.Must(f.Set(name).Count(ctx))(t), int64(len(members)))
				for _, member := range members {
					listed[pair{name, member}] = true
				}
			}
			var (
				pairs   []pair
				holders []sets.Expr
			)
			for p := range model {
				pairs, holders = append(pairs, p), append(holders, f.SetsOf(p.member))
			}
			for i, n := range suite.Must(sets.CountEach(ctx, holders...))(t) {
				p := pairs[i]
				if want := model[p] == applied; model[p] != unknown && (listed[p] != want || (n == 1) != want) {
					t.Errorf("%v: listed is %v and its sets are %d, want it stored: %v", p, listed[p], n, want)
				}
				delete(listed, p)
			}
			suite.Equal(t, len(listed), 0)
		},
	}
}

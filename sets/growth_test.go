package sets_test

import (
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/sets"
)

// keysHoldAtMost checks the size of every stored Redis set.
func keysHoldAtMost(t *testing.T, e *suite.Env, most int64) {
	t.Helper()
	for _, key := range dataKeys(t, e) {
		if n := e.Admin.SCard(t.Context(), e.Prefix+key).Val(); n > most {
			t.Fatalf("%s has %d members", key, n)
		}
	}
}

func TestGrowthKeepsKeysSmall(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, s, all := t.Context(), open(t, e.Client, sets.Config{}).Set("s"), ids(0, 4000)
	for _, member := range all[:scaled(e, 1200)] {
		suite.OK(t, s.Add(ctx, member))
	}
	keysHoldAtMost(t, e, 560)
	for part := range slices.Chunk(all[500:], 50) {
		suite.OK(t, s.Add(ctx, part...))
	}
	keysHoldAtMost(t, e, 560)
	suite.OK(t, s.Remove(ctx, all[:100]...))
	suite.OK(t, s.Add(ctx, all[50:]...))
	suite.OK(t, s.Add(ctx, all[1999], all[700], all[1999]))
	holds(t, s.Query, all[50:]...)
	suite.Equal(t, suite.Must(s.HasEach(ctx, all))(t), slices.Concat(make([]bool, 50), slices.Repeat([]bool{true}, 3950)))
	suite.OK(t, s.Remove(ctx, all...))
	suite.Equal(t, dataKeys(t, e), nil)

	suite.OK(t, s.Add(ctx, slices.Repeat(all[:3], 1000)...))
	suite.Equal(t, len(dataKeys(t, e)), 1)
	suite.OK(t, s.Add(ctx, all...))
	suite.OK(t, s.Drop(ctx))
	suite.Equal(t, dataKeys(t, e), nil)
}

// TestBurstKeepsKeysSmall has four processes add to a new set at once, and look for what they added while it splits.
func TestBurstKeepsKeysSmall(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	callers, each := scaled(e, 200), 60
	var wg sync.WaitGroup
	for process := range 4 {
		s := open(t, e.NewClient(t), sets.Config{}).Set("s")
		for caller := process; caller < callers; caller += 4 {
			wg.Go(func() {
				for members := range slices.Chunk(ids(caller*each, (caller+1)*each), []int{1, each, each}[caller%3]) {
					err := s.Add(t.Context(), members...)
					if found, hasErr := s.Has(t.Context(), members[0]); err != nil || !found {
						t.Errorf("%s: Add says %v, and Has %v, %v", members[0], err, found, hasErr)
					}
				}
			})
		}
	}
	wg.Wait()
	holds(t, open(t, e.Client, sets.Config{}).Set("s").Query, ids(0, callers*each)...)
	keysHoldAtMost(t, e, 560)
}

// TestWrongGuessesChangeNoAnswer gives a set another size behind the back of a process, before each of its calls.
func TestWrongGuessesChangeNoAnswer(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, s, other := t.Context(), open(t, e.Client, sets.Config{}).Set("s"), open(t, e.NewClient(t), sets.Config{}).Set("s")
	for _, call := range []func(n int){
		func(n int) { suite.Equal(t, suite.Must(s.Has(ctx, strconv.Itoa(n-1)))(t), true) },
		func(n int) { suite.Equal(t, suite.Must(s.Count(ctx))(t), int64(n)) },
		func(n int) { holds(t, sets.Or(s, s), ids(0, n)...) },
		func(n int) {
			suite.Equal(t, suite.Must(s.HasEach(ctx, ids(0, n+1)))(t), append(slices.Repeat([]bool{true}, n), false))
		},
		func(n int) { suite.OK(t, s.Add(ctx, strconv.Itoa(n))); holds(t, other.Query, ids(0, n+1)...) },
		func(n int) { suite.OK(t, s.Add(ctx, ids(0, n+9)...)); holds(t, other.Query, ids(0, n+9)...) },
		func(n int) { suite.OK(t, s.Remove(ctx, "0")); holds(t, other.Query, ids(1, n)...) },
		func(n int) { suite.OK(t, s.Remove(ctx, ids(1, n)...)); holds(t, other.Query, "0") },
		func(int) { suite.OK(t, s.Drop(ctx)); suite.Equal(t, dataKeys(t, e), nil) },
	} {
		for _, n := range []int{1100, 1400, 600, 20} {
			suite.OK(t, other.Drop(ctx))
			suite.OK(t, other.Add(ctx, ids(0, n)...))
			call(n)
		}
	}
}

// TestCountBesideAWriter moves members into a large set that a union holds all along, after each round trip of its count.
func TestCountBesideAWriter(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy, writer := t.Context(), e.Spy(t), open(t, e.Client, sets.Config{}).Set("large")
	f, moving := open(t, spy.Client, sets.Config{}), ids(3000, 3100)
	suite.OK(t, f.Set("large").Add(ctx, ids(0, 3000)...))
	suite.OK(t, f.Set("small").Add(ctx, moving...))
	spy.After(func([]redis.Cmder) error {
		member := moving[0]
		moving = moving[1:]
		return writer.Add(ctx, member)
	})
	suite.Equal(t, suite.Must(sets.Or(f.Set("large"), f.Set("small")).Count(ctx))(t), 3100)
}

// TestProbeBesideSplits grows a large set after each round trip of a query that looks many members up in it.
func TestProbeBesideSplits(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy, writer := t.Context(), e.Spy(t), open(t, e.Client, sets.Config{}).Set("large")
	f, n := open(t, spy.Client, sets.Config{}), 10_000
	suite.OK(t, f.Set("large").Add(ctx, ids(0, n)...))
	suite.OK(t, f.Set("some").Add(ctx, ids(-100, 1500)...))
	spy.After(func([]redis.Cmder) error {
		n += 300
		return writer.Add(ctx, ids(n-300, n)...)
	})
	holds(t, sets.And(f.Set("large"), f.Set("some")), ids(0, 1500)...)
}

// TestPartsWiderThanAWindow reads a set of three parts beside so many members that each part lasts for several windows.
func TestPartsWiderThanAWindow(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e.Client, sets.Config{})
	many, few := f.Set("many"), f.Set("few")
	suite.OK(t, many.Add(ctx, ids(0, 9000)...))
	suite.OK(t, few.Add(ctx, ids(8700, 9300)...))
	holds(t, sets.Xor(sets.Or(slices.Repeat([]sets.Expr{many}, 8)...), few), append(ids(0, 8700), ids(9000, 9300)...)...)
}

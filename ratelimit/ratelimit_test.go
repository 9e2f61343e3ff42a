package ratelimit_test

import (
	"context"
	"errors"
	"flag"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/ratelimit"
	"github.com/tallybit/tallybit/redisx"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // Many tests mostly wait, so more can run than there are cores.
	suite.RunWithoutLeaks(m, "ratelimit")
}

// slow is a period so long that nothing comes back during a test.
const slow = 1000 * time.Hour

func both(n int, period time.Duration) []ratelimit.Rule {
	return []ratelimit.Rule{ratelimit.Window(n, period), ratelimit.Bucket(n, period, n)}
}

func limiter(t *testing.T, c *redisx.Client, rules ...ratelimit.Rule) *ratelimit.Limiter {
	t.Helper()
	return suite.Must(ratelimit.New(c, "sms", rules...))(t)
}

// expect wants a decision, and returns its RetryAfter.
func expect(t *testing.T, call func(context.Context, string, int) (ratelimit.Decision, error), key string, cost int, ok bool, remaining int) time.Duration {
	t.Helper()
	d := suite.Must(call(t.Context(), key, cost))(t)
	if d.Remaining > d.Limit || (d.ResetAfter == 0) != (d.Remaining == d.Limit) {
		t.Fatalf("cost %d: Limit and ResetAfter do not go with Remaining in %+v", cost, d)
	}
	if d.OK != ok || d.Remaining != remaining || (d.RetryAfter == 0) != ok || d.RetryAfter < 0 {
		t.Fatalf("cost %d: got %+v, want OK %v with %d remaining", cost, d, ok, remaining)
	}
	return d.RetryAfter
}

func about(t *testing.T, got, want time.Duration) {
	t.Helper()
	if got > want || got < want-time.Hour {
		t.Fatalf("got %v, want just under %v", got, want)
	}
}

func TestSpendsAndRefuses(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	for i, rule := range both(5, slow) {
		l := limiter(t, e.Client, rule)
		expect(t, l.Peek, "a", 5, true, 5)
		expect(t, l.Allow, "a", 0, true, 5)
		suite.Equal(t, len(e.Keys(t)), 0)
		expect(t, l.Allow, "a", 1, true, 4)
		expect(t, l.Allow, "a", 3, true, 1)
		about(t, expect(t, l.Peek, "a", 2, false, 1), []time.Duration{slow, slow / 5}[i])
		about(t, expect(t, l.Allow, "a", 3, false, 1), []time.Duration{slow, 2 * slow / 5}[i])
		expect(t, l.Allow, "b", 5, true, 0)
		expect(t, l.Allow, "a", 1, true, 0)
		suite.OK(t, l.Reset(t.Context(), "a"))
		expect(t, l.Peek, "a", 1, true, 5)
		expect(t, l.Peek, "b", 1, false, 0)
		suite.OK(t, l.Reset(t.Context(), "b"))
	}
}

func TestCostAboveTheLimit(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	for _, rule := range both(5, slow) {
		l := limiter(t, e.Client, rule)
		for _, cost := range []int{6, math.MaxInt} {
			suite.Equal(t, expect(t, l.Allow, "k", cost, false, 5), ratelimit.Never)
			suite.Is(t, l.Wait(t.Context(), "k", cost), redisx.ErrInvalid, "at most 5")
		}
		expect(t, l.Allow, "k", 5, true, 0)
	}
}

func TestRulesSpendTogether(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	loose, twin, tight := ratelimit.Bucket(9, slow, 9), ratelimit.Bucket(1, slow, 4), ratelimit.Window(3, 2*slow)
	l := limiter(t, e.Client, loose, twin, tight)
	expect(t, l.Allow, "k", 2, true, 1)
	about(t, expect(t, l.Allow, "k", 3, false, 1), 2*slow)
	expect(t, limiter(t, e.Client, loose).Peek, "k", 1, true, 7)
	expect(t, limiter(t, e.Client, loose, twin).Peek, "k", 1, true, 2)
	suite.OK(t, l.Reset(t.Context(), "k"))
	suite.Equal(t, len(e.Keys(t)), 0)
}

// TestLargeNumbers passes what Lua prints exactly by default, and what it can multiply.
func TestLargeNumbers(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const n = math.MaxInt32
	for _, rule := range []ratelimit.Rule{ratelimit.Window(n, 87*slow), ratelimit.Bucket(n, 87*slow, n)} {
		l := limiter(t, e.Client, rule)
		expect(t, l.Allow, "k", 1_000_000_000, true, n-1_000_000_000)
		d := suite.Must(l.Allow(t.Context(), "k", n-1_000_000_000))(t)
		suite.Equal(t, d.OK && d.Remaining < 1000, true)
		about(t, suite.Must(l.Allow(t.Context(), "k", n))(t).RetryAfter, 87*slow)
	}
}

func TestConcurrentCallers(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const keys, limit, callers = 6, 50, 600
	for _, rules := range [][]ratelimit.Rule{both(limit, slow)[:1], both(limit, slow)[1:], both(limit, 2*slow)} {
		limiters := []*ratelimit.Limiter{limiter(t, e.Client, rules...), limiter(t, e.NewClient(t), rules...)}
		var (
			wg   sync.WaitGroup
			mu   sync.Mutex
			left [keys][]int
		)
		for i := range callers {
			wg.Go(func() {
				d, err := limiters[i/keys%2].Allow(t.Context(), strconv.Itoa(i%keys), 1+i%2)
				mu.Lock()
				defer mu.Unlock()
				if d.OK && len(rules) == 1 && rules[0] == ratelimit.Bucket(limit, slow, limit) {
					// Each of the calls that shared a script has its own ResetAfter.
					if want := slow / limit * time.Duration(limit-d.Remaining); d.ResetAfter.Round(time.Hour) != want {
						t.Errorf("got %+v, want a ResetAfter of %v", d, want)
					}
				}
				if d.OK {
					left[i%keys] = append(left[i%keys], d.Remaining)
				} else if err != nil || d.Remaining != 0 || d.RetryAfter < time.Hour {
					t.Errorf("got %+v, %v", d, err)
				}
			})
		}
		wg.Wait()
		for key, got := range left {
			var want []int
			for n := 0; n < limit; n += 1 + key%2 {
				want = append(want, n)
			}
			suite.Equal(t, slices.Sorted(slices.Values(got)), want)
		}
	}
}

// TestLongWindow plants 3,000 grants, of which the first 1,000 have lapsed, and whose numbers wrap round.
func TestLongWindow(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, l := t.Context(), limiter(t, e.Client, ratelimit.Window(2001, 2000*time.Hour))
	expect(t, l.Allow, "k", 1, true, 2000)
	key, now := e.Keys(t)[0], suite.Must(e.Admin.Time(ctx).Result())(t)
	grants := make([]any, 3000)
	for i := range int64(3000) {
		at, from := now.Add(time.Duration(i-3000)*time.Hour+59*time.Minute).UnixMicro(), 1<<50-2000+i
		grants[i] = strconv.FormatInt(at, 10) + " " + strconv.FormatInt(from%(1<<50), 10) + " " + strconv.FormatInt((from+1)%(1<<50), 10)
	}
	suite.OK(t, e.Admin.Del(ctx, key).Err())
	suite.OK(t, e.Admin.RPush(ctx, key, grants...).Err())
	about(t, expect(t, l.Peek, "k", 1501, false, 1), 1500*time.Hour)
	expect(t, l.Allow, "k", 1, true, 0)
	suite.Equal(t, e.Admin.LLen(ctx, key).Val(), 2001)
	about(t, expect(t, l.Allow, "k", 1500, false, 0), 1500*time.Hour)
}

func TestPassesAtRetryAfter(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	for _, rule := range both(3, 100*time.Millisecond) {
		l := limiter(t, e.Client, rule)
		for range 8 {
			if d := suite.Must(l.Allow(t.Context(), "k", 2))(t); !d.OK {
				time.Sleep(d.RetryAfter + time.Millisecond) // The server's clock need not tick with ours.
				suite.Equal(t, suite.Must(l.Allow(t.Context(), "k", 2))(t).OK, true)
			}
		}
	}
}

func TestRuleChangeAndIdleKeys(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const period = 200 * time.Millisecond
	expect(t, limiter(t, e.Client, both(5, period)...).Allow, "k", 5, true, 0)
	time.Sleep(period + time.Millisecond)
	expect(t, limiter(t, e.Client, both(20, period)...).Allow, "k", 20, true, 0)
	suite.Eventually(t, "the end of idle keys", func() bool { return len(e.Keys(t)) == 0 })

	expect(t, limiter(t, e.Client, ratelimit.Window(5, slow)).Allow, "k", 5, true, 0)
	expect(t, limiter(t, e.Client, ratelimit.Window(7, slow)).Peek, "k", 2, true, 2)
	expect(t, limiter(t, e.Client, ratelimit.Window(3, slow)).Allow, "k", 1, false, 0)
	expect(t, limiter(t, e.Client, ratelimit.Bucket(1, slow, 50)).Allow, "k", 50, true, 0)
	expect(t, limiter(t, e.Client, ratelimit.Bucket(math.MaxInt32, slow, 5)).Allow, "k", 1, false, 0)
}

func TestLimitIsChangedByNewNumbers(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	low, high := limiter(t, e.Client, ratelimit.Bucket(10, slow, 10)), limiter(t, e.Client, ratelimit.Bucket(1000, slow, 100))
	expect(t, low.Allow, "k", 5, true, 5)
	expect(t, high.Peek, "k", 1, true, 95)
	expect(t, high.Allow, "k", 3, true, 92)
	expect(t, low.Peek, "k", 1, true, 2)
	about(t, expect(t, low.Allow, "k", 3, false, 2), slow/10)
	about(t, e.Admin.PTTL(t.Context(), e.Keys(t)[0]).Val(), 8*slow/10)

	// A debt that the new rate could not pay back in ten years is cut to that.
	expect(t, limiter(t, e.Client, ratelimit.Bucket(math.MaxInt32, slow, math.MaxInt32)).Allow, "huge", math.MaxInt32, true, 0)
	about(t, suite.Must(low.Allow(t.Context(), "huge", 1))(t).ResetAfter, 3660*24*time.Hour)
}

func TestDecisionDescribesTheRuleThatBinds(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	for key, c := range map[string]struct {
		rules      []ratelimit.Rule
		limit      int
		resetAfter time.Duration
	}{
		"window": {rules: []ratelimit.Rule{ratelimit.Bucket(1, 2*slow, 9), ratelimit.Window(4, slow)}, limit: 4, resetAfter: slow},
		"bucket": {rules: []ratelimit.Rule{ratelimit.Bucket(10, slow, 3), ratelimit.Window(4, slow)}, limit: 3, resetAfter: slow / 5},
		"equals": {rules: []ratelimit.Rule{ratelimit.Window(4, slow), ratelimit.Window(4, 2*slow)}, limit: 4, resetAfter: 2 * slow},
	} {
		l := limiter(t, e.Client, c.rules...)
		for _, cost := range []int{2, 3, 100} { // It passes, is refused, and can never pass.
			d := suite.Must(l.Allow(t.Context(), key, cost))(t)
			suite.Equal(t, []int{d.Limit, d.Remaining}, []int{c.limit, c.limit - 2})
			about(t, d.ResetAfter, c.resetAfter)
		}
	}
}

func TestEveryCallIsObserved(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	client, observed := e.Observed(t)
	ctx, l := t.Context(), limiter(t, client, ratelimit.Window(5, slow))
	expect(t, l.Allow, "k", 1, true, 4)
	expect(t, l.Peek, "k", 1, true, 4)
	suite.OK(t, errors.Join(l.Wait(ctx, "k", 1), l.Reset(ctx, "k")))
	suite.Equal(t, observed(), []string{"ratelimit.Allow sms", "ratelimit.Peek sms", "ratelimit.Wait sms", "ratelimit.Reset sms"})
}

func TestWaits(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	l, start := limiter(t, e.Client, ratelimit.Window(2, 30*time.Millisecond)), time.Now()
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() {
			if err := l.Wait(t.Context(), "k", 1); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	suite.Equal(t, time.Since(start) > 115*time.Millisecond, true)

	l = limiter(t, e.Client, ratelimit.Window(1, slow))
	suite.OK(t, l.Wait(t.Context(), "k", 1))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	suite.Is(t, l.Wait(ctx, "k", 1), context.DeadlineExceeded)
}

// TestWaitersTakeTurns hands out one permit at a time, by Reset, and then cancels the rest.
func TestWaitersTakeTurns(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	l := limiter(t, e.Client, ratelimit.Window(1, slow))
	ctx, cancel := context.WithCancel(t.Context())
	var (
		wg     sync.WaitGroup
		passed atomic.Int64
	)
	for range 50 {
		wg.Go(func() {
			if err := l.Wait(ctx, "k", 1); err == nil {
				passed.Add(1)
			} else if !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		})
	}
	for n := range int64(3) {
		if suite.Eventually(t, "a waiter's turn", func() bool { return passed.Load() == n+1 }); n < 2 {
			suite.OK(t, l.Reset(ctx, "k"))
		}
	}
	cancel()
	wg.Wait()
	suite.Equal(t, passed.Load(), 3)
}

func second[T any](_ T, err error) error { return err }

func TestBadInput(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy, good := t.Context(), e.Spy(t), ratelimit.Window(1, time.Second)
	for _, rule := range slices.Concat(
		both(0, time.Second), both(-1, time.Second), both(1, 0), both(1, -time.Second), both(1, time.Microsecond), both(1, math.MaxInt64),
		[]ratelimit.Rule{{}, ratelimit.Bucket(1, time.Second, 0), ratelimit.Bucket(1, slow, 1000)},
	) {
		suite.Is(t, second(ratelimit.New(spy.Client, "sms", good, rule)), redisx.ErrInvalid, `ratelimit.New "sms"`, rule.String())
	}
	l, long := limiter(t, spy.Client, good), strings.Repeat("k", ratelimit.MaxKeyLen+1)
	for word, errs := range map[string][]error{
		"rules": {second(ratelimit.New(spy.Client, "sms")), second(ratelimit.New(spy.Client, "sms", slices.Repeat([]ratelimit.Rule{good}, 9)...))},
		"name":  {second(ratelimit.New(spy.Client, "", good))},
		"nil":   {second(ratelimit.New(nil, "sms", good))},
		"-1":    {second(l.Allow(ctx, "k", -1)), second(l.Peek(ctx, "k", -1)), l.Wait(ctx, "k", -1)},
		"1025":  {second(l.Allow(ctx, long, 1)), second(l.Peek(ctx, long, 1)), l.Wait(ctx, long, 1), l.Reset(ctx, long)},
	} {
		for _, err := range errs {
			suite.Is(t, err, redisx.ErrInvalid, word)
		}
	}
	suite.Equal(t, spy.Trips(), nil)
}

func TestHostileKeys(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	texts := []string{"a", "a:b", "b", "a%3Ab", "{x}", "}", "*", "\x00\xff\r\n"}
	for _, ok := range []bool{true, false} {
		for _, name := range texts {
			l := suite.Must(ratelimit.New(e.Client, name, both(1, slow)...))(t)
			suite.OK(t, l.Reset(t.Context(), "?"))
			for _, key := range append(texts, "", strings.Repeat("\xff", ratelimit.MaxKeyLen)) {
				expect(t, l.Allow, key, 1, ok, 0)
			}
		}
	}
}

func TestLoneCallIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	spy := e.Spy(t)
	l := limiter(t, spy.Client, both(5, slow)...)
	expect(t, l.Allow, "k", 1, true, 4) // These load the scripts.
	expect(t, l.Peek, "k", 1, true, 4)
	spy.Trips()
	expect(t, l.Allow, "k", 1, true, 3)
	expect(t, l.Peek, "k", 1, true, 3)
	suite.OK(t, l.Reset(t.Context(), "k"))
	suite.Equal(t, spy.Trips(), [][]string{{"evalsha"}, {"evalsha"}, {"unlink"}})
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	l := limiter(t, spy.Client, both(5, slow)...)
	spy.LoseReply("eval")
	suite.Is(t, second(l.Allow(ctx, "k", 1)), redisx.ErrUnknownOutcome)
	spy.LoseReply("eval")
	suite.Is(t, l.Wait(ctx, "k", 1), redisx.ErrUnknownOutcome)
	spy.LoseReply("eval")
	expect(t, l.Peek, "k", 1, true, 3)
	spy.LoseReply("unlink")
	suite.OK(t, l.Reset(ctx, "k"))
	expect(t, l.Peek, "k", 1, true, 5)
}

// TestLostKeys evicts each rule's key in turn. The other rule still holds, and the new key expires.
func TestLostKeys(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	l := limiter(t, e.Client, both(5, slow)...)
	for i := range 2 {
		e.Flush(t)
		expect(t, l.Allow, "k", 2, true, 3)
		key := e.Keys(t)[i]
		suite.OK(t, e.Admin.Del(t.Context(), key).Err())
		expect(t, l.Allow, "k", 1, true, 2)
		about(t, e.Admin.PTTL(t.Context(), key).Val(), []time.Duration{slow / 5, slow}[i])
	}
}

func TestWrongType(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, l := t.Context(), limiter(t, e.Client, both(5, slow)...)
	for _, spoil := range [][]any{{"hset", "f", "v"}, {"set", "junk"}, {"rpush", "junk"}} {
		for i := range 2 {
			expect(t, l.Allow, "k", 1, true, 4)
			key := e.Keys(t)[i]
			suite.OK(t, e.Admin.Del(ctx, key).Err())
			suite.OK(t, e.Admin.Do(ctx, slices.Insert(slices.Clone(spoil), 1, any(key))...).Err())
			suite.Fails(t, second(l.Allow(ctx, "k", 1)), key)
			suite.OK(t, e.Admin.Del(ctx, key).Err())
			expect(t, l.Peek, "k", 1, true, 4)
			suite.OK(t, l.Reset(ctx, "k"))
		}
	}
}

func TestStoredForms(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, l := t.Context(), limiter(t, e.Client, both(7, slow)...)
	expect(t, l.Allow, "a b", 2, true, 5)
	keys := e.Keys(t)
	suite.Equal(t, keys, []string{e.Prefix + ":{ratelimit:sms:24.68}:b3600000000000:a%20b", e.Prefix + ":{ratelimit:sms:24.68}:w3600000000000:a%20b"})
	at, numbers, _ := strings.Cut(e.Admin.LIndex(ctx, keys[1], 0).Val(), " ")
	suite.Equal(t, numbers, "0 2")
	granted := suite.Must(strconv.ParseInt(at, 10, 64))(t)
	about(t, time.Until(time.UnixMicro(granted)), time.Minute)
	suite.Equal(t, e.Admin.Get(ctx, keys[0]).Val(), strconv.FormatInt(granted+1028571428571, 10)+" 7000000000003")
}

// TestGolden has state that lapses ten years after the fixture was made, so it
// checks only what must hold before then and after.
func TestGolden(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	const decade = 87 * slow
	window, bucket := ratelimit.Window(5, decade), ratelimit.Bucket(1, decade, 1)
	e.Golden(t, "ratelimit", func() {
		expect(t, limiter(t, e.Client, window, bucket).Allow, "k", 1, true, 0)
	}, func() {
		at, _, _ := strings.Cut(e.Admin.LIndex(t.Context(), e.Keys(t)[1], 0).Val(), " ")
		left := time.Until(time.UnixMicro(suite.Must(strconv.ParseInt(at, 10, 64))(t)).Add(decade))
		for rule, cost := range map[ratelimit.Rule]int{window: 5, bucket: 1} {
			d := suite.Must(limiter(t, e.Client, rule).Peek(t.Context(), "k", cost))(t)
			about(t, d.RetryAfter, max(0, left)+time.Minute)
		}
	})
}

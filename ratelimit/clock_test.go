package ratelimit_test

import (
	"cmp"
	"context"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/ratelimit"
	"github.com/tallybit/tallybit/redisx/redistest"
)

func allow(t *testing.T, l *ratelimit.Limiter, cost int) ratelimit.Decision {
	t.Helper()
	return suite.Must(l.Allow(t.Context(), "k", cost))(t)
}

func TestSteadyCalls(t *testing.T) {
	t.Parallel()
	for rule, want := range map[ratelimit.Rule]int{ratelimit.Window(10, 10*time.Second): 10, ratelimit.Bucket(10, 10*time.Second, 10): 19} {
		c, clock := redistest.New(t)
		l, passed := suite.Must(ratelimit.New(c, "api", rule))(t), 0
		for range 100 {
			if allow(t, l, 1).OK {
				passed++
			}
			clock.Advance(100 * time.Millisecond)
		}
		suite.Equal(t, passed, want)
	}
}

func TestRuleChange(t *testing.T) {
	t.Parallel()
	for _, rule := range []func(n int) ratelimit.Rule{
		func(n int) ratelimit.Rule { return ratelimit.Window(n, time.Second) },
		func(n int) ratelimit.Rule { return ratelimit.Bucket(n, time.Second, n) },
	} {
		c, clock := redistest.New(t)
		for _, n := range []int{5, 20} {
			l := suite.Must(ratelimit.New(c, "api", rule(n)))(t)
			for i := range n + 1 {
				suite.Equal(t, allow(t, l, 1).OK, i < n)
			}
			clock.Advance(time.Second)
		}
		suite.Equal(t, c.Redis().DBSize(t.Context()).Val(), 0)
	}
}

func TestSpentPermitsCarryOver(t *testing.T) {
	t.Parallel()
	c, clock := redistest.New(t)
	low := suite.Must(ratelimit.New(c, "api", ratelimit.Bucket(10, time.Hour, 10)))(t)
	high := suite.Must(ratelimit.New(c, "api", ratelimit.Bucket(1000, time.Hour, 100)))(t)
	allow(t, low, 5)
	suite.Equal(t, allow(t, high, 15), ratelimit.Decision{OK: true, Limit: 100, Remaining: 80, ResetAfter: 72 * time.Second})

	// The 20 permits now come back at the lower rate, though no call passes under it.
	suite.Equal(t, allow(t, low, 1), ratelimit.Decision{Limit: 10, ResetAfter: 2 * time.Hour, RetryAfter: 66 * time.Minute})
	clock.Advance(66*time.Minute - time.Microsecond)
	suite.Equal(t, allow(t, low, 1).RetryAfter, time.Microsecond)
	clock.Advance(time.Microsecond)
	suite.Equal(t, allow(t, low, 1).OK, true)

	// A refusal under the higher rate is right about when to retry, too.
	suite.Equal(t, allow(t, high, 91).RetryAfter, 3600*time.Millisecond)
	clock.Advance(3600 * time.Millisecond)
	suite.Equal(t, allow(t, high, 91).OK, true)
}

// The model is a debt in permits, which the rule of the latest call pays back.
func TestChangingBucketsAgreeWithModel(t *testing.T) {
	t.Parallel()
	const period = 977 * time.Second
	c, clock := redistest.New(t)
	r, debt := rand.New(rand.NewPCG(7, 7)), new(big.Rat)
	for range 300 {
		n, burst, cost := 1+r.IntN(200), 5+r.IntN(50), 1+r.IntN(5)
		d := allow(t, suite.Must(ratelimit.New(c, "api", ratelimit.Bucket(n, period, burst)))(t), cost)
		left := new(big.Rat).Sub(big.NewRat(int64(burst), 1), debt)
		price := big.NewRat(int64(cost), 1)
		suite.Equal(t, d.OK, left.Cmp(price) >= 0)
		if d.OK {
			debt.Add(debt, price)
			left.Sub(left, price)
		}
		suite.Equal(t, int64(d.Remaining), max(0, new(big.Int).Div(left.Num(), left.Denom()).Int64()))

		pause := r.Int64N(30e6)
		clock.Advance(time.Duration(pause) * time.Microsecond)
		if debt.Sub(debt, big.NewRat(pause*int64(n), period.Microseconds())).Sign() < 0 {
			debt.SetInt64(0)
		}
	}
}

// model is a rule by its definition: a list of grants, or a level in exact fractions.
type model struct {
	n, burst, period int64 // no burst for a window
	grants           [][2]int64
}

func (m *model) remaining(now int64) int64 {
	if m.burst == 0 {
		left := m.n
		for _, g := range m.grants {
			if now < g[0]+m.period {
				left -= g[1]
			}
		}
		return left
	}
	full, level, last := big.NewRat(m.burst, 1), big.NewRat(m.burst, 1), int64(0)
	for _, g := range append(m.grants, [2]int64{now, 0}) {
		if level.Add(level, new(big.Rat).Mul(big.NewRat(g[0]-last, 1), big.NewRat(m.n, m.period))).Cmp(full) > 0 {
			level.Set(full)
		}
		level.Sub(level, big.NewRat(g[1], 1))
		last = g[0]
	}
	return new(big.Int).Div(level.Num(), level.Denom()).Int64()
}

func TestAgreesWithModel(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(6, 6))
	for round := range 24 {
		var (
			rules  []ratelimit.Rule
			models []*model
		)
		scale := []int{1, 1, 99_999_989}[round%3]
		for range 1 + r.IntN(3) {
			n, burst, period := 3*scale+r.IntN(9*scale), (3+r.IntN(9))*scale, time.Duration(1000+r.IntN(2e9))*time.Microsecond
			rule := ratelimit.Bucket(n, period, burst)
			if r.IntN(2) == 0 {
				rule, burst = ratelimit.Window(n, period), 0
			}
			rules, models = append(rules, rule), append(models, &model{n: int64(n), burst: int64(burst), period: period.Microseconds()})
		}
		c, clock := redistest.New(t)
		l := suite.Must(ratelimit.New(c, "api", rules...))(t)
		remaining := func(after time.Duration) int {
			least := int64(1 << 62)
			for _, m := range models {
				least = min(least, m.remaining(clock.Now().Add(after).UnixMicro()))
			}
			return int(least)
		}
		try := func(cost int) ratelimit.Decision {
			before, d := remaining(0), allow(t, l, cost)
			if suite.Equal(t, d.OK, before >= cost); d.OK {
				for _, m := range models {
					m.grants = append(m.grants, [2]int64{clock.Now().UnixMicro(), int64(cost)})
				}
			}
			suite.Equal(t, d.Remaining, remaining(0))
			// Some rule with that few permits left has the Limit, and is full at ResetAfter and not before.
			now, reset := clock.Now().UnixMicro(), clock.Now().Add(d.ResetAfter).UnixMicro()
			suite.Equal(t, slices.ContainsFunc(models, func(m *model) bool {
				limit := cmp.Or(m.burst, m.n)
				return m.remaining(now) == int64(d.Remaining) && limit == int64(d.Limit) &&
					m.remaining(reset) == limit && (reset == now || m.remaining(reset-1) < limit)
			}), true)
			return d
		}
		for range 40 {
			cost := 1 + r.IntN(3*scale)
			if d := try(cost); !d.OK {
				clock.Advance(d.RetryAfter - time.Microsecond)
				suite.Equal(t, try(cost).RetryAfter, time.Microsecond)
				clock.Advance(time.Microsecond)
				suite.Equal(t, try(cost).OK, true)
			}
			clock.Advance(time.Duration(r.IntN(2)*r.IntN(1+r.IntN(5e8))) * time.Microsecond)
		}
	}
}

func TestClockTurnedBack(t *testing.T) {
	t.Parallel()
	c, clock := redistest.New(t)
	l := suite.Must(ratelimit.New(c, "api", ratelimit.Window(2, time.Hour)))(t)
	allow(t, l, 1)
	clock.Advance(-time.Minute)
	suite.Equal(t, allow(t, l, 1), ratelimit.Decision{OK: true, Limit: 2, ResetAfter: 61 * time.Minute})
	suite.Equal(t, allow(t, l, 2), ratelimit.Decision{Limit: 2, ResetAfter: 61 * time.Minute, RetryAfter: 61 * time.Minute})
}

func TestWaitFollowsTheClock(t *testing.T) {
	t.Parallel()
	c, clock := redistest.New(t)
	l := suite.Must(ratelimit.New(c, "api", ratelimit.Window(1, 24*time.Hour)))(t)
	allow(t, l, 1)
	start, done := clock.Now(), make(chan error, 1)
	go func() { done <- l.Wait(t.Context(), "k", 1) }()
	suite.Eventually(t, "the end of Wait", func() bool {
		clock.Advance(time.Hour)
		return len(done) == 1
	})
	suite.OK(t, <-done)
	suite.Equal(t, clock.Now().Sub(start) >= 24*time.Hour, true)
}

// get returns the status and Retry-After of a request from addr.
func get(ctx context.Context, limit func(http.Handler) http.Handler, addr string) []any {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	r.RemoteAddr = addr
	limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })).ServeHTTP(w, r)
	return []any{w.Code, w.Header().Get("Retry-After")}
}

func TestMiddlewareHeaders(t *testing.T) {
	t.Parallel()
	c, clock := redistest.New(t)
	l := suite.Must(ratelimit.New(c, "api", ratelimit.Bucket(100, time.Second, 100), ratelimit.Window(2, time.Minute)))(t)
	handler := l.Middleware(nil, nil)(http.NotFoundHandler())
	for _, want := range [][]string{{"2", "1", "60", ""}, {"2", "0", "60", ""}, {"2", "0", "59", "57"}} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		get := w.Header().Get
		suite.Equal(t, []string{get("X-RateLimit-Limit"), get("X-RateLimit-Remaining"), get("X-RateLimit-Reset"), get("Retry-After")}, want)
		clock.Advance(1500 * time.Millisecond)
	}
}

func TestMiddleware(t *testing.T) {
	t.Parallel()
	c, clock := redistest.New(t)
	ctx, l := t.Context(), suite.Must(ratelimit.New(c, "api", ratelimit.Window(1, time.Minute)))(t)
	limit := l.Middleware(nil, func(*http.Request, error) bool { return true })
	for _, twins := range [][2]string{{"192.0.2.1:1", "[::ffff:192.0.2.1]:2"}, {"192.0.2.2:1", "192.0.2.2:2"}, {"[2001:db8::1]:1", "[2001:db8::2]:1"}, {"[2001:db8:0:1::1]:1", "[2001:db8:0:1::1%eth0]:1"}} {
		suite.Equal(t, get(ctx, limit, twins[0]), []any{204, ""})
		suite.Equal(t, get(ctx, limit, twins[1]), []any{429, "60"})
		clock.Advance(1500 * time.Millisecond)
		suite.Equal(t, get(ctx, limit, twins[1]), []any{429, "59"})
	}
	suite.Equal(t, get(ctx, limit, strings.Repeat("x", 2000)), []any{400, ""})
	gone, cancel := context.WithCancel(ctx)
	cancel()
	suite.Equal(t, get(gone, limit, "192.0.2.3:1"), []any{503, ""})

	suite.OK(t, c.Redis().Close())
	_, err := l.Allow(ctx, "k", 1)
	suite.Is(t, err, redis.ErrClosed)
	suite.Equal(t, get(ctx, limit, "192.0.2.3:1"), []any{204, ""})
	suite.Equal(t, get(ctx, l.Middleware(nil, nil), "192.0.2.3:1"), []any{503, ""})
	suite.Equal(t, get(ctx, l.Middleware(nil, func(*http.Request, error) bool { return false }), "192.0.2.3:1"), []any{503, ""})
}

package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/tallybit/tallybit/ratelimit"
)

func ratelimitCalls(e *Env) {
	const roomy, tight = 10_000_000, 100 // permits an hour
	type verdict struct {
		ok        bool
		remaining int
	}
	keys := e.Pick(1000, 100_000)
	anyUser := func(c *Caller) string { return "user" + strconv.Itoa(c.IntN(keys)) }
	oneUser := func(*Caller) string { return "one" }
	limiter := func(rule ratelimit.Rule) *ratelimit.Limiter { return must(ratelimit.New(e.Client, "api", rule)) }
	bucket, window := limiter(ratelimit.Bucket(tight, time.Hour, tight)), limiter(ratelimit.Window(tight, time.Hour))
	open := limiter(ratelimit.Bucket(roomy, time.Hour, roomy))
	ours := func(decide func(context.Context, string, int) (ratelimit.Decision, error), key func(*Caller) string) Call {
		return func(c *Caller) any {
			d := must(decide(c, key(c), 1))
			return verdict{ok: d.OK, remaining: d.Remaining}
		}
	}
	plain, piped := redis_rate.NewLimiter(e.Redis), redis_rate.NewLimiter(e.AutoPipeliner())
	peers := func(perHour int, key func(*Caller) string) []Side {
		call := func(peer *redis_rate.Limiter) Call {
			return func(c *Caller) any {
				result := must(peer.Allow(c, key(c), redis_rate.PerHour(perHour)))
				return verdict{ok: result.Allowed > 0, remaining: result.Remaining}
			}
		}
		return []Side{{Name: "redis_rate", Call: call(plain)}, {Name: "redis_rate, auto-pipelined", Call: call(piped), Repeat: true}}
	}
	handler := bucket.Middleware(func(r *http.Request) string { return r.Host }, nil)(http.NotFoundHandler())
	serve := func(c *Caller) any {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, (&http.Request{Host: anyUser(c)}).WithContext(c))
		return verdict{ok: w.Code == http.StatusNotFound, remaining: must(strconv.Atoi(w.Header().Get("X-RateLimit-Remaining")))}
	}

	// Each row is a table of its own, since it starts with no permits spent.
	for _, row := range []Row{
		{Op: "Allow, Bucket", Ours: ours(bucket.Allow, anyUser), Peers: peers(tight, anyUser)},
		{Op: "Allow, Window", Ours: ours(window.Allow, anyUser), Peers: peers(tight, anyUser)},
		{Op: "Allow, Bucket, refused", Size: "1 key", Trials: tight + 10, Ours: ours(bucket.Allow, oneUser), Peers: peers(tight, oneUser)},
		{Op: "Middleware, with its headers", Ours: serve, Peers: peers(tight, anyUser)},
		{
			Op:    "Wait, passing",
			Ours:  func(c *Caller) any { return noAnswer(open.Wait(c, anyUser(c), 1)) },
			Peers: peers(roomy, anyUser),
			Check: func(c *Caller) { require(must(open.Peek(c, anyUser(c), 1)).OK, "the bucket is empty") },
		},
	} {
		e.Run(Table{Size: short(keys) + " keys", Setup: e.Flush, Rows: []Row{row}})
	}
}

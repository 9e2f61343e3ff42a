package main

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/tallybit/tallybit/ratelimit"
)

func init() {
	register("ratelimit/calls", ratelimitCalls)
	register("ratelimit/memory", ratelimitMemory)
}

func ratelimitCalls(e *Env) {
	keys := make([]string, e.Pick(1000, 100_000, 1_000_000))
	for i := range keys {
		keys[i] = "user" + strconv.Itoa(i)
	}
	many := short(float64(len(keys))) + " keys"
	peer := redis_rate.NewLimiter(e.Redis)
	row := func(op string, keys []string, size string, ours func(ctx context.Context, key string) error, theirs func(ctx context.Context, key string) error) {
		side := func(name string, call func(context.Context, string) error) Side {
			return Side{Name: name, Call: func(ctx context.Context, r *rand.Rand) error { return call(ctx, keys[r.IntN(len(keys))]) }}
		}
		e.Flush()
		e.CompareCalls(Row{Op: op, Size: size, Sides: []Side{side("Tallybit", ours), side("redis_rate", theirs)}})
	}
	allow := func(rules ...ratelimit.Rule) func(context.Context, string) error {
		l := must(ratelimit.New(e.Client, "api", rules...))
		return func(ctx context.Context, key string) error {
			_, err := l.Allow(ctx, key, 1)
			return err
		}
	}
	peerAllow := func(perHour, cost int) func(context.Context, string) error {
		return func(ctx context.Context, key string) error {
			_, err := peer.AllowN(ctx, key, redis_rate.PerHour(perHour), cost)
			return err
		}
	}
	const roomy, tight = 10_000_000, 100
	row("Allow, Bucket", keys, many, allow(ratelimit.Bucket(tight, time.Hour, tight)), peerAllow(tight, 1))
	row("Allow, Window", keys, many, allow(ratelimit.Window(tight, time.Hour)), peerAllow(tight, 1))
	row("Allow, Bucket, passing", keys[:1], "1 key", allow(ratelimit.Bucket(roomy, time.Hour, roomy)), peerAllow(roomy, 1))
	row("Allow, Window, passing", keys[:1], "1 key", allow(ratelimit.Window(roomy, time.Hour)), peerAllow(roomy, 1))
	row("Allow, Bucket, refused", keys[:1], "1 key", allow(ratelimit.Bucket(tight, time.Hour, tight)), peerAllow(tight, 1))

	l := must(ratelimit.New(e.Client, "api", ratelimit.Bucket(roomy, time.Hour, roomy)))
	row("Wait, passing", keys, many, func(ctx context.Context, key string) error { return l.Wait(ctx, key, 1) }, peerAllow(roomy, 1))
	row("Peek", keys, many, func(ctx context.Context, key string) error {
		_, err := l.Peek(ctx, key, 1)
		return err
	}, peerAllow(roomy, 0))
	row("Reset", keys, many, l.Reset, peer.Reset)

	for _, rule := range []ratelimit.Rule{ratelimit.Bucket(5, time.Hour, 5), ratelimit.Window(5, time.Hour)} {
		e.Flush()
		l := must(ratelimit.New(e.Client, "api", rule))
		for range 7 {
			agree("the decision", must(l.Allow(e.Ctx, "k", 1)).OK, must(peer.Allow(e.Ctx, "k", redis_rate.PerHour(5))).Allowed > 0)
		}
	}
}

func ratelimitMemory(e *Env) {
	if e.On == "embedded" {
		return
	}
	for _, rule := range []ratelimit.Rule{ratelimit.Bucket(1000, 1000*time.Hour, 1000), ratelimit.Window(1000, time.Hour)} {
		for _, grants := range []int{1, 1000} {
			e.Flush()
			l := must(ratelimit.New(e.Client, "api", rule))
			for range grants {
				must(l.Allow(e.Ctx, "user12345", 1))
			}
			e.Figure("bytes a key, "+rule.String(), strconv.Itoa(grants)+" grants", strconv.FormatInt(e.Bytes("tb:*"), 10), "")
		}
	}
}

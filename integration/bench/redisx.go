package main

import (
	"context"
	"sync/atomic"

	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// redisxObserve shows what Config.Observe adds to a cheap call.
func redisxObserve(e *Env) {
	const users = 100_000
	var observed atomic.Int64
	mark := func(cfg redisx.Config) Call {
		p := must(signin.Open(e.Ctx, must(redisx.New(e.Redis, cfg)), "users", redisx.Dense(0, users), signin.Config{}))
		login, day := p.Event("login"), p.Today()
		return func(c *Caller) any { return noAnswer(login.Mark(c, c.IntN(users), day)) }
	}
	e.Run(Table{Size: "100K ids", Rows: []Row{{
		Op:     "Mark, with Observe",
		Trials: 10,
		Ours:   mark(redisx.Config{Observe: func(context.Context, redisx.Operation) { observed.Add(1) }}),
		Peers:  []Side{{Name: "without Observe", Call: mark(redisx.Config{})}},
		Check:  func(*Caller) { require(observed.Load() >= 10, "%d of 10 calls were observed", observed.Load()) },
	}}})
}

package main

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

// autoClient sends one call's commands together, on a client that merges
// concurrent calls. Each command has its key after its name, or is an EVALSHA.
type autoClient func(ctx context.Context, cmds [][]string) error

// AutoPipelined returns the sides that send a call's commands through rueidis
// and through go-redis's AutoPipeline, in both its modes. The fastest is shown.
func (e *Env) AutoPipelined(cmds func(r *rand.Rand) [][]string) []Side {
	if e.auto == nil {
		e.auto = e.autoClients(e.Addrs)
	}
	return autoSides("auto-pipelined", e.auto, cmds)
}

func autoSides(name string, clients []autoClient, cmds func(r *rand.Rand) [][]string) []Side {
	var sides []Side
	for _, send := range clients {
		sides = append(sides, Side{Name: name, Call: func(ctx context.Context, r *rand.Rand) error { return send(ctx, cmds(r)) }})
	}
	return sides
}

// autoClients connects each auto-pipelining client to addrs.
func (e *Env) autoClients(addrs []string) []autoClient {
	return []autoClient{e.rueidisClient(addrs), e.autoPipeline(addrs, false), e.autoPipeline(addrs, true)}
}

func (e *Env) rueidisClient(addrs []string) autoClient {
	c := must(rueidis.NewClient(rueidis.ClientOption{
		InitAddress: addrs, Password: e.site.password, DisableCache: true, ForceSingleClient: len(addrs) == 1, PipelineMultiplex: -1,
	}))
	e.Cleanup(c.Close)
	return func(ctx context.Context, cmds [][]string) error {
		built := make(rueidis.Commands, len(cmds))
		for i, cmd := range cmds {
			key := 1
			if cmd[0] == "evalsha" {
				key = 3
			}
			built[i] = c.B().Arbitrary(cmd[:key]...).Keys(cmd[key]).Args(cmd[key+1:]...).Build()
		}
		for _, reply := range c.DoMulti(ctx, built...) {
			if err := reply.Error(); err != nil && !rueidis.IsRedisNil(err) {
				return err
			}
		}
		return nil
	}
}

func (e *Env) autoPipeline(addrs []string, fullDuplex bool) autoClient {
	options := e.site.options()
	options.Addrs = addrs
	rdb := redis.NewUniversalClient(options)
	e.Cleanup(func() { _ = rdb.Close() })
	auto := must(rdb.AsyncAutoPipeline())
	if fullDuplex {
		check(auto.Close())
		auto = must(rdb.AsyncAutoPipelineWithOptions(&redis.AutoPipelineOptions{FullDuplex: true}))
	}
	return func(ctx context.Context, cmds [][]string) error {
		futures := make([]redis.AutoFuture, len(cmds))
		for i, cmd := range cmds {
			futures[i] = auto.Submit(ctx, redis.NewCmd(ctx, boxed(cmd)...))
		}
		for _, future := range futures {
			if err := future.Wait(); err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
		}
		return nil
	}
}

// Recipe returns the side that sends a call's commands in a pipeline of their own, on plain go-redis.
func (e *Env) Recipe(cmds func(r *rand.Rand) [][]string) Side {
	return Side{Name: "recipe", Call: func(ctx context.Context, r *rand.Rand) error {
		pipe := e.Redis.Pipeline()
		for _, cmd := range cmds(r) {
			pipe.Do(ctx, boxed(cmd)...)
		}
		if _, err := pipe.Exec(ctx); !errors.Is(err, redis.Nil) {
			return err
		}
		return nil
	}}
}

func boxed(cmd []string) []any {
	args := make([]any, len(cmd))
	for i, arg := range cmd {
		args[i] = arg
	}
	return args
}

package main

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

// Cmds are the commands of one round trip. Each has its key after its name, or is an EVALSHA.
type Cmds = [][]string

// Replies are the replies to Cmds.
type Replies = []*redis.Cmd

// command returns a command of the first words and then the rest.
func command(rest []string, first ...string) []string { return append(first, rest...) }

func boxed(cmd []string) []any {
	args := make([]any, len(cmd))
	for i, arg := range cmd {
		args[i] = arg
	}
	return args
}

// send sends commands in one round trip on plain go-redis. One command needs no pipeline.
func send(ctx context.Context, rdb redis.UniversalClient, cmds Cmds) Replies {
	replies := make(Replies, len(cmds))
	if len(cmds) == 1 {
		replies[0] = rdb.Do(ctx, boxed(cmds[0])...)
	} else {
		pipe := rdb.Pipeline()
		for i, cmd := range cmds {
			replies[i] = pipe.Do(ctx, boxed(cmd)...)
		}
		_, err := pipe.Exec(ctx)
		checkReply(err)
	}
	for _, reply := range replies {
		checkReply(reply.Err())
	}
	return replies
}

// pipelined sends what fill queues for 0 to n-1, in pipelines of about so many commands.
func pipelined(ctx context.Context, rdb redis.UniversalClient, commands, n int, fill func(pipe redis.Pipeliner, i int)) {
	pipe := rdb.Pipeline()
	for i := range n {
		fill(pipe, i)
		if pipe.Len() >= commands || i == n-1 {
			must(pipe.Exec(ctx))
		}
	}
}

// checkReply takes a missing value for no failure.
func checkReply(err error) {
	if !errors.Is(err, redis.Nil) {
		check(err)
	}
}

// number reads a reply as a whole number, which is 0 for a missing value.
func number(reply *redis.Cmd) int64 {
	n, err := reply.Int64()
	checkReply(err)
	return n
}

// These are the commonest values of Row.Answer.
func firstReply(r Replies) any  { return r[0].Val() }
func firstNumber(r Replies) any { return number(r[0]) }
func firstIsOne(r Replies) any  { return number(r[0]) == 1 }
func firstSorted(r Replies) any { return sorted(must(r[0].StringSlice())) }

// recipeSide sends a call's commands in a round trip of their own.
func recipeSide(name string, rdb redis.UniversalClient, cmds func(*Caller) Cmds, answer func(Replies) any) Side {
	return Side{Name: name, Call: func(c *Caller) any {
		replies := send(c, rdb, cmds(c))
		if answer == nil || !c.wantsAnswer {
			return nil
		}
		return answer(replies)
	}}
}

// autoClient sends one call's commands on a client that lets concurrent calls share round trips. It drops the replies.
type autoClient func(ctx context.Context, cmds Cmds)

// AutoPipelined returns the sides that send a call's commands through each autoClient.
func (e *Env) AutoPipelined(cmds func(*Caller) Cmds) []Side {
	if e.auto == nil {
		e.auto = e.autoClients(e.site.addrs...)
	}
	return autoSides("auto-pipelined", e.auto, func(c *Caller, client int) { e.auto[client](c, cmds(c)) })
}

// autoSides returns a side for each client. They share a name, so the fastest is shown.
// A lone caller has no round trips to share, and gets only the first client, rueidis.
func autoSides(name string, clients []autoClient, call func(c *Caller, client int)) (sides []Side) {
	for i := range clients {
		sides = append(sides, Side{Name: name, Repeat: true, NotAlone: i > 0, Call: func(c *Caller) any {
			call(c, i)
			return nil
		}})
	}
	return sides
}

// autoClients connects rueidis, and go-redis's AutoPipeline in both its modes.
func (e *Env) autoClients(addrs ...string) []autoClient {
	return []autoClient{
		e.rueidisClient(addrs),
		goRedisClient(must(e.Dial(addrs...).AsyncAutoPipeline())),
		goRedisClient(must(e.Dial(addrs...).AsyncAutoPipelineWithOptions(&redis.AutoPipelineOptions{FullDuplex: true}))),
	}
}

func (e *Env) rueidisClient(addrs []string) autoClient {
	client := must(rueidis.NewClient(rueidis.ClientOption{
		InitAddress: addrs, Password: e.site.password, DisableCache: true, ForceSingleClient: len(addrs) == 1, PipelineMultiplex: -1,
	}))
	e.Cleanup(client.Close)
	return func(ctx context.Context, cmds Cmds) {
		built := make(rueidis.Commands, len(cmds))
		for i, cmd := range cmds {
			key := 1
			if cmd[0] == "evalsha" {
				key = 3
			}
			built[i] = client.B().Arbitrary(cmd[:key]...).Keys(cmd[key]).Args(cmd[key+1:]...).Build()
		}
		for _, reply := range client.DoMulti(ctx, built...) {
			if err := reply.Error(); !rueidis.IsRedisNil(err) {
				check(err)
			}
		}
	}
}

func goRedisClient(auto *redis.AutoPipeliner) autoClient {
	return func(ctx context.Context, cmds Cmds) {
		futures := make([]redis.AutoFuture, len(cmds))
		for i, cmd := range cmds {
			futures[i] = auto.Submit(ctx, redis.NewCmd(ctx, boxed(cmd)...))
		}
		for _, future := range futures {
			checkReply(future.Wait())
		}
	}
}

// AutoPipeliner returns a go-redis client whose concurrent calls share round trips, for a peer library to run on.
func (e *Env) AutoPipeliner() *redis.AutoPipeliner {
	return must(e.Dial(e.site.addrs...).AutoPipeline())
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/integration/proxy"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

// Env is what a case runs in.
type Env struct {
	Ctx context.Context
	// On is the topology: single, cluster, network or embedded.
	On string
	// Size is small, usual or large.
	Size string
	// Client is Tallybit's, with the default prefix.
	Client *redisx.Client
	// Redis is the plain go-redis client, for recipes.
	Redis redis.UniversalClient
	// Setup reaches the same data and bypasses the slow network.
	Setup redis.UniversalClient
	// Addrs are for peers that make their own client.
	Addrs []string
	// Rand draws the inputs, from the run's seed.
	Rand *rand.Rand

	site     *site
	name     string
	auto     []autoClient
	cleanups []func()
}

// runCase runs one case on emptied servers. The case fails by panicking.
func (s *site) runCase(ctx context.Context, name, size string) (err error) {
	if !slices.Contains([]string{"small", "usual", "large"}, size) {
		return fmt.Errorf("-size %q is not small, usual or large", size)
	}
	e := &Env{Ctx: ctx, On: s.on, Size: size, Addrs: s.addrs, site: s, name: name, Rand: rand.New(rand.NewPCG(*seedFlag, 0))}
	defer func() {
		for _, cleanup := range slices.Backward(e.cleanups) {
			cleanup()
		}
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
			if _, ok := r.(failure); !ok {
				err = fmt.Errorf("%w\n%s", err, debug.Stack())
			}
		}
		debug.FreeOSMemory()
	}()
	e.Redis = redis.NewUniversalClient(s.options())
	e.Setup = e.Redis
	if s.on == "network" {
		e.Setup = s.nodes[0].Admin
	}
	e.Cleanup(func() { _ = e.Redis.Close() })
	e.Flush()
	e.Client = must(redisx.New(e.Redis, redisx.Config{}))
	cases[name](e)
	return nil
}

// Cleanup runs fn when the case ends.
func (e *Env) Cleanup(fn func()) { e.cleanups = append(e.cleanups, fn) }

// Pick returns the value for the run's size.
func (e *Env) Pick(small, usual, large int) int {
	return map[string]int{"small": small, "usual": usual, "large": large}[e.Size]
}

// Via returns the address at which to dial a peer's own server: on the
// network topology, that of a proxy as slow as the one before Redis.
func (e *Env) Via(addr string) string {
	if e.On != "network" {
		return addr
	}
	p := must(proxy.Start(addr, network))
	e.Cleanup(p.Close)
	return p.Addr
}

// Flush empties the servers.
func (e *Env) Flush() {
	check(suite.EachMaster(e.Ctx, e.Setup, func(ctx context.Context, node *redis.Client) error {
		return node.FlushAll(ctx).Err()
	}))
}

// Bytes returns the memory used by the keys that match a glob. It is zero on miniredis.
func (e *Env) Bytes(glob string) int64 {
	if e.On == "embedded" {
		return 0
	}
	var total atomic.Int64
	check(suite.EachMaster(e.Ctx, e.Setup, func(ctx context.Context, node *redis.Client) error {
		for cursor := uint64(0); ; {
			keys, next, err := node.Scan(ctx, cursor, glob, 10_000).Result()
			if err != nil {
				return err
			}
			pipe, sizes := node.Pipeline(), make([]*redis.IntCmd, len(keys))
			for i, key := range keys {
				sizes[i] = pipe.MemoryUsage(ctx, key, 0)
			}
			if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			for _, size := range sizes {
				total.Add(size.Val())
			}
			if cursor = next; cursor == 0 {
				return nil
			}
		}
	}))
	return total.Load()
}

// failure is how a case gives up.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// agree fails the case unless Tallybit and a peer gave the same answer.
func agree[T any](what string, ours, theirs T) {
	if !reflect.DeepEqual(ours, theirs) {
		check(fmt.Errorf("%s: Tallybit says %.200s, the peer says %.200s", what, fmt.Sprint(ours), fmt.Sprint(theirs)))
	}
}

package main

import (
	"context"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/integration/proxy"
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
	// Direct reaches the same data and bypasses the slow network. It is for set-ups and checks.
	Direct redis.UniversalClient
	// Rand draws the inputs, from the run's seed.
	Rand *rand.Rand

	name     string
	plan     plan
	site     *site
	report   *report
	auto     []autoClient
	skipped  string
	cleanups []func()
}

// runCase runs the case on emptied servers.
func (e *Env) runCase() {
	defer debug.FreeOSMemory()
	defer func() {
		for _, cleanup := range slices.Backward(e.cleanups) {
			cleanup()
		}
	}()
	start := time.Now()
	e.Rand, e.Redis = rand.New(rand.NewPCG(*seedFlag, 0)), e.Dial(e.site.addrs...)
	e.Direct = e.Redis
	if e.On == "network" {
		e.Direct = e.site.nodes[0].Admin
	}
	e.Flush()
	e.Client = must(redisx.New(e.Redis, redisx.Config{}))
	cases[e.name](e)
	note := e.name + " " + duration(time.Since(start))
	if e.skipped != "" {
		note = e.name + " is skipped on " + e.On + ", as " + e.skipped
	}
	e.report.notes = append(e.report.notes, note)
}

// SkipOn reports whether the topology is one of these. The case must then return, and the reason is printed.
func (e *Env) SkipOn(reason string, topologies ...string) bool {
	if slices.Contains(topologies, e.On) {
		e.skipped = reason
	}
	return e.skipped != ""
}

// Cleanup runs fn when the case ends.
func (e *Env) Cleanup(fn func()) { e.cleanups = append(e.cleanups, fn) }

// Pick returns the size of an input. miniredis is so slow that it always gets a tenth of the small one.
func (e *Env) Pick(small, usual int) int {
	if e.On == "embedded" {
		return small / 10
	}
	return map[string]int{"small": small, "usual": usual, "large": 10 * usual}[e.Size]
}

// Dial returns a new go-redis client, which is closed when the case ends.
func (e *Env) Dial(addrs ...string) redis.UniversalClient {
	options := e.site.options()
	options.Addrs = addrs
	rdb := redis.NewUniversalClient(options)
	e.Cleanup(func() { _ = rdb.Close() })
	return rdb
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

// masters returns a client of each server.
func (e *Env) masters() (clients []redis.UniversalClient) {
	if e.On == "embedded" {
		return []redis.UniversalClient{e.Direct}
	}
	for _, node := range e.site.nodes {
		clients = append(clients, node.Admin)
	}
	return clients
}

// Flush empties the servers.
func (e *Env) Flush() {
	for _, master := range e.masters() {
		check(master.FlushAll(e.Ctx).Err())
	}
}

// onKeys sends a command for each key that matches a glob.
func (e *Env) onKeys(glob string, command func(key string) []string) (replies Replies) {
	for _, master := range e.masters() {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			keys, next, err := master.Scan(e.Ctx, cursor, glob, 10_000).Result()
			check(err)
			replies, cursor = append(replies, send(e.Ctx, master, mapped(keys, command))...), next
		}
	}
	return replies
}

// Deleter returns a function that deletes the keys that match a glob. It uses DEL, because
// the server would do the work of an UNLINK while the next round is being timed.
func (e *Env) Deleter(glob string) func() {
	return func() { e.onKeys(glob, func(key string) []string { return []string{"del", key} }) }
}

// Bytes returns the memory used by the keys that match a glob. It is zero on miniredis.
func (e *Env) Bytes(glob string) (total int64) {
	if e.On == "embedded" {
		return 0
	}
	for _, reply := range e.onKeys(glob, func(key string) []string { return []string{"memory", "usage", key, "samples", "50000"} }) {
		total += number(reply)
	}
	return total
}

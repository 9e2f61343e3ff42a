package main

import (
	"context"
	"flag"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	zerobloom "github.com/zeromicro/go-zero/core/bloom"
	"github.com/zeromicro/go-zero/core/logx"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"
)

var redisBloomFlag = flag.String("redisbloom", "", "host:port of a server that has the RedisBloom module")

// go-zero would print its statistics into the table, in any case of the run.
func init() { logx.Disable() }

// goZeroFilter is go-zero's filter, at the 20 bits an item that its manual advises.
type goZeroFilter struct {
	e      *Env
	bits   int
	filter *zerobloom.Filter
}

func newGoZeroFilter(e *Env, n int) *goZeroFilter {
	conf := zeroredis.RedisConf{Host: strings.Join(e.site.addrs, ","), Type: zeroredis.NodeType, Pass: e.site.password, NonBlock: true}
	if e.On == "cluster" {
		conf.Type = zeroredis.ClusterType
	}
	return &goZeroFilter{e: e, bits: 20 * n, filter: zerobloom.New(must(zeroredis.NewRedis(conf)), "go-zero", uint(20*n))}
}

// fill stores random bytes, since adding the items would take minutes. A full
// filter has half its bits set too, and its look-ups of absent items stop as early.
func (z *goZeroFilter) fill() {
	ctx, bitmap := z.e.Ctx, make([]byte, z.bits/8)
	must(rand.NewChaCha8([32]byte{}).Read(bitmap))
	check(z.e.Direct.Set(ctx, "go-zero", bitmap, 0).Err())
	check(z.filter.AddCtx(ctx, []byte("member")))
	for range 200 { // Without some successes, its circuit breaker opens at the errors of the connections' handshakes.
		require(must(z.filter.ExistsCtx(ctx, []byte("member"))), "go-zero lost a member")
	}
}

// side does what the module's command does.
func (z *goZeroFilter) side(command string, item func(*Caller) string) Side {
	if command == "BF.ADD" {
		return Side{Name: "go-zero", Call: func(c *Caller) any { return noAnswer(z.filter.AddCtx(c, []byte(item(c)))) }}
	}
	return Side{Name: "go-zero", Call: func(c *Caller) any { return must(z.filter.ExistsCtx(c, []byte(item(c)))) }}
}

// bloomModule is a RedisBloom filter, on a server that is not the benchmark's to
// flush. The methods that return sides return none for a nil one.
type bloomModule struct {
	key, copyKey string
	rdb          redis.UniversalClient
	clients      []autoClient
}

// moduleItems is the part of millions of items on which the module is timed.
const moduleItems = 250_000

func newBloomModule(e *Env) *bloomModule {
	if *redisBloomFlag == "" || e.On == "cluster" || e.On == "embedded" {
		return nil
	}
	addr, key := e.Via(*redisBloomFlag), "bench:"+strconv.Itoa(rand.IntN(1e9))
	m := &bloomModule{key: key, copyKey: key + ":copy", rdb: e.Dial(addr), clients: e.autoClients(addr)}
	e.Cleanup(func() { m.rdb.Unlink(context.WithoutCancel(e.Ctx), m.key, m.copyKey) })
	return m
}

// sendItems sends n items in commands of 2,000, four at a time, so that the server never waits.
func sendItems(ctx context.Context, client autoClient, name, key string, n int, item func(i int) string) {
	const step = 2000
	part := func(k int) {
		items := generate(min(step, n-k*step), func(i int) string { return item(k*step + i) })
		client(ctx, Cmds{command(items, name, key)})
	}
	if n <= step {
		part(0)
	} else {
		inParallel(4, (n+step-1)/step, part)
	}
}

func (m *bloomModule) fill(ctx context.Context, client autoClient, key string, capacity, n int) {
	check(m.rdb.BFReserve(ctx, key, errorRate, int64(capacity)).Err())
	sendItems(ctx, client, "BF.MADD", key, n, order)
}

func (m *bloomModule) lookUp(ctx context.Context, items []string) []bool {
	return must(m.rdb.BFMExists(ctx, m.key, boxed(items)...).Result())
}

func (m *bloomModule) single(name string, item func(*Caller) string) []Side {
	if m == nil {
		return nil
	}
	cmds := func(c *Caller) Cmds { return Cmds{{name, m.key, item(c)}} }
	auto := autoSides(name+" auto-pipelined", m.clients, func(c *Caller, client int) { m.clients[client](c, cmds(c)) })
	return append([]Side{recipeSide(name, m.rdb, cmds, nil)}, auto...)
}

// bulk does a job through rueidis and through plain go-redis. The faster is shown.
func (m *bloomModule) bulk(name string, items int, call func(c *Caller, client autoClient)) []Side {
	if m == nil {
		return nil
	}
	plain := func(ctx context.Context, cmds Cmds) { send(ctx, m.rdb, cmds) }
	return mapped([]autoClient{m.clients[0], plain}, func(client autoClient) Side {
		return Side{Name: name, Items: items, Call: func(c *Caller) any { call(c, client); return nil }}
	})
}

func (m *bloomModule) many(name string, n int, draw func(c *Caller, n int) []string) []Side {
	n = min(n, moduleItems)
	return m.bulk(name, n, func(c *Caller, client autoClient) {
		items := draw(c, n)
		sendItems(c, client, name, m.key, n, func(i int) string { return items[i] })
	})
}

// load makes its items while it is timed, as Tallybit's Load does.
func (m *bloomModule) load(n int) []Side {
	n = min(n, moduleItems)
	return m.bulk("BF.MADD", n, func(c *Caller, client autoClient) { sendItems(c, client, "BF.MADD", m.key, n, order) })
}

func (m *bloomModule) grow(capacity, n int) []Side {
	return m.bulk("BF.MADD", n, func(c *Caller, client autoClient) {
		m.fill(c, client, m.copyKey, capacity, n)
		check(m.rdb.Unlink(c, m.copyKey).Err())
	})
}

// copy restores under another key, as the module has no way to replace a filter that is in use.
func (m *bloomModule) copy() []Side {
	return sidesIf(m != nil, Side{Name: "BF.SCANDUMP and BF.LOADCHUNK", Call: func(c *Caller) any {
		next := func(cursor int64) redis.ScanDump { return must(m.rdb.BFScanDump(c, m.key, cursor).Result()) }
		for chunk := next(0); chunk.Iter != 0; chunk = next(chunk.Iter) {
			check(m.rdb.BFLoadChunk(c, m.copyKey, chunk.Iter, chunk.Data).Err())
		}
		return noAnswer(m.rdb.Unlink(c, m.copyKey).Err())
	}})
}

package main

import (
	"cmp"
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	zerobloom "github.com/zeromicro/go-zero/core/bloom"
	"github.com/zeromicro/go-zero/core/logx"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"
)

var redisBloomFlag = flag.String("redisbloom", "", "host:port of a server that has the RedisBloom module")

// go-zero would print its statistics into the table.
func init() { logx.Disable() }

// bloomZero is go-zero's filter, at the 20 bits an item that its manual advises.
type bloomZero struct{ filter *zerobloom.Filter }

func newBloomZero(e *Env, n int) *bloomZero {
	conf := zeroredis.RedisConf{Host: strings.Join(e.Addrs, ","), Type: zeroredis.NodeType, Pass: e.site.password, NonBlock: true}
	if e.On == "cluster" {
		conf.Type = zeroredis.ClusterType
	}
	// Adding n items would take minutes. A full filter has half its bits set, as
	// random bytes have; its look-ups then stop early, as they do for absent items.
	bits := make([]byte, n*20/8)
	must(rand.NewChaCha8([32]byte{}).Read(bits))
	check(e.Setup.Set(e.Ctx, "go-zero", bits, 0).Err())
	return &bloomZero{zerobloom.New(must(zeroredis.NewRedis(conf)), "go-zero", uint(n)*20)}
}

func (z *bloomZero) addAndLookUp(ctx context.Context, items []string) []bool {
	var answers []bool
	for _, item := range items {
		check(z.filter.AddCtx(ctx, []byte(item)))
		answers = append(answers, must(z.filter.ExistsCtx(ctx, []byte(item))))
	}
	return answers
}

func (z *bloomZero) exists(draw func(*rand.Rand) string) []Side {
	return []Side{{Name: "go-zero", Call: func(ctx context.Context, r *rand.Rand) error {
		_, err := z.filter.ExistsCtx(ctx, []byte(draw(r)))
		return err
	}}}
}

func (z *bloomZero) add(draw func(*rand.Rand) string) []Side {
	return []Side{{Name: "go-zero", Call: func(ctx context.Context, r *rand.Rand) error {
		return z.filter.AddCtx(ctx, []byte(draw(r)))
	}}}
}

// bloomModule is a RedisBloom filter, on a server that is not the bench's to
// flush. The methods that return sides return none for a nil one.
type bloomModule struct {
	*Env
	key  string
	rdb  *redis.Client
	auto []autoClient
}

func newBloomModule(e *Env, n int) *bloomModule {
	if *redisBloomFlag == "" || e.On == "cluster" || e.On == "embedded" {
		return nil
	}
	addr := e.Via(*redisBloomFlag)
	options := e.site.options()
	options.Addrs = []string{addr}
	m := &bloomModule{Env: e, key: "bench:" + strconv.Itoa(rand.IntN(1e9)), rdb: redis.NewClient(options.Simple()), auto: e.autoClients([]string{addr})}
	direct := redis.NewClient(&redis.Options{Addr: *redisBloomFlag})
	e.Cleanup(func() {
		direct.Unlink(context.Background(), m.key, m.key+":copy")
		_, _ = direct.Close(), m.rdb.Close()
	})
	check(direct.BFReserve(e.Ctx, m.key, bloomRate, int64(n)).Err())
	check(bloomInParallel(n, 10_000, func(first, end int) error {
		items := make([]any, 0, end-first)
		for i := first; i < end; i++ {
			items = append(items, bloomItem(i))
		}
		return direct.BFMAdd(e.Ctx, m.key, items...).Err()
	}))
	return m
}

// bloomInParallel keeps a few commands of step items under way, so that the server never waits.
func bloomInParallel(n, step int, send func(first, end int) error) error {
	if n <= step {
		return send(0, n)
	}
	var (
		wg   sync.WaitGroup
		errs [4]error
	)
	for i := range errs {
		wg.Go(func() {
			for first := i * step; first < n && errs[i] == nil; first += len(errs) * step {
				errs[i] = send(first, min(first+step, n))
			}
		})
	}
	wg.Wait()
	return cmp.Or(errs[:]...)
}

func (m *bloomModule) lookUp(items []string) []bool {
	return must(m.rdb.BFMExists(m.Ctx, m.key, boxed(items)...).Result())
}

func (m *bloomModule) bytes() int64 { return must(m.rdb.MemoryUsage(m.Ctx, m.key).Result()) }

// lone sends one command through plain go-redis and through rueidis.
func (m *bloomModule) lone(command string, draw func(*rand.Rand) string) []Side {
	if m == nil {
		return nil
	}
	return autoSides(command, m.direct(), func(r *rand.Rand) [][]string { return [][]string{{command, m.key, draw(r)}} })
}

func (m *bloomModule) direct() []autoClient {
	return []autoClient{m.auto[0], func(ctx context.Context, cmds [][]string) error { return m.rdb.Do(ctx, boxed(cmds[0])...).Err() }}
}

func (m *bloomModule) single(command string, draw func(*rand.Rand) string) []Side {
	if m == nil {
		return nil
	}
	return autoSides(command+" auto-pipelined", m.auto, func(r *rand.Rand) [][]string { return [][]string{{command, m.key, draw(r)}} })
}

// many sends n items in commands of 2,000, through rueidis and through go-redis. Of millions, it is timed on a part.
func (m *bloomModule) many(command string, n int, draw func(r *rand.Rand, n int) []string) []Side {
	if m == nil {
		return nil
	}
	var sides []Side
	for _, send := range m.direct() {
		sides = append(sides, Side{Name: command, Items: min(n, 250_000), Call: func(ctx context.Context, r *rand.Rand) error {
			items := draw(r, min(n, 250_000))
			return bloomInParallel(len(items), 2000, func(first, end int) error {
				return send(ctx, [][]string{slices.Concat([]string{command, m.key}, items[first:end])})
			})
		}})
	}
	return sides
}

func (m *bloomModule) chunks(ctx context.Context) (chunks []redis.ScanDump) {
	for chunk := (redis.ScanDump{}); ; chunks = append(chunks, chunk) {
		if chunk = must(m.rdb.BFScanDump(ctx, m.key, chunk.Iter).Result()); chunk.Iter == 0 {
			return chunks
		}
	}
}

func (m *bloomModule) dump() []Side {
	if m == nil {
		return nil
	}
	return []Side{{Name: "BF.SCANDUMP", Call: func(ctx context.Context, _ *rand.Rand) error {
		m.chunks(ctx)
		return nil
	}}}
}

// restore loads a copy under another key: the module has no way to replace a filter that is in use.
func (m *bloomModule) restore() []Side {
	if m == nil {
		return nil
	}
	chunks := m.chunks(m.Ctx)
	return []Side{{Name: "BF.LOADCHUNK", Call: func(ctx context.Context, _ *rand.Rand) error {
		for _, chunk := range chunks {
			check(m.rdb.BFLoadChunk(ctx, m.key+":copy", chunk.Iter, chunk.Data).Err())
		}
		return m.rdb.Unlink(ctx, m.key+":copy").Err()
	}}}
}

package redisxsuite

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

const bumpSource = `local n = tonumber(redis.call('HGET', KEYS[1], 'n') or 0) + 1; redis.call('HSET', KEYS[1], 'n', n); return n`

var (
	storeAll = redisx.NewScript(redisx.Idempotent, `for i, key in ipairs(KEYS) do redis.call('HSET', key, ARGV[i], 1) end return ARGV`)
	errOdd   = errors.New("this call alone fails")
)

type entry struct{ key, field string }

// store sets a field and echoes its name, with one script for a whole group.
var store = redisx.Merger[struct{}, entry, string]{
	Writes: true, OneCommand: true,
	Plan: func(b *redisx.Batch, _ struct{}, calls []*redisx.Call[entry, string]) func() error {
		var (
			keys []string
			args []any
		)
		for _, call := range calls {
			keys, args = append(keys, call.In.key), append(args, call.In.field)
		}
		cmd := b.Run(storeAll, keys, args...)
		return func() error {
			echoes, err := cmd.StringSlice()
			for i, echo := range echoes {
				if calls[i].Out = echo; echo == "odd" {
					calls[i].Err = errOdd
				}
			}
			return err
		}
	},
}

func space(t *testing.T, c *redisx.Client, name string) *redisx.Space {
	t.Helper()
	return suite.Must(c.Space("test", name))(t)
}

func loneCallIsOneRoundTrip(t *testing.T, e *suite.Env) {
	spy, s := e.Spy(t), space(t, e.Client, "s")
	var b redisx.Batch
	b.Write("hset", s.Shard(0).Key("a"), "f", 1)
	absent := b.Read("hget", s.Shard(1).Key("b"), "f")
	suite.OK(t, spy.Client.Do(t.Context(), &b))
	suite.Equal(t, spy.Trips(), [][]string{{"hset", "hget"}})
	suite.Is(t, absent.Err(), redis.Nil)
}

// hold starts a call and keeps its round trip under way until release is called.
func hold(ctx context.Context, spy *suite.Spy, key string) (release func(), result <-chan error) {
	sent, gate, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	spy.After(func([]redis.Cmder) error {
		spy.After(nil)
		close(sent)
		<-gate
		return nil
	})
	go func() {
		var b redisx.Batch
		b.Write("hset", key, "held", 1)
		done <- spy.Client.Do(ctx, &b)
	}()
	<-sent
	return func() { close(gate) }, done
}

// waiting is a context that tells when a call has begun to wait on it, and so is queued.
type waiting struct {
	context.Context
	asked  int
	queued func()
}

func (w *waiting) Done() <-chan struct{} {
	if w.asked++; w.asked == 2 { // A Merger asks once while it queues the call.
		w.queued()
	}
	return w.Context.Done()
}

func concurrentCallsMerge(t *testing.T, e *suite.Env) {
	ctx, spy, key := t.Context(), e.Spy(t), space(t, e.Client, "s").Root().Key("h")
	suite.Must(store.Do(ctx, spy.Client, key, struct{}{}, entry{key, "warm"}))(t)
	release, held := hold(ctx, spy, key)
	spy.Trips()
	var queued, done sync.WaitGroup
	for i := range 50 {
		queued.Add(1)
		done.Go(func() {
			if _, err := store.Do(&waiting{Context: ctx, queued: queued.Done}, spy.Client, key, struct{}{}, entry{key, strconv.Itoa(i)}); err != nil {
				t.Error(err)
			}
		})
	}
	queued.Wait()
	release()
	done.Wait()
	suite.OK(t, <-held)
	suite.Equal(t, spy.Trips(), [][]string{{"evalsha"}})
	suite.Equal(t, e.Admin.HLen(ctx, key).Val(), 52)
}

func longLinkCarriesSeveralRoundTrips(t *testing.T, e *suite.Env) {
	ctx, spy, key := t.Context(), e.Spy(t), space(t, e.Client, "s").Root().Key("h")
	spy.After(func([]redis.Cmder) error { time.Sleep(time.Millisecond); return nil })
	for range 40 {
		suite.Must(store.Do(ctx, spy.Client, key, struct{}{}, entry{key, "warm"}))(t)
	}
	for range 4 { // Each leaves, though those before it are not answered.
		release, held := hold(ctx, spy, key)
		defer func() { release(); suite.OK(t, <-held) }()
	}
	fifth, cancel := context.WithCancel(ctx)
	_, err := store.Do(&waiting{Context: fifth, queued: cancel}, spy.Client, key, struct{}{}, entry{key, "withdrawn"})
	suite.Is(t, err, context.Canceled)
	suite.Equal(t, errors.Is(err, redisx.ErrUnknownOutcome), false)
}

func callersGetTheirOwnReplies(t *testing.T, e *suite.Env) {
	s := space(t, e.Client, "s")
	var wg sync.WaitGroup
	for i := range 300 {
		wg.Go(func() {
			key, field := s.Shard(i%7).Key("h"), strconv.Itoa(i)
			var want error
			if i%10 == 0 {
				field, want = "odd", errOdd
			}
			if echo, err := store.Do(t.Context(), e.Client, key, struct{}{}, entry{key, field}); echo != field || !errors.Is(err, want) {
				t.Errorf("call %s got %q, %v", field, echo, err)
			}
		})
	}
	wg.Wait()
	suite.NoGoroutines(t, "redisx")
}

func cancelledCallIsWithdrawn(t *testing.T, e *suite.Env) {
	spy, key := e.Spy(t), space(t, e.Client, "s").Root().Key("h")
	first, cancelFirst := context.WithCancel(t.Context())
	release, held := hold(first, spy, key)

	second, cancelSecond := context.WithCancel(t.Context())
	_, err := store.Do(&waiting{Context: second, queued: cancelSecond}, spy.Client, key, struct{}{}, entry{key, "withdrawn"})
	suite.Is(t, err, context.Canceled)
	suite.Equal(t, errors.Is(err, redisx.ErrUnknownOutcome), false)

	cancelFirst()
	err = <-held
	suite.Is(t, err, context.Canceled)
	suite.Is(t, err, redisx.ErrUnknownOutcome)

	release()
	suite.Must(store.Do(t.Context(), spy.Client, key, struct{}{}, entry{key, "later"}))(t)
	suite.Equal(t, e.Admin.HGetAll(t.Context(), key).Val(), map[string]string{"held": "1", "later": "1"})
}

func lostReplies(t *testing.T, e *suite.Env) {
	ctx, spy, root := t.Context(), e.Spy(t), space(t, e.Client, "s").Root()
	spy.LoseReply("eval")
	err := spy.Client.Run(ctx, redisx.NewScript(redisx.Once, bumpSource), []string{root.Key("once")}).Err()
	suite.Is(t, err, redisx.ErrUnknownOutcome)
	suite.Equal(t, e.Admin.HGet(ctx, root.Key("once"), "n").Val(), "1")

	// Labelled idempotent, the same script shows that it was sent again.
	spy.LoseReply("eval")
	var b redisx.Batch
	again := b.Run(redisx.NewScript(redisx.Idempotent, bumpSource), []string{root.Key("again")})
	suite.OK(t, spy.Client.Bulk(ctx, &b))
	suite.Equal(t, suite.Must(again.Int())(t), 2)
}

func unknownScriptIsSentWhole(t *testing.T, e *suite.Env) {
	spy, root := e.Spy(t), space(t, e.Client, "s").Root()
	var b redisx.Batch
	b.Write("hset", root.Key("sibling"), "f", 1)
	bumped := b.Run(redisx.NewScript(redisx.Once, "-- "+rand.Text(), bumpSource), []string{root.Key("n")})
	suite.OK(t, spy.Client.Do(t.Context(), &b))
	suite.Equal(t, spy.Trips(), [][]string{{"hset", "evalsha"}, {"eval"}})
	suite.Equal(t, suite.Must(bumped.Int())(t), 1)
}

func wrongTypeNamesTheKey(t *testing.T, e *suite.Env) {
	root := space(t, e.Client, "s").Root()
	suite.OK(t, e.Admin.Set(t.Context(), root.Key("text"), "x", 0).Err())
	err := e.Client.Run(t.Context(), storeAll, []string{root.Key("fine"), root.Key("text")}, "a", "b").Err()
	suite.Is(t, err, redisx.ErrUnknownOutcome, "WRONGTYPE", root.Key("text"))
}

func nativeProbe(t *testing.T, e *suite.Env) {
	suite.Equal(t, suite.Must(e.Client.Native(t.Context()))(t), e.Real)
	suite.Equal(t, e.Keys(t), nil)
}

package conn_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

const bumpSource = `local n = tonumber(redis.call('HGET', KEYS[1], 'n') or 0) + 1; redis.call('HSET', KEYS[1], 'n', n); return n`

var (
	storeAll = conn.NewScript(conn.Idempotent, `for i, key in ipairs(KEYS) do redis.call('HSET', key, ARGV[i], 1) end return ARGV`)
	errOdd   = errors.New("this call alone fails")
)

type entry struct{ key, field string }

// setField sets a field and echoes its name, with one script for a whole group.
var setField = conn.Merger[struct{}, entry, string]{
	Writes: true, OneCommand: true,
	Plan: func(b *conn.Batch, _ struct{}, calls []*conn.Call[entry, string]) func() error {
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

func space(t *testing.T, c *conn.Client) *store.Space {
	t.Helper()
	return suite.Must(store.NewSpace(c, "test", "s"))(t)
}

func TestLoneCallIsOneRoundTrip(t *testing.T) {
	e := suite.New(t)
	spy, s := e.Spy(t), space(t, e.Conn)
	var b conn.Batch
	b.Write("hset", s.Shard(0).Key("a"), "f", 1)
	absent := b.Read("hget", s.Shard(1).Key("b"), "f")
	suite.OK(t, spy.Conn.Do(t.Context(), &b))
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
		var b conn.Batch
		b.Write("hset", key, "held", 1)
		done <- spy.Conn.Do(ctx, &b)
	}()
	<-sent
	return func() { close(gate) }, done
}

// waiting is a context that tells when a call has begun to wait on it, and so is queued.
type waiting struct {
	context.Context
	once   sync.Once
	queued func()
}

func (w *waiting) Done() <-chan struct{} {
	w.once.Do(w.queued)
	return w.Context.Done()
}

func TestConcurrentCallsMerge(t *testing.T) {
	e := suite.New(t)
	ctx, spy, key := t.Context(), e.Spy(t), space(t, e.Conn).Root().Key("h")
	suite.Must(setField.Do(ctx, spy.Conn, key, struct{}{}, entry{key, "warm"}))(t)
	release, held := hold(ctx, spy, key)
	spy.Trips()
	var queued, done sync.WaitGroup
	for i := range 50 {
		queued.Add(1)
		done.Go(func() {
			if _, err := setField.Do(&waiting{Context: ctx, queued: queued.Done}, spy.Conn, key, struct{}{}, entry{key, strconv.Itoa(i)}); err != nil {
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

func TestLongLinkCarriesSeveralRoundTrips(t *testing.T) {
	e := suite.New(t)
	ctx, spy, key := t.Context(), e.Spy(t), space(t, e.Conn).Root().Key("h")
	spy.After(func([]redis.Cmder) error { time.Sleep(time.Millisecond); return nil })
	for range 40 {
		suite.Must(setField.Do(ctx, spy.Conn, key, struct{}{}, entry{key, "warm"}))(t)
	}
	for range 4 { // Each leaves, though those before it are not answered.
		release, held := hold(ctx, spy, key)
		defer func() { release(); suite.OK(t, <-held) }()
	}
	fifth, cancel := context.WithCancel(ctx)
	_, err := setField.Do(&waiting{Context: fifth, queued: cancel}, spy.Conn, key, struct{}{}, entry{key, "withdrawn"})
	suite.Is(t, err, context.Canceled)
	suite.Equal(t, errors.Is(err, redisx.ErrUnknownOutcome), false)
}

func TestCallersGetTheirOwnReplies(t *testing.T) {
	e := suite.New(t)
	s := space(t, e.Conn)
	var wg sync.WaitGroup
	for i := range 300 {
		wg.Go(func() {
			key, field := s.Shard(i%7).Key("h"), strconv.Itoa(i)
			var want error
			if i%10 == 0 {
				field, want = "odd", errOdd
			}
			if echo, err := setField.Do(t.Context(), e.Conn, key, struct{}{}, entry{key, field}); echo != field || !errors.Is(err, want) {
				t.Errorf("call %s got %q, %v", field, echo, err)
			}
		})
	}
	wg.Wait()
	suite.NoGoroutines(t, "internal/conn")
}

func TestCancelledCallIsWithdrawn(t *testing.T) {
	e := suite.New(t)
	spy, key := e.Spy(t), space(t, e.Conn).Root().Key("h")
	first, cancelFirst := context.WithCancel(t.Context())
	release, held := hold(first, spy, key)

	second, cancelSecond := context.WithCancel(t.Context())
	_, err := setField.Do(&waiting{Context: second, queued: cancelSecond}, spy.Conn, key, struct{}{}, entry{key, "withdrawn"})
	suite.Is(t, err, context.Canceled)
	suite.Equal(t, errors.Is(err, redisx.ErrUnknownOutcome), false)

	cancelFirst()
	err = <-held
	suite.Is(t, err, context.Canceled)
	suite.Is(t, err, redisx.ErrUnknownOutcome)

	release()
	suite.Must(setField.Do(t.Context(), spy.Conn, key, struct{}{}, entry{key, "later"}))(t)
	suite.Equal(t, e.Admin.HGetAll(t.Context(), key).Val(), map[string]string{"held": "1", "later": "1"})
}

func TestLostReplies(t *testing.T) {
	e := suite.New(t)
	ctx, spy, root := t.Context(), e.Spy(t), space(t, e.Conn).Root()
	spy.LoseReply("eval")
	err := spy.Conn.Run(ctx, conn.NewScript(conn.Once, bumpSource), []string{root.Key("once")}).Err()
	suite.Is(t, err, redisx.ErrUnknownOutcome)
	suite.Equal(t, e.Admin.HGet(ctx, root.Key("once"), "n").Val(), "1")

	// Labelled idempotent, the same script shows that it was sent again.
	spy.LoseReply("eval")
	var b conn.Batch
	again := b.Run(conn.NewScript(conn.Idempotent, bumpSource), []string{root.Key("again")})
	suite.OK(t, spy.Conn.Do(ctx, &b))
	suite.Equal(t, suite.Must(again.Int())(t), 2)
}

func TestUnknownScriptIsSentWhole(t *testing.T) {
	e := suite.New(t)
	spy, root := e.Spy(t), space(t, e.Conn).Root()
	var b conn.Batch
	b.Write("hset", root.Key("sibling"), "f", 1)
	bumped := b.Run(conn.NewScript(conn.Once, "-- "+rand.Text(), bumpSource), []string{root.Key("n")})
	suite.OK(t, spy.Conn.Do(t.Context(), &b))
	suite.Equal(t, spy.Trips(), [][]string{{"hset", "evalsha"}, {"eval"}})
	suite.Equal(t, suite.Must(bumped.Int())(t), 1)
}

func TestWrongTypeNamesTheKey(t *testing.T) {
	e := suite.New(t)
	root := space(t, e.Conn).Root()
	suite.OK(t, e.Admin.Set(t.Context(), root.Key("text"), "x", 0).Err())
	err := e.Conn.Run(t.Context(), storeAll, []string{root.Key("fine"), root.Key("text")}, "a", "b").Err()
	suite.Is(t, err, redisx.ErrUnknownOutcome, "WRONGTYPE", root.Key("text"))
}

func TestBitfieldProbe(t *testing.T) {
	e := suite.New(t)
	suite.Equal(t, suite.Must(e.Conn.HasBitfield(t.Context()))(t), e.Real)
	suite.Equal(t, e.Keys(t), nil)
}

// refusal is a hook that answers for the server, as a circuit breaker does.
type refusal struct{ err error }

func (refusal) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (refusal) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (r refusal) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(context.Context, []redis.Cmder) error { return r.err }
}

func TestHookThatRefusesIsNoSuccess(t *testing.T) {
	open := errors.New("the breaker is open")
	rdb := suite.Embedded(t).Redis
	rdb.AddHook(refusal{open})
	var b conn.Batch
	b.Read("get", "k")
	suite.Is(t, suite.Must(conn.New(rdb, conn.Config{RetryFor: 1}))(t).Do(t.Context(), &b), open)
}

func TestScriptThatFailsAfterAWriteIsUnknown(t *testing.T) {
	e := suite.New(t)
	e.NeedsReal(t, "miniredis words a script's errors differently")
	script := conn.NewScript(conn.Once, `redis.call('HSET', KEYS[1], 'f', 1); return no_such_function()`)
	suite.Is(t, e.Conn.Run(t.Context(), script, []string{space(t, e.Conn).Root().Key("h")}).Err(), redisx.ErrUnknownOutcome)
}

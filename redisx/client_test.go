package redisx_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/embedded"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/redisx/redistest"
)

func TestBadSettings(t *testing.T) {
	c, _ := redistest.New(t)
	for word, cfg := range map[string]redisx.Config{"prefix": {Prefix: "a{b}"}, "RetryFor": {RetryFor: -1}, "WaitReplicas": {WaitReplicas: -1}} {
		_, err := redisx.New(c.Redis(), cfg)
		suite.Is(t, err, redisx.ErrInvalid, word)
	}
	_, err := redisx.New(nil, redisx.Config{})
	suite.Is(t, err, redisx.ErrInvalid)
	_, err = c.Space("test", "")
	suite.Is(t, err, redisx.ErrInvalid, "name")
}

func TestWrappedClientIsNotTakenForOneNode(t *testing.T) {
	wrapped := struct{ redis.UniversalClient }{suite.Embedded(t).Redis}
	_, err := redisx.New(wrapped, redisx.Config{WaitReplicas: 1})
	suite.Is(t, err, redisx.ErrInvalid, "WaitReplicas")
	space := suite.Must(suite.Must(redisx.New(wrapped, redisx.Config{}))(t).Space("test", "s"))(t)
	suite.Must(space.Open(t.Context()))(t)
	suite.Is(t, space.Drop(t.Context()), redisx.ErrInvalid, "nodes")
}

// TestLocalZoneIsRefusedUnderAnyName runs itself again, since a process reads TZ once.
func TestLocalZoneIsRefusedUnderAnyName(t *testing.T) {
	_, err := redisx.ZoneField(time.Local)
	suite.Is(t, err, redisx.ErrInvalid, "time.Local")
	if os.Getenv("TZ") != "UTC" {
		again := exec.CommandContext(t.Context(), suite.Must(os.Executable())(t), "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "TZ=UTC")
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("with TZ=UTC: %v: %s", err, out)
		}
	}
}

func TestClockMovesTimeAndTTLs(t *testing.T) {
	ctx := t.Context()
	c, clock := redistest.New(t)
	suite.OK(t, c.Redis().Set(ctx, "k", 1, time.Hour).Err())
	clock.Advance(59 * time.Minute)
	suite.Equal(t, c.Redis().Time(ctx).Val().Unix(), c.Now().Unix())
	suite.Equal(t, c.Redis().TTL(ctx, "k").Val(), time.Minute)
	clock.Set(clock.Now().Add(time.Minute))
	suite.Equal(t, c.Redis().Exists(ctx, "k").Val(), 0)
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
	var b redisx.Batch
	b.Read("get", "k")
	suite.Is(t, suite.Must(redisx.New(rdb, redisx.Config{RetryFor: 1}))(t).Do(t.Context(), &b), open)
}

func ExampleNew() {
	rdb, stop, err := embedded.Start() // In an application: its own go-redis client.
	if err != nil {
		panic(err)
	}
	defer stop()

	c, err := redisx.New(rdb, redisx.Config{Prefix: "shop"})
	if err != nil {
		panic(err)
	}
	space, _ := c.Space("stock", "eu:west")
	key := space.Entry("{sku 7}").Key("count")

	var b redisx.Batch
	b.Write("set", key, 12)
	fmt.Println(key, c.Do(context.Background(), &b))
	// Output: shop:{stock:eu%3Awest:=%7Bsku%207%7D}:count <nil>
}

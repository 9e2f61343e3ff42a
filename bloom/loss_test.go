package bloom_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

// neverAbsent returns how many of all, which were added, are reported lost.
func neverAbsent(t *testing.T, f *bloom.Filter, all []string) (lost int) {
	t.Helper()
	for _, item := range all {
		maybe, err := f.MayContain(t.Context(), item)
		if err != nil {
			suite.Is(t, err, bloom.ErrLost)
			lost++
		} else if !maybe {
			t.Fatalf("%q is reported absent", item)
		}
	}
	return lost
}

func TestLostShardIsNeverAbsent(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f, all := t.Context(), open(t, e, several), items("", 40)
	suite.OK(t, f.Add(ctx, all...))
	keys := shardKeys(t, e)
	suite.OK(t, e.Admin.Del(ctx, keys[1]).Err())
	lost := neverAbsent(t, f, all)
	suite.Equal(t, lost > 0 && lost < len(all), true)

	refused := 0
	for _, item := range all {
		if _, err := f.AddNew(ctx, item); errors.Is(err, bloom.ErrLost) {
			refused++
		}
	}
	suite.Equal(t, refused, lost)
	for _, batch := range [][]string{all, items("", 1000)} {
		suite.Is(t, f.Add(ctx, batch...), bloom.ErrLost)
		_, err := f.MayContainEach(ctx, batch)
		suite.Is(t, err, redisx.ErrLayout, "evicted")
	}
	_, err := f.Stats(ctx)
	suite.Is(t, err, bloom.ErrLost)
	suite.Is(t, f.Export(ctx, io.Discard), bloom.ErrLost)
	suite.Equal(t, shardKeys(t, e), slices.Delete(slices.Clone(keys), 1, 2))

	// What a writer leaves who dies before it has deleted the key that its add made.
	stray := suite.Must(e.Admin.Get(ctx, keys[0]).Bytes())(t)
	for i := range stray {
		stray[i] = 0x3F
	}
	suite.OK(t, e.Admin.Set(ctx, keys[1], stray, 0).Err())
	other := open(t, e, several)
	suite.Equal(t, neverAbsent(t, other, all), lost)

	rebuild(t, other, all)
	holds(t, f, all...)
	tidy(t, e)
}

func TestAnyLostKeyIsNeverAbsent(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, all := t.Context(), items("", 20)
	for first := range 8 { // The layout, three registers and four shards, singly and in pairs.
		for second := first; second < 8; second++ {
			f := open(t, e, several)
			suite.OK(t, f.Add(ctx, all...))
			keys := e.Keys(t)
			suite.Equal(t, len(keys), 8)
			suite.OK(t, errors.Join(e.Admin.Del(ctx, keys[first]).Err(), e.Admin.Del(ctx, keys[second]).Err()))
			other := open(t, e, several)
			neverAbsent(t, other, all)
			neverAbsent(t, f, all)
			rebuild(t, other, all)
			suite.OK(t, other.Add(ctx, "late"))
			holds(t, f, append(all, "late")...)
			tidy(t, e)
			e.Flush(t)
		}
	}
}

// Nothing in a block shows that only the layout is gone, so the handle's own check must.
func TestLostLayoutIsNoticed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	f := open(t, e, several)
	suite.OK(t, f.Add(t.Context(), "x"))
	suite.OK(t, e.Admin.Del(t.Context(), layoutKey(e)).Err())
	suite.Eventually(t, "ErrLost", func() bool { return neverAbsent(t, f, []string{"x"}) == 1 })
}

func TestFlushIsNoticed(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e, several)
	suite.OK(t, f.Add(ctx, "x"))
	e.Flush(t)
	suite.Is(t, f.Add(ctx, "y"), bloom.ErrLost)
	suite.Equal(t, neverAbsent(t, f, []string{"x", "y"}), 2)
	suite.Equal(t, e.Keys(t), nil)

	// Another process cannot know, and starts empty. This one still does not say "absent",
	// and passes its adds on, until the new filter has been built.
	other := open(t, e, bloom.Config{Capacity: 500})
	suite.Equal(t, neverAbsent(t, f, []string{"x"}), 1)
	suite.Must(other.Rebuild(ctx, after(func() { suite.Is(t, f.Add(ctx, "z"), bloom.ErrLost) }, []string{"x"}), bloom.Size{}))(t)
	holds(t, f, "x", "z")

	// The handle can also make the filter again itself, and it is lost to all until then.
	e.Flush(t)
	suite.Must(f.Rebuild(ctx, after(func() {
		suite.Equal(t, neverAbsent(t, open(t, e, bloom.Config{}), []string{"x"}), 1)
	}, []string{"x"}), bloom.Size{}))(t)
	holds(t, other, "x")
	tidy(t, e)
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, cfg := t.Context(), bloom.Config{Capacity: 100, TTL: time.Second}
	var f *bloom.Filter
	suite.Eventually(t, "an add before the expiry", func() bool {
		e.Flush(t)
		var err error
		f, err = bloom.Open(ctx, e.Client, "f", cfg)
		return err == nil && f.Add(ctx, "x") == nil
	})
	suite.Eventually(t, "the expiry", func() bool { return len(e.Keys(t)) == 0 })
	suite.Is(t, f.Add(ctx, "y"), bloom.ErrLost)
	suite.Equal(t, neverAbsent(t, f, []string{"x"}), 1)
	suite.Equal(t, e.Keys(t), nil)
}

func TestTtlSurvivesWrites(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, cfg := t.Context(), several
	cfg.TTL = time.Hour
	f := open(t, e, cfg)
	expiring := func(from, to time.Duration) {
		t.Helper()
		for _, key := range e.Keys(t) {
			if ttl := suite.Must(e.Admin.PTTL(ctx, key).Result())(t); ttl < from || ttl > to {
				t.Fatalf("%s has the TTL %v, want %v to %v", key, ttl, from, to)
			}
		}
	}
	expiring(50*time.Minute, time.Hour)
	for _, key := range e.Keys(t) {
		suite.OK(t, e.Admin.Expire(ctx, key, 10*time.Minute).Err())
	}
	suite.OK(t, errors.Join(f.Add(ctx, "x"), f.Add(ctx, items("", 1000)...)))
	expiring(time.Minute, 10*time.Minute)
	suite.Must(f.Rebuild(ctx, after(func() { expiring(time.Minute, time.Hour) }, items("", 1000)), bloom.Size{}))(t)
	expiring(50*time.Minute, time.Hour)

	suite.OK(t, e.Admin.Del(ctx, layoutKey(e)).Err())
	open(t, e, cfg)
	expiring(50*time.Minute, time.Hour)
	e.Flush(t)
	rebuild(t, f, nil)
	expiring(50*time.Minute, time.Hour)
}

// atTrip runs fn after the nth round trip from now, counted from 0, whose replies
// are lost if fn fails. The result reports whether there was such a trip.
func atTrip(spy *suite.Spy, n int, fn func() error) (reached func() bool) {
	var mu sync.Mutex
	spy.After(func([]redis.Cmder) error {
		mu.Lock()
		n--
		hit := n == -1
		mu.Unlock()
		if hit {
			return fn()
		}
		return nil
	})
	return func() bool {
		spy.After(nil)
		mu.Lock()
		defer mu.Unlock()
		return n < 0
	}
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	for n, reached := 0, true; reached; n++ {
		e.Flush(t)
		stop := atTrip(spy, n, func() error { return io.EOF })
		f := openOn(t, spy.Client, several)
		suite.OK(t, errors.Join(f.Add(ctx, "x"), f.Add(ctx, "y", "z"), f.Add(ctx, items("", 1000)...)))
		holds(t, f, "x", "y", "z", "999")
		rebuild(t, f, items("new", 1000))
		holds(t, f, items("new", 1000)...)
		reached = stop()
		tidy(t, e)
	}
	f := openOn(t, spy.Client, several)
	spy.After(func(cmds []redis.Cmder) error {
		if slices.Contains(cmds[0].Args(), "u2") {
			return io.EOF
		}
		return nil
	})
	isNew, err := f.AddNew(ctx, "once")
	suite.Is(t, err, redisx.ErrUnknownOutcome)
	suite.Equal(t, isNew, false)
	holds(t, f, "once")
}

// A bitmap is uploaded and merged by two commands, and may be evicted between them.
func TestLostUpload(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, spy := t.Context(), e.Spy(t)
	f := openOn(t, spy.Client, several)
	suite.OK(t, f.Add(ctx, items("first", 1000)...))
	var once sync.Once
	spy.After(func(cmds []redis.Cmder) error {
		if cmds[0].Name() == "set" {
			// The script alone is sent again, and finds that the upload is gone.
			once.Do(func() { cmds[1].SetErr(io.EOF) })
		}
		return nil
	})
	spy.Trips()
	suite.OK(t, f.Add(ctx, items("", 1000)...))
	suite.Equal(t, len(spy.Trips()) >= 3, true)
	holds(t, f, items("", 1000)...)
	tidy(t, e)
}

// A failover may take back a layout that no replica has, so an add must not act on one.
func TestAddsWaitForTheLayoutsReplicas(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.NeedsReal(t, "miniredis has no replicas to lack")
	ctx, f := t.Context(), open(t, e, several)
	waiting := openOn(t, suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, WaitReplicas: 9}))(t), several)
	lacks(t, waiting, "x")
	suite.Fails(t, waiting.Add(ctx, "x"), "replicas", layoutKey(e))
	lacks(t, f, "x")
}

func TestWrongType(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, f := t.Context(), open(t, e, bloom.Config{Capacity: 100})
	key := shardKeys(t, e)[0]
	suite.OK(t, errors.Join(e.Admin.Del(ctx, key).Err(), e.Admin.HSet(ctx, key, "a", "b").Err()))
	_, err := f.MayContain(ctx, "x")
	suite.Fails(t, err, key)
	suite.Fails(t, f.Add(ctx, "x"), key)
	suite.Fails(t, f.Add(ctx, items("", 100)...), key)

	suite.OK(t, e.Admin.HSet(ctx, layoutKey(e), "current", "junk").Err())
	_, err = bloom.Open(ctx, e.Client, "f", bloom.Config{})
	suite.Is(t, err, redisx.ErrLayout, layoutKey(e), "junk")
	suite.OK(t, e.Admin.Set(ctx, layoutKey(e), "text", 0).Err())
	_, err = bloom.Open(ctx, e.Client, "f", several)
	suite.Fails(t, err, layoutKey(e))
}

// frozen runs job with a client that stops for good after its nth round trip, as
// a killed process does. thaw lets it go on after all, as a stalled one does, and
// returns its error. stopped is false if job had ended by then.
func frozen(t *testing.T, spy *suite.Spy, n int, job func(context.Context) error) (stopped bool, thaw func() error) {
	reached, resume, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	atTrip(spy, n, func() error {
		close(reached)
		<-resume
		return nil
	})
	go func() { done <- job(context.WithoutCancel(t.Context())) }()
	thaw = sync.OnceValue(func() error {
		spy.After(nil)
		close(resume)
		return <-done
	})
	t.Cleanup(func() { _ = thaw() })
	select {
	case <-reached:
		return true, thaw
	case err := <-done:
		done <- err
		return false, thaw
	}
}

func TestOpenAfterADeadCreator(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	var (
		ctx  = t.Context()
		slow *bloom.Filter
		thaw func() error
	)
	for n := 0; len(shardKeys(t, e)) == 0; n++ {
		if thaw != nil {
			suite.OK(t, thaw())
			e.Flush(t)
		}
		spy := e.Spy(t)
		_, thaw = frozen(t, spy, n, func(ctx context.Context) (err error) {
			slow, err = bloom.Open(ctx, spy.Client, "f", several)
			return err
		})
	}
	f := impatient(t, e)
	suite.OK(t, f.Add(ctx, "x"))
	suite.OK(t, thaw())
	holds(t, slow, "x")
	tidy(t, e)
}

// A process that gives up creating a filter deletes the layout, and a third may store a new one at once.
func TestOpenWhileTheLayoutIsReplaced(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	for n := 0; ; n++ {
		e.Flush(t)
		var slow *bloom.Filter
		spy := e.Spy(t)
		_, thaw := frozen(t, spy, n, func(ctx context.Context) (err error) {
			slow, err = bloom.Open(ctx, spy.Client, "f", several)
			return err
		})
		if len(shardKeys(t, e)) > 0 {
			return
		}
		suite.OK(t, e.Admin.Del(t.Context(), layoutKey(e)).Err())
		third := open(t, e, several)
		suite.OK(t, thaw())
		suite.OK(t, slow.Add(t.Context(), "x"))
		holds(t, third, "x")
	}
}

package bloom_test

import (
	"flag"
	"iter"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Many tests give a Guard cause to warn.
	// Many tests wait for a window or a TTL to end, so more of them should run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

// several is a size that takes four shards.
var several = bloom.Config{Capacity: 30_000, ErrorRate: 1e-6}

// open returns a handle as another process would have it.
func open(t *testing.T, e *suite.Env, cfg bloom.Config) *bloom.Filter {
	t.Helper()
	return openOn(t, e.NewClient(t), cfg)
}

func openOn(t *testing.T, c *redisx.Client, cfg bloom.Config) *bloom.Filter {
	t.Helper()
	return suite.Must(bloom.Open(t.Context(), c, "f", cfg))(t)
}

// readOnly returns a handle whose client may not write.
func readOnly(t *testing.T, e *suite.Env) *bloom.Filter {
	t.Helper()
	return openOn(t, suite.Must(redisx.New(e.Redis, redisx.Config{Prefix: e.Prefix, ReadOnly: true}))(t), bloom.Config{})
}

func statsOf(t *testing.T, f *bloom.Filter) bloom.Stats {
	t.Helper()
	return suite.Must(f.Stats(t.Context()))(t)
}

func items(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = prefix + strconv.Itoa(i)
	}
	return all
}

// after yields all, once fn has run.
func after(fn func(), all []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		fn()
		suite.Seq(all)(yield)
	}
}

func rebuild(t *testing.T, f *bloom.Filter, all []string) {
	t.Helper()
	suite.Must(f.Rebuild(t.Context(), suite.Seq(all), bloom.Size{}))(t)
}

func holds(t *testing.T, f *bloom.Filter, all ...string) {
	t.Helper()
	if i := slices.Index(suite.Must(f.MayContainEach(t.Context(), all))(t), false); i >= 0 {
		t.Fatalf("%q is reported absent", all[i])
	}
}

// lacks is for filters so empty, or with a rate so low, that none of all is a false positive.
func lacks(t *testing.T, f *bloom.Filter, all ...string) {
	t.Helper()
	if i := slices.Index(suite.Must(f.MayContainEach(t.Context(), all))(t), true); i >= 0 {
		t.Fatalf("%q is reported present", all[i])
	}
}

func layoutKey(e *suite.Env) string { return e.Prefix + ":{bloom:f}:layout" }

// shardKeys returns all keys but the layout and the register.
func shardKeys(t *testing.T, e *suite.Env) []string {
	t.Helper()
	return slices.DeleteFunc(e.Keys(t), func(key string) bool {
		return strings.HasSuffix(key, ":layout") || strings.HasSuffix(key, ":generations")
	})
}

// tidy checks that nothing is stored but the filter's own shards, and that it is on its fast path.
func tidy(t *testing.T, e *suite.Env) {
	t.Helper()
	spy := e.Spy(t)
	f := openOn(t, spy.Client, bloom.Config{})
	stats := suite.Must(f.Stats(t.Context()))(t)
	suite.Equal(t, stats.Rebuilding, false)
	suite.Equal(t, len(shardKeys(t, e)), stats.Shards)
	oneTrip(t, spy, func() { suite.Must(f.MayContainEach(t.Context(), items("any", 20)))(t) })
}

// oneTrip waits for a call that takes one round trip; one a second also reads the layout.
func oneTrip(t *testing.T, spy *suite.Spy, call func()) (commands []string) {
	t.Helper()
	suite.Eventually(t, "a call of one round trip", func() bool {
		spy.Trips()
		call()
		trips := spy.Trips()
		commands = trips[0]
		return len(trips) == 1
	})
	return commands
}

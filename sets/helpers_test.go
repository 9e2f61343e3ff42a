package sets_test

import (
	"crypto/sha1"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets"
)

// noon is in the middle of a day, a week and a month.
var noon = time.Date(2025, time.January, 15, 12, 0, 0, 0, time.UTC)

var today = period.DayOf(noon, nil)

func open(t *testing.T, c *redisx.Client, cfg sets.Config) *sets.Family {
	t.Helper()
	return suite.Must(sets.Open(t.Context(), c, "f", cfg))(t)
}

// holds checks that q has exactly the members want, by listing and by counting.
func holds(t *testing.T, q sets.Query, want ...string) {
	t.Helper()
	got := suite.Collect(t, q.Members(t.Context()))
	slices.Sort(got)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Fatalf("got %d members %.20q, want %d %.20q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
	suite.Equal(t, suite.Must(q.Count(t.Context()))(t), int64(len(want)))
}

// ids returns the numbers from up to to.
func ids(from, to int) []string {
	all := make([]string, 0, to-from)
	for i := from; i < to; i++ {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

// crowded returns n ids whose SHA-1 starts with six ones, which share a part in a set of up to 14,000.
func crowded(n int) []string {
	var all []string
	for i := 0; len(all) < n; i++ {
		if id := strconv.Itoa(i); sha1.Sum([]byte(id))[0]>>2 == 63 {
			all = append(all, id)
		}
	}
	return all
}

// isLayoutRead reports whether a round trip only reads the layout.
func isLayoutRead(cmds []redis.Cmder) bool {
	return len(cmds) == 1 && strings.Contains(cmds[0].String(), "}:layout")
}

// dataKeys returns the keys but for the layout and the markers, without the prefix.
func dataKeys(t *testing.T, e *suite.Env) []string {
	t.Helper()
	var keys []string
	for _, key := range e.DataKeys(t) {
		key = strings.TrimPrefix(key, e.Prefix)
		if key != ":{sets:f}:layout" {
			keys = append(keys, key)
		}
	}
	return keys
}

// scaled returns n on a real server, and half of it on miniredis, which is far slower.
func scaled(e *suite.Env, n int) int {
	if e.Real {
		return n
	}
	return n / 2
}

package uv_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // The tests name zones.

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

// The tests' data lies in the first months of 2025.
var (
	jan1  = period.Date(2025, time.January, 1)
	jan15 = period.Date(2025, time.January, 15)
	year  = period.Span{First: jan1, Last: period.Date(2025, time.December, 31)}
)

// sized returns the size of an input, which is smaller on miniredis because that is slow.
func sized(e *suite.Env, onMiniredis, onRedis int) int {
	if e.Real {
		return onRedis
	}
	return onMiniredis
}

func noon(d period.Day) time.Time { return d.Start(nil).Add(12 * time.Hour) }

func visit(d period.Day, page, visitor string) uv.Visit {
	return uv.Visit{Page: page, Visitor: visitor, At: noon(d)}
}

// daily returns a visit to page on each day of span, each by a new visitor.
func daily(span period.Span, page string) []uv.Visit {
	var visits []uv.Visit
	for d := range span.Days() {
		visits = append(visits, visit(d, page, fmt.Sprint(page, d)))
	}
	return visits
}

func open(t *testing.T, e *suite.Env, cfg uv.Config) *uv.Counter {
	t.Helper()
	return suite.Must(uv.Open(t.Context(), e.Client, "site", cfg))(t)
}

// spied opens the counter through a Spy, which has seen no round trip yet.
func spied(t *testing.T, e *suite.Env, cfg uv.Config) (*uv.Counter, *suite.Spy) {
	t.Helper()
	spy := e.Spy(t)
	c := suite.Must(uv.Open(t.Context(), spy.Client, "site", cfg))(t)
	spy.Trips()
	return c, spy
}

func hit(t *testing.T, c *uv.Counter, visits ...uv.Visit) {
	t.Helper()
	for _, v := range visits {
		suite.OK(t, c.Hit(t.Context(), v))
	}
}

func load(t *testing.T, c *uv.Counter, id string, visits []uv.Visit) {
	t.Helper()
	suite.Equal(t, suite.Must(c.Load(t.Context(), id, suite.Seq(visits)))(t).Stored, int64(len(visits)))
}

func count(t *testing.T, c *uv.Counter, span period.Span, pages ...string) uv.Stats {
	t.Helper()
	return suite.Must(c.Count(t.Context(), span, pages...))(t)
}

// figures is visitors and views.
type figures [2]int64

func of(s uv.Stats) figures { return figures{s.Visitors, s.Views} }

func expect(t *testing.T, c *uv.Counter, want figures, span period.Span, pages ...string) {
	t.Helper()
	suite.Equal(t, of(count(t, c, span, pages...)), want)
}

// near wants the views exactly, and the visitors within three standard errors.
func near(t *testing.T, got uv.Stats, want figures) {
	t.Helper()
	if got.Views != want[1] || math.Abs(float64(got.Visitors-want[0])) > 3*got.StdErr {
		t.Fatalf("got %+v, want %d visitors and %d views", got, want[0], want[1])
	}
}

// ranking returns the top pages as "page visitors views".
func ranking(t *testing.T, c *uv.Counter, span period.Span, n int) []string {
	t.Helper()
	var rows []string
	for _, p := range suite.Must(c.Top(t.Context(), span, n))(t).Pages {
		rows = append(rows, fmt.Sprint(p.Page, " ", p.Visitors, " ", p.Views))
	}
	return rows
}

func keysWith(t *testing.T, e *suite.Env, part string) []string {
	t.Helper()
	return slices.DeleteFunc(e.Keys(t), func(key string) bool { return !strings.Contains(key+"$", part) })
}

func commands(spy *suite.Spy) int { return len(slices.Concat(spy.Trips()...)) }

package rank_test

import (
	"math"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/rank"
	"github.com/tallybit/tallybit/redisx"
)

const day = 24 * time.Hour

// noon is on a Wednesday.
var (
	noon  = time.Date(2025, time.January, 15, 12, 0, 0, 0, time.UTC)
	today = period.DayOf(noon, nil)
)

func open(t *testing.T, c *redisx.Client, cfg rank.Config) *rank.Boards {
	t.Helper()
	return suite.Must(rank.Open(t.Context(), c, "b", cfg))(t)
}

func openFeeds(t *testing.T, c *redisx.Client, limit int) *rank.Feeds {
	t.Helper()
	return suite.Must(rank.OpenFeeds(t.Context(), c, "f", rank.FeedConfig{Cap: limit}))(t)
}

func all(t *testing.T, b rank.Board) []rank.Entry {
	t.Helper()
	return suite.Collect(t, b.Between(t.Context(), math.MinInt64, math.MaxInt64))
}

// ranks checks the order of the whole board.
func ranks(t *testing.T, b rank.Board, want ...string) {
	t.Helper()
	var got []string
	for _, e := range all(t, b) {
		got = append(got, e.Member)
	}
	suite.Equal(t, got, want)
}

// read returns the whole feed, in pages of n.
func read(t *testing.T, f rank.Feed, n int) (items []rank.Item) {
	t.Helper()
	for cursor := rank.Cursor(""); ; {
		page, next, err := f.Page(t.Context(), cursor, n)
		suite.OK(t, err)
		if items, cursor = append(items, page...), next; next == "" {
			return items
		}
	}
}

func idsOf(items []rank.Item) (ids []string) {
	for _, item := range items {
		ids = append(ids, item.ID)
	}
	return ids
}

// errOf drops a result.
func errOf[T any](_ T, err error) error { return err }

func pageErr(_ []rank.Item, _ rank.Cursor, err error) error { return err }

// scaled returns n on a real server, and half of it on miniredis, which is far slower.
func scaled(e *suite.Env, n int) int {
	if e.Real {
		return n
	}
	return n / 2
}

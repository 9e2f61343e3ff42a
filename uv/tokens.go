package uv

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/period"
)

// Reports cache what they work out about days that have ended, yet a late hit must count.
// So each shard and month can have a token: the number of a day, a colon and random text.
//
//	{shard}:2025-01    20102:QJ3M…    covers January up to the 14th
//
// A report takes the token, then reads the days, and caches the result with the token.
// Every write to a day that the token covers deletes it. So whatever was cached with the
// present token has missed no write, and no clock has a say in that. Today's hits leave
// the token alone, because it covers no more than yesterday.
const cacheLife = 30 * 24 * time.Hour

// tokenID names a token.
type tokenID struct {
	shard int
	month period.Span
}

// isToken tells a token from no value, and from what format 1 kept under the same key.
func isToken(value string) bool { return strings.Contains(value, ":") }

// issueTokens returns the present token for each id, and makes those that are missing or do not
// cover all of the month that has ended. It returns nil if it cannot write, so that nothing is cached.
func (r *reader) issueTokens(ids []tokenID) []string {
	c := r.counter
	// go-redis closes the connection on which a replica refused a write, so that is tried only now and then.
	refusedAt := c.readOnlyAt.Load()
	refusedLately := refusedAt != nil && time.Since(*refusedAt) < 10*time.Second
	if len(ids) == 0 || !c.reportsWrite || refusedLately {
		return nil
	}
	calls, random := make([]conn.OpCall, len(ids)), rand.Text()[:12]
	for i, id := range ids {
		calls[i].Keys = []string{c.tokenKey(id.shard, id.month.First)}
		calls[i].Args = []any{int(min(id.month.Last, r.today-1)), random, cacheLife.Milliseconds()}
	}
	var batch conn.Batch
	result := issueTokenOp.Add(&batch, calls...)
	if err := c.client.Do(r.ctx, &batch); err != nil {
		if redis.HasErrorPrefix(err, "READONLY") {
			c.readOnlyAt.Store(new(time.Now()))
		}
		return nil
	}
	replies, err := result()
	if err != nil {
		return nil
	}
	tokens := make([]string, len(replies))
	for i, reply := range replies {
		tokens[i], err = reply.Text()
		if err != nil {
			return nil
		}
	}
	return tokens
}

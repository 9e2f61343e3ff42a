package main

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/rank"
)

// boardScript is the usual way to exact scores whose ties go to the first: a
// falling number of 13 digits in front of the member, and a hash that finds it.
const boardScript = `
local kind, member, score = ARGV[1], ARGV[2], tonumber(ARGV[3])
local old = redis.call('HGET', KEYS[2], member)
if old then
  local was = tonumber(redis.call('ZSCORE', KEYS[1], old .. member))
  if kind == 'add' then score = score + was elseif kind == 'best' then score = math.max(score, was) end
  if score == was then return score end
  redis.call('ZREM', KEYS[1], old .. member)
end
local stamp = string.format('%d', 9e12 - redis.call('INCR', KEYS[3]))
redis.call('ZADD', KEYS[1], score, stamp .. member)
redis.call('HSET', KEYS[2], member, stamp)
return score`

// unstamped returns the members in a script's sorted set, from the highest.
func unstamped(e *Env, key string, n int) []string {
	return mapped(must(e.Direct.ZRevRange(e.Ctx, key, 0, int64(n-1)).Result()), func(stamped string) string { return stamped[13:] })
}

// rankBoard compares writes with boardScript, and reads with plain commands on a sorted set that has no rule for ties.
// Reads are therefore compared by their scores, and the order of ties is checked against the script's.
func rankBoard(e *Env) {
	const top = 1_000_000
	n, sha := e.Pick(2000, 100_000), must(e.Direct.ScriptLoad(e.Ctx, boardScript).Result())
	players := members(0, n)
	entries := mapped(players, func(id string) rank.Entry { return rank.Entry{Member: id, Score: e.Rand.Int64N(top)} })
	script := func(kind, id string, score int64) Cmds {
		return Cmds{{"evalsha", sha, "3", "{r}z", "{r}h", "{r}n", kind, id, strconv.FormatInt(score, 10)}}
	}
	var board rank.Board
	scoresOf := func(entries []rank.Entry) any {
		return mapped(entries, func(entry rank.Entry) int64 { return entry.Score })
	}
	scoresIn := func(zs []redis.Z) any { return mapped(zs, func(z redis.Z) int64 { return int64(z.Score) }) }
	friends := func(c *Caller) []string { return players[c.IntN(n-50):][:50] }
	sameOrder := func(c *Caller) {
		agree("the order", mapped(must(board.Top(c, 200)), func(entry rank.Entry) string { return entry.Member }), unstamped(e, "{r}z", 200))
	}
	e.Run(Table{Size: short(n) + " members", Load: Row{
		Op: "Load", Items: n, Keys: "tb:*", Check: sameOrder,
		Before: func() {
			e.Flush()
			board = must(rank.Open(e.Ctx, e.Client, "game", rank.Config{KeepDays: 30})).Current(period.Weekly)
		},
		Ours: func(c *Caller) any { return must(board.Load(c, streamOf(entries))) },
		Peers: []Side{{Name: "pipelined recipe", Before: func() {}, Keys: "{r}*", Call: func(c *Caller) any {
			pipelined(c, e.Redis, 1000, n, func(pipe redis.Pipeliner, i int) {
				pipe.Do(c, boxed(script("set", players[i], entries[i].Score)[0])...)
			})
			return nil
		}}},
	}, Setup: func() {
		pipelined(e.Ctx, e.Direct, 1000, n, func(pipe redis.Pipeliner, i int) { pipe.Do(e.Ctx, "zadd", "plain", entries[i].Score, players[i]) })
	}, Rows: []Row{{
		Op:     "Top 10",
		Ours:   func(c *Caller) any { return must(board.Top(c, 10)) },
		Recipe: func(*Caller) Cmds { return Cmds{{"zrevrange", "plain", "0", "9", "withscores"}} },
		Check:  sameOrder,
	}, {
		Op:   "Rank, with the score",
		Ours: func(c *Caller) any { return must(board.Rank(c, oneOf(c, players))).Score },
		Recipe: func(c *Caller) Cmds {
			id := oneOf(c, players)
			return Cmds{{"zscore", "plain", id}, {"zrevrank", "plain", id}}
		},
		Answer: func(r Replies) any { return int64(must(r[0].Float64())) },
	}, {
		Op:   "Around, 5 each side",
		Ours: func(c *Caller) any { return must(board.Around(c, oneOf(c, players), 5)) },
		Peers: []Side{{Name: "plain commands", Call: func(c *Caller) any {
			at := must(e.Redis.ZRevRank(c, "plain", oneOf(c, players)).Result())
			return noAnswer(e.Redis.ZRevRangeWithScores(c, "plain", max(0, at-5), at+5).Err())
		}}},
		Check: func(c *Caller) {
			best := must(board.Top(c, 76))
			agree("the scores", scoresOf(must(board.Around(c, best[70].Member, 5))), scoresIn(must(e.Direct.ZRevRangeWithScores(c, "plain", 65, 75).Result())))
		},
	}, {
		Op:   "Among 50 friends",
		Ours: func(c *Caller) any { return must(board.Among(c, friends(c)))[0].Score },
		Recipe: func(c *Caller) Cmds {
			ids := friends(c)
			return append(Cmds{command(ids, "zmscore", "plain")}, mapped(ids, func(id string) []string { return []string{"zrevrank", "plain", id} })...)
		},
		Answer: func(r Replies) any { return int64(slices.Max(must(r[0].Float64Slice()))) },
	}, {
		Op: "Between, a tenth of the board", Items: n / 10,
		Ours: func(c *Caller) any { return collect(board.Between(c, 0, top/10)) },
		Peers: []Side{{Name: "plain command", Call: func(c *Caller) any {
			return noAnswer(e.Redis.ZRevRangeByScoreWithScores(c, "plain", &redis.ZRangeBy{Min: "0", Max: strconv.Itoa(top / 10)}).Err())
		}}},
		Check: func(c *Caller) {
			agree("the members", len(collect(board.Between(c, 0, top/10))), must(e.Direct.ZCount(c, "{r}z", "0", strconv.Itoa(top/10)).Result()))
		},
	}, {
		Op:     "Add",
		Ours:   func(c *Caller) any { return must(board.Add(c, oneOf(c, players), 1+c.Int64N(100))) },
		Recipe: func(c *Caller) Cmds { return script("add", oneOf(c, players), 1+c.Int64N(100)) },
		Answer: firstReply, Check: sameOrder,
	}, {
		Op:     "KeepBest",
		Ours:   func(c *Caller) any { return must(board.KeepBest(c, oneOf(c, players), c.Int64N(2*top))) },
		Recipe: func(c *Caller) Cmds { return script("best", oneOf(c, players), c.Int64N(2*top)) },
		Answer: firstReply, Check: sameOrder,
	}, e.timedOnce("Board.Drop", func(ctx context.Context) error { return board.Drop(ctx) })}}) //nolint:gocritic // Setup sets board later.
}

// feedScript keeps ids by time and then by arrival, and bodies in a hash, and trims both.
const feedScript = `
if redis.call('HSET', KEYS[2], ARGV[3], ARGV[4]) == 0 then return 0 end
redis.call('ZADD', KEYS[1], ARGV[2], string.format('%013d', redis.call('INCR', KEYS[3])) .. ARGV[3])
for _, oldest in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1 - ARGV[1])) do
  redis.call('ZREM', KEYS[1], oldest)
  redis.call('HDEL', KEYS[2], oldest:sub(14))
end
return 0`

// rankFeed compares writes with feedScript, and reads with a plain list.
func rankFeed(e *Env) {
	const limit, body = 100, "A comment of the usual length, which says little at some length, and then stops."
	n, sha := e.Pick(10, 100), must(e.Direct.ScriptLoad(e.Ctx, feedScript).Result())
	feeds := must(rank.OpenFeeds(e.Ctx, e.Client, "comments", rank.FeedConfig{Cap: limit}))
	push := func(feed, id string) []string {
		tag, now := "{r"+feed+"}", strconv.FormatInt(time.Now().UnixMicro(), 10)
		return []string{"evalsha", sha, "3", tag + "z", tag + "h", tag + "n", strconv.Itoa(limit), now, id, body}
	}
	feed, newID := func(c *Caller) string { return strconv.Itoa(c.IntN(n)) }, func(c *Caller) string { return member(c.IntN(1 << 30)) }
	sameItems := func(c *Caller) {
		name := feed(c)
		items := mustFirst(feeds.Feed(name).Page(c, "", limit))
		agree("the items", mapped(items, func(item rank.Item) string { return item.ID }), unstamped(e, "{r"+name+"}z", limit))
	}
	e.Run(Table{Size: short(n) + " feeds of 100", Setup: func() {
		inParallel(64, n, func(i int) {
			name, cmds := strconv.Itoa(i), Cmds{}
			for _, id := range members(i*limit, limit) {
				check(feeds.Feed(name).Push(e.Ctx, rank.Item{ID: id, Body: body}))
				cmds = append(cmds, push(name, id), []string{"lpush", "list" + name, id + " " + time.Now().Format(time.RFC3339Nano) + " " + body})
			}
			send(e.Ctx, e.Direct, cmds)
		})
	}, Rows: []Row{{
		Op:     "Feed.Page of 20",
		Ours:   func(c *Caller) any { return mustFirst(feeds.Feed(feed(c)).Page(c, "", 20)) },
		Recipe: func(c *Caller) Cmds { return Cmds{{"lrange", "list" + feed(c), "0", "19"}} },
		Check:  sameItems,
	}, {
		Op:     "Feed.Push",
		Ours:   func(c *Caller) any { return noAnswer(feeds.Feed(feed(c)).Push(c, rank.Item{ID: newID(c), Body: body})) },
		Recipe: func(c *Caller) Cmds { return Cmds{push(feed(c), newID(c))} },
		Check:  sameItems,
	}}})
}

package main

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/rank"
)

func init() {
	register("rank/board", rankBoard)
	register("rank/feed", rankFeed)
}

// rankRecipe is the usual way to exact scores whose ties go to the first: a
// falling number in front of the member, and a hash that finds it.
const rankRecipe = `
local kind, member, score = ARGV[1], ARGV[2], tonumber(ARGV[3])
local old = redis.call('HGET', KEYS[2], member)
if old then
  if kind == 'remove' then redis.call('HDEL', KEYS[2], member) return redis.call('ZREM', KEYS[1], old .. member) end
  local was = tonumber(redis.call('ZSCORE', KEYS[1], old .. member))
  if kind == 'add' then score = score + was elseif kind == 'best' then score = math.max(score, was) end
  if score == was then return score end
  redis.call('ZREM', KEYS[1], old .. member)
elseif kind == 'remove' then return 0 end
local stamp = string.format('%d', 9e12 - redis.call('INCR', KEYS[3]))
redis.call('ZADD', KEYS[1], score, stamp .. member)
redis.call('HSET', KEYS[2], member, stamp)
return score`

const rankRecipeStamp = 13 // digits

// rankWrites compares a write with a script, called plainly and auto-pipelined.
func rankWrites(e *Env, op, size string, ours func(context.Context, *rand.Rand) error, cmd func(*rand.Rand) []string) {
	plain := Side{Name: "recipe", Call: func(ctx context.Context, r *rand.Rand) error { return e.Redis.Do(ctx, boxed(cmd(r))...).Err() }}
	setsBeside(e, op, size, ours, plain, func(r *rand.Rand) [][]string { return [][]string{cmd(r)} })
}

// rankReads compares a read with the plain commands on a sorted set that has no tie rule.
func rankReads[T any](e *Env, op, size string, ours func(context.Context, *rand.Rand) (T, error), cmds func(*rand.Rand) [][]string) {
	plain := e.Recipe(cmds)
	plain.Name = "plain command"
	setsBeside(e, op, size, func(ctx context.Context, r *rand.Rand) error { _, err := ours(ctx, r); return err }, plain, cmds)
}

func rankBoard(e *Env) {
	const top, plain, stamped = 1_000_000, "plain", "{r}z"
	n := e.Pick(1000, 100_000, 1_000_000)
	if e.On == "embedded" {
		n = 1000
	}
	boards := must(rank.Open(e.Ctx, e.Client, "game", rank.Config{KeepDays: 30}))
	board, size := boards.On(period.Weekly, boards.Today()), short(float64(n))+" members"
	sha := must(e.Setup.ScriptLoad(e.Ctx, rankRecipe).Result())
	recipe := func(kind, member string, score int64) []string {
		return []string{"evalsha", sha, "3", stamped, "{r}h", "{r}n", kind, member, strconv.FormatInt(score, 10)}
	}
	entries := make([]rank.Entry, n)
	for i := range entries {
		entries[i] = rank.Entry{Member: setsUser(i), Score: e.Rand.Int64N(top)}
	}
	member := func(r *rand.Rand) string { return entries[r.IntN(n)].Member }
	check(setsPipe(e.Ctx, e.Setup, n, func(pipe redis.Pipeliner, i int) { pipe.Do(e.Ctx, "zadd", plain, entries[i].Score, entries[i].Member) }))
	setsLoaded(e, Row{Op: "Load", Size: size, Items: n, Sides: []Side{
		{Name: "Tallybit", Keys: "tb:*", Call: func(ctx context.Context, _ *rand.Rand) error {
			_, err := board.Load(ctx, suite.Seq(entries))
			return err
		}},
		{Name: "pipelined recipe", Keys: "{r}*", Call: func(ctx context.Context, _ *rand.Rand) error {
			return setsPipe(ctx, e.Redis, n, func(pipe redis.Pipeliner, i int) {
				pipe.Do(ctx, boxed(recipe("set", entries[i].Member, entries[i].Score))...)
			})
		}},
	}})
	for _, en := range entries[:100] {
		agree("Add", must(board.Add(e.Ctx, en.Member, top)), must(e.Setup.Do(e.Ctx, boxed(recipe("add", en.Member, top))...).Int64()))
		agree("KeepBest", must(board.KeepBest(e.Ctx, en.Member, 3*top/2)), must(e.Setup.Do(e.Ctx, boxed(recipe("best", en.Member, 3*top/2))...).Int64()))
	}
	var want []rank.Entry
	for i, z := range must(e.Setup.ZRevRangeWithScores(e.Ctx, stamped, 0, 199).Result()) {
		name, _ := z.Member.(string)
		want = append(want, rank.Entry{Member: name[rankRecipeStamp:], Score: int64(z.Score), Rank: int64(i + 1)})
	}
	agree("Top", must(board.Top(e.Ctx, 200)), want)
	agree("Around", must(board.Around(e.Ctx, want[70].Member, 5)), want[65:76])
	agree("Count", must(board.Count(e.Ctx, 0, top/2)), must(e.Setup.ZCount(e.Ctx, stamped, "0", strconv.Itoa(top/2)).Result()))

	one := func(cmd ...string) [][]string { return [][]string{cmd} }
	rankReads(e, "Top 10", size,
		func(ctx context.Context, _ *rand.Rand) ([]rank.Entry, error) { return board.Top(ctx, 10) },
		func(*rand.Rand) [][]string { return one("zrevrange", plain, "0", "9", "withscores") })
	rankReads(e, "Page of 10", size,
		func(ctx context.Context, r *rand.Rand) ([]rank.Entry, error) {
			return board.Page(ctx, 1+int64(r.IntN(n)), 10)
		},
		func(r *rand.Rand) [][]string {
			first := r.IntN(n)
			return one("zrevrange", plain, strconv.Itoa(first), strconv.Itoa(first+9), "withscores")
		})
	rankReads(e, "Score", size,
		func(ctx context.Context, r *rand.Rand) (int64, error) { return board.Score(ctx, member(r)) },
		func(r *rand.Rand) [][]string { return one("zscore", plain, member(r)) })
	rankReads(e, "Rank, with the score", size,
		func(ctx context.Context, r *rand.Rand) (rank.Entry, error) { return board.Rank(ctx, member(r)) },
		func(r *rand.Rand) [][]string {
			m := member(r)
			return [][]string{{"zrevrank", plain, m}, {"zscore", plain, m}}
		})
	e.CompareCalls(Row{Op: "Around, 5 each side", Size: size, Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, r *rand.Rand) error { _, err := board.Around(ctx, member(r), 5); return err }},
		{Name: "plain commands", Call: func(ctx context.Context, r *rand.Rand) error {
			at := must(e.Redis.ZRevRank(ctx, plain, member(r)).Result())
			return e.Redis.ZRevRangeWithScores(ctx, plain, max(0, at-5), at+5).Err()
		}},
	}})
	rankReads(e, "Len", size,
		func(ctx context.Context, _ *rand.Rand) (int64, error) { return board.Len(ctx) },
		func(*rand.Rand) [][]string { return one("zcard", plain) })
	rankReads(e, "Count", size,
		func(ctx context.Context, r *rand.Rand) (int64, error) { return board.Count(ctx, r.Int64N(top), top) },
		func(r *rand.Rand) [][]string {
			return one("zcount", plain, strconv.Itoa(r.IntN(top)), strconv.Itoa(top))
		})
	e.Compare(Row{Op: "Between, a tenth of the board", Size: size, Items: n / 10, Sides: []Side{
		{Name: "Tallybit", Call: func(ctx context.Context, _ *rand.Rand) error {
			for _, err := range board.Between(ctx, 0, top/10) {
				check(err)
			}
			return nil
		}},
		{Name: "plain command", Call: func(ctx context.Context, _ *rand.Rand) error {
			return e.Redis.ZRevRangeByScoreWithScores(ctx, plain, &redis.ZRangeBy{Min: "0", Max: strconv.Itoa(top / 10)}).Err()
		}},
	}})

	rankWrites(e, "Set", size,
		func(ctx context.Context, r *rand.Rand) error { return board.Set(ctx, member(r), r.Int64N(top)) },
		func(r *rand.Rand) []string { return recipe("set", member(r), r.Int64N(top)) })
	rankWrites(e, "Add", size,
		func(ctx context.Context, r *rand.Rand) error {
			_, err := board.Add(ctx, member(r), 1+r.Int64N(100))
			return err
		},
		func(r *rand.Rand) []string { return recipe("add", member(r), 1+r.Int64N(100)) })
	rankWrites(e, "KeepBest", size,
		func(ctx context.Context, r *rand.Rand) error {
			_, err := board.KeepBest(ctx, member(r), r.Int64N(2*top))
			return err
		},
		func(r *rand.Rand) []string { return recipe("best", member(r), r.Int64N(2*top)) })
	rankWrites(e, "Remove", size,
		func(ctx context.Context, r *rand.Rand) error { return board.Remove(ctx, member(r)) },
		func(r *rand.Rand) []string { return recipe("remove", member(r), 0) })

	must(board.Load(e.Ctx, suite.Seq(entries)))
	setsTimed(e, "SetKeepDays, with its wait of 1.1 s", size, func() error { return boards.SetKeepDays(e.Ctx, 60) })
	setsTimed(e, "Board.Drop", size, func() error { return board.Drop(e.Ctx) })
	setsTimed(e, "Boards.Drop", "empty", func() error { return boards.Drop(e.Ctx) })
}

// rankFeedRecipe keeps ids by time and then by arrival, and bodies in a hash, and trims both.
const rankFeedRecipe = `
if redis.call('HSET', KEYS[2], ARGV[3], ARGV[4]) == 0 then return 0 end
redis.call('ZADD', KEYS[1], ARGV[2], string.format('%013d', redis.call('INCR', KEYS[3])) .. ARGV[3])
for _, oldest in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1 - ARGV[1])) do
  redis.call('ZREM', KEYS[1], oldest)
  redis.call('HDEL', KEYS[2], oldest:sub(14))
end
return 0`

func rankFeed(e *Env) {
	const limit, body = 100, "A comment of the usual length, which says little at some length, and then stops."
	n := e.Pick(10, 100, 1000)
	feeds := must(rank.OpenFeeds(e.Ctx, e.Client, "comments", rank.FeedConfig{Cap: limit}))
	size, sha := short(float64(n))+" feeds of "+strconv.Itoa(limit), must(e.Setup.ScriptLoad(e.Ctx, rankFeedRecipe).Result())
	recipe := func(feed, id string) []string {
		return []string{"evalsha", sha, "3", "{r" + feed + "}z", "{r" + feed + "}h", "{r" + feed + "}n", strconv.Itoa(limit), strconv.FormatInt(time.Now().UnixMicro(), 10), id, body}
	}
	check(setsPipe(e.Ctx, e.Setup, n*limit, func(pipe redis.Pipeliner, i int) {
		pipe.Do(e.Ctx, boxed(recipe(strconv.Itoa(i%n), setsUser(i)))...)
		pipe.LPush(e.Ctx, "list"+strconv.Itoa(i%n), setsUser(i)+" "+time.Now().Format(time.RFC3339Nano)+" "+body)
	}))
	done := make(chan error)
	for feed := range n {
		go func() {
			var err error
			for i := feed; i < n*limit && err == nil; i += n {
				err = feeds.Feed(strconv.Itoa(feed)).Push(e.Ctx, rank.Item{ID: setsUser(i), Body: body})
			}
			done <- err
		}()
	}
	for range n {
		check(<-done)
	}
	items, _, err := feeds.Feed("0").Page(e.Ctx, "", limit)
	agree("the size of a page", len(must(items, err)), limit)
	for i, stamped := range must(e.Setup.ZRevRange(e.Ctx, "{r0}z", 0, -1).Result()) {
		agree("an item", items[i].ID, stamped[rankRecipeStamp:])
	}

	name, id := func(r *rand.Rand) string { return strconv.Itoa(r.IntN(n)) }, func(r *rand.Rand) string { return setsUser(r.IntN(1 << 30)) }
	rankReads(e, "Feed.Page of 20", size,
		func(ctx context.Context, r *rand.Rand) (rank.Cursor, error) {
			_, next, err := feeds.Feed(name(r)).Page(ctx, "", 20)
			return next, err
		},
		func(r *rand.Rand) [][]string { return [][]string{{"lrange", "list" + name(r), "0", "19"}} })
	rankReads(e, "Feed.Len", size,
		func(ctx context.Context, r *rand.Rand) (int64, error) { return feeds.Feed(name(r)).Len(ctx) },
		func(r *rand.Rand) [][]string { return [][]string{{"llen", "list" + name(r)}} })
	rankWrites(e, "Feed.Push", size,
		func(ctx context.Context, r *rand.Rand) error {
			return feeds.Feed(name(r)).Push(ctx, rank.Item{ID: id(r), Body: body})
		},
		func(r *rand.Rand) []string { return recipe(name(r), id(r)) })
	rankWrites(e, "Feed.Push, one feed", "1 feed of "+strconv.Itoa(limit),
		func(ctx context.Context, r *rand.Rand) error {
			return feeds.Feed("0").Push(ctx, rank.Item{ID: id(r), Body: body})
		},
		func(r *rand.Rand) []string { return recipe("0", id(r)) })
	setsCalls(e, "Feed.Remove, of an id that is not there", size,
		func(ctx context.Context, r *rand.Rand) error { return feeds.Feed(name(r)).Remove(ctx, id(r)) },
		func(r *rand.Rand) [][]string {
			feed, item := name(r), id(r)
			return [][]string{{"zrem", "{r" + feed + "}z", item}, {"hdel", "{r" + feed + "}h", item}}
		})
	setsTimed(e, "Feed.Drop", "1 feed of "+strconv.Itoa(limit), func() error { return feeds.Feed("0").Drop(e.Ctx) })
	setsTimed(e, "Feeds.Drop", size, func() error { return feeds.Drop(e.Ctx) })
}

package rank

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

const (
	// MaxPage is the most entries that Top and Page return. Between streams any number.
	MaxPage = 1000
	// MaxAround is the most neighbours on each side that Around returns.
	MaxAround = 100
)

var standingScript = script(redisx.Read, "pair.lua", "standing.lua")

// Entry is a member's standing on a board.
type Entry struct {
	Member string
	Score  int64
	// Rank is 1 for the best.
	Rank int64
}

// view is a stored board, and the sign that turns its scores into real ones.
type view struct {
	*table
	sign int64
}

func (b Board) view(ctx context.Context, argErr error) (view, error) {
	if argErr != nil {
		return view{}, argErr
	}
	t, err := b.table(ctx)
	return view{t, b.boards.sign}, err
}

// readScored is Batch.Read for a reply that is members with their scores.
func readScored(b *redisx.Batch, command, key string, args ...any) *redis.ZSliceCmd {
	cmd := redis.NewZSliceCmd(context.Background(), append([]any{command, key}, args...)...)
	b.Add(redisx.Read, key, cmd)
	return cmd
}

// scored converts members and scores that came through a script.
func scored(reply any) []redis.Z {
	flat, _ := reply.([]any)
	run := make([]redis.Z, len(flat)/2)
	for i := range run {
		text, _ := flat[2*i+1].(string)
		score, _ := strconv.ParseFloat(text, 64) // Redis wrote it.
		run[i] = redis.Z{Member: flat[2*i], Score: score}
	}
	return run
}

// entries decodes a run of the sorted set that has the given number of members before it.
func (v view) entries(run []redis.Z, before int64) ([]Entry, error) {
	entries := make([]Entry, len(run))
	for i, z := range run {
		stamped, _ := z.Member.(string)
		if len(stamped) <= stampLen || z.Score != math.Trunc(z.Score) || math.Abs(z.Score) > float64(MaxScore) {
			return nil, v.foreign()
		}
		entries[i] = Entry{stamped[stampLen:], v.sign * int64(z.Score), before + int64(i) + 1}
	}
	return entries, nil
}

// score decodes member's entry in the index.
func (v view) score(member string, entry any) (int64, error) {
	text, found := entry.(string)
	if !found {
		return 0, redisx.Errorf(redisx.ErrNotFound, "%q is not on the board", member)
	}
	score, err := strconv.ParseInt(text[min(stampLen, len(text)):], 10, 64)
	if err != nil {
		return 0, v.foreign()
	}
	return v.sign * score, nil
}

// Top returns the best n entries, or all if there are fewer.
func (b Board) Top(ctx context.Context, n int) ([]Entry, error) { return b.Page(ctx, 1, n) }

// Page returns up to n entries, from the rank first on.
func (b Board) Page(ctx context.Context, first int64, n int) ([]Entry, error) {
	err := checkRange("the size of a page", int64(n), 1, MaxPage)
	if err == nil {
		err = checkRange("rank", first, 1, math.MaxUint32)
	}
	v, err := b.view(ctx, err)
	if err != nil {
		return nil, b.failed("read", err)
	}
	entries, err := pages.Do(ctx, b.boards.client, v.sorted, paging{v, first - 1, int64(n)}, struct{}{})
	return entries, b.failed("read", err)
}

type paging struct {
	view
	first, n int64
}

var pages = redisx.Merger[paging, struct{}, []Entry]{
	Plan: func(b *redisx.Batch, p paging, calls []*redisx.Call[struct{}, []Entry]) func() error {
		cmd := readScored(b, "zrevrange", p.sorted, p.first, p.first+p.n-1, "withscores")
		return func() error {
			entries, err := p.entries(cmd.Val(), p.first)
			calls[0].Out = entries
			for _, call := range calls[1:] {
				call.Out = slices.Clone(entries)
			}
			return err
		}
	},
}

// Score returns member's score, or ErrNotFound.
func (b Board) Score(ctx context.Context, member string) (int64, error) {
	v, err := b.view(ctx, checkID("a member", member))
	if err != nil {
		return 0, b.failed("read", err)
	}
	score, err := scores.Do(ctx, b.boards.client, v.index, v, member)
	return score, b.failed("read", err)
}

var scores = redisx.Merger[view, string, int64]{
	Plan: func(b *redisx.Batch, v view, calls []*redisx.Call[string, int64]) func() error {
		cmd := b.Read(withMembers(calls, "hmget", v.index)...)
		return func() error {
			entries, err := cmd.Slice()
			for i, entry := range entries {
				calls[i].Out, calls[i].Err = v.score(calls[i].In, entry)
			}
			return err
		}
	},
}

func withMembers[Out any](calls []*redisx.Call[string, Out], first ...any) []any {
	args := append(make([]any, 0, len(first)+len(calls)), first...)
	for _, call := range calls {
		args = append(args, call.In)
	}
	return args
}

// Rank returns member's rank and score, or ErrNotFound.
func (b Board) Rank(ctx context.Context, member string) (Entry, error) {
	entries, err := b.Around(ctx, member, 0)
	if err != nil {
		return Entry{}, err
	}
	return entries[0], nil
}

// Around returns member among the n entries before it and the n after it, fewer
// at the ends of the board, or ErrNotFound.
func (b Board) Around(ctx context.Context, member string, n int) ([]Entry, error) {
	err := checkRange("the number of neighbours", int64(n), 0, MaxAround)
	if err == nil {
		err = checkID("a member", member)
	}
	v, err := b.view(ctx, err)
	if err != nil {
		return nil, b.failed("read", err)
	}
	entries, err := standings.Do(ctx, b.boards.client, v.sorted, reaching{v, n}, member)
	return entries, b.failed("read", err)
}

type reaching struct {
	view
	reach int
}

var standings = redisx.Merger[reaching, string, []Entry]{
	Plan: func(b *redisx.Batch, r reaching, calls []*redisx.Call[string, []Entry]) func() error {
		each := min(scriptItems, MaxPage/(2*r.reach+1)) // members in a script
		var cmds []*redis.Cmd
		for from := 0; from < len(calls); from += each {
			cmds = append(cmds, b.Run(standingScript, r.keys(), withMembers(calls[from:min(from+each, len(calls))], r.reach)...))
		}
		return func() error {
			for i, cmd := range cmds {
				values, err := r.reply(cmd)
				if err != nil {
					return err
				}
				for j := range len(values) / 2 {
					call := calls[i*each+j]
					rank, _ := values[2*j].(int64)
					call.Out, call.Err = r.standing(call.In, rank, values[2*j+1])
				}
			}
			return nil
		}
	},
}

func (r reaching) standing(member string, rank int64, found any) ([]Entry, error) {
	switch {
	case rank < 0 && found != nil:
		return nil, r.foreign()
	case rank >= 0 && r.reach > 0:
		return r.entries(scored(found), max(0, rank-int64(r.reach)))
	}
	score, err := r.score(member, found)
	if err != nil {
		return nil, err
	}
	return []Entry{{member, score, rank + 1}}, nil
}

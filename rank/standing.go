package rank

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// MaxPage is the most entries that Top and Page return. Between streams any number.
	MaxPage = 1000
	// MaxAround is the most neighbours on each side that Around returns.
	MaxAround = 100
	// MaxAmong is the most members that Among takes.
	MaxAmong = 10_000
)

var (
	ranksOp  = newOp(conn.Read, "ranks", 250)
	aroundOp = newOp(conn.Read, "around", 32)
)

// Entry is a member's standing on a board.
type Entry struct {
	Member string
	Score  int64
	// Rank is 1 for the best.
	Rank int64
}

// Top returns the best n entries, or all if there are fewer.
func (b Board) Top(ctx context.Context, n int) (_ []Entry, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Top")
	defer call.End(&err)
	return b.page(ctx, 1, int64(n))
}

// Page returns up to n entries, from the rank first on.
func (b Board) Page(ctx context.Context, first int64, n int) (_ []Entry, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Page")
	defer call.End(&err)
	return b.page(ctx, first, int64(n))
}

func (b Board) page(ctx context.Context, first, n int64) ([]Entry, error) {
	if err := cmp.Or(checkRange("the size of a page", n, 1, MaxPage), checkRange("rank", first, 1, math.MaxUint32)); err != nil {
		return nil, err
	}
	s, err := b.resolve(ctx)
	if err != nil {
		return nil, err
	}
	before := first - 1
	stored, err := s.list.read(ctx, "zrevrange", s.list.sorted, before, before+n-1).StringSlice()
	if err != nil {
		return nil, err
	}
	return s.decodeAll(stored, before)
}

// Score returns member's score, or ErrNotFound.
func (b Board) Score(ctx context.Context, member string) (_ int64, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Score")
	defer call.End(&err)
	if err := checkIDs("a member", member); err != nil {
		return 0, err
	}
	s, err := b.resolve(ctx)
	if err != nil {
		return 0, err
	}
	var batch conn.Batch
	reply := batch.Read("hget", s.list.index, member)
	if err := b.boards.client.Do(ctx, &batch); err != nil {
		return 0, err
	}
	stored, err := reply.Text()
	if errors.Is(err, redis.Nil) {
		return 0, notOnBoard(member)
	}
	if err != nil {
		return 0, err
	}
	entry, err := s.decode(stored)
	return entry.Score, err
}

// Rank returns member's rank and score, or ErrNotFound.
func (b Board) Rank(ctx context.Context, member string) (_ Entry, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Rank")
	defer call.End(&err)
	entries, err := b.among(ctx, []string{member})
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 {
		return Entry{}, notOnBoard(member)
	}
	return entries[0], nil
}

// Among returns the entries of the given members, such as a player's friends, best
// first and in one round trip. Each Rank is that on the whole board. Members who are
// not on it are left out. Up to 256 members are read at one instant.
func (b Board) Among(ctx context.Context, members []string) (_ []Entry, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Among")
	defer call.End(&err)
	if err := checkRange("the number of members", int64(len(members)), 0, MaxAmong); err != nil {
		return nil, err
	}
	return b.among(ctx, slices.Compact(slices.Sorted(slices.Values(members))))
}

func (b Board) among(ctx context.Context, members []string) ([]Entry, error) {
	if err := checkIDs("a member", members...); err != nil {
		return nil, err
	}
	s, err := b.resolve(ctx)
	if err != nil {
		return nil, err
	}
	replies, err := s.list.runOnIDs(ctx, ranksOp, members)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, reply := range replies {
		entries, err = s.appendRanks(entries, reply)
		if err != nil {
			return nil, err
		}
	}
	// Scores come first, as a write between two scripts can shift the ranks that the second one sees.
	slices.SortFunc(entries, func(x, y Entry) int {
		return cmp.Or(cmp.Compare(b.boards.sign*y.Score, b.boards.sign*x.Score), cmp.Compare(x.Rank, y.Rank))
	})
	return entries, nil
}

// appendRanks decodes a reply of ranks.lua.
func (s storedBoard) appendRanks(entries []Entry, reply conn.Reply) ([]Entry, error) {
	values, err := reply.List()
	if err != nil {
		return nil, err
	}
	entries = slices.Grow(entries, len(values)/2)
	for found := range slices.Chunk(values, 2) {
		before, rankErr := found[0].Int()
		stored, textErr := found[1].Text()
		entry, err := s.decode(stored)
		if cmp.Or(rankErr, textErr, err) != nil {
			return nil, s.list.foreignEntry()
		}
		entry.Rank = before + 1
		entries = append(entries, entry)
	}
	return entries, nil
}

// Around returns member among the n entries before it and the n after it, fewer
// at the ends of the board, or ErrNotFound.
func (b Board) Around(ctx context.Context, member string, n int) (_ []Entry, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Around")
	defer call.End(&err)
	if err := cmp.Or(checkRange("the number of neighbours", int64(n), 0, MaxAround), checkIDs("a member", member)); err != nil {
		return nil, err
	}
	s, err := b.resolve(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := s.list.run(ctx, aroundOp, member, n)
	if err != nil {
		return nil, err
	}
	entries, _, err := s.decodeRange(reply)
	if err == nil && len(entries) == 0 {
		return nil, notOnBoard(member)
	}
	return entries, err
}

// decodeRange reads a reply of around.lua or between.lua: a first rank, and a range of
// the sorted set. It returns the range both decoded and as it is stored.
func (s storedBoard) decodeRange(reply conn.Reply) (entries []Entry, stored []string, err error) {
	values, err := reply.List()
	if err != nil || len(values) != 2 {
		return nil, nil, s.list.foreignEntry()
	}
	before, rankErr := values[0].Int()
	stored, listErr := values[1].Texts()
	entries, err = s.decodeAll(stored, before)
	return entries, stored, cmp.Or(rankErr, listErr, err)
}

func notOnBoard(member string) error {
	return redisx.Errorf(redisx.ErrNotFound, "%q is not on the board", member)
}

// decode reads a member of the sorted set, or a value of the index, whose Member is empty.
func (s storedBoard) decode(stored string) (Entry, error) {
	number, member, ok := strings.Cut(stored[min(stampLen, len(stored)):], " ")
	score, err := strconv.ParseInt(number, 10, 64)
	if !ok || err != nil || score < -MaxScore || score > MaxScore {
		return Entry{}, s.list.foreignEntry()
	}
	return Entry{Member: member, Score: s.boards.sign * score}, nil
}

// decodeAll reads a range of the sorted set that has so many members before it.
func (s storedBoard) decodeAll(stored []string, before int64) ([]Entry, error) {
	entries := make([]Entry, len(stored))
	for i, text := range stored {
		entry, err := s.decode(text)
		if err != nil {
			return nil, err
		}
		entry.Rank = before + int64(i) + 1
		entries[i] = entry
	}
	return entries, nil
}

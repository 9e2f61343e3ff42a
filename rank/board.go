package rank

import (
	"context"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Board is one leaderboard. Of members with equal scores, the one that reached
// the score first ranks first, so no two share a rank.
type Board struct {
	boards *Boards
	dating dating
	grain  period.Grain
	day    period.Day
}

// dating says how a Board finds its period.
type dating uint8

const (
	undated dating = iota
	byClock
	byDay
)

// AllTime returns the board that has no period.
func (bs *Boards) AllTime() Board { return Board{boards: bs, dating: undated} }

// Current returns the board of the day, week or month in which each call is made.
func (bs *Boards) Current(g period.Grain) Board { return Board{boards: bs, dating: byClock, grain: g} }

// On returns the board of the day, week or month that holds day.
func (bs *Boards) On(g period.Grain, day period.Day) Board {
	return Board{boards: bs, dating: byDay, grain: g, day: day}
}

// Drop deletes the board, without holding up the server. It can be written to again.
func (b Board) Drop(ctx context.Context) (err error) {
	ctx, call := b.boards.begin(ctx, "rank.Board.Drop")
	defer call.End(&err)
	s, err := b.resolve(ctx)
	if err != nil {
		return err
	}
	return s.list.drop(ctx)
}

// storedBoard is the board of one period, or the all-time board.
type storedBoard struct {
	boards  *Boards
	list    list
	dated   bool
	lastDay period.Day
}

// boardOn returns the stored board of the period that holds day.
func (bs *Boards) boardOn(g period.Grain, day period.Day) storedBoard {
	last := g.Of(day).Last
	return storedBoard{boards: bs, list: newList(bs.space, g.String()+"."+last.String()), dated: true, lastDay: last}
}

// resolve returns the stored board that b means now, if it is still kept.
func (b Board) resolve(ctx context.Context) (storedBoard, error) {
	bs := b.boards
	s := storedBoard{boards: bs, list: bs.allTime}
	if b.dating != undated {
		if !b.grain.Valid() {
			return storedBoard{}, redisx.Errorf(redisx.ErrInvalid, "%v is not period.Daily, Weekly or Monthly", b.grain)
		}
		if b.dating == byClock {
			b.day = bs.Today()
		}
		if err := store.CheckSpan(b.day.Span()); err != nil {
			return storedBoard{}, err
		}
		s = bs.boardOn(b.grain, b.day)
	}
	return s, s.checkKept(ctx)
}

// resolveForWrite is resolve for a call that stores scores.
func (b Board) resolveForWrite(ctx context.Context) (storedBoard, error) {
	if b.dating == byDay && b.day == 0 {
		return storedBoard{}, redisx.Errorf(redisx.ErrInvalid, "the day is the zero Day, 1970-01-01; give On a date, or use Current")
	}
	s, err := b.resolve(ctx)
	if err == nil && s.dated {
		b.boards.unlinkExpired(ctx, b.grain)
	}
	return s, err
}

// checkKept returns an error if the board has expired, or its layout was lost.
func (s storedBoard) checkKept(ctx context.Context) error {
	if err := s.boards.layout.Recheck(ctx); err != nil || !s.dated {
		return err
	}
	return s.boards.keep.Check(s.lastDay)
}

// By default Redis frees an expired key on its main thread, which a large board
// would hold up. So the TTL runs this much late, and unlinkExpired gets there first.
const ttlDelay = time.Minute

// ttl returns the milliseconds left to the board's keys, or 0 if they never expire.
func (s storedBoard) ttl() int64 {
	if !s.dated || s.boards.keep.Days() == 0 {
		return 0
	}
	return s.boards.keep.TTL(s.lastDay) + ttlDelay.Milliseconds()
}

// addRetime adds the commands that bring a dated board in line with keep-days.
func (s storedBoard) addRetime(b *conn.Batch) {
	if s.lastDay < s.boards.keep.SafeOldest() {
		b.Write("unlink", s.list.sorted, s.list.index)
		return
	}
	b.Expire(s.list.sorted, s.ttl())
	b.Expire(s.list.index, s.ttl())
}

// unlinkExpired deletes, once a day, the board of a grain that expired at midnight.
func (bs *Boards) unlinkExpired(ctx context.Context, g period.Grain) {
	if bs.keep.Days() == 0 {
		return
	}
	expired := bs.keep.SafeOldest() - 1
	if bs.lastExpired[g].Load() == int32(expired) {
		return
	}
	bs.lastExpired[g].Store(int32(expired))
	if g.Of(expired).Last == expired {
		_ = bs.boardOn(g, expired).list.drop(ctx) // If this fails, the TTL does the job.
	}
}

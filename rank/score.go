package rank

import (
	"context"
	"errors"
	"iter"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

// MaxScore is the largest score, and -MaxScore the smallest. Redis holds scores
// as doubles, which skip integers past it.
const MaxScore int64 = 1 << 53

var (
	setScript       = conn.NewScript(conn.Idempotent, lua("common", "score"))
	addScript       = conn.NewScript(conn.Once, lua("common", "score"))
	removeMembersOp = newOp(conn.Idempotent, "remove_members", 128)
)

// changeKind is a kind of change, as score.lua names it.
type changeKind string

const (
	set      changeKind = "set"
	add      changeKind = "add"
	keepBest changeKind = "best"
)

// Set gives member the score. Setting the score that it has keeps its place among ties.
func (b Board) Set(ctx context.Context, member string, score int64) (err error) {
	ctx, call := b.boards.begin(ctx, "rank.Set")
	defer call.End(&err)
	_, err = b.change(ctx, set, member, score)
	return err
}

// KeepBest gives member the score unless it has a better one, and returns its best.
func (b Board) KeepBest(ctx context.Context, member string, score int64) (_ int64, err error) {
	ctx, call := b.boards.begin(ctx, "rank.KeepBest")
	defer call.End(&err)
	return b.change(ctx, keepBest, member, score)
}

// Add adds points, which may be negative, and returns the new score. A new member
// starts from 0. A sum past MaxScore is ErrInvalid and changes nothing. Add is
// never sent twice: if its reply is lost, it returns ErrUnknownOutcome.
func (b Board) Add(ctx context.Context, member string, points int64) (_ int64, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Add")
	defer call.End(&err)
	return b.change(ctx, add, member, points)
}

func (b Board) change(ctx context.Context, kind changeKind, member string, number int64) (int64, error) {
	if err := checkChange(member, number); err != nil {
		return 0, err
	}
	s, err := b.resolveForWrite(ctx)
	if err != nil {
		return 0, err
	}
	return concurrentChanges.Do(ctx, b.boards.client, s.list.sorted, changeGroup{board: s, kind: kind}, change{member: member, number: number})
}

type change struct {
	member string
	number int64
}

// changeGroup is what changes must have in common to share a call of score.lua.
type changeGroup struct {
	board storedBoard
	kind  changeKind
}

// concurrentChanges gives score.lua the changes of many callers as one list, so that they
// share its five commands. That is 1.6 to 1.8 times as fast as a call for each in an Op.
var concurrentChanges = conn.Merger[changeGroup, change, int64]{
	Writes: true,
	Max:    scriptItems / 2,
	Plan: func(b *conn.Batch, g changeGroup, calls []*conn.Call[change, int64]) func() error {
		changes := make([]change, len(calls))
		for i, call := range calls {
			changes[i] = call.In
		}
		sent := g.appendScript(b, changes)
		return func() error {
			scores, err := g.board.newScores(sent)
			for i, score := range scores {
				stored, inRange := score.(int64)
				calls[i].Out = g.board.boards.sign * stored
				if !inRange {
					calls[i].Err = redisx.Errorf(redisx.ErrInvalid, "adding %d would take %q outside ±%d, where scores are exact; its score is unchanged",
						changes[i].number, changes[i].member, MaxScore)
				}
			}
			return err
		}
	},
}

// appendScript appends a call of score.lua to b.
func (g changeGroup) appendScript(b *conn.Batch, changes []change) *redis.Cmd {
	args := append(make([]any, 0, 2+2*len(changes)), g.board.ttl(), string(g.kind))
	for _, c := range changes {
		args = append(args, c.member, g.board.boards.sign*c.number)
	}
	script := setScript
	if g.kind == add {
		script = addScript
	}
	b.AddWork(len(changes))
	return b.Run(script, g.board.list.keys(), args...)
}

// newScores returns the reply of score.lua.
func (s storedBoard) newScores(sent *redis.Cmd) ([]any, error) {
	if errors.Is(sent.Err(), redis.Nil) {
		return nil, s.list.halfLost()
	}
	return sent.Slice()
}

func checkChange(member string, number int64) error {
	if err := checkIDs("a member", member); err != nil {
		return err
	}
	if number < -MaxScore || number > MaxScore {
		return redisx.Errorf(redisx.ErrInvalid, "%d for %q is outside ±%d, where scores are exact; use a coarser unit", number, member, MaxScore)
	}
	return nil
}

// Load sets the scores of the entries, in order, so that of equal scores the
// earlier entry ranks first. Their Rank is ignored, and Between's output fits.
// A bad entry is reported and the rest are stored. A load that was interrupted
// can be run again.
func (b Board) Load(ctx context.Context, entries iter.Seq2[Entry, error]) (_ redisx.LoadReport, err error) {
	ctx, call := b.boards.begin(ctx, "rank.Load")
	defer call.End(&err)
	s, err := b.resolveForWrite(ctx)
	if err != nil {
		return redisx.LoadReport{}, err
	}
	var changes []change
	gather := func(e Entry) (full bool, err error) {
		if err := checkChange(e.Member, e.Score); err != nil {
			return false, err
		}
		changes = append(changes, change{member: e.Member, number: e.Score})
		return len(changes) == scriptItems, nil
	}
	// Each round trip has one script. Several could be retried out of order, which would upset ties.
	flush := func() error {
		if err := s.checkKept(ctx); err != nil {
			return err
		}
		var batch conn.Batch
		sent := changeGroup{board: s, kind: set}.appendScript(&batch, changes)
		changes = changes[:0]
		if err := b.boards.client.Do(ctx, &batch); err != nil {
			return err
		}
		_, err := s.newScores(sent)
		return err
	}
	return bulk.Load(ctx, entries, gather, flush)
}

// Remove takes members off the board. Those that are not on it are no error.
func (b Board) Remove(ctx context.Context, members ...string) (err error) {
	ctx, call := b.boards.begin(ctx, "rank.Remove")
	defer call.End(&err)
	if err := checkIDs("a member", members...); err != nil {
		return err
	}
	s, err := b.resolve(ctx)
	if err != nil {
		return err
	}
	return s.list.remove(ctx, removeMembersOp, members)
}

package signin

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin/internal/circuit"
	"github.com/tallybit/tallybit/signin/internal/streak"
)

// StreakAtLeast returns the users whose Status as of day has a Streak of k or more,
// with make-ups and freezes. It reads everybody's calendars, a page at a time, back
// to the month in which the last streak of that page begins or reaches k.
func (g Program[ID]) StreakAtLeast(k int, day period.Day) Set {
	program := g.program
	return program.calendars.set("streak", k, day.Span(), func(p *plan) circuit.Node {
		p.fail(checkDayCount(k))
		horizon := program.horizon(day)
		s := streakSet{program: program, atLeast: k, day: day, horizon: horizon, months: monthsUntil(p.months(program.calendars), horizon)}
		return p.addInput(input{compute: s.compute, has: s.has})
	})
}

// streakSet computes a StreakAtLeast.
type streakSet struct {
	program      *program
	atLeast      int
	day, horizon period.Day
	months       []month
}

func (s streakSet) has(ctx context.Context, place idmap.Place) (bool, error) {
	statuses, err := s.program.statuses(ctx, s.day, place)
	return err == nil && statuses[0].Streak >= s.atLeast, err
}

// userWalk is the streak of one user, as far as the months read so far show it.
type userWalk struct {
	user int32 // This counts from the first user who is read of the page.
	walk streak.Walk
}

func (s streakSet) compute(ctx context.Context, shard, firstOffset int, out []byte) error {
	walks := make([]userWalk, min(pageUsers, 8*len(out)))
	for from, end := firstOffset, firstOffset+8*len(out); from < end; {
		users := min(end-from, pageUsers-from%pageUsers)
		err := s.walkPage(ctx, idmap.Place{Shard: shard, Offset: from}, walks[:users], func(user int) {
			circuit.SetBit(out, from-firstOffset+user)
		})
		if err != nil {
			return err
		}
		from += users
	}
	return nil
}

// walkPage calls found for the members among len(walks) users from first on, who share a page.
func (s streakSet) walkPage(ctx context.Context, first idmap.Place, walks []userWalk, found func(user int)) error {
	p, users := s.program, len(walks)
	for i, m := range slices.Backward(s.months) {
		columns, isLatest := p.calendars.calendarColumns([]month{m}), i == len(s.months)-1
		if isLatest {
			columns = append(columns, p.freezeColumns()...)
		}
		pages, err := p.core.readWords(ctx, first, users, columns)
		if err != nil {
			return err
		}
		checked, madeUp, frozen := pages[0], pages[1], pages[2]
		if isLatest {
			var freezes words
			if p.freezeCounter != nil {
				freezes = pages[len(pages)-1]
			}
			for user := range walks {
				walks[user] = userWalk{user: int32(user), walk: streak.Start(s.day, int(min(freezes.of(user), MaxFrozenDays)))}
			}
		}

		firstDay, unfinished := m.first(), walks[:0]
		for n := range walks {
			user, walk := int(walks[n].user), &walks[n].walk
			days := streak.Month{First: firstDay, Checked: checked.of(user), MadeUp: madeUp.of(user), Frozen: frozen.of(user)}
			more := walk.Add(days.Until(s.horizon))
			if int(walk.Length) >= s.atLeast {
				found(user)
			} else if more {
				unfinished = append(unfinished, walks[n])
			}
		}
		walks = unfinished
		if len(walks) == 0 {
			break
		}
	}
	return nil
}

// words is a part of a page. Past its end it reads as zeros.
type words []byte

func (w words) of(user int) uint32 {
	if user*wordBytes >= len(w) {
		return 0
	}
	return binary.BigEndian.Uint32(w[user*wordBytes:])
}

// readWords reads the words of so many users, from first on, in each column.
func (c *core) readWords(ctx context.Context, first idmap.Place, users int, columns []column) ([]words, error) {
	var b conn.Batch
	_, index := c.locateEntry(first.Offset)
	cmds := make([]*redis.StringCmd, len(columns))
	for i, col := range columns {
		key := c.entryKey(first, col)
		cmds[i] = redis.NewStringCmd(ctx, "getrange", key, index*wordBytes, (index+users)*wordBytes-1)
		b.Add(conn.Read, key, cmds[i])
		b.ExpectBytes(users * wordBytes)
	}
	if err := c.client.Do(ctx, &b); err != nil {
		return nil, err
	}
	pages := make([]words, len(columns))
	for i, cmd := range cmds {
		pages[i], _ = cmd.Bytes()
		for len(pages[i])%wordBytes != 0 { // A page that format 1 loaded can end inside a word.
			pages[i] = append(pages[i], 0)
		}
	}
	return pages, nil
}

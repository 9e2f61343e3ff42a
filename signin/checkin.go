package signin

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// Visit describes one check-in. The zero value is ready for use.
type Visit struct {
	// Zone is the user's own. The default is the population's.
	Zone *time.Location
	// RequestID makes the call safe to repeat: for 24 hours, a call for the same user
	// with the same RequestID gets the first answer again, with First false and Replayed true.
	RequestID string
}

var (
	// Only a stored answer lets a second run of the script say that the first run was First.
	checkInOp        = userOp(conn.Once, "checkin", "pages")
	checkInRequestOp = userOp(conn.Idempotent, "checkin", "pages")
)

// The reasons for which checkin.lua returns no answer.
const (
	needsCalendars = iota + 1
	needsFrozenPages
	rewardOverflows
)

// The answer of checkin.lua, which is also what a request id keeps, is:
//
//	summary | reward, a word | 1 if First, a byte | the token of the call that ran
const (
	tokenBytes  = summaryBytes - 1
	answerBytes = summaryBytes + wordBytes + 1 + tokenBytes
	// Format 1 kept the day and three months' calendars, a word each.
	format1AnswerBytes = 4 * wordBytes
)

// CheckIn records id's check-in for today. The day's first one also spends freezes
// and pays the reward, all in one atomic step. If the reward would take its counter
// past MaxCounter, the error is ErrRange and nothing changes.
//
// A user who has already checked in on a later day, from a zone further east, stays
// on that day. Without a RequestID the call is sent once, and a lost reply is
// redisx.ErrUnknownOutcome.
func (g Program[ID]) CheckIn(ctx context.Context, id ID, visit Visit) (_ Status, err error) {
	p := g.program
	ctx, call := p.calendars.begin(ctx, "signin.CheckIn")
	defer call.End(&err)
	day, err := p.writableToday(visit.Zone)
	if err != nil {
		return Status{}, err
	}
	place, err := g.users.locate(ctx, p.calendars, id)
	if err != nil {
		return Status{}, err
	}
	if err := p.prepareCheckIn(ctx, day); err != nil {
		return Status{}, err
	}
	// The token tells the answer to a resend of this very call from the answer to an earlier call.
	token := binary.BigEndian.AppendUint64(nil, rand.Uint64())[:tokenBytes]
	c := checkIn{program: p, place: place, day: day, requestID: visit.RequestID, token: string(token)}
	return c.run(ctx)
}

// prepareCheckIn lists all that a check-in on day may create.
func (p *program) prepareCheckIn(ctx context.Context, day period.Day) error {
	if err := p.core.checkKept(day); err != nil {
		return err
	}
	if err := p.calendars.addToListing(ctx, monthOf(day)); err != nil {
		return err
	}
	if err := p.event.addToListing(ctx, monthOf(day)); err != nil {
		return err
	}
	if p.rewards == "" {
		return nil
	}
	return p.rewardCounter.addToListing(ctx, undated)
}

// checkIn is one call of CheckIn. The script nearly always answers at once. When it
// asks for something that only Go can supply, the call gathers that here and sends it again.
type checkIn struct {
	program   *program
	place     idmap.Place
	day       period.Day
	requestID string
	token     string

	// These are set once the script has asked for the calendars.
	claim          string
	rebuilt        string // This is an encoded summary.
	rebuiltIsWhole bool   // The user has no days too far ahead to be in it, so it may be stored.
	madeUpSince    int    // So many days after its last day were made up, and need no freeze.

	// frozen is the days to freeze, once the script has asked for their pages.
	frozen period.Span
}

func (c *checkIn) run(ctx context.Context) (Status, error) {
	for {
		reply, err := c.send(ctx)
		if err != nil {
			return Status{}, err
		}
		if answer, err := reply.Text(); err == nil {
			return c.decode(ctx, entries(answer))
		}
		if err := c.supply(ctx, reply); err != nil {
			return Status{}, err
		}
	}
}

func (c *checkIn) send(ctx context.Context) (conn.Reply, error) {
	p, core := c.program, c.program.core
	keys := append(p.event.markKeys(c.place.Shard, c.day),
		core.entryKey(c.place, p.calendars.summaryColumn()),
		core.entryKey(c.place, p.calendars.checkedColumn(monthOf(c.day))))
	op, keepRequest, maxFrozen := checkInOp, int64(0), 0
	if c.requestID != "" {
		op, keepRequest = checkInRequestOp, requestTTL.Milliseconds()
		keys = append(keys, p.calendars.requestKey(c.place, c.requestID))
	}
	if p.rewards != "" {
		keys = append(keys, core.entryKey(c.place, p.rewardCounter.counterColumn()))
	}
	if p.freezeCounter != nil {
		maxFrozen = MaxFrozenDays
		keys = append(keys, core.entryKey(c.place, p.freezeCounter.counterColumn()))
	}
	args := []any{
		int(c.day), int(c.day + zoneSpread), dayBits(c.day.Span()), core.bitmapLimit(c.place.Shard), core.ttl(c.day),
		p.rewards, maxFrozen, core.wasFormat1, keepRequest, c.token,
		c.claim, c.rebuilt, c.rebuiltIsWhole, c.madeUpSince, int(c.frozen.First - 1),
	}
	if c.frozen != (period.Span{}) {
		for _, m := range monthsOf(c.frozen) {
			keys = append(keys, core.entryKey(c.place, p.calendars.frozenColumn(m)))
			args = append(args, dayBits(c.frozen.Intersect(m.span())))
		}
	}
	return core.write(ctx, op, c.place, conn.OpCall{Keys: keys, Args: args})
}

// dayBits returns the calendar word that has just these days, which lie in one month.
func dayBits(days period.Span) int64 {
	_, _, first := days.First.Date()
	return (1<<days.Len() - 1) << (first - 1)
}

// supply gathers what the script has asked for, or returns its refusal.
func (c *checkIn) supply(ctx context.Context, reply conn.Reply) error {
	parts, err := reply.List()
	if err != nil {
		return err
	}
	reason, err := parts[0].Int()
	if err != nil {
		return err
	}
	if reason == needsCalendars {
		c.claim, err = parts[1].Text()
		if err != nil {
			return err
		}
		return c.rebuildSummary(ctx)
	}
	detail, err := parts[1].Int()
	if err != nil {
		return err
	}
	if reason == rewardOverflows {
		return redisx.Errorf(ErrRange, "the reward of %d would take counter %.80q past %d, so nothing was recorded",
			detail, c.program.rewardCounter.name, MaxCounter)
	}
	c.frozen = period.Span{First: period.Day(detail) + 1, Last: c.day - 1}
	return c.program.calendars.addToListing(ctx, monthsOf(c.frozen)...)
}

// rebuildSummary works the summary out from the user's calendars.
func (c *checkIn) rebuildSummary(ctx context.Context) error {
	histories, err := c.program.readHistories(ctx, redisx.MaxDay, c.place)
	if err != nil {
		return err
	}
	// A day that is later than any zone allows came from a wrong clock or a wrong record.
	// It is left out until it comes, so until then no summary can stand for this calendar.
	whole := histories[0].calendar
	calendar := whole.Until(c.day + zoneSpread)
	last, _ := calendar.LastChecked()
	lastOfAll, _ := whole.LastChecked()

	walk := calendar.Streak(max(last, c.day), histories[0].freezes)
	s := summary{last: max(last, c.day-1), streak: int(walk.Length)}
	s.longest, s.total = calendar.Totals()
	s.longest = max(s.longest, s.streak)
	c.madeUpSince = 0
	if last < c.day && walk.Missed > 0 {
		s.last = walk.BeforeMissed
		c.madeUpSince = int(c.day-s.last-1) - int(walk.Missed)
	}
	c.rebuilt, c.rebuiltIsWhole = s.encode(), last == lastOfAll
	return nil
}

func (c *checkIn) decode(ctx context.Context, answer entries) (Status, error) {
	if len(answer) == format1AnswerBytes {
		statuses, err := c.program.statuses(ctx, period.Day(answer.nextWord()), c.place)
		if err != nil {
			return Status{}, err
		}
		statuses[0].Replayed = true
		return statuses[0], nil
	}
	if len(answer) != answerBytes {
		return Status{}, fmt.Errorf("the stored answer to request %.80q is damaged", c.requestID)
	}
	s := parseSummary(answer.next(summaryBytes))
	st := s.status(s.last, 0)
	st.Reward = int64(answer.nextWord())
	wasFirst := answer.next(1)[0] == 1
	st.Replayed = string(answer.next(tokenBytes)) != c.token
	st.First = wasFirst && !st.Replayed
	return st, nil
}

package signin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// The reasons for which MakeUp refuses a day, beside ErrRange for want of a card.
var (
	ErrMakeUpWindow = errors.New("the day cannot be made up")
	ErrMakeUpQuota  = errors.New("the month's make-ups are used up")
)

// A second run would say that the day was not missed.
var makeUpOp = userOp(conn.Once, "makeup", "pages")

// What makeup.lua returns for a day that was missed.
const (
	dayFilled = iota + 1
	overQuota
	noCard
)

// MakeUp is MakeUpIn for the population's zone.
func (g Program[ID]) MakeUp(ctx context.Context, id ID, day period.Day) (Status, error) {
	return g.MakeUpIn(ctx, id, day, nil)
}

// MakeUpIn fills a missed day in the calendar of a user in zone, and returns the user's
// Status as of today. It spends a card if the rules have a MakeUpCounter. It pays no
// reward and changes no activity count.
//
// A day outside the last Rules.MakeUpDays is ErrMakeUpWindow, one whose month has used
// its quota is ErrMakeUpQuota, and a user with no card gets ErrRange. A day that is checked
// or frozen costs nothing, and First is then false. The call is sent once, and is safe to repeat.
func (g Program[ID]) MakeUpIn(ctx context.Context, id ID, day period.Day, zone *time.Location) (_ Status, err error) {
	p := g.program
	ctx, call := p.calendars.begin(ctx, "signin.MakeUp")
	defer call.End(&err)
	today, err := p.writableToday(zone)
	if err := cmp.Or(err, checkWritable(day)); err != nil {
		return Status{}, err
	}
	place, err := g.users.locate(ctx, p.calendars, id)
	if err != nil {
		return Status{}, err
	}
	if day >= today || day < today-period.Day(p.rules.MakeUpDays) {
		return Status{}, redisx.Errorf(redisx.ErrInvalid, "%w: %v is not among the %d days before %v", ErrMakeUpWindow, day, p.rules.MakeUpDays, today)
	}
	filled, err := p.makeUp(ctx, place, day)
	if err != nil {
		return Status{}, err
	}
	statuses, err := p.statusesFromCalendars(ctx, today, place)
	if err != nil {
		return Status{}, redisx.Errorf(redisx.ErrUnknownOutcome, "the day is recorded, but the streak could not be read: %w", err)
	}
	statuses[0].First = filled
	return statuses[0], nil
}

func (p *program) makeUp(ctx context.Context, place idmap.Place, day period.Day) (filled bool, err error) {
	m := monthOf(day)
	if err := p.calendars.addToListing(ctx, m); err != nil {
		return false, err
	}
	keys := []string{
		p.core.entryKey(place, p.calendars.checkedColumn(m)),
		p.core.entryKey(place, p.calendars.madeUpColumn(m)),
		p.core.entryKey(place, p.calendars.frozenColumn(m)),
		p.core.entryKey(place, p.calendars.summaryColumn()),
	}
	if p.cardCounter != nil {
		keys = append(keys, p.core.entryKey(place, p.cardCounter.counterColumn()))
	}
	args := []any{dayBits(day.Span()), p.rules.MakeUpsPerMonth, p.cardCounter != nil}
	reply, err := p.core.write(ctx, makeUpOp, place, conn.OpCall{Keys: keys, Args: args})
	if err != nil {
		return false, err
	}
	outcome, err := reply.Int()
	switch outcome {
	case overQuota:
		return false, redisx.Errorf(ErrMakeUpQuota, "%v already has the %d make-ups that a month may have", m, p.rules.MakeUpsPerMonth)
	case noCard:
		return false, redisx.Errorf(ErrRange, "a make-up takes one from counter %.80q, which is 0", p.cardCounter.name)
	default:
		return outcome == dayFilled, err
	}
}

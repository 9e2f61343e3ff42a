package signin

import (
	"context"

	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin/internal/streak"
)

// Status is a user's standing in a programme on one day. Made-up days count as
// checked. Frozen days keep a streak, and count in none of the numbers.
type Status struct {
	Day period.Day
	// CheckedIn says whether Day itself is checked.
	CheckedIn bool
	// First says that this very call recorded the day. It is true for at most one call a user and day.
	First bool
	// Replayed says that this is the answer to an earlier CheckIn with the same RequestID.
	Replayed bool
	// Reward is what that check-in, or this one, added to the RewardCounter.
	Reward int64
	// Streak is the run of days that ends on Day or, while Day is unchecked, on the day
	// before. It lives on through missed days while the user's freezes would cover them.
	Streak int
	// Longest and Total cover all days up to Day.
	Longest, Total int
}

// Status returns id's standing as of day, which may be any day. Later check-ins are left out.
func (g Program[ID]) Status(ctx context.Context, id ID, day period.Day) (Status, error) {
	statuses, err := g.statusEach(ctx, "signin.Status", []ID{id}, day)
	if err != nil {
		return Status{}, err
	}
	return statuses[0], nil
}

// StatusEach is Status for many users, in the order given.
func (g Program[ID]) StatusEach(ctx context.Context, ids []ID, day period.Day) ([]Status, error) {
	return g.statusEach(ctx, "signin.StatusEach", ids, day)
}

func (g Program[ID]) statusEach(ctx context.Context, name string, ids []ID, day period.Day) (_ []Status, err error) {
	ctx, call := g.program.calendars.begin(ctx, name)
	defer call.End(&err)
	places, err := g.locateEach(ctx, ids, day.Span())
	if err != nil {
		return nil, err
	}
	return g.program.statuses(ctx, day, places...)
}

// statuses answers from the summaries. It reads the calendars of those users whose
// summary is stale, or is about a later day. Reading them for everybody would make
// Status 3 times as slow with a month of history, and 18 times with two years.
func (p *program) statuses(ctx context.Context, day period.Day, places ...idmap.Place) ([]Status, error) {
	all, err := p.core.readEntries(ctx, append(p.freezeColumns(), p.calendars.summaryColumn()), places...)
	if err != nil {
		return nil, err
	}
	var (
		statuses   = make([]Status, len(places))
		rest       []int
		restPlaces []idmap.Place
	)
	for i, stored := range all {
		freezes := p.nextFreezes(&stored)
		s := parseSummary(stored)
		if s.last > day || s.last == 0 && p.core.wasFormat1 {
			rest, restPlaces = append(rest, i), append(restPlaces, places[i])
		} else {
			statuses[i] = s.status(day, freezes)
		}
	}
	if len(rest) == 0 {
		return statuses, nil
	}
	found, err := p.statusesFromCalendars(ctx, day, restPlaces...)
	if err != nil {
		return nil, err
	}
	for i, st := range found {
		statuses[rest[i]] = st
	}
	return statuses, nil
}

func (p *program) statusesFromCalendars(ctx context.Context, day period.Day, places ...idmap.Place) ([]Status, error) {
	histories, err := p.readHistories(ctx, p.horizon(day), places...)
	if err != nil {
		return nil, err
	}
	statuses := make([]Status, len(places))
	for i, h := range histories {
		past := h.calendar.Until(day)
		last, found := past.LastChecked()
		longest, total := past.Totals()
		length := int(h.calendar.Streak(day, h.freezes).Length)
		statuses[i] = Status{Day: day, CheckedIn: found && last == day, Streak: length, Longest: max(longest, length), Total: total}
	}
	return statuses, nil
}

// horizon returns the last day that bears on a streak as of day. Later days matter only
// with freezes, which no longer cover missed days once the user has checked in again.
func (p *program) horizon(day period.Day) period.Day {
	if p.freezeCounter == nil {
		return day
	}
	return max(day, p.today(nil)) + zoneSpread
}

// history is what a user's streaks are worked out from.
type history struct {
	calendar streak.Calendar
	freezes  int
}

// readHistories returns each user's calendar up to a day, and the freezes that the user can spend.
func (p *program) readHistories(ctx context.Context, until period.Day, places ...idmap.Place) ([]history, error) {
	months, err := p.calendars.readMonths(ctx)
	if err != nil {
		return nil, err
	}
	months = monthsUntil(months, until)
	all, err := p.core.readEntries(ctx, append(p.freezeColumns(), p.calendars.calendarColumns(months)...), places...)
	if err != nil {
		return nil, err
	}
	histories := make([]history, len(places))
	for i, stored := range all {
		histories[i].freezes = p.nextFreezes(&stored)
		histories[i].calendar = nextCalendar(&stored, months).Until(until)
	}
	return histories, nil
}

// freezeColumns returns the column of the freeze counter, or none if the rules have none.
func (p *program) freezeColumns() []column {
	if p.freezeCounter == nil {
		return nil
	}
	return []column{p.freezeCounter.counterColumn()}
}

// nextFreezes takes a user's entries in freezeColumns, and returns how many days they can cover.
func (p *program) nextFreezes(stored *entries) int {
	if p.freezeCounter == nil {
		return 0
	}
	return int(min(stored.nextWord(), MaxFrozenDays))
}

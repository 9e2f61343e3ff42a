package signin

import (
	"context"
	"fmt"
	"slices"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/streak"
)

// DayState is what a calendar shows for a day. In JSON it is the text that String returns.
type DayState uint8

// The states of a day.
const (
	Missed  DayState = iota // The user did not check in. Today is Missed until the user does.
	Checked                 // The user checked in.
	MadeUp                  // The day was missed, and filled by MakeUp.
	Frozen                  // The day was missed, and a freeze kept the streak.
	Future                  // The day comes after today, in the population's zone.
)

var dayStateNames = []string{Missed: "missed", Checked: "checked", MadeUp: "made up", Frozen: "frozen", Future: "future"}

func (s DayState) String() string {
	if int(s) >= len(dayStateNames) {
		return fmt.Sprintf("DayState(%d)", uint8(s))
	}
	return dayStateNames[s]
}

// MarshalText writes s as String does.
func (s DayState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (s *DayState) UnmarshalText(text []byte) error {
	i := slices.Index(dayStateNames, string(text))
	if i < 0 {
		return redisx.Errorf(redisx.ErrInvalid, "signin: day state %.40q is not one of %q", text, dayStateNames)
	}
	*s = DayState(i)
	return nil
}

// CalendarDay is one day of a user's calendar.
type CalendarDay struct {
	Day   period.Day
	State DayState
}

// Calendar returns each day of span, such as day.Month(), in order.
func (g Program[ID]) Calendar(ctx context.Context, id ID, span period.Span) ([]CalendarDay, error) {
	calendars, err := g.calendarEach(ctx, "signin.Calendar", []ID{id}, span)
	if err != nil {
		return nil, err
	}
	return calendars[0], nil
}

// CalendarEach is Calendar for many users, in the order given.
func (g Program[ID]) CalendarEach(ctx context.Context, ids []ID, span period.Span) ([][]CalendarDay, error) {
	return g.calendarEach(ctx, "signin.CalendarEach", ids, span)
}

func (g Program[ID]) calendarEach(ctx context.Context, name string, ids []ID, span period.Span) (_ [][]CalendarDay, err error) {
	p := g.program
	ctx, call := p.calendars.begin(ctx, name)
	defer call.End(&err)
	places, err := g.locateEach(ctx, ids, span)
	if err != nil {
		return nil, err
	}
	months, today := monthsOf(span), p.today(nil)
	all, err := p.core.readEntries(ctx, p.calendars.calendarColumns(months), places...)
	if err != nil {
		return nil, err
	}
	calendars := make([][]CalendarDay, len(places))
	for i, stored := range all {
		days := make([]CalendarDay, 0, span.Len())
		for _, m := range nextCalendar(&stored, months) {
			for day := range m.First.Month().Intersect(span).Days() {
				state := stateOf(m, day)
				if state == Missed && day > today {
					state = Future
				}
				days = append(days, CalendarDay{Day: day, State: state})
			}
		}
		calendars[i] = days
	}
	return calendars, nil
}

// calendarColumns returns the columns that hold a programme's days in these months.
func (d *dataset) calendarColumns(months []month) []column {
	columns := make([]column, 0, 3*len(months))
	for _, m := range months {
		columns = append(columns, d.checkedColumn(m), d.madeUpColumn(m), d.frozenColumn(m))
	}
	return columns
}

// nextCalendar takes a user's entries in calendarColumns.
func nextCalendar(stored *entries, months []month) streak.Calendar {
	calendar := make(streak.Calendar, len(months))
	for i, m := range months {
		calendar[i] = streak.Month{First: m.first(), Checked: stored.nextWord(), MadeUp: stored.nextWord(), Frozen: stored.nextWord()}
	}
	return calendar
}

// stateOf returns what is stored for a day of m, which is never Future.
func stateOf(m streak.Month, day period.Day) DayState {
	bit := uint32(1) << (day - m.First)
	switch {
	case m.Checked&m.MadeUp&bit != 0:
		return MadeUp
	case m.Checked&bit != 0:
		return Checked
	case m.Frozen&bit != 0:
		return Frozen
	default:
		return Missed
	}
}

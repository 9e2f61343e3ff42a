package signin

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/period"
)

// datasetsAtOnce bounds the memory of Export and Erase in a population with many names.
const datasetsAtOnce = 100

// UserData is all that a population holds about one user. Each map is by name,
// and leaves out those under which the user has nothing.
type UserData struct {
	// Days are the kept days on which the user did each event.
	Days map[string][]period.Day
	// Months are the first days of the months in which the user did each event, expired ones too.
	Months   map[string][]period.Day
	Segments []string
	// Calendars have the checked, made-up and frozen days of each programme.
	Calendars map[string][]CalendarDay
	// Counters include those that programmes use for rewards, cards and freezes.
	Counters map[string]int64
}

// Export returns all that is stored about id.
func (p *Population[ID]) Export(ctx context.Context, id ID) (_ UserData, err error) {
	c := p.core
	ctx, call := c.client.Begin(ctx, "signin.Export", c.name)
	defer call.End(&err)
	place, err := p.ids.Place(id)
	if err != nil {
		return UserData{}, err
	}
	all, err := c.datasets(ctx)
	if err != nil {
		return UserData{}, err
	}
	data := UserData{
		Days: map[string][]period.Day{}, Months: map[string][]period.Day{},
		Calendars: map[string][]CalendarDay{}, Counters: map[string]int64{},
	}
	for some := range slices.Chunk(all, datasetsAtOnce) {
		stored, err := c.readEntries(ctx, columnsOf(some), place)
		if err != nil {
			return UserData{}, err
		}
		data.add(some, stored[0])
	}
	return data, nil
}

// Erase removes id from every event, segment, programme and counter, and a
// mapped id from both directions of the map. If it is interrupted, run it
// again. Stop the user's own writes first.
func (p *Population[ID]) Erase(ctx context.Context, id ID) (err error) {
	c := p.core
	ctx, call := c.client.Begin(ctx, "signin.Erase", c.name)
	defer call.End(&err)
	place, err := p.ids.Place(id)
	if err != nil {
		return err
	}
	all, err := c.datasets(ctx)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(all, datasetsAtOnce) {
		err := c.runOnEntries(ctx, eraseOp, columnsOf(some), []idmap.Place{place}, func(int, int, string) {})
		if err != nil {
			return err
		}
	}
	if !c.shards.Mapped() {
		return nil
	}
	return c.shards.Forget(ctx, place)
}

// columnsOf returns all the columns that can hold a user in the datasets.
func columnsOf(datasets []listed) (columns []column) {
	for _, l := range datasets {
		switch d := l.data; d.kind {
		case eventKind:
			for _, m := range l.months {
				columns = append(columns, flagColumn(d.monthSuffix(m)))
				for day := range m.span().Days() {
					columns = append(columns, flagColumn(d.daySuffix(day)))
				}
			}
		case segmentKind:
			columns = append(columns, flagColumn(d.segmentSuffix()))
		case counterKind:
			columns = append(columns, d.counterColumn())
		case programKind:
			columns = append(columns, d.calendarColumns(l.months)...)
			columns = append(columns, d.summaryColumn())
		}
	}
	return columns
}

// add takes the user's entries in columnsOf(datasets).
func (data *UserData) add(datasets []listed, stored entries) {
	for _, l := range datasets {
		switch name := l.data.name; l.data.kind {
		case eventKind:
			for _, m := range l.months {
				inMonth := stored.nextFlag()
				if inMonth {
					data.Months[name] = append(data.Months[name], m.first())
				}
				for day := range m.span().Days() {
					onDay := stored.nextFlag()
					if onDay && l.data.core.checkKept(day) == nil {
						data.Days[name] = append(data.Days[name], day)
					}
				}
			}
		case segmentKind:
			inSegment := stored.nextFlag()
			if inSegment {
				data.Segments = append(data.Segments, name)
			}
		case counterKind:
			value := stored.nextWord()
			if value != 0 {
				data.Counters[name] = int64(value)
			}
		case programKind:
			for _, m := range nextCalendar(&stored, l.months) {
				for day := range m.First.Month().Days() {
					if state := stateOf(m, day); state != Missed {
						data.Calendars[name] = append(data.Calendars[name], CalendarDay{Day: day, State: state})
					}
				}
			}
			stored.next(summaryBytes) // The summary says nothing that the calendars do not.
		}
	}
}

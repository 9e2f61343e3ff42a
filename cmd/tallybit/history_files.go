package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

const (
	// maxSplitValues is how many tables --split may make.
	maxSplitValues = 200
	// The bitmaps of a report on files may take baseBitmapBytes, and bitmapBytesPerRow more for each row.
	baseBitmapBytes   = 100 << 20
	bitmapBytesPerRow = 64
)

// fileRow is a row of activity whose id has been parsed.
type fileRow[ID redisx.AnyID] struct {
	record       signin.Record[ID]
	order        int64
	event, split string
}

func (u users[ID]) parseRows(r *input.Reader, src input.Source, emit func(fileRow[ID]) error) error {
	return r.Activity(src, func(a *input.Activity) error {
		id, err := u.parse(a.ID)
		if err != nil {
			return err
		}
		if u.session.storing && len(a.Event) > redisx.MaxName {
			return fmt.Errorf("the event's name has %d bytes, past the limit of %d", len(a.Event), redisx.MaxName)
		}
		return emit(fileRow[ID]{record: signin.Record[ID]{ID: id, Day: a.Day}, order: a.Order, event: strings.Clone(a.Event), split: strings.Clone(a.Split)})
	})
}

// eventNames collects the events of a file, to tell the user what there is.
type eventNames map[string]bool

func (names eventNames) add(event string) {
	if len(names) < 100 {
		names[event] = true
	}
}

func (names eventNames) lack(event string) error {
	return fmt.Errorf("no row has the event %q; the events are: %s", event, listOf(slices.Collect(maps.Keys(names))))
}

// fileActivity is the activity in some files. Its users are numbered from 0 as they
// appear, so that the bitmaps are as small as they can be, whatever the ids are.
type fileActivity struct {
	// byEvent has, for each event asked for, the users of each day.
	byEvent []map[period.Day][]uint32
	// firstRows has each user's earliest row of the first event, if there is a --split.
	firstRows []firstRow
	users     int
}

type firstRow struct {
	order int64
	split string
}

// noRow is the order of a user who has no row of the first event.
const noRow = math.MaxInt64

func (u users[ID]) read(ctx context.Context, events []string) (history, error) {
	s := u.session
	a := fileActivity{byEvent: make([]map[period.Day][]uint32, len(events))}
	for i := range events {
		a.byEvent[i] = map[period.Day][]uint32{}
	}
	rows, err := feed.Read(ctx, s.input, u.parseRows)
	if err != nil {
		return history{}, err
	}
	numbers, names := map[ID]uint32{}, eventNames{}
	for row, err := range rows {
		if err != nil {
			return history{}, err
		}
		names.add(row.event)
		for i, event := range events {
			if event != "" && event != row.event {
				continue
			}
			user, known := numbers[row.record.ID]
			if !known {
				user = uint32(a.users)
				numbers[row.record.ID] = user
				a.users++
			}
			a.add(i, row.record.Day, user)
			if i == 0 && s.file.Split != "" {
				a.noteRow(user, firstRow{order: row.order, split: row.split})
			}
		}
	}
	for i, event := range events {
		switch {
		case len(a.byEvent[i]) > 0:
		case i == 0:
			return history{}, names.lack(event)
		default: // Nobody may have got that far.
			s.console.Say(names.lack(event).Error())
		}
	}
	if named := slices.DeleteFunc(slices.Clone(events), func(event string) bool { return event == "" }); len(named) > 0 {
		s.subject = "event " + strings.Join(named, ", ")
	}
	return a.store(ctx, s)
}

func (a *fileActivity) add(event int, day period.Day, user uint32) {
	users := a.byEvent[event][day]
	users = append(users, user)
	if len(users) > 2*a.users { // Most of them are repeats.
		slices.Sort(users)
		users = slices.Compact(users)
	}
	a.byEvent[event][day] = users
}

func (a *fileActivity) noteRow(user uint32, row firstRow) {
	for len(a.firstRows) <= int(user) {
		a.firstRows = append(a.firstRows, firstRow{order: noRow})
	}
	if row.order < a.firstRows[user].order {
		a.firstRows[user] = row
	}
}

// checkSize refuses a few rows that would fill many large bitmaps.
func (a *fileActivity) checkSize() error {
	var bytes, rows, days int
	for _, byDay := range a.byEvent {
		days = max(days, len(byDay))
		for _, users := range byDay {
			bytes += int(slices.Max(users) / 8)
			rows += len(users)
		}
	}
	if bytes > baseBitmapBytes+rows*bitmapBytesPerRow {
		return fmt.Errorf("%d users on %d different days need %d MB of bitmaps, too much for a report on %d rows; check the dates, or use 'tallybit load activity' and report from the server",
			a.users, days, bytes>>20, rows)
	}
	return nil
}

// store puts the activity in the embedded server. An event is called by its index there, and so is a value of --split.
func (a *fileActivity) store(ctx context.Context, s *session) (history, error) {
	if err := a.checkSize(); err != nil {
		return history{}, err
	}
	bySplit := map[string][]uint32{}
	for user, row := range a.firstRows {
		if row.order != noRow {
			bySplit[row.split] = append(bySplit[row.split], uint32(user))
		}
	}
	if len(bySplit) > maxSplitValues {
		return history{}, fmt.Errorf("--split %s has %d values, past the limit of %d; choose another column, or some values with --where", s.file.Split, len(bySplit), maxSplitValues)
	}
	p, err := signin.Open(ctx, s.client, s.name, redisx.Dense(0, uint32(a.users)), signin.Config{Zone: s.file.Zone})
	if err != nil {
		return history{}, err
	}
	h := newHistory(p)
	for i, byDay := range a.byEvent {
		days := slices.Sorted(maps.Keys(byDay))
		if len(days) > 0 {
			h.addExtent(i, period.Span{First: days[0], Last: days[len(days)-1]})
		}
		h.events = append(h.events, strconv.Itoa(i))
		err := storeAll(ctx, p.Event(h.events[i]).Load, func(yield func(signin.Record[uint32], error) bool) {
			for _, day := range days {
				for _, user := range byDay[day] {
					if !yield(signin.Record[uint32]{ID: user, Day: day}, nil) {
						return
					}
				}
			}
		})
		if err != nil {
			return h, err
		}
	}
	h.groups = map[string]signin.Set{}
	for value, users := range bySplit {
		segment := p.Segment(strconv.Itoa(len(h.groups)))
		if err := storeAll(ctx, segment.Load, feed.Each(users)); err != nil {
			return h, err
		}
		h.groups[value] = segment.All()
	}
	return h, nil
}

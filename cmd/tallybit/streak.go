package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

func (s *session) streakCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:   "streak [FILE...] --user ID [--on DATE]",
		Short: "Show one user's streak and calendar",
		Example: `  tallybit streak logins.csv --user 19339 --on 1997-03-30
  tallybit streak --redis redis://localhost:6379 --event daily --user alice`,
		RunE: s.reporting(job{title: "Streak", name: usersName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			users, err := s.population(ctx)
			if err != nil {
				return report.Report{}, err
			}
			streak, err := users.streak(ctx, user)
			return report.NewStreak(streak), err
		}}),
	}
	s.activityFlags(cmd)
	s.eventFlag(cmd)
	cmd.Flags().StringVar(&user, "user", "", "the user's `ID`")
	cmd.Flags().Var(parsed(&s.streakDay, "DATE", "", parseDay), "on", "the day as of which to count (default a file's last day, or today)")
	_ = cmd.MarkFlagRequired("user") // The flag exists.
	return cmd
}

func (u users[ID]) streak(ctx context.Context, user string) (report.Streak, error) {
	if u.session.hasFiles() {
		return u.streakInFiles(ctx, user)
	}
	return u.storedStreak(ctx, user)
}

// newStreak returns the report of a user who never came, as of --on or else of the given day.
func (s *session) newStreak(user string, byDefault period.Day) report.Streak {
	r := report.Streak{User: user, On: cmp.Or(s.streakDay, byDefault), Shown: s.shown}
	if !s.hasTo {
		r.Shown.Last = max(r.On, r.Shown.First)
	}
	if r.Shown.First == redisx.MinDay {
		r.Shown.First = max(redisx.MinDay, period.Monthly.Add(r.Shown.Last, -1).First)
	}
	return r
}

func (u users[ID]) streakInFiles(ctx context.Context, user string) (report.Streak, error) {
	s := u.session
	id, notAnID := u.parse(user) // Such a user is unknown, like any other who never came.
	var (
		days     = map[period.Day]bool{}
		names    = eventNames{}
		last     period.Day
		hasEvent bool
	)
	rows, err := feed.Read(ctx, s.input, u.parseRows)
	if err != nil {
		return report.Streak{}, err
	}
	for row, err := range rows {
		if err != nil {
			return report.Streak{}, err
		}
		names.add(row.event)
		last = max(last, row.record.Day)
		if s.event == "" || row.event == s.event {
			hasEvent = true
			if notAnID == nil && row.record.ID == id {
				days[row.record.Day] = true
			}
		}
	}
	if !hasEvent {
		return report.Streak{}, names.lack(s.event)
	}
	if len(days) == 0 {
		s.console.Say(fmt.Sprintf("no row that was used has the user %q", user))
	}
	r := s.newStreak(user, last)
	countStreak(&r, slices.Sorted(maps.Keys(days)))
	return r, nil
}

func (u users[ID]) storedStreak(ctx context.Context, user string) (report.Streak, error) {
	s := u.session
	r := s.newStreak(user, s.today())
	p, err := u.openPopulation(ctx)
	if err != nil {
		return r, err
	}
	names, err := p.Names(ctx)
	if err != nil {
		return r, err
	}
	events, err := s.storedEvents(names, s.event)
	if err != nil {
		return r, err
	}
	id, notAnID := u.parse(user)
	switch event := events[0]; {
	case notAnID != nil:
		s.console.Say(notAnID.Error())
		return r, nil
	case slices.Contains(names.Programs, event):
		return programStreak(ctx, r, p.Program(event, signin.Rules{}), id)
	default:
		return u.eventStreak(ctx, r, p.Event(event), id)
	}
}

func programStreak[ID redisx.AnyID](ctx context.Context, r report.Streak, program signin.Program[ID], id ID) (report.Streak, error) {
	status, err := program.Status(ctx, id, r.On)
	if err != nil {
		return r, err
	}
	r.Current, r.Longest, r.Total = int64(status.Streak), int64(status.Longest), int64(status.Total)
	r.Days, err = program.Calendar(ctx, id, period.Span{First: r.Shown.First.Month().First, Last: r.Shown.Last.Month().Last})
	return r, err
}

// eventStreak serves an event that has no calendars, from the days that it still has.
func (u users[ID]) eventStreak(ctx context.Context, r report.Streak, event signin.Event[ID], id ID) (report.Streak, error) {
	span, ok, err := event.Extent(ctx)
	if err != nil || !ok {
		return r, err
	}
	oldest := u.session.oldestKept
	if span.First < oldest {
		u.session.console.Say(fmt.Sprintf("the days before %v have expired, so the figures count from then", oldest))
	}
	span = span.Intersect(period.Span{First: oldest, Last: r.On})
	if span.Len() == 0 {
		return r, nil
	}
	days, err := event.Days(ctx, id, span)
	countStreak(&r, days)
	return r, err
}

// countStreak fills in a report from the days, in order, on which the user was active. It counts as signin.Status does.
func countStreak(r *report.Streak, days []period.Day) {
	var run int64
	for i, day := range days {
		if day > r.On {
			break
		}
		if i > 0 && days[i-1] != day-1 {
			run = 0
		}
		run++
		r.Longest, r.Total = max(r.Longest, run), r.Total+1
		if day >= r.On-1 {
			r.Current = run
		}
		r.Days = append(r.Days, signin.CalendarDay{Day: day, State: signin.Checked})
	}
}

package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

func (s *session) activeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "active [FILE...]",
		Short: "Count active, new, returning, resurrected and dormant users",
		Example: `  tallybit active logins.csv --by month
  tallybit active --redis redis://localhost:6379 --event login --from 2025-01-01 --html active.html`,
		RunE: s.reporting(job{title: "Active users", name: usersName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			a, err := s.activity(ctx)
			if err != nil {
				return nil, err
			}
			return a.lifecycle(ctx)
		}}),
	}
	s.activityFlags(cmd)
	s.grainFlag(cmd)
	return cmd
}

func (s *session) retentionCommand() *cobra.Command {
	var periods int
	cmd := &cobra.Command{
		Use:   "retention [FILE...]",
		Short: "Follow each period's new users through the periods after it",
		Example: `  tallybit retention logins.csv --by week --periods 8
  tallybit retention --redis redis://localhost:6379 --by month --html retention.html`,
		RunE: s.reporting(job{title: "Retention", name: usersName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			a, err := s.activity(ctx)
			if err != nil {
				return nil, err
			}
			if s.html != "" {
				active, err := a.lifecycle(ctx)
				if err != nil {
					return nil, err
				}
				s.alsoDrawn = append(s.alsoDrawn, active)
			}
			return a.retention(ctx, periods)
		}}),
	}
	s.activityFlags(cmd)
	s.grainFlag(cmd)
	cmd.Flags().Var(parsed(&periods, "N", "12", between(1, 3660)), "periods", "for how many periods to follow each cohort")
	return cmd
}

func (s *session) loadActivityFlags(cmd *cobra.Command) loader {
	s.activityFlags(cmd)
	cmd.Flags().Var(parsed(&s.expected, "N", "", between(1, redisx.MaxExpected)), "users",
		"how many users a new population of text ids is made for; ten times more still works (default 1000000)")
	return func(ctx context.Context) (report.Loaded, error) {
		users, err := s.population(ctx)
		if err != nil {
			return report.Loaded{}, err
		}
		return users.load(ctx)
	}
}

// activity is an event, and the periods of it to show.
type activity struct {
	report.Timeline
	event history
	span  period.Span
	last  period.Day // of the data
}

func (s *session) activity(ctx context.Context) (a activity, err error) {
	choose := s.population
	if len(s.paths) > 0 && s.dense == nil {
		choose = s.numbered
	}
	users, err := choose(ctx)
	if err != nil {
		return a, err
	}
	if a.event, err = users.history(ctx); err != nil {
		return a, err
	}
	data, ok, err := s.extent(ctx, a.event)
	if err != nil || !ok {
		return activity{Timeline: report.Timeline{By: s.by}, span: period.Span{First: 1}}, err
	}
	a.last = data.Last
	if a.span, a.Timeline = s.timeline(data); s.by == period.Monthly || s.shown.First != redisx.MinDay {
		return a, nil
	}
	layout, err := s.stored(ctx, "signin")
	if err != nil {
		return a, err
	}
	keep, err := layout.Keep()
	if err != nil {
		return a, err
	}
	// Days expire by whole months, and a period is compared with the one before it.
	if kept := keep.Oldest().Month().First; kept > data.First {
		a.span.First = s.by.Add(kept-1, 2).First
		s.console.Say(fmt.Sprintf("the days before %v have expired, so the report starts on %v; --by month reaches further back", kept, a.span.First))
	}
	return a, nil
}

// extent is Extent with a remark if the event is empty, for its name is then probably wrong.
func (s *session) extent(ctx context.Context, event history) (period.Span, bool, error) {
	data, ok, err := event.Extent(ctx)
	if err == nil && !ok {
		s.console.Say(fmt.Sprintf("nobody in %q has the event %q; --event names another, and 'tallybit inspect' lists them", s.name, s.event))
	}
	return data, ok, err
}

func (a activity) lifecycle(ctx context.Context) (report.Active, error) {
	if a.span.Len() == 0 {
		return report.Active{}, nil
	}
	rows, err := a.event.Lifecycle(ctx, a.span, a.By)
	return report.NewActive(a.Timeline, rows), err
}

func (a activity) retention(ctx context.Context, periods int) (report.Retention, error) {
	var (
		table signin.RetentionTable
		err   error
	)
	if a.span.Len() > 0 {
		known := len(period.Span{First: a.span.First, Last: a.last}.Periods(a.By)) - 1
		table, err = a.event.Retention(ctx, signin.RetentionQuery{Cohorts: a.span, Grain: a.By, Periods: max(1, min(periods, known)), Today: min(a.Through+1, redisx.MaxDay)})
	}
	return report.NewRetention(a.Timeline, table, periods, a.last), err
}

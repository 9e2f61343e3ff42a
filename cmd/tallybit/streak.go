package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

func (s *session) streakCommand() *cobra.Command {
	var (
		user string
		on   *period.Day
	)
	cmd := &cobra.Command{
		Use:   "streak [FILE...] --user ID [--on DATE]",
		Short: "Show one user's streak and calendar",
		Example: `  tallybit streak logins.csv --user 19339 --on 1997-03-30
  tallybit streak --redis redis://localhost:6379 --event daily --user alice`,
		RunE: s.reporting(job{title: "Streak", name: usersName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			users, err := s.population(ctx)
			if err != nil {
				return nil, err
			}
			return users.streak(ctx, user, on)
		}}),
	}
	s.activityFlags(cmd)
	cmd.Flags().StringVar(&user, "user", "", "the user's `ID`")
	cmd.Flags().Var(parsed(&on, "DATE", "", func(text string) (*period.Day, error) {
		day, err := parseDay(text)
		return &day, err
	}), "on", "the day as of which to count (default a file's last day, or today)")
	_ = cmd.MarkFlagRequired("user") // The flag exists.
	return cmd
}

func (u users[ID]) streak(ctx context.Context, user string, on *period.Day) (r report.Streak, err error) {
	id, impossible := u.parse(user) // Such a user is unknown, like any other who never came.
	r.User, r.On = user, period.DayOf(u.client.Now(), u.zone())
	if len(u.paths) > 0 {
		if r.On, err = u.readOne(ctx, id); err != nil {
			return r, err
		}
	}
	if on != nil {
		r.On = *on
	}
	r.Shown = u.shown
	if r.Shown.Last == redisx.MaxDay {
		r.Shown.Last = max(r.On, r.Shown.First)
	}
	if r.Shown.First == redisx.MinDay {
		r.Shown.First = max(redisx.MinDay, period.Monthly.Add(r.Shown.Last, -1).First)
	}
	program, err := u.program(ctx)
	if err != nil || impossible != nil {
		return r, err
	}
	status, err := program.Status(ctx, id, r.On)
	if err != nil {
		return r, err
	}
	r.Current, r.Longest, r.Total = int64(status.Streak), int64(status.Longest), int64(status.Total)
	days, err := program.Calendar(ctx, id, period.Span{First: r.Shown.First.Month().First, Last: r.Shown.Last.Month().Last})
	r.Mark(days)
	if err == nil && r.Total == 0 && len(u.paths) == 0 {
		_, _, err = u.extent(ctx, program.Event())
	}
	return r, err
}

// readOne stores the calendar of one user alone, and returns the last day of the files.
func (u users[ID]) readOne(ctx context.Context, id ID) (last period.Day, err error) {
	err = u.counted(u.read(ctx, func(p signin.Program[ID], ctx context.Context, rows records[ID]) (seen redisx.LoadReport, err error) {
		_, err = p.Load(ctx, func(yield func(signin.Record[ID], error) bool) {
			for r, err := range rows {
				seen.Stored, last = seen.Stored+1, max(last, r.Day)
				if (err != nil || r.ID == id) && !yield(r, err) {
					return
				}
			}
		})
		return seen, err
	}))
	return last, err
}

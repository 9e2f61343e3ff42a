package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// maxCells is the size of the largest retention report: cohorts, times periods, times values of --split.
const maxCells = 2_000_000

func (s *session) activityFlags(cmd *cobra.Command) {
	s.tableFlags(cmd)
	s.orderFlag(cmd)
	cmd.Flags().StringVar(&s.file.Time, "time", "", "the `COLUMN` of dates or times, by name or by number from 1")
	cmd.Flags().StringVar(&s.file.Event, "event-column", "", "the `COLUMN` that names each row's event")
	cmd.Flags().Var(parsed(&s.dense, "MIN-MAX", "", parseRange), "dense", "the ids are whole numbers that fill this range (default any text)")
}

func (s *session) eventFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.event, "event", "", "the event's `NAME`, in Redis or in --event-column (default \"active\" in Redis, and all rows of a file)")
}

func (s *session) activeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "active [FILE...]",
		Short: "Count active, new, returning, resurrected and dormant users",
		Example: `  tallybit active logins.csv --by month --where country=DE
  tallybit active --redis redis://localhost:6379 --event login --from 2025-01-01 --html active.html`,
		RunE: s.reporting(job{title: "Active users", name: usersName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			a, err := s.activity(ctx, s.event)
			if err != nil {
				return report.Report{}, err
			}
			return a.lifecycle(ctx)
		}}),
	}
	s.activityFlags(cmd)
	s.eventFlag(cmd)
	s.grainFlag(cmd)
	return cmd
}

func (s *session) retentionCommand() *cobra.Command {
	var (
		periods     int
		returnEvent string
	)
	cmd := &cobra.Command{
		Use:   "retention [FILE...]",
		Short: "Follow each period's new users through the periods after it",
		Example: `  tallybit retention logins.csv --by week --periods 8 --split platform
  tallybit retention events.csv --event-column action --event signup --return purchase
  tallybit retention --redis redis://localhost:6379 --by month --html retention.html`,
		RunE: s.reporting(job{title: "Retention", name: usersName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			events := []string{s.event}
			if returnEvent != "" {
				events = append(events, returnEvent)
			}
			a, err := s.activity(ctx, events...)
			if err != nil {
				return report.Report{}, err
			}
			if s.html != "" {
				active, err := a.lifecycle(ctx)
				if err != nil {
					return report.Report{}, err
				}
				s.alsoDrawn = append(s.alsoDrawn, active)
			}
			return a.retention(ctx, periods, returnEvent, s.file.Split)
		}}),
	}
	s.activityFlags(cmd)
	s.eventFlag(cmd)
	s.grainFlag(cmd)
	cmd.Flags().Var(parsed(&periods, "N", "12", between(1, 3660)), "periods", "for how many periods to follow each cohort")
	cmd.Flags().StringVar(&returnEvent, "return", "", "the `EVENT` that counts as coming back (default the same)")
	cmd.Flags().StringVar(&s.file.Split, "split", "", "make a table for each value of this `COLUMN`, by the user's earliest row")
	return cmd
}

func (s *session) funnelCommand() *cobra.Command {
	var (
		steps  []string
		window int
	)
	cmd := &cobra.Command{
		Use:   "funnel [FILE...] --steps A,B,C [--window 7]",
		Short: "Count the users who did a series of events, in order",
		Example: `  tallybit funnel events.csv --event-column action --steps signup,cart,buy --window 7
  tallybit funnel --redis redis://localhost:6379 --steps signup,buy --from 2025-03-01 --to 2025-03-31`,
		RunE: s.reporting(job{title: "Funnel", name: usersName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			s.file.NeedsEvent = true
			return s.funnel(ctx, steps, window)
		}}),
	}
	s.activityFlags(cmd)
	cmd.Flags().Var(parsed(&steps, "A,B,C", "", parseSteps), "steps", "the events, in order")
	cmd.Flags().Var(parsed(&window, "DAYS", "7", between(0, signin.MaxFunnelWindow)), "window", "how many days after the first step a user may take for the others")
	_ = cmd.MarkFlagRequired("steps") // The flag exists.
	return cmd
}

func parseSteps(text string) ([]string, error) {
	steps := strings.Split(text, ",")
	for i := range steps {
		steps[i] = strings.TrimSpace(steps[i])
	}
	if len(steps) > signin.MaxFunnelSteps || slices.Contains(steps, "") {
		return nil, fmt.Errorf("not 1 to %d events, as in signup,cart,buy", signin.MaxFunnelSteps)
	}
	return steps, nil
}

func (s *session) funnel(ctx context.Context, steps []string, window int) (report.Report, error) {
	h, err := s.history(ctx, steps...)
	if err != nil {
		return report.Report{}, err
	}
	shown, timeline := s.timeline(h.data)
	q := signin.FunnelQuery{Steps: h.events, Entered: s.withoutExpired(shown.Intersect(h.firstEvent), h.data, 0), WindowDays: window}
	users := make([]int64, len(steps))
	if q.Entered.Len() > 0 {
		users, err = h.population.Funnel(ctx, q)
		if err != nil {
			return report.Report{}, err
		}
	}
	q.Steps = steps // A file's events are stored under numbers.
	return report.NewFunnel(q, users, timeline.Through), nil
}

// activity is a history, and the periods of it to show.
type activity struct {
	history  history
	timeline report.Timeline
	span     period.Span
}

func (s *session) activity(ctx context.Context, events ...string) (activity, error) {
	h, err := s.history(ctx, events...)
	if err != nil {
		return activity{}, err
	}
	span, timeline := s.timeline(h.data)
	if h.firstEvent.Len() > 0 {
		span = span.Intersect(s.wholePeriods(h.firstEvent))
	}
	if s.by != period.Monthly { // Months never expire.
		span = s.withoutExpired(span, h.data, 1)
	}
	return activity{history: h, timeline: timeline, span: span}, nil
}

// withoutExpired starts a report's span after the days that have expired, unless --from insists on them.
// The report compares each period with the lookBack periods before it.
func (s *session) withoutExpired(span, data period.Span, lookBack int) period.Span {
	if span.Len() == 0 || s.oldestKept <= data.First || s.shown.First != redisx.MinDay {
		return span
	}
	span.First = s.by.Add(s.oldestKept-1, 1+lookBack).First
	message := fmt.Sprintf("the days before %v have expired, so the report starts on %v", s.oldestKept, span.First)
	if lookBack > 0 {
		message += "; --by month reaches further back"
	}
	s.console.Say(message)
	return span
}

func (a activity) lifecycle(ctx context.Context) (report.Report, error) {
	if a.span.Len() == 0 {
		return report.NewActive(a.timeline, nil), nil
	}
	rows, err := a.history.event(a.history.events[0]).Lifecycle(ctx, a.span, a.timeline.By)
	return report.NewActive(a.timeline, rows), err
}

func (a activity) retention(ctx context.Context, periods int, returnEvent, splitColumn string) (report.Report, error) {
	h, by := a.history, a.timeline.By
	shown := report.Retention{Timeline: a.timeline, Periods: periods, LastDay: h.data.Last, Return: returnEvent}
	if a.span.Len() == 0 {
		return report.NewRetention(shown, signin.RetentionTable{}), nil
	}
	if cells := len(a.span.Periods(by)) * periods * max(1, len(h.groups)); cells > maxCells {
		return report.Report{}, fmt.Errorf("the report would have %d cells, past the limit of %d; ask for fewer with --by, --periods, --from or --to", cells, maxCells)
	}
	periodsInData := len(period.Span{First: a.span.First, Last: h.data.Last}.Periods(by)) - 1
	q := signin.RetentionQuery{Cohorts: a.span, Grain: by, Periods: max(1, min(periods, periodsInData)), Today: min(a.timeline.Through+1, redisx.MaxDay)}
	if returnEvent != "" {
		q.Return = h.events[1]
	}
	if splitColumn == "" {
		table, err := h.event(h.events[0]).Retention(ctx, q)
		return report.NewRetention(shown, table), err
	}
	tables, err := h.event(h.events[0]).RetentionBy(ctx, q, h.groups)
	return report.NewSplit(shown, splitColumn, tables), err
}

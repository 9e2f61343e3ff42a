package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

const (
	// maxEvents is how many events one load may store. A column with more is probably not that of the events.
	maxEvents = 500
	// heldRows is how many rows of mixed events are sorted by event before they are stored.
	heldRows = 1 << 22
)

func (s *session) loadActivityFlags(cmd *cobra.Command) {
	s.activityFlags(cmd)
	s.eventFlag(cmd)
	cmd.Flags().Var(parsed(&s.expected, "N", "", between(1, redisx.MaxExpected)), "users",
		"how many users a new population of text ids is made for; ten times more still works (default 1000000)")
}

func (s *session) loadActivity(ctx context.Context) (redisx.LoadReport, error) {
	users, err := s.population(ctx)
	if err != nil {
		return redisx.LoadReport{}, err
	}
	return users.load(ctx)
}

// load stores each event as a check-in programme, which fills both the calendars and the event of that name.
func (u users[ID]) load(ctx context.Context) (redisx.LoadReport, error) {
	s := u.session
	if s.file.Event != "" && s.event == "" {
		return u.loadEvents(ctx)
	}
	if s.file.Event != "" {
		s.file.Where = append(s.file.Where, input.Condition{Column: s.file.Event, Values: []string{s.event}})
	}
	records, err := feed.Read(ctx, s.input, func(r *input.Reader, src input.Source, emit func(signin.Record[ID]) error) error {
		return r.Activity(src, func(a *input.Activity) error {
			id, err := u.parse(a.ID)
			if err != nil {
				return err
			}
			return emit(signin.Record[ID]{ID: id, Day: a.Day})
		})
	})
	if err != nil {
		return redisx.LoadReport{}, err
	}
	p, err := u.openPopulation(ctx)
	if err != nil {
		return redisx.LoadReport{}, err
	}
	return p.Program(cmp.Or(s.event, defaultEvent), signin.Rules{}).Load(ctx, records)
}

// loadEvents stores rows of mixed events. One load after another keeps the memory to that of a single one.
func (u users[ID]) loadEvents(ctx context.Context) (total redisx.LoadReport, err error) {
	rows, err := feed.Read(ctx, u.session.input, u.parseRows)
	if err != nil {
		return total, err
	}
	held := map[string][]signin.Record[ID]{}
	for row, err := range rows {
		if err != nil {
			return total, err
		}
		held[row.event] = append(held[row.event], row.record)
		if len(held) > maxEvents {
			return total, fmt.Errorf("--event-column %s has more than %d values; choose another column, or some events with --where", u.session.file.Event, maxEvents)
		}
		total.Stored++
		if total.Stored%heldRows == 0 {
			if err := u.storeEvents(ctx, held); err != nil {
				return total, err
			}
		}
	}
	if err := u.storeEvents(ctx, held); err != nil {
		return total, err
	}
	u.session.console.Say("events stored: " + listOf(slices.Collect(maps.Keys(held))))
	return total, nil
}

// storeEvents stores the records of each event, and leaves only the events' names in held.
func (u users[ID]) storeEvents(ctx context.Context, held map[string][]signin.Record[ID]) error {
	p, err := u.openPopulation(ctx)
	if err != nil {
		return err
	}
	for event, records := range held {
		if err := storeAll(ctx, p.Program(event, signin.Rules{}).Load, feed.Each(records)); err != nil {
			return err
		}
		held[event] = nil
	}
	return nil
}

// storeAll loads rows that have been checked, so that a rejection is an error.
func storeAll[T any](ctx context.Context, load func(context.Context, iter.Seq2[T, error]) (redisx.LoadReport, error), rows iter.Seq2[T, error]) error {
	loaded, err := load(ctx, rows)
	if err == nil && len(loaded.Rejections) > 0 {
		return loaded.Rejections[0].Err
	}
	return err
}

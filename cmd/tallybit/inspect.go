package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/inspect"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/queue"
)

func (s *session) inspectCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "inspect --redis URL",
		Short:   "List the stored structures, with their sizes, events and queues' lag",
		Long:    "List the stored structures, with their sizes, settings, events and queues' lag, and warn of an eviction policy that could lose them.",
		Example: "  tallybit inspect --redis redis://localhost:6379 --prefix shop",
		Args:    cobra.NoArgs,
		PreRun:  func(*cobra.Command, []string) { s.allowEviction = true }, // It warns, where other commands refuse.
		RunE:    s.onServer(job{title: "Inspection", do: s.inspect}),
	}
}

func (s *session) inspect(ctx context.Context) (report.Report, error) {
	structures, warnings, err := inspect.Run(ctx, s.rdb, s.prefix, s.name)
	if err != nil {
		return report.Report{}, err
	}
	for i := range structures {
		st := &structures[i]
		if err := s.addDetails(ctx, st); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s %q cannot be read: %v", st.Kind, st.Name, err))
		}
	}
	for _, warning := range warnings {
		s.console.Say("warning: " + warning)
	}
	return report.NewStructures(structures), ctx.Err()
}

// addDetails fills in what only a structure's own package can tell.
func (s *session) addDetails(ctx context.Context, st *report.Structure) error {
	switch st.Kind {
	case "signin":
		h, err := s.openStored(ctx, *st)
		if err != nil {
			return err
		}
		names, err := h.population.Names(ctx)
		st.Events = names.Events
		return err
	case "queue":
		q, err := queue.Open(ctx, s.client, st.Name, queue.Config{})
		if err != nil {
			return err
		}
		stats, err := q.Stats(ctx)
		if err != nil {
			return err
		}
		st.Queue = &report.Queue{Length: stats.Length, Delayed: stats.Delayed, Groups: []report.QueueGroup{}}
		for _, g := range stats.Groups {
			st.Queue.Groups = append(st.Queue.Groups, report.QueueGroup{Name: g.Name, Lag: g.Lag, InFlight: g.InFlight, Retrying: g.Retrying, Dead: g.Dead})
		}
	}
	return nil
}

// openStored opens a population that the scan has found, with the ids and the zone that it has.
func (s *session) openStored(ctx context.Context, st report.Structure) (history, error) {
	own := &session{client: s.client, name: st.Name}
	return own.populationOf(st.Settings).open(ctx)
}

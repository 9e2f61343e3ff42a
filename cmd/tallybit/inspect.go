package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/inspect"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
)

func (s *session) inspectCommand() *cobra.Command {
	list := func(ctx context.Context) (report.Report, error) {
		structures, warnings, err := inspect.Run(ctx, s.rdb, s.prefix, s.name)
		for _, warning := range warnings {
			s.console.Say("warning: " + warning)
		}
		return structures, err
	}
	return &cobra.Command{
		Use:     "inspect --redis URL",
		Short:   "List the stored structures, with settings, keys, bytes and expiry",
		Long:    "List the stored structures, with settings, keys, bytes and expiry, and warn of an eviction policy that could lose them.",
		Example: "  tallybit inspect --redis redis://localhost:6379 --prefix shop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s.target.URL == "" {
				return usage("inspect needs --redis URL")
			}
			return s.perform(cmd, nil, job{title: "Inspection", do: list})
		},
	}
}

package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/inspect"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/queue"
	"github.com/tallybit/tallybit/rank"
	"github.com/tallybit/tallybit/sets"
	"github.com/tallybit/tallybit/uv"
)

func (s *session) upgradeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "upgrade --redis URL",
		Short: "Bring stored structures from format 1 to format 2",
		Long: `Bring the structures under the prefix, or those called --name, from format 1 to format 2.

An application does the same when it opens them. Afterwards, programs built with
an older Tallybit can no longer use them. If it is interrupted, run it again.`,
		Example: "  tallybit upgrade --redis redis://localhost:6379 --name users",
		Args:    cobra.NoArgs,
		PreRun:  func(*cobra.Command, []string) { s.storing = true },
		RunE:    s.onServer(job{title: "Upgrade", do: s.upgrade}),
	}
}

func (s *session) upgrade(ctx context.Context) (report.Report, error) {
	structures, _, err := inspect.Run(ctx, s.rdb, s.prefix, s.name)
	if err != nil {
		return report.Report{}, err
	}
	var upgraded []report.Upgraded
	for _, st := range structures {
		if !st.InFormat1() {
			continue
		}
		if err := s.openAsStored(ctx, st); err != nil {
			return report.Report{}, fmt.Errorf("upgrade %s %q: %w", st.Kind, st.Name, err)
		}
		upgraded = append(upgraded, report.Upgraded{Kind: st.Kind, Name: st.Name})
	}
	return report.NewUpgraded(upgraded), nil
}

// openAsStored opens a structure with the settings that it has, which upgrades it.
func (s *session) openAsStored(ctx context.Context, st report.Structure) (err error) {
	switch st.Kind {
	case "signin":
		_, err = s.openStored(ctx, st)
	case "uv":
		_, err = uv.Open(ctx, s.client, st.Name, uv.Config{})
	case "nearby":
		_, err = nearby.Open(ctx, s.client, st.Name, nearby.Config{})
	case "bloom":
		_, err = bloom.Open(ctx, s.client, st.Name, bloom.Config{})
	case "sets":
		_, err = sets.Open(ctx, s.client, st.Name, sets.Config{})
	case "rank":
		_, err = rank.Open(ctx, s.client, st.Name, rank.Config{})
	case "feed":
		_, err = rank.OpenFeeds(ctx, s.client, st.Name, rank.FeedConfig{})
	case "queue":
		_, err = queue.Open(ctx, s.client, st.Name, queue.Config{})
	default:
		err = fmt.Errorf("format 1 has no structure of the kind %q", st.Kind)
	}
	return err
}

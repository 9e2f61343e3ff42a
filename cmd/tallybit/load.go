package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/redisx"
)

// The names of the structures, where --name gives none.
const (
	usersName  = "users"
	siteName   = "site"
	placesName = "places"
	itemsName  = "items"
)

func (s *session) loadCommand() *cobra.Command {
	load := &cobra.Command{
		Use:   "load activity|log|places|items FILE... --redis URL",
		Short: "Store files in Redis",
		Long:  "Store files in Redis. Running a load again, whether it had finished or not, doubles nothing.",
		Example: `  tallybit load activity logins.csv --redis redis://localhost:6379
  tallybit load log access.log access.log.2.gz --redis redis://localhost:6379`,
		Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return usage("say what to load: activity, log, places or items")
		},
	}
	add := func(what, name, short, example string, store loader) *cobra.Command {
		cmd := &cobra.Command{
			Use:     what + " FILE... --redis URL",
			Short:   short,
			Example: fmt.Sprintf("  tallybit load %s %s --redis redis://localhost:6379", what, example),
			RunE: func(cmd *cobra.Command, paths []string) error {
				if len(paths) == 0 || s.target.URL == "" {
					return usage("load needs a file, or - for standard input, and --redis URL")
				}
				s.storing = true
				return s.perform(cmd, paths, job{title: "Load", name: name, do: func(ctx context.Context) (report.Report, error) { return s.load(ctx, store) }})
			},
		}
		load.AddCommand(cmd)
		return cmd
	}
	s.loadActivityFlags(add("activity", usersName, "Store who was active when, as activity and as calendars", "logins.csv --dense 1-5000000", s.loadActivity))
	s.logFlags(add("log", siteName, "Store the visitors and views of access logs", "access.log --zone Europe/Berlin", s.loadLogs))
	s.placesFlags(add("places", placesName, "Store points from a table or from GeoJSON", "shops.csv --name shops", s.loadPlaces))
	s.itemsFlags(add("items", itemsName, "Add items, one a line, to a Bloom filter", "orders.txt --capacity 10000000 --rate 0.001", s.loadItems))
	return load
}

// loader stores the session's files in its server.
type loader func(ctx context.Context) (redisx.LoadReport, error)

func (s *session) load(ctx context.Context, store loader) (report.Report, error) {
	loaded, err := store(ctx)
	if err != nil {
		return report.Report{}, err
	}
	for _, r := range loaded.Rejections { // There should be none, since rows are checked as they are read.
		s.console.Say(fmt.Sprintf("usable row %d: rejected: %v", r.Position+1, r.Err))
	}
	rows := s.input.Reader.Counts
	rows.Used, rows.Rejected = loaded.Stored, rows.Rejected+loaded.Rejected
	return report.NewLoaded(rows.Used, rows.Rejected), feed.CheckUsed(rows)
}

// prepare makes sure that there is a structure to report on: the files are loaded, or it is stored.
func (s *session) prepare(ctx context.Context, kind string, store loader) error {
	if !s.hasFiles() {
		return s.readLayout(ctx, kind)
	}
	_, err := s.load(ctx, store)
	return err
}

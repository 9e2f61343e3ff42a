package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/overlap"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv"
)

func (s *session) uvCommand() *cobra.Command {
	var (
		pages []string
		top   int
	)
	cmd := &cobra.Command{
		Use:   "uv [FILE...]",
		Short: "Count visitors, views and top pages in access logs",
		Example: `  tallybit uv access.log --by day --top 20 --no-assets
  tallybit uv --redis redis://localhost:6379 --by month --page /pricing`,
		RunE: s.reporting(job{title: "Visitors", name: siteName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			return s.traffic(ctx, pages, top)
		}}),
	}
	s.grainFlag(cmd)
	s.logFlags(cmd)
	cmd.Flags().StringArrayVar(&pages, "page", nil, "count only this `PATH`; give it again for the union of several")
	cmd.Flags().Var(parsed(&top, "N", "10", between(0, 100_000)), "top", "how many of the site's most viewed pages to list")
	return cmd
}

func (s *session) logFlags(cmd *cobra.Command) {
	s.orderFlag(cmd)
	f := cmd.Flags()
	f.Var(parsed(&s.file.LogFormat, "FORMAT", "", input.ParseLogFormat), "log-format", "the layout of a line, in the variables of nginx's log_format")
	f.Var(parsed(&s.file.Visitor, "FIELD", "", oneOf(input.Client, input.Forwarded)), "visitor",
		"client, or forwarded for the first address of the forwarded-for field (default client)")
	f.BoolVar(&s.file.NoAssets, "no-assets", false, "leave out styles, scripts, images and fonts")
	f.BoolVar(&s.allowOverlap, "allow-overlap", false, "count a log even if it has the same lines as another")
	choices(cmd, "visitor", "client", "forwarded")
}

// readLogs fills a counter that lives for one report, and returns the days of the data.
func (s *session) readLogs(ctx context.Context) (*uv.Counter, period.Span, error) {
	shown, data := s.wholePeriods(s.shown), noDays
	samples, files := map[period.Day][]overlap.Sample{}, 0 // of the files so far
	visits, err := feed.Read(ctx, s.input, func(r *input.Reader, src input.Source, emit func(uv.Visit) error) error {
		log := overlap.NewLog(func(day period.Day) ([]overlap.Sample, error) { return samples[day], nil })
		err := r.Log(src, func(v uv.Visit) error {
			day := period.DayOf(v.At, s.file.Zone)
			data = widen(data, day)
			if !shown.Contains(day) {
				return nil
			}
			if err := log.Add(v); err != nil {
				return input.Stop(err)
			}
			return emit(v)
		})
		if err != nil {
			return err
		}
		files++
		for day, sample := range log.Samples(fmt.Sprint(files), src.Name) {
			samples[day] = append(samples[day], sample)
		}
		if len(samples) > overlap.MaxDays {
			return overlap.ErrTooManyDays
		}
		return s.checkOverlap(src.Name, log)
	})
	if err != nil {
		return nil, noDays, err
	}
	// The cap on pages protects a lasting counter from crawlers, so this one needs none.
	site, err := uv.Open(ctx, s.client, s.name, uv.Config{Zone: s.file.Zone, Shards: 1, MaxPages: uv.Unlimited, NoRollups: true})
	if err != nil {
		return nil, noDays, err
	}
	if _, err := site.Load(ctx, "report", visits); err != nil {
		return nil, noDays, err
	}
	return site, data, nil
}

// storedSite opens a counter on a server, and returns the days of its data.
func (s *session) storedSite(ctx context.Context) (*uv.Counter, period.Span, error) {
	if err := s.readLayout(ctx, "uv"); err != nil {
		return nil, noDays, err
	}
	site, err := uv.Open(ctx, s.client, s.name, uv.Config{Zone: s.file.Zone, NoRollups: true})
	if err != nil {
		return nil, noDays, err
	}
	data, err := site.Span(ctx)
	if errors.Is(err, redisx.ErrNotFound) {
		return site, noDays, nil
	} else if err != nil {
		return nil, noDays, err
	}
	data, err = s.withoutFuture(data, func(span period.Span) (bool, error) {
		stats, err := site.Count(ctx, span)
		return stats.Views > 0, err
	})
	return site, data, err
}

func (s *session) traffic(ctx context.Context, pages []string, top int) (report.Report, error) {
	open := s.storedSite
	if s.hasFiles() {
		open = s.readLogs
	}
	site, data, err := open(ctx)
	if err != nil {
		return report.Report{}, err
	}
	span, timeline := s.timeline(data)
	span = span.Intersect(data)
	var ranking uv.Ranking
	if span.Len() == 0 {
		return report.NewTraffic(timeline, uv.Stats{}, nil, ranking), nil
	}
	total, err := site.Count(ctx, span, pages...)
	if err != nil {
		return report.Report{}, err
	}
	series, err := site.Series(ctx, span, s.by, pages...)
	if err != nil {
		return report.Report{}, err
	}
	if top > 0 {
		ranking, err = site.Top(ctx, span, top)
	}
	return report.NewTraffic(timeline, total, series, ranking), err
}

package main

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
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
		Example: `  tallybit uv access.log --by day --top 20
  tallybit uv --redis redis://localhost:6379 --by month --page /pricing`,
		RunE: s.reporting(job{title: "Visitors", name: siteName, dated: true, do: func(ctx context.Context) (report.Report, error) {
			return s.traffic(ctx, pages, top)
		}}),
	}
	s.grainFlag(cmd)
	s.orderFlag(cmd)
	cmd.Flags().StringArrayVar(&pages, "page", nil, "count only this `PATH`; give it again for the union of several")
	cmd.Flags().Var(parsed(&top, "N", "10", between(0, 100_000)), "top", "how many of the site's most viewed pages to list")
	return cmd
}

func parseLog(r *input.Reader, src input.Source, emit func(uv.Visit) error) error {
	return r.Log(src, func(h input.Hit) error {
		if len(h.Page) > uv.MaxPageLen {
			return fmt.Errorf("the path has %d bytes, past the limit of %d", len(h.Page), uv.MaxPageLen)
		}
		return emit(uv.Visit{Page: h.Page, Visitor: h.Visitor, At: h.At})
	})
}

// readLogs fills a counter that lives for one report. It has no crawler to fear, so no page goes to "other".
func (s *session) readLogs(ctx context.Context) (report.Loaded, error) {
	return feed.Run(ctx, s.input, parseLog, func(ctx context.Context, visits iter.Seq2[uv.Visit, error]) (redisx.LoadReport, error) {
		site, err := uv.Open(ctx, s.client, s.name, uv.Config{Zone: s.file.Zone, Shards: 1, MaxPages: uv.Unlimited})
		if err != nil {
			return redisx.LoadReport{}, err
		}
		return site.Load(ctx, "report", visits)
	})
}

func (s *session) traffic(ctx context.Context, pages []string, top int) (r report.Traffic, err error) {
	if err := s.prepare(ctx, "uv", s.readLogs); err != nil {
		return r, err
	}
	site, err := uv.Open(ctx, s.client, s.name, uv.Config{Zone: s.file.Zone, NoRollups: true})
	if err != nil {
		return r, err
	}
	s.file.Zone = site.Zone()
	data, err := site.Span(ctx)
	if errors.Is(err, redisx.ErrNotFound) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	span, timeline := s.timeline(data)
	if span = span.Intersect(data); span.Len() == 0 {
		return r, nil
	}
	total, err := site.Count(ctx, span, pages...)
	if err != nil {
		return r, err
	}
	series, err := site.Series(ctx, span, s.by, pages...)
	if err != nil {
		return r, err
	}
	var ranking uv.Ranking
	if top > 0 {
		if ranking, err = site.Top(ctx, span, top); err != nil {
			return r, err
		}
	}
	if total.Capped || ranking.Capped {
		s.console.Say("the counter reached its cap on distinct pages, so the figures of single pages may be short")
	}
	return report.NewTraffic(timeline, total, series, ranking.Pages), nil
}

package main

import (
	"context"
	"fmt"
	"iter"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/redisx"
)

// checkBytes is how much of a file is looked up at once. With many items the filter reads whole shards, which is far quicker.
const checkBytes = 32 << 20

func (s *session) bloomCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bloom [FILE...] --check FILE2",
		Short: "Count how many items may be in a Bloom filter",
		Example: `  tallybit bloom known.txt --check candidates.txt --rate 0.001
  tallybit bloom --redis redis://localhost:6379 --name orders --check ids.txt`,
	}
	load := s.itemsFlags(cmd)
	cmd.RunE = s.reporting(job{title: "Bloom filter", name: itemsName, do: func(ctx context.Context) (report.Report, error) {
		if err := s.prepare(ctx, "bloom", load); err != nil {
			return nil, err
		}
		return s.lookUp(ctx, s.candidates)
	}})
	cmd.Flags().StringVar(&s.candidates, "check", "", "the `FILE` of items to look up, one a line")
	_ = cmd.MarkFlagRequired("check") // The flag exists.
	return cmd
}

func (s *session) itemsFlags(cmd *cobra.Command) loader {
	cmd.Flags().Var(parsed(&s.filter.Capacity, "N", "", between[int64](1, bloom.MaxCapacity)), "capacity", "how many items a new filter is made for (default the files' lines)")
	cmd.Flags().Var(parsed(&s.filter.ErrorRate, "RATE", "", parseRate), "rate", "a new filter's share of false positives (default 0.01)")
	return s.loadItems
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(text, 64)
	if err == nil && rate >= bloom.MinErrorRate && rate < 1 {
		return rate, nil
	}
	return 0, fmt.Errorf("not a number from %g to below 1, such as 0.01 for 1%%", bloom.MinErrorRate)
}

func (s *session) loadItems(ctx context.Context) (report.Loaded, error) {
	layout, err := s.stored(ctx, "bloom")
	if err != nil {
		return report.Loaded{}, err
	}
	cfg := s.filter
	if layout == nil && cfg.Capacity == 0 {
		err := feed.Survey(ctx, s.input, (*input.Reader).Items, func(_ context.Context, items iter.Seq2[string, error]) (err error) {
			for _, err = range items { // An error comes last.
				cfg.Capacity++
			}
			return err
		})
		if err != nil {
			return report.Loaded{}, err
		}
	}
	return feed.Run(ctx, s.input, (*input.Reader).Items, func(ctx context.Context, items iter.Seq2[string, error]) (r redisx.LoadReport, err error) {
		filter, err := bloom.Open(ctx, s.client, s.name, cfg)
		if err != nil {
			return r, err
		}
		if r, err = filter.Load(ctx, items); err != nil || layout == nil && r.Stored <= cfg.Capacity {
			return r, err
		}
		st, err := filter.Stats(ctx)
		if err == nil && st.ErrorRate > 1.5*st.Config.ErrorRate {
			s.console.Say(fmt.Sprintf("the filter is past its capacity of %d items, so its error rate is %.2g, not %g; make one with a higher --capacity",
				st.Config.Capacity, st.ErrorRate, st.Config.ErrorRate))
		}
		return r, err
	})
}

func (s *session) lookUp(ctx context.Context, path string) (result report.Lookups, err error) {
	filter, err := bloom.Open(ctx, s.client, s.name, s.filter)
	if err != nil {
		return result, err
	}
	var chunk []string
	size := 0
	flush := func(ctx context.Context) error {
		answers, err := filter.MayContainEach(ctx, chunk)
		for _, maybe := range answers {
			if result.Checked++; maybe {
				result.Maybe++
			}
		}
		chunk, size = chunk[:0], 0
		return err
	}
	err = s.counted(feed.Run(ctx, s.files(path), (*input.Reader).Items, func(ctx context.Context, items iter.Seq2[string, error]) (redisx.LoadReport, error) {
		for item, err := range items {
			if chunk, size = append(chunk, item), size+len(item)+32; err == nil && size >= checkBytes {
				err = flush(ctx)
			}
			if err != nil {
				return redisx.LoadReport{}, err
			}
		}
		err := flush(ctx)
		return redisx.LoadReport{Stored: result.Checked}, err
	}))
	return result, err
}

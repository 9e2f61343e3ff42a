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

// The values of --print.
const (
	printMaybe  = "maybe"
	printAbsent = "absent"
)

func (s *session) bloomCommand() *cobra.Command {
	var printed string
	cmd := &cobra.Command{
		Use:   "bloom [FILE...] --check FILE2",
		Short: "Count how many items may be in a Bloom filter",
		Example: `  tallybit bloom known.txt --check candidates.txt --rate 0.001
  tallybit bloom --redis redis://localhost:6379 --name orders --check ids.txt --print absent`,
	}
	s.itemsFlags(cmd)
	cmd.RunE = s.reporting(job{title: "Bloom filter", name: itemsName, do: func(ctx context.Context) (report.Report, error) {
		if err := s.prepare(ctx, "bloom", s.loadItems); err != nil {
			return report.Report{}, err
		}
		result, err := s.lookUp(ctx, printed)
		return report.NewLookups(result), err
	}})
	cmd.Flags().StringVar(&s.candidates, "check", "", "the `FILE` of items to look up, one a line")
	cmd.Flags().Var(parsed(&printed, "KIND", "", oneOf(printMaybe, printAbsent)), "print", "list the checked items that are 'maybe' present, or those that are 'absent'")
	choices(cmd, "print", printMaybe, printAbsent)
	_ = cmd.MarkFlagRequired("check") // The flag exists.
	return cmd
}

func (s *session) itemsFlags(cmd *cobra.Command) {
	cmd.Flags().Var(parsed(&s.filter.Capacity, "N", "", between[int64](1, bloom.MaxCapacity)), "capacity", "how many items a new filter starts with room for (default the files' lines)")
	cmd.Flags().Var(parsed(&s.filter.ErrorRate, "RATE", "", parseRate), "rate", "a new filter's share of false positives (default 0.01)")
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(text, 64)
	if err == nil && rate >= bloom.MinErrorRate && rate < 1 {
		return rate, nil
	}
	return 0, fmt.Errorf("not a number from %g to below 1, such as 0.01 for 1%%", bloom.MinErrorRate)
}

func (s *session) loadItems(ctx context.Context) (loaded redisx.LoadReport, err error) {
	if err := s.readLayout(ctx, "bloom"); err != nil {
		return loaded, err
	}
	cfg := s.filter
	if s.layout == nil && cfg.Capacity == 0 {
		cfg.Capacity, err = s.countItems(ctx)
		if err != nil {
			return loaded, err
		}
	}
	items, err := feed.Read(ctx, s.input, (*input.Reader).Items)
	if err != nil {
		return loaded, err
	}
	filter, err := bloom.Open(ctx, s.client, s.name, cfg)
	if err != nil {
		return loaded, err
	}
	return filter.Load(ctx, items)
}

func (s *session) countItems(ctx context.Context) (n int64, err error) {
	if err := s.copyStreams(ctx); err != nil {
		return 0, err
	}
	items, err := feed.Survey(ctx, s.input, (*input.Reader).Items)
	if err != nil {
		return 0, err
	}
	for _, err = range items {
		n++
	}
	return n, err
}

// lookUp checks the candidates, and lists those of the kind that is printed, if any is.
func (s *session) lookUp(ctx context.Context, printed string) (result report.Lookups, err error) {
	filter, err := bloom.Open(ctx, s.client, s.name, s.filter)
	if err != nil {
		return result, err
	}
	list := report.NewItemList(s.stdout, s.form())
	check := func(items []string) error {
		answers, err := filter.MayContainEach(ctx, items)
		if err != nil {
			return err
		}
		for i, maybe := range answers {
			result.Checked++
			if maybe {
				result.Maybe++
			}
			if printed == printMaybe && maybe || printed == printAbsent && !maybe {
				if err := list.Add(items[i]); err != nil {
					return err
				}
			}
		}
		return nil
	}
	candidates, err := feed.Read(ctx, s.files(s.candidates), (*input.Reader).Items)
	if err != nil {
		return result, err
	}
	err = inChunks(candidates, check)
	if err != nil || printed == "" {
		return result, err
	}
	s.printed = true
	err = list.Close(result)
	s.console.Say(result.String())
	return result, err
}

// inChunks passes on items about checkBytes at a time.
func inChunks(items iter.Seq2[string, error], use func([]string) error) error {
	const overhead = 32 // for each item
	var chunk []string
	size := 0
	for item, err := range items {
		if err != nil {
			return err
		}
		chunk, size = append(chunk, item), size+len(item)+overhead
		if size < checkBytes {
			continue
		}
		if err := use(chunk); err != nil {
			return err
		}
		chunk, size = chunk[:0], 0
	}
	return use(chunk)
}

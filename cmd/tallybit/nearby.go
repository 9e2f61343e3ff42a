package main

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

// rememberedIDs bounds the memory that naming repeated ids takes, to about 40 MB.
const rememberedIDs = 1 << 20

func (s *session) nearbyCommand() *cobra.Command {
	var q nearby.Query
	cmd := &cobra.Command{
		Use:   "nearby [FILE...] --at=LAT,LON [--radius 70km]",
		Short: "List the places nearest to a point",
		Example: `  tallybit nearby airports.csv --at=-16.7,179.9 --radius 70km
  tallybit nearby --redis redis://localhost:6379 --name shops --at=39.9,116.4 --limit 5`,
	}
	s.placesFlags(cmd)
	cmd.RunE = s.reporting(job{title: "Nearby", name: placesName, do: func(ctx context.Context) (report.Report, error) {
		if err := s.prepare(ctx, "nearby", s.loadPlaces); err != nil {
			return report.Report{}, err
		}
		return s.search(ctx, q)
	}})
	cmd.Flags().Var(parsed(&q.Center, "LAT,LON", "", parseCenter), "at", "the point to measure from, in degrees")
	cmd.Flags().Var(parsed(&q.Radius, "DISTANCE", "", parseRadius), "radius", "how far to look, in m, km, mi or ft (default any distance)")
	cmd.Flags().Var(parsed(&q.Limit, "N", "20", between(1, math.MaxInt32)), "limit", "the most places to list")
	_ = cmd.MarkFlagRequired("at") // The flag exists.
	return cmd
}

func parseCenter(text string) (nearby.Point, error) {
	first, second, _ := strings.Cut(text, ",")
	lat, latErr := strconv.ParseFloat(strings.TrimSpace(first), 64)
	lon, lonErr := strconv.ParseFloat(strings.TrimSpace(second), 64)
	if latErr != nil || lonErr != nil {
		return nearby.Point{}, errors.New("not a latitude and a longitude, as in -16.7,179.9")
	}
	p := nearby.Point{Lat: lat, Lon: lon}
	return p, p.ValidateCenter()
}

func parseRadius(text string) (nearby.Distance, error) {
	radius, err := nearby.ParseDistance(text)
	if err == nil && radius <= 0 { // The library reads zero as any distance.
		err = errors.New("a radius must be above zero")
	}
	return radius, err
}

func (s *session) search(ctx context.Context, q nearby.Query) (report.Report, error) {
	index, err := nearby.Open(ctx, s.client, s.name, nearby.Config{})
	if err != nil {
		return report.Report{}, err
	}
	q.Budget = math.MaxInt32 // The budget protects an application's requests. A person can wait, or press Ctrl-C.
	hits, err := index.Search(ctx, q)
	return report.NewPlaces(hits), err
}

func (s *session) placesFlags(cmd *cobra.Command) {
	s.tableFlags(cmd)
	cmd.Flags().StringVar(&s.file.Lat, "lat", "", "the `COLUMN` of latitudes, by name or by number from 1")
	cmd.Flags().StringVar(&s.file.Lon, "lon", "", "the `COLUMN` of longitudes")
}

func (s *session) loadPlaces(ctx context.Context) (loaded redisx.LoadReport, err error) {
	seen, seed, repeats := map[uint64]struct{}{}, maphash.MakeSeed(), int64(0)
	items, err := feed.Read(ctx, s.input, func(r *input.Reader, src input.Source, emit func(nearby.Item) error) error {
		return r.Places(src, func(id string, lat, lon float64) error {
			item := nearby.Item{ID: id, Point: nearby.Point{Lat: lat, Lon: lon}}
			if err := item.Validate(); err != nil {
				return err
			}
			hash := maphash.String(seed, id)
			if _, ok := seen[hash]; ok {
				repeats++
				s.console.Remark(r.At(), fmt.Sprintf("the id %q is repeated; this later place wins", id))
			} else if len(seen) < rememberedIDs {
				seen[hash] = struct{}{}
			}
			return emit(item)
		})
	})
	if err != nil {
		return loaded, err
	}
	index, err := nearby.Open(ctx, s.client, s.name, nearby.Config{})
	if err != nil {
		return loaded, err
	}
	before, err := index.Count(ctx)
	if err != nil {
		return loaded, err
	}
	loaded, err = index.Load(ctx, items)
	if err != nil {
		return loaded, err
	}
	after, err := index.Count(ctx)
	if unnamed := loaded.Stored - (after - before) - repeats; err == nil && unnamed > 0 {
		s.console.Say(fmt.Sprintf("rows that replaced a place which was stored already under the same id: %d", unnamed))
	}
	return loaded, err
}

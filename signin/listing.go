package signin

import (
	"context"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// listing is a dataset's field in the list of names. Before anything is written for
// the dataset in a month, that month is added to its listing, as part of a run of months:
//
//	event:login    2019-07-01..2019-07-31,2025-01-01..2025-03-31
//
// That is how a report on new users knows where history begins, and Erase where
// to look. A stray date adds one month, however far away it is.
//
// A listing only grows until its dataset is dropped, so a writer remembers the one that
// it last saw. A drop changes dropsField in the layout, which makes all writers forget.
type listing struct {
	text     string
	months   []month
	lastDrop string // This is what dropsField held before the listing was read.
}

const dropsField = "last-drop"

var allDays = period.Span{First: store.MinDay, Last: store.MaxDay}

// readMonths returns the months that d may have data in, sorted.
func (d *dataset) readMonths(ctx context.Context) ([]month, error) {
	c := d.core
	// The listing is in the first hash, or else in d's overflow hash, which has no overflowField itself.
	for key := c.namesKey; ; key = c.overflowKey(d.overflowNumber()) {
		var b conn.Batch
		cmd := b.Read("hmget", key, idField, d.field, overflowField)
		if err := c.client.Do(ctx, &b); err != nil {
			return nil, err
		}
		values, err := cmd.Slice()
		if err != nil {
			return nil, err
		}
		id, _ := values[0].(string)
		text, isListed := values[1].(string)
		hasOverflow := values[2] != nil
		if err := c.checkNamesID(ctx, id); err != nil {
			return nil, err
		}
		if isListed || !hasOverflow {
			return parseMonths(text), nil
		}
	}
}

// addToListing adds months to d's listing. It sends nothing if they are known to be there.
func (d *dataset) addToListing(ctx context.Context, months ...month) error {
	c := d.core
	lastDrop := c.layout.Get(dropsField)
	remembered, _ := c.listings.Load(d.field)
	known, _ := remembered.(listing)
	if known.lastDrop != lastDrop {
		known = listing{}
	}
	for !containsAll(known.months, months) {
		wanted := slices.Compact(slices.Sorted(slices.Values(slices.Concat(known.months, months))))
		text, err := d.replaceListing(ctx, known.text, formatMonths(wanted))
		if err != nil {
			return err
		}
		known = listing{text: text, months: parseMonths(text), lastDrop: lastDrop}
		c.listings.Store(d.field, known)
	}
	return nil
}

// replaceListing stores the listing wanted, unless the stored one differs from seen. It returns the listing as it then is.
func (d *dataset) replaceListing(ctx context.Context, seen, wanted string) (string, error) {
	c := d.core
	keys := []string{c.namesKey}
	for n := range overflowHashes {
		keys = append(keys, c.overflowKey(n))
	}
	reply, err := listOp.Run(ctx, c.client, keys, c.layout.ID(), d.field, d.overflowNumber(), seen, wanted, MaxNames)
	if err != nil {
		return "", err
	}
	if reply.IsNil() {
		return "", c.namesLost(ctx)
	}
	text, err := reply.Text()
	if err == nil && text == "" && seen == "" {
		return "", redisx.Errorf(redisx.ErrInvalid, "the population already has %d names, the most allowed; for a set for each item, use the package sets", MaxNames)
	}
	return text, err
}

func containsAll(sorted, months []month) bool {
	for _, m := range months {
		if _, found := slices.BinarySearch(sorted, m); !found {
			return false
		}
	}
	return true
}

// parseMonths takes a damaged listing for all months, which is slow and never wrong.
func parseMonths(text string) (months []month) {
	if text == "" {
		return nil
	}
	for run := range strings.SplitSeq(text, ",") {
		from, to, _ := strings.Cut(run, "..")
		first, firstErr := period.ParseDay(from)
		last, lastErr := period.ParseDay(to)
		span := period.Span{First: first, Last: last}
		inOrder := len(months) == 0 || months[len(months)-1] < monthOf(first)
		if firstErr != nil || lastErr != nil || store.CheckSpan(span) != nil || !inOrder {
			return monthsOf(allDays)
		}
		months = append(months, monthsOf(span)...)
	}
	return months
}

// formatMonths writes sorted months as a listing.
func formatMonths(months []month) string {
	var runs []string
	for len(months) > 0 {
		n := 1
		for n < len(months) && months[n] == months[n-1]+1 {
			n++
		}
		runs = append(runs, period.Span{First: months[0].first(), Last: months[n-1].span().Last}.String())
		months = months[n:]
	}
	return strings.Join(runs, ",")
}

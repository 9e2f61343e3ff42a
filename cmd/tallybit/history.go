package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// defaultEvent is the event of a load, and of a report on a server, that names none.
const defaultEvent = "active"

// history is what a report on activity asks of a population. None of it depends on the type of the ids.
type history struct {
	population interface {
		Names(ctx context.Context) (signin.Names, error)
		Count(ctx context.Context, set signin.Set) (int64, error)
		Funnel(ctx context.Context, q signin.FunnelQuery) ([]int64, error)
	}
	event func(name string) event

	// events has the population's name for each event that the report asked for.
	events []string
	// data runs from the first day of any of them to the last, and firstEvent is the same for the first event alone.
	data, firstEvent period.Span
	// groups has the users of each value of --split.
	groups map[string]signin.Set
}

// event is the part of signin.Event that reports use.
type event interface {
	Any(span period.Span) signin.Set
	Extent(ctx context.Context) (period.Span, bool, error)
	Lifecycle(ctx context.Context, span period.Span, grain period.Grain) ([]signin.LifecycleRow, error)
	Retention(ctx context.Context, q signin.RetentionQuery) (signin.RetentionTable, error)
	RetentionBy(ctx context.Context, q signin.RetentionQuery, groups map[string]signin.Set) (map[string]signin.RetentionTable, error)
}

func newHistory[ID redisx.AnyID](p *signin.Population[ID]) history {
	return history{population: p, event: func(name string) event { return p.Event(name) }, data: noDays, firstEvent: noDays}
}

// addExtent takes the days of one of the events.
func (h *history) addExtent(event int, extent period.Span) {
	if extent.Len() > 0 {
		h.data = widen(widen(h.data, extent.First), extent.Last)
	}
	if event == 0 {
		h.firstEvent = extent
	}
}

func (u users[ID]) open(ctx context.Context) (history, error) {
	p, err := u.openPopulation(ctx)
	if err != nil {
		return history{}, err
	}
	return newHistory(p), nil
}

// history returns the given events, from the files or from the server. The empty name is all rows of a file, or defaultEvent.
func (s *session) history(ctx context.Context, events ...string) (history, error) {
	users, err := s.population(ctx)
	if err != nil {
		return history{}, err
	}
	if s.hasFiles() {
		return users.read(ctx, events)
	}
	h, err := users.open(ctx)
	if err != nil {
		return h, err
	}
	names, err := h.population.Names(ctx)
	if err != nil {
		return h, err
	}
	h.events, err = s.storedEvents(names, events...)
	if err != nil {
		return h, err
	}
	for i, name := range h.events {
		extent, ok, err := h.event(name).Extent(ctx)
		if err != nil {
			return h, err
		}
		if !ok {
			continue
		}
		extent, err = s.withoutFuture(extent, func(span period.Span) (bool, error) {
			if span.First < s.oldestKept { // Of a month whose days have expired, only the whole can be asked about.
				span = period.Span{First: span.First.Month().First, Last: max(span.Last, min(span.Last.Month().Last, s.oldestKept-1))}
			}
			n, err := h.population.Count(ctx, h.event(name).Any(span))
			return n > 0, err
		})
		if err != nil {
			return h, err
		}
		h.addExtent(i, extent)
	}
	return h, nil
}

// storedEvents refuses an event that the server does not have, and tells the user which are read.
func (s *session) storedEvents(names signin.Names, events ...string) ([]string, error) {
	events = slices.Clone(events)
	for i := range events {
		events[i] = cmp.Or(events[i], defaultEvent)
		if !slices.Contains(names.Events, events[i]) {
			return nil, fmt.Errorf("%q has no event %q; --event names one, and the events are: %s", s.name, events[i], listOf(names.Events))
		}
	}
	s.subject = "event " + strings.Join(events, ", ")
	s.console.Say(fmt.Sprintf("reading %q, %s", s.name, s.subject))
	return events, nil
}

// listOf lists names in a message.
func listOf(names []string) string {
	const most = 30
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 {
		return "none"
	}
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", name))
	}
	if len(names) > most {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}

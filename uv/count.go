package uv

import (
	"context"
	"slices"
	"time"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// maxHourlyDays is the longest span for Counter.Hours.
const maxHourlyDays = 366

// Stats is the traffic of some pages over some time.
type Stats struct {
	// Visitors is an estimate, in which each visitor counts once.
	Visitors int64
	// Views is exact.
	Views int64
	// StdErr is the standard error of Visitors, in visitors. The true number
	// lies within three of them 997 times in 1,000.
	StdErr float64
	// Capped says that the figures may be short, because visits to these pages
	// may have gone to "other". It is never set for the whole site.
	Capped bool
}

// Count returns the traffic of the pages together over span, or that of the
// whole site if no page is given.
func (c *Counter) Count(ctx context.Context, span period.Span, pages ...string) (_ Stats, err error) {
	defer c.explain(&err, "count")
	s, err := c.choose(pages...)
	if err != nil {
		return Stats{}, err
	}
	return c.count(ctx, span, s)
}

// Other returns the traffic over span of the pages that came after Config.MaxPages was reached.
func (c *Counter) Other(ctx context.Context, span period.Span) (_ Stats, err error) {
	defer c.explain(&err, "count other")
	return c.count(ctx, span, subject{label: otherLabel})
}

func (c *Counter) count(ctx context.Context, span period.Span, s subject) (Stats, error) {
	return c.answer(ctx, query{s, span, 1, true}, func(r *reader, targets []target) { r.result(span, targets) })
}

// question is what concurrent callers must have in common to share an answer.
type question struct {
	span   period.Span
	label  string
	perDay int // tells Online from Count
}

// answer is report for a single result. Those about the site or "other", which
// every caller asks alike and which read many shards, are shared.
func (c *Counter) answer(ctx context.Context, q query, ask func(*reader, []target)) (Stats, error) {
	read := func(ctx context.Context) (Stats, error) {
		stats, err := c.report(ctx, q, ask)
		if err != nil {
			return Stats{}, err
		}
		return stats[0], nil
	}
	if q.label == "" {
		return read(ctx)
	}
	return c.counts.Fresh(ctx, question{q.span, q.label, q.perDay}, read)
}

// Point is the traffic of one day, week or month.
type Point struct {
	// Period is the whole period, even where only a part of it was counted.
	Period period.Span
	Stats
}

// Series is Count for each day, week or month that span touches, empty ones
// too. Days outside span are left out of the first and the last.
func (c *Counter) Series(ctx context.Context, span period.Span, by period.Grain, pages ...string) (_ []Point, err error) {
	defer c.explain(&err, "series")
	if !by.Valid() {
		return nil, redisx.Errorf(redisx.ErrInvalid, "%v is not Daily, Weekly or Monthly", by)
	}
	s, err := c.choose(pages...)
	if err != nil {
		return nil, err
	}
	stats, err := c.report(ctx, query{s, span, 1, by == period.Monthly}, func(r *reader, targets []target) {
		for _, p := range span.Periods(by) {
			r.result(p.Intersect(span), targets)
		}
	})
	if err != nil {
		return nil, err
	}
	points := make([]Point, len(stats))
	for i, p := range span.Periods(by) {
		points[i] = Point{p, stats[i]}
	}
	return points, nil
}

// Hour is the traffic of one hour.
type Hour struct {
	Start time.Time // in the counter's zone
	Stats
}

// Hours is Count for each hour of span, of up to 366 days, empty ones too. A
// day with a clock change has 23 or 25. It needs Config.Hours.
func (c *Counter) Hours(ctx context.Context, span period.Span, pages ...string) (_ []Hour, err error) {
	defer c.explain(&err, "hours")
	switch {
	case !c.hours:
		return nil, redisx.Errorf(redisx.ErrInvalid, "the counter was created without Config.Hours")
	case span.Len() > maxHourlyDays:
		return nil, redisx.Errorf(redisx.ErrInvalid, "span %v has %d days; ask for at most %d at a time", span, span.Len(), maxHourlyDays)
	}
	s, err := c.choose(pages...)
	if err != nil {
		return nil, err
	}
	var hours []Hour
	stats, err := c.report(ctx, query{s, span, 24, false}, func(r *reader, targets []target) {
		hours = nil
		for day := range span.Days() {
			stored := slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return len(r.calendar.daysOf(t, day.Span())) == 0 })
			for _, t := range stored {
				if t.isPage() {
					r.beforeHours(t, day)
				}
			}
			for i, start := range c.hoursOf(day) {
				hours = append(hours, Hour{Start: start})
				for _, t := range stored {
					r.bucket(t, hourBucket(day, i))
				}
				r.endResult()
			}
		}
	})
	if err != nil {
		return nil, err
	}
	for i := range hours {
		hours[i].Stats = stats[i]
	}
	return hours, nil
}

package uv

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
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
	ctx, call := c.client.Begin(ctx, "uv.Count", c.name)
	defer call.End(&err)
	stats, err := c.report(ctx, query{label: siteLabel, span: span}, pages, []question{{span: span}})
	if err != nil {
		return Stats{}, err
	}
	return stats[0], nil
}

// CountEach returns the traffic of each of the pages over span, in their order.
// For no pages it returns no results.
func (c *Counter) CountEach(ctx context.Context, span period.Span, pages []string) (_ []Stats, err error) {
	ctx, call := c.client.Begin(ctx, "uv.CountEach", c.name)
	defer call.End(&err)
	if err := checkPages(pages...); err != nil {
		return nil, err
	}
	if len(pages) == 0 {
		return nil, store.CheckSpan(span)
	}
	return read(ctx, c, span, func(r *reader) ([]Stats, error) { return r.countEach(span, pages) })
}

func (r *reader) countEach(span period.Span, pages []string) ([]Stats, error) {
	questions := make([]question, len(pages))
	for i, page := range pages {
		questions[i] = question{targets: []target{r.counter.pageTarget(page)}, span: span}
	}
	sums, err := r.answer(questions)
	return statsOf(sums), err
}

// Other returns the traffic over span of the pages that came after Config.MaxPages was reached.
func (c *Counter) Other(ctx context.Context, span period.Span) (_ Stats, err error) {
	ctx, call := c.client.Begin(ctx, "uv.Other", c.name)
	defer call.End(&err)
	stats, err := c.report(ctx, query{label: otherLabel, span: span}, nil, []question{{span: span}})
	if err != nil {
		return Stats{}, err
	}
	return stats[0], nil
}

// Point is the traffic of one day, week or month.
type Point struct {
	// Period is the whole period, even where only a part of it was counted.
	Period period.Span
	// Partial says that the period has days outside the span, or has not ended.
	Partial bool
	Stats
}

// Series is Count for each day, week or month that span touches, empty ones too.
// Days outside span are left out of the first and the last, so the views add up to
// those of Count. In this it differs from package signin, which counts whole periods.
func (c *Counter) Series(ctx context.Context, span period.Span, by period.Grain, pages ...string) (_ []Point, err error) {
	ctx, call := c.client.Begin(ctx, "uv.Series", c.name)
	defer call.End(&err)
	if !by.Valid() {
		return nil, redisx.Errorf(redisx.ErrInvalid, "%v is not Daily, Weekly or Monthly", by)
	}
	if err := store.CheckSpan(span); err != nil {
		return nil, err
	}
	periods, today := span.Periods(by), c.Today()
	questions := make([]question, len(periods))
	for i, p := range periods {
		questions[i].span = p.Intersect(span)
	}
	stats, err := c.report(ctx, query{label: siteLabel, span: span, by: by.String()}, pages, questions)
	if err != nil {
		return nil, err
	}
	points := make([]Point, len(periods))
	for i, p := range periods {
		points[i] = Point{Period: p, Partial: p != p.Intersect(span) || p.Last >= today, Stats: stats[i]}
	}
	return points, nil
}

// Hour is the traffic of one hour.
type Hour struct {
	Start time.Time // This is in the counter's zone.
	Stats
}

// Hours is Count for each hour of span, of up to 366 days, empty ones too. A
// day with a clock change has 23 or 25. It needs Config.Hours.
func (c *Counter) Hours(ctx context.Context, span period.Span, pages ...string) (_ []Hour, err error) {
	ctx, call := c.client.Begin(ctx, "uv.Hours", c.name)
	defer call.End(&err)
	switch {
	case !c.hours:
		return nil, redisx.Errorf(redisx.ErrInvalid, "the counter was created without Config.Hours")
	case span.Len() > maxHourlyDays:
		return nil, redisx.Errorf(redisx.ErrInvalid, "span %v has %d days; ask for at most %d at a time", span, span.Len(), maxHourlyDays)
	}
	var (
		hours     []Hour
		questions []question
	)
	for day := range span.Days() {
		for hour, start := range c.hoursOf(day) {
			hours = append(hours, Hour{Start: start})
			questions = append(questions, question{span: day.Span(), hourly: true, hour: hour})
		}
	}
	stats, err := c.report(ctx, query{label: siteLabel, span: span, by: "hour"}, pages, questions)
	if err != nil {
		return nil, err
	}
	for i := range hours {
		hours[i].Stats = stats[i]
	}
	return hours, nil
}

// query names a report. Equal queries have equal questions.
type query struct {
	label string // A report on no pages is about this label: the site, or "other".
	pages string // These are the pages, each in quotes.
	span  period.Span
	by    string // This is a grain, "hour" or "online", or else empty for a total.
}

// report answers questions that have no targets yet, and are in the order of time.
// They are about the pages together or, if there are none, about q.label.
func (c *Counter) report(ctx context.Context, q query, pages []string, questions []question) ([]Stats, error) {
	if err := checkPages(pages...); err != nil {
		return nil, err
	}
	if len(pages) > 0 {
		q.pages = fmt.Sprintf("%q", pages)
	}
	targets := c.pageTargets(pages) // A shared read may go on after this call, so it must not use the caller's slice.
	return c.readShared(ctx, q, func(r *reader) (_ []Stats, err error) {
		var sums []sum
		if len(targets) > 0 {
			sums, err = r.answer(about(targets, questions))
		} else {
			sums, err = r.answerWithCache(q, about(r.labelTargets(q.label), questions))
		}
		return statsOf(sums), err
	})
}

// readShared is read, but concurrent callers with the same query share a read that began after
// they all asked. For 256 callers who count the site, that is 15 times as fast, and more on a Cluster.
func (c *Counter) readShared(ctx context.Context, q query, report func(*reader) ([]Stats, error)) ([]Stats, error) {
	if err := store.CheckSpan(q.span); err != nil {
		return nil, err
	}
	conn.NoteReached(ctx)
	return c.sharedReads.Fresh(ctx, q, func(ctx context.Context) ([]Stats, error) { return read(ctx, c, q.span, report) })
}

// about gives all the questions the same targets.
func about(targets []target, questions []question) []question {
	for i := range questions {
		questions[i].targets = targets
	}
	return questions
}

func (c *Counter) pageTarget(page string) target {
	return target{shard: c.shardOf(page), label: pagePrefix + page}
}

// pageTargets returns a target for each distinct page.
func (c *Counter) pageTargets(pages []string) (targets []target) {
	pages = slices.Clone(pages)
	slices.Sort(pages)
	for _, page := range slices.Compact(pages) {
		targets = append(targets, c.pageTarget(page))
	}
	return targets
}

// labelTargets returns the site, or "other", in each shard that may have it.
func (r *reader) labelTargets(label string) []target {
	targets := make([]target, len(r.counter.shards))
	for shard := range targets {
		targets[shard] = target{shard: shard, label: label}
	}
	if label == siteLabel {
		return targets[:r.siteShards]
	}
	return targets
}

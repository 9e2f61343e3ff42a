package uv

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// allTime is every day that can be stored.
var allTime = period.Span{First: redisx.MinDay, Last: redisx.MaxDay}

// calendar says which days have, or once had, visits, so that long reports skip
// the rest. Its bitmaps have 1970-01-01 as the high bit of the first byte.
type calendar struct {
	site []string // for each of the site's shards, the days on which the site was counted there
	all  []byte   // their union
}

func isSet[B string | []byte](bitmap B, d period.Day) bool {
	return int(d/8) < len(bitmap) && bitmap[d/8]&(0x80>>(d%8)) != 0
}

// days returns the days of span that have visits. With a nil calendar that is all.
func (cal *calendar) days(span period.Span) []period.Day {
	if cal == nil {
		return slices.Collect(span.Days())
	}
	var days []period.Day
	for i := span.First / 8; i <= span.Last/8 && int(i) < len(cal.all); i++ {
		for d := max(8*i, span.First); cal.all[i] != 0 && d <= min(8*i+7, span.Last); d++ {
			if isSet(cal.all, d) {
				days = append(days, d)
			}
		}
	}
	return days
}

// daysOf returns the days of span on which a target can have visits.
func (cal *calendar) daysOf(t target, span period.Span) []period.Day {
	return slices.DeleteFunc(cal.days(span), func(d period.Day) bool {
		return cal != nil && t.label == siteLabel && !isSet(cal.site[t.shard], d)
	})
}

// calendar reads the calendar, and checks the layout.
func (c *Counter) calendar(ctx context.Context) (*calendar, error) {
	p, cal := c.plainPipe(ctx), &calendar{site: make([]string, c.siteShards())}
	verdict := c.layout.CheckWith(&p.batch)
	for shard := range cal.site {
		cmd := p.batch.Read("get", c.daysKey(shard))
		p.then(func() error {
			bitmap, _ := cmd.Val().(string)
			cal.site[shard] = bitmap
			cal.all = append(cal.all, make([]byte, max(0, len(bitmap)-len(cal.all)))...)
			for i := range len(bitmap) {
				cal.all[i] |= bitmap[i]
			}
			return nil
		})
	}
	if err := p.flush(); err != nil {
		return nil, err
	}
	if err := verdict(); err != nil || len(cal.site) >= c.siteShards() {
		return cal, err
	}
	return c.calendar(ctx) // The site has been spread.
}

// Span returns the first and the last day that have visits and are still kept,
// or redisx.ErrNotFound if there is none.
func (c *Counter) Span(ctx context.Context) (_ period.Span, err error) {
	defer c.explain(&err, "span")
	cal, err := c.calendar(ctx)
	if err != nil {
		return period.Span{}, err
	}
	days := cal.days(period.Span{First: c.keep.Oldest(), Last: redisx.MaxDay})
	if len(days) == 0 {
		return period.Span{}, redisx.Errorf(redisx.ErrNotFound, "no visits are stored")
	}
	return period.Span{First: days[0], Last: days[len(days)-1]}, nil
}

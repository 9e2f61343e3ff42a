package signin

import (
	"context"

	"github.com/tallybit/tallybit/period"
)

// Extent returns the span from the first day on which anyone was active to the
// last, and whether anyone was. A month whose days have expired counts whole.
func (e Event[ID]) Extent(ctx context.Context) (extent period.Span, ok bool, err error) {
	d := e.data
	ctx, call := d.begin(ctx, "signin.Extent")
	defer call.End(&err)
	p := d.core.newPlan(ctx)
	p.fail(d.err)
	months := p.months(d)
	if err := p.check(); err != nil || len(months) == 0 {
		return period.Span{}, false, err
	}
	suffixes := make([]string, len(months))
	for i, m := range months {
		suffixes[i] = d.monthSuffix(m)
	}
	first, last, err := p.endsWithUsers(ctx, suffixes)
	if err != nil || last < first {
		return period.Span{}, false, err
	}
	extent, err = p.extentIn(ctx, d, months[first].span())
	if err == nil && last > first {
		var inLast period.Span
		inLast, err = p.extentIn(ctx, d, months[last].span())
		extent.Last = inLast.Last
	}
	if err != nil {
		return period.Span{}, false, err
	}
	return extent, true, nil
}

// extentIn is Extent within one month that has users.
func (p *plan) extentIn(ctx context.Context, d *dataset, month period.Span) (period.Span, error) {
	expired := month.Last < d.core.keep.Oldest()
	if expired {
		return month, nil
	}
	first, last, err := p.endsWithUsers(ctx, d.daySuffixes(month))
	if last < first { // An import may have brought a month and none of its days.
		return month, err
	}
	return period.Span{First: month.First + period.Day(first), Last: month.First + period.Day(last)}, err
}

// endsWithUsers returns the indexes of the first and the last of some keys that have
// a user in any shard. If none has, last is less than first.
func (p *plan) endsWithUsers(ctx context.Context, suffixes []string) (first, last int, err error) {
	first, last = len(suffixes), -1
	pipe := p.newPipe(ctx, readsPerTrip)
	for shard := range p.core.shards.Count {
		cmd := pipe.Batch().Run(extentScript, p.core.keys(shard, suffixes))
		pipe.Batch().AddWork(len(suffixes))
		pipe.Then(p.core.shards.Markers.CheckWith(pipe.Batch(), shard))
		pipe.Then(func() error {
			ends, err := cmd.Int64Slice()
			for _, end := range ends {
				first, last = min(first, int(end)), max(last, int(end))
			}
			return err
		})
	}
	err = pipe.Flush()
	return first, last, err
}

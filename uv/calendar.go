package uv

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// allTime is every day that can be stored.
var allTime = period.Span{First: store.MinDay, Last: store.MaxDay}

// A calendar says which days have, or once had, visits, so that long reports skip the rest.
// Each of the site's shards has a bitmap for it, in which bit 0 is 1970-01-01.
//
// The bit after the last day says that the bitmap is complete. A hit would make a lost
// bitmap again without it, and the next report then rebuilds the bitmap from the tables.
const completeBit = store.MaxDay + 1

// daysIn returns the numbers of the bits that are set in a bitmap, in order.
func daysIn(bitmap string) (days []period.Day) {
	for i := range len(bitmap) {
		for day, bits := period.Day(8*i), bitmap[i]; bits != 0; day, bits = day+1, bits<<1 {
			if bits&0x80 != 0 {
				days = append(days, day)
			}
		}
	}
	return days
}

// days returns the days of span that may have visits. Until the calendar is read, that is all of them.
func (r *reader) days(span period.Span) []period.Day {
	if !r.hasCalendar {
		return slices.Collect(span.Days())
	}
	first, _ := slices.BinarySearch(r.calendar, span.First)
	end, _ := slices.BinarySearch(r.calendar, span.Last+1)
	return r.calendar[first:end]
}

// startCalendars declares the bitmaps of shards that have no visits yet to be complete.
func (c *Counter) startCalendars(ctx context.Context, firstShard, endShard int) error {
	var batch conn.Batch
	for shard := firstShard; shard < endShard; shard++ {
		batch.Write("setbit", c.calendarKey(shard), int(completeBit), 1)
	}
	return c.client.Do(ctx, &batch)
}

// readCalendar reads the calendar, unless the report has it already.
func (r *reader) readCalendar() error {
	if r.hasCalendar {
		return nil
	}
	bitmaps := make([]*redis.Cmd, r.siteShards)
	for shard := range bitmaps {
		bitmaps[shard] = r.batchFor(shard).Read("get", r.counter.calendarKey(shard))
	}
	if err := r.flushChecked(); err != nil {
		return err
	}
	var all []period.Day
	for shard, cmd := range bitmaps {
		bitmap, _ := cmd.Val().(string)
		days := daysIn(bitmap)
		if !slices.Contains(days, completeBit) {
			var err error
			days, err = r.rebuildCalendar(shard)
			if err != nil {
				return err
			}
		}
		all = append(all, days...)
	}
	slices.Sort(all)
	r.calendar, r.hasCalendar = slices.Compact(all), true
	return nil
}

// rebuildCalendar returns the days for which a shard has tables, and stores them if it may.
func (r *reader) rebuildCalendar(shard int) (days []period.Day, err error) {
	kept := period.Span{First: r.counter.keep.SafeOldest(), Last: store.MaxDay}
	for _, month := range kept.Periods(period.Monthly) {
		r.ifAnyTable(shard, month, func() {
			for day := range month.Days() {
				r.ifAnyTable(shard, day.Span(), func() { days = append(days, day) })
			}
		})
	}
	if err := r.flushChecked(); err != nil {
		return nil, err
	}
	if r.counter.reportsWrite {
		r.storeCalendar(shard, days)
	}
	return days, nil
}

// ifAnyTable queues a look at a shard's tables in span, and calls found if there is one.
func (r *reader) ifAnyTable(shard int, span period.Span, found func()) {
	args := []any{"exists"}
	for day := range span.Days() {
		args = append(args, r.counter.dayTableKey(shard, day))
	}
	cmd := r.batchFor(shard).Read(args...)
	r.pipe.Then(func() error {
		n, err := cmd.Int()
		if n > 0 {
			found()
		}
		return err
	})
}

// storeCalendar sets single bits, so it loses none that a hit sets meanwhile.
// If it fails, the bitmap stays incomplete, and the next report rebuilds it.
func (r *reader) storeCalendar(shard int, days []period.Day) {
	key := r.counter.calendarKey(shard)
	for _, day := range days {
		r.writeCache("setbit", key, int(day), 1)
	}
	r.writeCache("persist", key) // In format 1 it had a TTL.
	if err := r.cachePipe.Flush(); err != nil {
		return
	}
	r.writeCache("setbit", key, int(completeBit), 1)
	_ = r.cachePipe.Flush()
}

// storedDays returns the days of span that may have visits, whether or not they have expired.
func (c *Counter) storedDays(ctx context.Context, span period.Span) ([]period.Day, error) {
	return withReader(ctx, c, func(r *reader) ([]period.Day, error) {
		if err := r.readCalendar(); err != nil {
			return nil, err
		}
		return r.days(span), nil
	})
}

// Span returns the first and the last day that have visits and are still kept,
// or redisx.ErrNotFound if there is none.
func (c *Counter) Span(ctx context.Context) (_ period.Span, err error) {
	ctx, call := c.client.Begin(ctx, "uv.Span", c.name)
	defer call.End(&err)
	days, err := c.storedDays(ctx, allTime)
	if err != nil {
		return period.Span{}, err
	}
	expired, _ := slices.BinarySearch(days, c.keep.Oldest())
	if expired == len(days) {
		return period.Span{}, redisx.Errorf(redisx.ErrNotFound, "no visits are stored")
	}
	return period.Span{First: days[expired], Last: days[len(days)-1]}, nil
}

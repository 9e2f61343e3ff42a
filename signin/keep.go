package signin

import (
	"fmt"

	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// All the days of a month expire together, KeepDays after the month's last day.

// checkWritable returns ErrInvalid unless something may be written for day.
func checkWritable(day period.Day) error {
	if day == 0 {
		return redisx.Errorf(redisx.ErrInvalid, "the day is the zero Day, %v, so it was never set", day)
	}
	return store.CheckSpan(day.Span())
}

// checkKept returns ErrExpired unless day's own key is still kept.
func (c *core) checkKept(day period.Day) error {
	if day >= c.keep.Oldest() {
		return nil
	}
	if err := c.keep.Check(day.Month().Last); err != nil {
		return fmt.Errorf("day %v: %w", day, err)
	}
	return nil
}

// ttl returns the milliseconds that day's keys have left, or zero for ever.
func (c *core) ttl(day period.Day) int64 {
	if c.keep.Days() == 0 {
		return 0
	}
	return c.keep.TTL(day.Month().Last)
}

// Package period does arithmetic on civil dates: days, ISO weeks and months.
//
// A Day has no zone and no length, so adding to it is right across clock
// changes, where adding 24 hours to a time.Time is not. A zone matters only at
// the two borders, DayOf and Day.Start.
package period

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

const secondsPerDay = 24 * 60 * 60

// Day is a civil date, counted in days from 1970-01-01. The day after d is d+1.
// It prints and parses as 2006-01-02.
type Day int32

// Date returns the given date. Values out of range roll over, as in time.Date.
func Date(y int, m time.Month, d int) Day {
	return fromUnix(time.Date(y, m, d, 0, 0, 0, 0, time.UTC).Unix())
}

// DayOf returns the date that a calendar in zone shows at t. A nil zone is UTC.
func DayOf(t time.Time, zone *time.Location) Day {
	if zone == nil {
		return fromUnix(t.Unix())
	}
	_, offset := t.In(zone).Zone()
	return fromUnix(t.Unix() + int64(offset))
}

// fromUnix saturates, so that an absurd time never wraps round to a likely day.
func fromUnix(seconds int64) Day {
	days := seconds / secondsPerDay
	if seconds%secondsPerDay < 0 {
		days--
	}
	return Day(min(max(days, math.MinInt32), math.MaxInt32))
}

// ParseDay reads a date written as 2006-01-02.
func ParseDay(s string) (Day, error) {
	t, err := time.Parse(time.DateOnly, s)
	if err != nil {
		return 0, fmt.Errorf("period: %q is not a date like 2006-01-02", s)
	}
	return fromUnix(t.Unix()), nil
}

func (d Day) utc() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

// Date returns the year, the month and the day of the month.
func (d Day) Date() (year int, month time.Month, day int) { return d.utc().Date() }

// Weekday returns the day of the week.
func (d Day) Weekday() time.Weekday { return d.utc().Weekday() }

// Start returns the first instant of d in zone, also where a clock change
// skips or repeats midnight. A nil zone is UTC.
func (d Day) Start(zone *time.Location) time.Time {
	if zone == nil {
		return d.utc()
	}
	y, m, day := d.Date()
	t := time.Date(y, m, day, 0, 0, 0, 0, zone)
	changed, next := t.ZoneBounds()
	if DayOf(t, zone) < d {
		return next
	}
	if before := changed.Add(-time.Second); !changed.IsZero() && DayOf(before, zone) == d {
		_, offset := before.Zone()
		return d.utc().Add(-time.Duration(offset) * time.Second).In(zone)
	}
	return t
}

// Span returns the span of d alone.
func (d Day) Span() Span { return Span{First: d, Last: d} }

// Week returns the ISO week, Monday to Sunday, that holds d.
func (d Day) Week() Span {
	monday := d - Day(d.Weekday()+6)%7
	return Span{First: monday, Last: monday + 6}
}

// Month returns the calendar month that holds d.
func (d Day) Month() Span {
	y, m, day := d.Date()
	return Span{First: d - Day(day-1), Last: Date(y, m+1, 0)}
}

// String returns d as 2006-01-02.
func (d Day) String() string {
	y, m, day := d.Date()
	if y < 1000 {
		return d.utc().Format(time.DateOnly)
	}
	// Most keys hold a day, and Time.Format would take longer than building the rest of one.
	text := strconv.AppendInt(make([]byte, 0, len(time.DateOnly)), int64(y), 10)
	return string(append(text, '-', '0'+byte(m/10), '0'+byte(m%10), '-', '0'+byte(day/10), '0'+byte(day%10)))
}

// MarshalText writes d as 2006-01-02.
func (d Day) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (d *Day) UnmarshalText(text []byte) error {
	day, err := ParseDay(string(text))
	if err == nil {
		*d = day
	}
	return err
}

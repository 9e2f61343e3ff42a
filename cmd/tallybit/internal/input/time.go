package input

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

// DateOrder is the order of the numbers in a date like 03/04/2025.
type DateOrder string

// The orders. With the zero value, a date that could be read in two ways stops the reading.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
	YearFirst  DateOrder = "ymd"
)

var (
	errNotTime    = errors.New("is not a date or a time, such as 2025-03-04 or 2025-03-04T10:20:30Z")
	errNoSuchTime = errors.New("is not on the calendar or the clock")
	errSerial     = errors.New("is too small for a Unix time; if it is a spreadsheet's day number, format the column as dates")
	errAmbiguous  = errors.New("is ambiguous, as its day or its month could come first; say which with --date-order dmy or --date-order mdy")
	errShortYear  = errors.New("is ambiguous, as its year has two digits; give the order with --date-order dmy, mdy or ymd")
)

const secondsPerDay = 24 * 60 * 60

// moment is a time as it was written.
type moment struct {
	day     period.Day
	seconds int    // since midnight
	offset  int    // seconds east of UTC, if zoned
	zoned   bool   // the offset is known
	abbrev  string // a zone's short name, such as CST, which several zones share
}

func (m moment) instant() time.Time {
	return time.Unix(int64(m.day)*secondsPerDay+int64(m.seconds-m.offset), 0)
}

// in returns the time, taking zone for one that has no offset.
func (m moment) in(zone *time.Location) time.Time {
	if m.zoned {
		return m.instant()
	}
	y, month, d := m.day.Date()
	t := time.Date(y, month, d, 0, 0, m.seconds, 0, cmp.Or(zone, time.UTC))
	if period.DayOf(t, zone) != m.day { // A clock change skipped this time.
		return m.day.Start(zone)
	}
	return t
}

// when reads a time, and finds its day in the zone.
func (o *Options) when(text string) (moment, period.Day, error) {
	if text == "" {
		return moment{}, 0, errors.New("the time is empty")
	}
	m, err := parseTime(text, o.Order)
	if err != nil {
		err = fmt.Errorf("%s %w", quote(text), err)
		if isAmbiguous(err) { // Leaving out only such rows would leave out the first 12 days of every month.
			err = Stop(err)
		}
		return m, 0, err
	}
	day := m.day
	if m.zoned {
		day = period.DayOf(m.instant(), o.Zone)
	} else if m.abbrev != "" {
		if name, _ := m.in(o.Zone).Zone(); !strings.EqualFold(name, m.abbrev) {
			return m, 0, fmt.Errorf("%s has the zone name %s, which is ambiguous; write an offset, or give the --zone that uses that name", quote(text), m.abbrev)
		}
	}
	if day < redisx.MinDay || day > redisx.MaxDay {
		return m, 0, redisx.CheckSpan(day.Span())
	}
	return m, day, nil
}

func isAmbiguous(err error) bool { return errors.Is(err, errAmbiguous) || errors.Is(err, errShortYear) }

// isTime reports whether text is a time, in whichever order.
func isTime(text string) bool {
	_, err := parseTime(text, "")
	return err == nil || isAmbiguous(err)
}

func parseTime(text string, order DateOrder) (moment, error) {
	t := timeText{rest: text}
	if len(text) >= 10 && text[4] == '-' && text[7] == '-' && (len(text) == 10 || !isDigit(text[10])) {
		y, m, d := atoi(text[:4]), atoi(text[5:7]), atoi(text[8:10])
		if y|m|d >= 0 {
			if len(text) == 10 {
				return onDate(moment{}, y, m, d)
			}
			t.rest, t.numbers, t.count = text[10:], [3]string{text[:4], text[5:7], text[8:10]}, 3
		}
	} else if whole, fraction, _ := strings.Cut(text, "."); isDigits(whole) && (fraction == "" || isDigits(fraction)) {
		return parseNumber(whole)
	}
	if !t.scan() {
		return moment{}, errNotTime
	}
	return t.resolve(order)
}

// parseNumber tells the kinds of number apart by their length.
func parseNumber(digits string) (moment, error) {
	switch n := len(digits); {
	case n == 8:
		return onDate(moment{}, atoi(digits[:4]), atoi(digits[4:6]), atoi(digits[6:]))
	case n == 14, n == 12 && strings.HasPrefix(digits, "20"): // As milliseconds, the latter would lie in 1976.
		return parseTime(digits[:8]+"T"+digits[8:], "")
	case n == 9, n == 10, n == 12, n == 13, n == 15, n == 16, n == 18, n == 19:
		var unix int64
		for _, digit := range []byte(digits[:9+n%3]) {
			unix = unix*10 + int64(digit-'0')
		}
		return moment{day: period.Day(unix / secondsPerDay), seconds: int(unix % secondsPerDay), zoned: true}, nil
	case n == 5:
		return moment{}, errSerial
	}
	return moment{}, errNotTime
}

func onDate(m moment, year, month, day int) (moment, error) {
	m.day = period.Date(year, time.Month(month), day)
	if month < 1 || month > 12 || day < 1 || day > 28 && m.day >= period.Date(year, time.Month(month+1), 1) {
		return m, errNoSuchTime
	}
	return m, nil
}

// atoi reads a few digits, and returns -1 for anything else.
func atoi(digits string) (n int) {
	for i := range len(digits) {
		if !isDigit(digits[i]) {
			return -1
		}
		n = n*10 + int(digits[i]-'0')
	}
	return n
}

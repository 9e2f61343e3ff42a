package input

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

var (
	errNotTime    = errors.New("is not a date or a time, such as 2025-03-04 or 2025-03-04T10:20:30Z")
	errNoSuchTime = errors.New("is not on the calendar or the clock")
	errFarOff     = errors.New("is not a date from 1970 to 2099")
	errSerial     = errors.New("looks like an Excel date serial, a spreadsheet's day number; format the column as dates and save it again")
	errRounded    = errors.New("is not a date: a spreadsheet has rounded it; export the column as text")
)

const (
	secondsPerDay = 24 * 60 * 60
	// longestTime is in bytes. JavaScript's spelling, with the zone's full name, is the longest.
	longestTime = 100
)

// moment is a time as it was written.
type moment struct {
	day     period.Day
	seconds int // since midnight
	zone    *writtenZone
}

// writtenZone is what a time says about its zone.
type writtenZone struct {
	known  bool   // there is an offset
	offset int    // seconds east of UTC
	name   string // a short name such as CST, which several zones share
}

// These are the zones of a time that names none, and of a Unix time.
var (
	noZone = &writtenZone{}
	utc    = &writtenZone{known: true}
)

// unix takes a time without an offset as UTC.
func (m moment) unix() int64 {
	return int64(m.day)*secondsPerDay + int64(m.seconds-m.zone.offset)
}

// in returns the time, taking zone for one that has no offset.
func (m moment) in(zone *time.Location) time.Time {
	if m.zone.known {
		return time.Unix(m.unix(), 0)
	}
	year, month, day := m.day.Date()
	t := time.Date(year, month, day, 0, 0, m.seconds, 0, cmp.Or(zone, time.UTC))
	if period.DayOf(t, zone) != m.day { // A clock change skipped this time.
		return m.day.Start(zone)
	}
	return t
}

// when reads a time, and finds its day in the Reader's zone.
func (r *Reader) when(text string) (moment, period.Day, error) {
	if text == "" {
		return moment{}, 0, errors.New("the time is empty")
	}
	m, err := r.times.parse(text)
	if err != nil {
		err = fmt.Errorf("%s %w", quote(text), err)
		if isAmbiguous(err) { // Leaving out only such rows would leave out the first 12 days of every month.
			err = Stop(err)
		}
		return m, 0, err
	}
	day := m.day
	if m.zone.known {
		day = period.DayOf(m.in(r.Zone), r.Zone)
	} else if m.zone.name != "" {
		if name, _ := m.in(r.Zone).Zone(); !strings.EqualFold(name, m.zone.name) {
			return m, 0, fmt.Errorf("%s has the zone name %s, which is ambiguous; write an offset, or give the --zone that uses that name", quote(text), m.zone.name)
		}
	}
	if day < redisx.MinDay || day > redisx.MaxDay {
		return m, 0, fmt.Errorf("%s %w", quote(text), errFarOff)
	}
	return m, day, nil
}

// isTime reports whether text is a time, in whichever order.
func isTime(text string) bool {
	if len(text) < len("1/1/25") {
		return false
	}
	_, err := new(timeParser).parse(text)
	return err == nil || isAmbiguous(err)
}

// timeParser cuts a time into its date, its clock and what follows the clock.
// A file repeats its dates and zones, so each is parsed once and remembered.
type timeParser struct {
	order    DateOrder
	dates    map[string]period.Day
	suffixes map[string]*clockSuffix
}

// remember keeps a value. It forgets all when there are more than any real file has.
func remember[V any](memo *map[string]V, text string, value V) {
	if *memo == nil || len(*memo) >= 1<<16 {
		*memo = map[string]V{}
	}
	(*memo)[strings.Clone(text)] = value
}

// compactClock matches a clock without colons, as in 20250304T102030Z and 2025-03-04 10.20.
var compactClock = regexp.MustCompile(`^(\d{4}-?\d\d-?\d\d[Tt _-]|\d\d?\.\d\d?\.\d{4} )(\d\d?)[.-]?(\d\d)(?:[.-]?(\d\d))?([^\d:].*)?$`)

func (p *timeParser) parse(text string) (moment, error) {
	if len(text) > longestTime {
		return moment{}, errNotTime
	}
	if day, known := p.dates[text]; known {
		return moment{day: day, zone: noZone}, nil
	}
	if digits, err := wholeNumber(text); digits != "" || err != nil {
		m, numberErr := p.parseNumber(digits)
		return m, cmp.Or(err, numberErr)
	}
	start := clockStart(text)
	if start < 0 || start > 0 && (text[start-1] == '+' || text[start-1] == '-') { // There is no colon, or only that of an offset.
		if m := compactClock.FindStringSubmatch(text); m != nil {
			return p.parse(fmt.Sprintf("%s%s:%s:%s%s", m[1], m[2], m[3], cmp.Or(m[4], "00"), m[5]))
		}
	}
	if start < 0 {
		day, err := p.date(text)
		return moment{day: day, zone: noZone}, err
	}
	date, clock, suffix := cutClock(text, start)
	day, err := p.date(date)
	if err != nil {
		return moment{}, err
	}
	seconds, zone, err := p.clock(clock, suffix)
	return moment{day: day, seconds: seconds, zone: zone}, err
}

// clockStart returns where the first hour before a colon starts, or -1. In 2015:10:05:03, 2015 is no hour.
func clockStart(text string) int {
	digits := 0
	for i := range len(text) {
		switch {
		case isDigit(text[i]):
			digits++
		case text[i] == ':' && (digits == 1 || digits == 2):
			return i - digits
		default:
			digits = 0
		}
	}
	return -1
}

// cutClock takes the clock out of a time. Part of the date may follow it, as in "Mar 4 10:20:30 UTC 2025".
func cutClock(text string, start int) (date, clock, suffix string) {
	end := start
	for end < len(text) && (isDigit(text[end]) || text[end] == ':' || text[end] == '.' || text[end] == ',') {
		end++
	}
	date, clock, suffix = text[:start], strings.TrimSuffix(text[start:end], ","), text[end:]
	for i := 1; i < len(suffix) && suffix[i] != '('; i++ {
		if suffix[i-1] == ' ' && isDigit(suffix[i]) {
			return date + suffix[i-1:], clock, suffix[:i-1]
		}
	}
	return date, clock, suffix
}

func (p *timeParser) date(text string) (period.Day, error) {
	if day, known := p.dates[text]; known {
		return day, nil
	}
	day, err := parseDate(text, p.order)
	if err == nil {
		remember(&p.dates, text, day)
	}
	return day, err
}

func (p *timeParser) clock(clock, suffixText string) (seconds int, zone *writtenZone, err error) {
	suffix, known := p.suffixes[suffixText]
	if !known {
		suffix, err = parseClockSuffix(suffixText)
		if err != nil {
			return 0, zone, err
		}
		remember(&p.suffixes, suffixText, suffix)
	}
	layout := time.TimeOnly
	if len(clock) <= len("15:04") {
		layout = "15:04"
	} else if strings.HasPrefix(clock[5:], ":60") { // A leap second stays in its day.
		clock = clock[:5] + ":59"
	}
	t, err := time.Parse(layout, clock)
	hour, minute, second := t.Clock()
	if err != nil || suffix.halfDay != "" && hour > 12 {
		return 0, zone, errNoSuchTime
	}
	switch suffix.halfDay {
	case "A":
		hour %= 12
	case "P":
		hour = hour%12 + 12
	}
	return hour*3600 + minute*60 + second, &suffix.zone, nil
}

// clockSuffix is what follows a clock.
type clockSuffix struct {
	halfDay string // "A" for AM, "P" for PM
	zone    writtenZone
}

// suffixParts matches AM or PM, a zone's name, an offset's sign, hours and minutes, and the name again. Each may be missing.
var suffixParts = regexp.MustCompile(`^[\pZ,]*(?:([AP])\.?M\b\.?)?\pZ*(Z|[A-Z]{3,5})?\pZ*(?:([+-])(\d\d?)(?::?([0-5]\d))?\pZ*(?:[A-Z]{3,5}|[+-]\d+|[(\[].*)?|\[.*\])?$`)

func parseClockSuffix(text string) (*clockSuffix, error) {
	m := suffixParts.FindStringSubmatch(strings.ToUpper(text))
	if m == nil {
		return nil, errNotTime
	}
	suffix, name, sign := &clockSuffix{halfDay: m[1]}, m[2], m[3]
	switch {
	case sign != "":
		offset, err := time.ParseDuration(sign + m[4] + "h" + cmp.Or(m[5], "0") + "m")
		if err != nil || offset.Abs() > 18*time.Hour {
			return nil, errNoSuchTime
		}
		suffix.zone = writtenZone{known: true, offset: int(offset.Seconds())}
	case slices.Contains([]string{"Z", "UTC", "GMT"}, name):
		suffix.zone.known = true
	case name == "" && strings.Contains(text, "["): // A zone in brackets with no offset before it.
		return nil, errNotTime
	default:
		suffix.zone.name = name
	}
	return suffix, nil
}

var (
	withExponent = regexp.MustCompile(`^\d(?:\.\d+)?[eE]\+?\d\d?$`)
	// roundedNumber is a long number as a spreadsheet saves it, with at most six digits left.
	roundedNumber = regexp.MustCompile(`^\d(?:[.,]\d{1,5})?E\+\d\d$`)
)

// wholeNumber returns the digits before the decimal point, or "" if text is not a number.
func wholeNumber(text string) (string, error) {
	end := 0
	for end < len(text) && isDigit(text[end]) {
		end++
	}
	switch rest := text[end:]; {
	case rest == "", (rest[0] == '.' || rest[0] == ',') && isDigits(rest[1:]):
		return text[:end], nil
	case end == 1 && roundedNumber.MatchString(text):
		return "", errRounded
	case end == 1 && withExponent.MatchString(text):
		n, err := strconv.ParseFloat(text, 64)
		return strconv.FormatInt(int64(min(n, 9e18)), 10), err
	}
	return "", nil
}

// unixNow tells 2025030410, a date and an hour, from the same digits as a Unix time in 2034.
var unixNow = strconv.FormatInt(time.Now().Add(24*time.Hour).Unix(), 10)

// parseNumber tells the kinds of number apart by their length.
func (p *timeParser) parseNumber(digits string) (moment, error) {
	startsWithYear := digits >= "1970" && digits < "21"
	switch n := len(digits); {
	case n == 5:
		return moment{}, errSerial
	case n == 8:
		day, err := p.date(digits)
		return moment{day: day, zone: noZone}, err
	case n == 14, n == 12 && startsWithYear: // As milliseconds, the latter would lie in 1976.
		return p.parseDateAndClock(digits)
	case n == 10 && startsWithYear && digits > unixNow: // As seconds, it has yet to happen.
		if m, err := p.parseDateAndClock(digits); err == nil {
			return m, nil
		}
		return parseUnix(digits)
	case n >= 9 && n <= 19 && n%3 != 2: // Seconds have 9 or 10 digits, and each smaller unit three more.
		return parseUnix(digits[:9+n%3])
	}
	return moment{}, errNotTime
}

// parseDateAndClock reads 20250304102030, of which the seconds and the minutes may be missing.
func (p *timeParser) parseDateAndClock(digits string) (moment, error) {
	day, err := p.date(digits[:8])
	if err != nil {
		return moment{}, err
	}
	clock := digits[8:]
	t, err := time.Parse("150405"[:len(clock)], clock)
	if err != nil {
		return moment{}, errNoSuchTime
	}
	return moment{day: day, seconds: t.Hour()*3600 + t.Minute()*60 + t.Second(), zone: noZone}, nil
}

func parseUnix(digits string) (moment, error) {
	unix, err := strconv.ParseInt(digits, 10, 64)
	return moment{day: period.Day(unix / secondsPerDay), seconds: int(unix % secondsPerDay), zone: utc}, err
}

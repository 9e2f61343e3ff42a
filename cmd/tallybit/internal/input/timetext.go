package input

import (
	"strings"
	"time"
	"unicode/utf8"
)

// timeText collects the parts of a written time, in whatever order they come.
// One pass serves all spellings, where time.Parse would need a try for each.
type timeText struct {
	rest string

	numbers              [3]string // of the date
	count                int
	month                int // if given by name
	hour, minute, second int
	hasClock, hasOffset  bool
	meridiem             byte // 'a' or 'p'
	moment
}

func (t *timeText) scan() bool {
	for t.rest != "" {
		ok := true
		switch c := t.rest[0]; {
		case isDigit(c):
			ok = t.number(t.take(isDigit))
		case isLetter(c):
			ok = t.word(t.take(isLetter))
		case (c == '+' || c == '-') && t.hasClock:
			ok = t.zoneOffset()
		case (c == '(' || c == '[') && t.hasOffset: // The zone's name, after its offset.
			return true
		case c == ' ' || c == '-' || c == '/' || c == '.' || c == ',' || c == ':' || c == '_':
			t.rest = t.rest[1:]
		default:
			r, size := utf8.DecodeRuneInString(t.rest)
			t.rest, ok = t.rest[size:], strings.ContainsRune("\u00a0\u202f年月日", r)
		}
		if !ok {
			return false
		}
	}
	return true
}

func (t *timeText) take(belongs func(byte) bool) (run string) {
	n := 0
	for n < len(t.rest) && belongs(t.rest[n]) {
		n++
	}
	run, t.rest = t.rest[:n], t.rest[n:]
	return run
}

// pair consumes a colon and two digits.
func (t *timeText) pair() (n int, ok bool) {
	if len(t.rest) < 3 || t.rest[0] != ':' || !isDigits(t.rest[1:3]) || len(t.rest) > 3 && isDigit(t.rest[3]) {
		return 0, false
	}
	n, t.rest = atoi(t.rest[1:3]), t.rest[3:]
	return n, true
}

func (t *timeText) number(digits string) bool {
	dated := t.count == 3 || t.count == 2 && t.month > 0
	switch n := len(digits); {
	case n <= 2 && !t.hasClock && strings.HasPrefix(t.rest, ":"):
		t.hour = atoi(digits)
		t.minute, t.hasClock = t.pair()
		t.second, _ = t.pair()
		t.skipFraction()
		return t.hasClock
	case dated && !t.hasClock && (n == 4 || n == 6):
		t.hour, t.minute, t.second, t.hasClock = atoi(digits[:2]), atoi(digits[2:4]), atoi(digits[4:]), true
		t.skipFraction()
	case n == 8 && t.count == 0:
		t.numbers, t.count = [3]string{digits[:4], digits[4:6], digits[6:]}, 3
	case !dated && (n <= 2 || n == 4):
		t.numbers[t.count] = digits
		t.count++
	default:
		return false
	}
	return true
}

func (t *timeText) skipFraction() {
	if len(t.rest) > 1 && (t.rest[0] == '.' || t.rest[0] == ',') && isDigit(t.rest[1]) {
		t.rest = t.rest[1:]
		t.take(isDigit)
	}
}

func (t *timeText) zoneOffset() bool {
	west := t.rest[0] == '-'
	t.rest = t.rest[1:]
	digits := t.take(isDigit)
	var hours, minutes int
	switch len(digits) {
	case 1, 2:
		hours = atoi(digits)
		minutes, _ = t.pair()
	case 4:
		hours, minutes = atoi(digits[:2]), atoi(digits[2:])
	default:
		return false
	}
	if t.offset = hours*3600 + minutes*60; west {
		t.offset = -t.offset
	}
	ok := !t.hasOffset && hours <= 18 && minutes < 60
	t.zoned, t.hasOffset = true, true
	return ok
}

func (t *timeText) word(word string) bool {
	switch {
	case word == "T":
	case isUTC(word):
		t.zoned = true
	case t.month == 0 && monthOf(word) > 0:
		t.month = monthOf(word)
	case t.hasClock && (strings.EqualFold(word, "am") || strings.EqualFold(word, "pm")):
		t.meridiem = word[0] | 0x20
	case isFiller(word):
	case t.hasClock && t.abbrev == "" && len(word) >= 3 && len(word) <= 5:
		t.abbrev = word
	default:
		return false
	}
	return true
}

func (t *timeText) resolve(order DateOrder) (moment, error) {
	year, month, day, err := t.date(order)
	if err != nil {
		return moment{}, err
	}
	if t.meridiem != 0 {
		if t.hour > 12 {
			return moment{}, errNoSuchTime
		}
		if t.hour %= 12; t.meridiem == 'p' {
			t.hour += 12
		}
	}
	if t.hour > 23 || t.minute > 59 || t.second > 60 {
		return moment{}, errNoSuchTime
	}
	t.seconds = t.hour*3600 + t.minute*60 + min(t.second, 59) // A leap second stays in its day.
	return onDate(t.moment, year, month, day)
}

func (t *timeText) date(order DateOrder) (year, month, day int, err error) {
	first, second, third := t.numbers[0], t.numbers[1], t.numbers[2]
	a, b := atoi(first), atoi(second)
	switch yearFirst := len(first) == 4 || order == YearFirst && len(second) < 4 && len(third) < 4; {
	case t.month > 0 && t.count == 2 && yearFirst:
		return fullYear(first), t.month, b, nil
	case t.month > 0 && t.count == 2 && len(second) > 1:
		return fullYear(second), t.month, a, nil
	case t.month > 0 || t.count != 3:
		return 0, 0, 0, errNotTime
	case yearFirst:
		return fullYear(first), b, atoi(third), nil
	case len(third) == 1:
		return 0, 0, 0, errNotTime
	case order == DayFirst:
		return fullYear(third), b, a, nil
	case order == MonthFirst:
		return fullYear(third), a, b, nil
	case min(a, b) < 1 || min(a, b) > 12:
		return 0, 0, 0, errNoSuchTime
	case len(third) == 2:
		return 0, 0, 0, errShortYear
	case a != b && max(a, b) <= 12:
		return 0, 0, 0, errAmbiguous
	}
	return fullYear(third), min(a, b), max(a, b), nil
}

// fullYear places a year of two digits in 1970 to 2069.
func fullYear(digits string) int {
	if len(digits) == 4 {
		return atoi(digits)
	}
	return 1970 + (atoi(digits)+30)%100
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func isUTC(word string) bool {
	return word == "Z" || word == "z" || strings.EqualFold(word, "UTC") || strings.EqualFold(word, "GMT")
}

// abbreviates reports whether word is name, or its first three letters or more.
func abbreviates(word, name string) bool {
	return len(word) >= 3 && len(word) <= len(name) && word[0]|0x20 == name[0]|0x20 && strings.EqualFold(word, name[:len(word)])
}

// monthOf returns the number of a month's English name, or 0.
func monthOf(word string) int {
	for m := time.January; m <= time.December; m++ {
		if abbreviates(word, m.String()) {
			return int(m)
		}
	}
	return 0
}

func isFiller(word string) bool {
	for d := time.Sunday; d <= time.Saturday; d++ {
		if abbreviates(word, d.String()) {
			return true
		}
	}
	switch strings.ToLower(word) {
	case "t", "st", "nd", "rd", "th", "of", "at":
		return true
	}
	return false
}

package input

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/period"
)

// The usual names of columns, folded, the likeliest first.
var (
	userNames = strings.Fields(`userid uid user customerid customer memberid accountid visitorid visitor playerid player
		clientid distinctid personid subscriberid 用户id 用户 username email member account login client deviceid
		userpseudoid anonymousid uuid id`)
	bareIDs   = []string{"uuid", "id"}
	timeNames = strings.Fields(`eventtime eventtimestamp eventdate timestamp datetime date time ts day occurredat
		logintime logindate loginat activitydate visitdate orderdate purchasedate transactiondate invoicedate checkindate
		createdat created createtime dt at when unixtime epoch timestampms datum fecha 日期 时间`)
	eventNames = strings.Fields(`event eventname eventtype action step 事件`)
)

// Activity is one row that says that a user was active. The next row overwrites it,
// and its strings are parts of a larger text, so clone those that are kept.
type Activity struct {
	ID  string
	Day period.Day
	// Order sorts a file's rows by time.
	Order int64
	// Event and Split are the cells of the columns that Options names, or empty.
	Event, Split string
}

// Activity reads who was active on which day, from a table or from JSON.
func (r *Reader) Activity(src Source, use func(*Activity) error) error {
	sc := schema{
		columns: []column{
			idColumn:   {what: "id", flag: "--id", given: r.ID, names: userNames, fits: isID},
			timeColumn: {what: "time", flag: "--time", given: r.Time, names: timeNames, fits: isTime},
		},
		guess: guessTime,
	}
	if r.Time == "" {
		sc.findClock = findClock
	}
	eventColumn, splitColumn := notFound, notFound
	if r.Event != "" || r.NeedsEvent {
		sc, eventColumn = sc.with(column{what: "event", flag: "--event-column", given: r.Event, names: eventNames})
	}
	if r.Split != "" {
		sc, splitColumn = sc.with(column{what: "split", flag: "--split", given: r.Split})
	}
	a := new(Activity)
	return r.eachRow(src, sc, func(row *row) error {
		id := row.picked[idColumn]
		m, day, err := r.when(row.picked[timeColumn])
		if err != nil {
			return err
		}
		if err := r.checkID(id); err != nil {
			return err
		}
		if day == 0 {
			return errors.New("the day is 1970-01-01, which stands for a missing time")
		}
		if err := r.checkLastDay(day); err != nil {
			return err
		}
		a.ID, a.Day, a.Order = id, day, m.unix()
		if eventColumn != notFound {
			a.Event = row.picked[eventColumn]
			if a.Event == "" {
				return errors.New("the event is empty")
			}
		}
		if splitColumn != notFound {
			a.Split = row.picked[splitColumn]
		}
		return use(a)
	})
}

// guessTime takes the only column of times, where no header names any column.
// An id can pass for a Unix time, so the surer spellings go first.
func guessTime(rows [][]string, index []int, named bool) {
	if named || index[timeColumn] != notFound {
		return
	}
	for _, mostDigits := range []int{0, len("20060102"), len("20060102150405")} {
		columns := mostly(rows, index, func(cell string) bool {
			digits, _ := wholeNumber(cell)
			return len(digits) <= mostDigits && isTime(cell)
		})
		if len(columns) == 1 {
			index[timeColumn] = columns[0]
		}
		if len(columns) > 0 {
			return
		}
	}
}

var zonedClock = regexp.MustCompile(`^T?\d\d?:\d\d[:.,\d]* ?(?i:[AP]M ?)?(?i:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)$`)

// findClock finds, beside a column of dates, one of clock times with offsets: they can move a row to another day.
func findClock(header []string, rows [][]string, index []int) int {
	hasClock := func(cell string) bool { return strings.Contains(cell, ":") }
	if count(rows, index[timeColumn], hasClock) > 0 {
		return notFound
	}
	for i, name := range header {
		name = fold(name)
		isClockName := slices.Contains(timeNames, name) || strings.Contains(name, "time") || name == "clock"
		if isClockName && !strings.Contains(name, "zone") && count(rows, i, zonedClock.MatchString) > 0 {
			return i
		}
	}
	return notFound
}

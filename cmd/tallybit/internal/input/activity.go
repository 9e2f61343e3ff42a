package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/period"
)

// The usual names of columns, folded, the likeliest first.
var (
	userNames = strings.Fields(`userid uid user customerid customer memberid accountid visitorid visitor playerid player
		clientid distinctid personid subscriberid 用户id 用户 username email member account login client deviceid uuid id`)
	bareIDs   = []string{"uuid", "id"}
	timeNames = strings.Fields(`eventtime eventtimestamp eventdate timestamp datetime date time ts day occurredat
		logintime logindate loginat activitydate visitdate orderdate purchasedate transactiondate invoicedate checkindate
		createdat created createtime dt at when unixtime epoch timestampms datum fecha 日期 时间`)
)

// Activity reads who was active on which day, from a table or from JSON. id is
// part of a large block: clone it to keep it.
func (r *Reader) Activity(src Source, use func(id string, day period.Day) error) error {
	sc := schema{
		columns: []column{{"id", "--id", r.ID, userNames, isFilled}, {"time", "--time", r.Time, timeNames, isTime}},
		guess:   guessTime,
	}
	if r.Time == "" {
		sc.rest = findClock
	}
	return r.table(src, sc, func(cells []string) error {
		day, err := r.day(cells[1])
		if err == nil {
			err = checkID(cells[0])
		}
		if err != nil {
			return err
		}
		return use(cells[0], day)
	})
}

// guessTime takes the only column of times. An id can pass for a Unix time, so the surer spellings go first.
func guessTime(rows [][]string, index []int) {
	for _, longest := range []int{0, 8, 14} {
		columns := mostly(rows, index, func(cell string) bool {
			whole, _, _ := strings.Cut(cell, ".")
			return isTime(cell) && (len(whole) <= longest || len(whole) < 8 || !isDigits(whole))
		})
		if len(columns) == 1 && index[1] < 0 {
			index[1] = columns[0]
		}
		if len(columns) > 0 {
			return
		}
	}
}

var zonedClock = regexp.MustCompile(`^\d\d?:\d\d:\d\d[.\d]* ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$`)

// findClock finds, beside a column of dates, one of clock times with offsets: they can move a row to another day.
func findClock(header []string, rows [][]string, index []int) int {
	for _, i := range mostly(rows, index, zonedClock.MatchString) {
		if i < len(header) && slices.Contains(timeNames, fold(header[i])) &&
			count(rows, index[1], func(cell string) bool { return strings.Contains(cell, ":") }) == 0 {
			return i
		}
	}
	return -1
}

// rounded is a number of 12 digits or more, as a spreadsheet saves it.
var rounded = regexp.MustCompile(`^\d(?:[.,]\d+)?[eE]\+(?:1[1-9]|[2-9]\d)$`)

// checkID refuses what exports write in place of an id, which would make one user of many.
func checkID(id string) error {
	switch id {
	case "":
		return errors.New("the id is empty")
	case "NULL", "null", `\N`, "None", "undefined", "<NA>", "NaN", "N/A", "n/a", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!":
		return fmt.Errorf("the id is %s, which stands for a missing value", id)
	}
	if n := len(id); n >= 5 && id[n-3] == '+' && rounded.MatchString(id) {
		return fmt.Errorf("the id %s was rounded, as spreadsheets do to long numbers; export the column as text", id)
	}
	return nil
}

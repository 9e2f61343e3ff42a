package sets

import (
	"strconv"
	"strings"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/sets/internal/split"
)

// direction tells a set's members from a member's sets, in a key.
type direction string

const (
	forward direction = "m"
	reverse direction = "r"
)

// undated stands for the last day of a set that has no period.
const undated period.Day = -1

// storedSet is the keys of one set in one period.
//
// A small set is one Redis set, at its root key. When it outgrows that, the root
// becomes a hash and the members move to parts, which are Redis sets in the same
// slot. Package split says which part holds a member. The hash has the fields
// "parts", "added" and "removed", and the size is the difference of the last two.
// A set that loses its last member is small again.
type storedSet struct {
	family    *Family
	root      string
	direction direction
	lastDay   period.Day // This is the last day of its period, or undated.
}

// storedSet returns one set of an owner, which is a set's name or, in reverse, a member.
func (f *Family) storedSet(owner string, d direction, lastDay period.Day) storedSet {
	when := "all"
	if lastDay != undated {
		when = lastDay.String()
	}
	root := string(f.space.Entry(owner)) + ":" + string(d) + ":" + when
	return storedSet{family: f, root: root, direction: d, lastDay: lastDay}
}

func (s storedSet) partKey(p split.Part) string {
	if p == 1 {
		return s.root
	}
	return s.root + ":" + strconv.Itoa(int(p))
}

// lastDayOf returns the end of the period that key belongs to, if it is dated.
func lastDayOf(key string) (period.Day, bool) {
	_, afterTag, _ := strings.Cut(key, "}:")
	_, afterDirection, _ := strings.Cut(afterTag, ":")
	when, _, _ := strings.Cut(afterDirection, ":")
	last, err := period.ParseDay(when)
	return last, err == nil
}

package nearby

import (
	"strconv"

	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// replyList is a script's list. Its methods return zero where it has no such value.
type replyList []any

func listOf(reply any) replyList {
	values, _ := reply.([]any)
	return values
}

func (l replyList) at(i int) any {
	if i < len(l) {
		return l[i]
	}
	return nil
}

func (l replyList) list(i int) replyList { return listOf(l.at(i)) }

func (l replyList) number(i int) int {
	n, _ := l.at(i).(int64)
	return int(n)
}

func (l replyList) text(i int) string {
	s, _ := l.at(i).(string)
	return s
}

// code reads a GEO score. GEOSEARCH gives an integer, and other commands text, on some servers with an exponent.
func (l replyList) code(i int) geohash.Code {
	if n, ok := l.at(i).(int64); ok {
		return geohash.Code(n)
	}
	n, _ := strconv.ParseFloat(l.text(i), 64)
	return geohash.Code(n)
}

package rank

import (
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
)

// A board is a sorted set whose members start with a stamp, so that Redis's
// own order settles ties, and a hash that finds a member's stamp:
//
//	sorted set   [stamp][score in decimal][space][member] → score
//	hash         member → [stamp][score in decimal][space]
//	             ""     → how many scripts have written
//
// A stamp is 7 bytes: the script's number in 6, big-endian, and the write's
// place in that script in 1. A board inverts them, since it is read from the
// top. With Config.LowestFirst, scores are stored negated. The member holds the
// score too, because WITHSCORES costs Redis more than the rest of a page.
//
// A feed is a sorted set whose scores are all 0, so that it is ordered by bytes:
//
//	sorted set   [time][stamp][length of id][id][body]
//	hash         id → [time][stamp]
//	             "" → how many scripts have written
//
// The time is Unix nanoseconds in 8 bytes and the length has 2, both big-endian.
// Time and stamp together are the item's position, which is what a cursor holds.
const (
	stampLen    = 7
	timeLen     = 8
	positionLen = timeLen + stampLen
)

// list is what a board and a feed are both stored as: a sorted set, and a hash that indexes it.
type list struct {
	client        *conn.Client
	sorted, index string
}

func newList(space *store.Space, name string) list {
	slot := space.Entry(name)
	return list{client: space.Client(), sorted: slot.Key("z"), index: slot.Key("h")}
}

func (l list) keys() []string { return []string{l.sorted, l.index} }

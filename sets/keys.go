package sets

import (
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/period"
)

// A stored set is a tree of Redis sets, called nodes, in one slot. A member's
// place, the top 15 bits of its XXH64, picks one node on each level:
//
//	place 10110 00011 01010
//
//	level 0   SET           the only node
//	level 1   SET:1.22      of 32, by the first 5 bits
//	level 2   SET:2.707     of 1,024, by the first 10
//	level 3   SET:3.22634   of 32,768, by all 15
//
// The member is in exactly one of those four. New members go to the deepest
// level in use, and a full node opens the next. Nothing ever moves, so a reader
// that walks the tree beside writers misses and repeats nothing, and no client
// has a shape to remember. All sets place a member alike, so algebra can work
// through the places a few at a time.
//
// SET:n exists while a member lies below level 0. Its fields are "depth", the
// deepest level in use, and "count", the members below level 0.
const (
	levelBits = 5
	maxDepth  = 3
	places    = 1 << (levelBits * maxDepth)

	// nodeRoom is the most members in a node above the last level. Up to this
	// size Redis packs integers into 8 bytes or fewer. add.lua holds it too.
	nodeRoom = 512
)

// MaxMembers is how many members one set is sure to hold. Past it, an Add may be refused.
const MaxMembers = 250_000_000

func placeOf(member string) int { return int(xxhash.Sum64String(member) >> (64 - levelBits*maxDepth)) }

// width returns how many places a node on level covers.
func width(level int) int { return places >> (levelBits * level) }

// direction tells a set's members from a member's sets.
type direction string

const (
	forward  direction = "m"
	backward direction = "r"
)

// tree is a stored set, named by the key of its level 0.
type tree string

// stamp is a period as keys spell it.
type stamp string

const undated stamp = "all"

func stampOf(last period.Day) stamp { return stamp(last.String()) }

// ttl returns the milliseconds that the keys of a period have left, or 0 for ever.
func (f *Family) ttl(s stamp) int64 {
	if s == undated {
		return 0
	}
	last, _ := period.ParseDay(string(s)) // stampOf wrote it.
	return f.keep.TTL(last)
}

func (f *Family) tree(owner string, d direction, s stamp) tree {
	return tree(f.space.Entry(owner).Key(string(d), string(s)))
}

func (t tree) slot() tree { return t[:strings.IndexByte(string(t), '}')] }

func (t tree) head() string { return string(t) + ":n" }

func (t tree) node(level, place int) string {
	if level == 0 {
		return string(t)
	}
	return string(t) + ":" + strconv.Itoa(level) + "." + strconv.Itoa(place/width(level))
}

// path returns the head and the nodes of place down to depth, as the scripts take them.
func (t tree) path(place, depth int) []string {
	keys := append(make([]string, 0, 2+depth), t.head())
	for level := range depth + 1 {
		keys = append(keys, t.node(level, place))
	}
	return keys
}

// lastDayOf returns the end of the period that key belongs to, if it is dated.
func lastDayOf(key string) (period.Day, bool) {
	_, rest, _ := strings.Cut(key, "}:")
	_, rest, _ = strings.Cut(rest, ":")
	rest, _, _ = strings.Cut(rest, ":")
	last, err := period.ParseDay(rest)
	return last, err == nil
}

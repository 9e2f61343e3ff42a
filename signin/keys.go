package signin

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
)

// A key is the start that all of a shard's keys share (a store.Slot), and then a suffix.
// The keys of pages are in column.go.

func (c *core) key(shard int, suffix string) string { return string(c.shards.Slot(shard)) + suffix }

func (c *core) keys(shard int, suffixes []string) []string {
	slot, keys := string(c.shards.Slot(shard)), make([]string, len(suffixes))
	for i, suffix := range suffixes {
		keys[i] = slot + suffix
	}
	return keys
}

func (d *dataset) daySuffix(day period.Day) string { return d.prefix + day.String() }
func (d *dataset) monthSuffix(m month) string      { return d.prefix + m.String() }
func (d *dataset) segmentSuffix() string           { return d.prefix + "all" }

func (d *dataset) daySuffixes(span period.Span) []string {
	suffixes := make([]string, 0, span.Len())
	for day := range span.Days() {
		suffixes = append(suffixes, d.daySuffix(day))
	}
	return suffixes
}

// markKeys returns the keys that a mark changes: the day's and the month's, or a segment's only one.
func (d *dataset) markKeys(shard int, day period.Day) []string {
	if d.kind == segmentKind {
		return []string{d.core.key(shard, d.segmentSuffix())}
	}
	dayKey := string(d.core.shards.Slot(shard)) + d.prefix + day.String()
	// The month's key is the day's without the day of the month.
	return []string{dayKey, dayKey[:len(dayKey)-len("-02")]}
}

// dayOfKey returns the day whose key this is. No other key ends in a date.
func dayOfKey(key string) (period.Day, bool) {
	day, err := period.ParseDay(key[strings.LastIndexByte(key, ':')+1:])
	return day, err == nil
}

// scratchSuffix names a key that holds an intermediate result of one count.
func scratchSuffix(token string, n int) string { return ":scratch:" + token + ":" + strconv.Itoa(n) }

func namesKey(space *store.Space) string { return space.Root().Key("names") }

// mappedBitmapBytes is the length of a bitmap in a mapped shard that has its expected users.
const mappedBitmapBytes = 4 << 10

// bitmapLimit returns the length that a shard's bitmaps can reach, or zero for mapped ids, which have no limit.
func (c *core) bitmapLimit(shard int) int { return (c.shards.Len(shard) + 7) / 8 }

// bitmapBytes returns the length to reckon with for a bitmap that has not been seen.
func (c *core) bitmapBytes() int {
	if c.shards.Mapped() {
		return mappedBitmapBytes
	}
	return c.bitmapLimit(0)
}

// requestTTL is how long the answer to a request id is kept.
const requestTTL = 24 * time.Hour

// requestKey returns the key that keeps the answer to a request id. It does not show whose that is.
func (d *dataset) requestKey(place idmap.Place, id string) string {
	sum := sha256.Sum256([]byte(strconv.Itoa(place.Offset) + strconv.Quote(place.Stored) + id))
	return d.core.key(place.Shard, d.prefix+"request:"+hex.EncodeToString(sum[:16]))
}

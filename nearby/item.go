package nearby

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tallybit/tallybit/redisx"
)

const (
	// MaxID is the longest id, in bytes.
	MaxID = 256
	// MaxTags is the most bytes in an item's tags, counting two more for each tag.
	MaxTags = 512
)

// Item is something at a place.
type Item struct {
	// ID may hold any bytes.
	ID    string
	Point Point
	// At is when the item was there, kept to the microsecond. Zero means now.
	// To save memory, no time is stored for an item that has never had a time
	// or tags, unless the index has a TTL.
	At   time.Time
	Tags Tags
}

// Tags are labels to filter by, such as {"status": "free"}, in UTF-8.
type Tags map[string]string

// Validate returns ErrInvalid, with the item's id, unless the id, the point and
// the tags can be stored. Whether At is recent enough depends on the index.
func (it Item) Validate() error {
	if err := it.validate(); err != nil {
		return fmt.Errorf("item %s: %w", quote(it.ID), err)
	}
	return nil
}

func (it Item) validate() error {
	if err := validateID(it.ID); err != nil {
		return err
	}
	if err := it.Point.Validate(); err != nil {
		return err
	}
	return it.Tags.validate()
}

func validateID(id string) error {
	if id == "" || len(id) > MaxID {
		return redisx.Errorf(redisx.ErrInvalid, "an id must have 1 to %d bytes, not %d", MaxID, len(id))
	}
	return nil
}

func (t Tags) validate() error {
	size := 0
	for name, value := range t {
		if name == "" || !utf8.ValidString(name) || !utf8.ValidString(value) {
			return redisx.Errorf(redisx.ErrInvalid, "tag %s=%s must have a name and be UTF-8", quote(name), quote(value))
		}
		size += len(name) + len(value) + 2
	}
	if size > MaxTags {
		return redisx.Errorf(redisx.ErrInvalid, "the tags take %d bytes, and the limit is %d", size, MaxTags)
	}
	return nil
}

// quote keeps an error short, however long the input.
func quote(s string) string { return fmt.Sprintf("%.*q", MaxID, s) }

// A record holds what an item has besides its position: a stamp, which is its
// time in Unix microseconds, high byte first, and its tags in order of name.
//
//	[stamp, 7 bytes] FF kind FE suv FF status FE free FF
//
// UTF-8 has neither FF nor FE, so a script finds a tag by looking for its bytes.
const (
	stampSize = 7
	tagEdge   = "\xff"
	tagEquals = "\xfe"
)

func encodeRecord(stamp int64, tags Tags) string {
	record, names := appendStamp(make([]byte, 0, 64), stamp), make([]string, 0, 8)
	for name := range tags {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		record = append(record, tagEdge+name+tagEquals+tags[name]...)
	}
	if len(tags) > 0 {
		record = append(record, tagEdge...)
	}
	return string(record)
}

// decodeRecord takes an empty record, or a stamp of 0, for that of an item with only a position.
func decodeRecord(record string) (at time.Time, tags Tags) {
	if len(record) < stampSize || readStamp(record) == 0 {
		return at, nil
	}
	for tag := range strings.SplitSeq(record[stampSize:], tagEdge) {
		if name, value, ok := strings.Cut(tag, tagEquals); ok {
			if tags == nil {
				tags = Tags{}
			}
			tags[name] = value
		}
	}
	return time.UnixMicro(readStamp(record)).UTC(), tags
}

func appendStamp(dst []byte, n int64) []byte {
	return append(dst, byte(n>>48), byte(n>>40), byte(n>>32), byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
}

func readStamp(s string) (n int64) {
	for i := range stampSize {
		n = n<<8 | int64(s[i])
	}
	return n
}

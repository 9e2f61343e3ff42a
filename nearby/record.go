package nearby

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// A record holds what an item has besides its position: a stamp, which is its
// time in Unix microseconds, high byte first, and its tags in any order.
//
//	[stamp, 7 bytes] FF kind FE suv FF status FE free FF
//
// UTF-8 has neither FF nor FE, so a script finds a tag by looking for its bytes.
// An item that format 1 stored without a time has no record, or the stamp 0.
const (
	stampSize = 7
	tagEdge   = "\xff"
	tagEquals = "\xfe"
)

// encodeTags writes the tags in order of name, so that equal tags give equal bytes.
func encodeTags(tags Tags) string {
	if len(tags) == 0 {
		return ""
	}
	dst := make([]byte, 0, 64)
	names := slices.AppendSeq(make([]string, 0, 8), maps.Keys(tags))
	slices.Sort(names)
	for _, name := range names {
		dst = append(dst, tagEdge+name+tagEquals+tags[name]...)
	}
	return string(append(dst, tagEdge...))
}

func decodeRecord(record string) (at time.Time, tags Tags) {
	if len(record) >= stampSize && readStamp(record) != 0 {
		at = time.UnixMicro(readStamp(record)).UTC()
	}
	for tag := range strings.SplitSeq(tagsOf(record), tagEdge) {
		if name, value, ok := strings.Cut(tag, tagEquals); ok {
			if tags == nil {
				tags = Tags{}
			}
			tags[name] = value
		}
	}
	return at, tags
}

// tagsOf returns a record's encoded tags.
func tagsOf(record string) string { return record[min(stampSize, len(record)):] }

// tagValue finds one tag among encoded tags.
func tagValue(tags, name string) (value string, found bool) {
	_, rest, found := strings.Cut(tags, tagEdge+name+tagEquals)
	value, _, _ = strings.Cut(rest, tagEdge)
	return value, found
}

func encodeStamp(n int64) string {
	return string([]byte{byte(n >> 48), byte(n >> 40), byte(n >> 32), byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
}

func readStamp(s string) (n int64) {
	for i := range stampSize {
		n = n<<8 | int64(s[i])
	}
	return n
}

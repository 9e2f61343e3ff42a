// Package idmap takes user ids to offsets in bitmaps, and back.
package idmap

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/internal/store"
)

// Limits of ids.
const (
	// MaxDenseIDs is the most ids in a Dense range.
	MaxDenseIDs = 1 << 34
	// MaxExpected is the most users that Mapped can be told to expect.
	MaxExpected = 2_000_000_000
	// MaxIDLength is the longest text id, in bytes.
	MaxIDLength = 512
)

const (
	defaultExpected = 1_000_000
	usersPerShard   = 31_250 // A bit for each fits 4 KiB, and four bytes for each fit 128 KiB.
	usersPerBucket  = 62     // This is about half of the 128 fields up to which any server keeps a hash packed.

	// A dense shard's bitmap is a power of two less room for Redis's string
	// header, so that the allocator wastes nothing.
	minShardBytes = 16 << 10
	maxShardBytes = 512 << 10
	stringHeader  = 16
	fewShards     = 32
)

// Integer is any integer type that can be an id.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// AnyID is any type that can be an id.
type AnyID interface{ Integer | ~string }

// IDs says how ids become bit offsets. Make one with Dense or Mapped.
//
// It is stored in the layout, where Space.Peek reads it: "ids" is "dense",
// with "id-min" and "id-max" in decimal, or "mapped", with an "id-type" of
// "int", "uint" or "text".
type IDs[ID AnyID] struct {
	fields []store.Field
	err    error

	// Only dense ids have these.
	count  uint64
	number func(ID) uint64 // This gives id - first, which is count or more for an id outside the range.
	id     func(uint64) ID
}

// Dense is redisx.Dense, which documents it.
func Dense[ID Integer](first, last ID) IDs[ID] {
	maxNumber := uint64(last) - uint64(first)
	if first > last {
		return IDs[ID]{err: errs.Errorf(errs.ErrInvalid, "the dense range %d to %d ends before it begins", first, last)}
	}
	if maxNumber >= MaxDenseIDs {
		return IDs[ID]{err: errs.Errorf(errs.ErrInvalid, "the dense range %d to %d has more than %d ids; use Mapped", first, last, uint64(MaxDenseIDs))}
	}
	bytes := minShardBytes
	for bytes < maxShardBytes && maxNumber/uint64(8*(bytes-stringHeader)) >= fewShards {
		bytes *= 2
	}
	return IDs[ID]{
		fields: []store.Field{
			{Name: "ids", Want: "dense"},
			{Name: "id-min", Want: fmt.Sprintf("%d", first)},
			{Name: "id-max", Want: fmt.Sprintf("%d", last)},
			store.IntField("shard-size", 0, 8*(bytes-stringHeader)),
		},
		count:  maxNumber + 1,
		number: func(id ID) uint64 { return uint64(id) - uint64(first) },
		id:     func(n uint64) ID { return first + ID(n) },
	}
}

// Mapped is redisx.Mapped, which documents it.
func Mapped[ID AnyID](expected int) IDs[ID] {
	if expected < 0 || expected > MaxExpected {
		return IDs[ID]{err: errs.Errorf(errs.ErrInvalid, "%d expected users is outside 0 to %d", expected, MaxExpected)}
	}
	expected = cmp.Or(expected, defaultExpected)
	shards := (expected-1)/usersPerShard + 1
	idType := "text"
	if v := reflect.ValueOf(*new(ID)); v.CanInt() {
		idType = "int"
	} else if v.CanUint() {
		idType = "uint"
	}
	return IDs[ID]{fields: []store.Field{
		{Name: "ids", Want: "mapped"},
		{Name: "id-type", Want: idType},
		{Name: "id-hash", Want: "xxh64"},
		store.IntField("shards", 0, shards),
		store.IntField("buckets", 0, (expected/shards-1)/usersPerBucket+1),
	}}
}

// Fields returns the settings for Space.Open, or what was wrong with the arguments of Dense or Mapped.
func (ids IDs[ID]) Fields() ([]store.Field, error) {
	if ids.fields == nil && ids.err == nil {
		return nil, errs.Errorf(errs.ErrInvalid, "the ids are not set; use redisx.Dense or redisx.Mapped")
	}
	return ids.fields, ids.err
}

// A mapped id is stored as its text, which Redis packs by itself where that is
// a number. A first byte up to quoted marks the exceptions. No id is stored as
// the empty string, which stands for an erased one.
const (
	lowerUUID = iota // then its 16 bytes
	upperUUID        // likewise
	quoted           // then an id that is empty, or starts with one of these bytes
)

// AppendStored appends a mapped id as Redis holds it.
func AppendStored[ID AnyID](dst []byte, id ID) ([]byte, error) {
	v := reflect.ValueOf(id)
	if v.CanInt() {
		return strconv.AppendInt(dst, v.Int(), 10), nil
	}
	if v.CanUint() {
		return strconv.AppendUint(dst, v.Uint(), 10), nil
	}
	text := v.String()
	if len(text) > MaxIDLength {
		return dst, errs.Errorf(errs.ErrInvalid, "id %.20q… has %d bytes, more than %d", text, len(text), MaxIDLength)
	}
	if text == "" || text[0] <= quoted {
		return append(append(dst, quoted), text...), nil
	}
	uuid, isUUID := parseUUID(text)
	switch {
	case isUUID && text == strings.ToLower(text):
		return append(append(dst, lowerUUID), uuid[:]...), nil
	case isUUID && text == strings.ToUpper(text):
		return append(append(dst, upperUUID), uuid[:]...), nil
	}
	return append(dst, text...), nil
}

func parseUUID(text string) (uuid [16]byte, ok bool) {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return uuid, false
	}
	_, err := hex.Decode(uuid[:], []byte(text[:8]+text[9:13]+text[14:18]+text[19:23]+text[24:]))
	return uuid, err == nil
}

// decodeID reverses AppendStored. It reports false for a number that ID cannot hold.
func decodeID[ID AnyID](stored string) (id ID, ok bool) {
	switch v := reflect.ValueOf(&id).Elem(); {
	case v.CanInt():
		n, err := strconv.ParseInt(stored, 10, v.Type().Bits())
		v.SetInt(n)
		return id, err == nil
	case v.CanUint():
		n, err := strconv.ParseUint(stored, 10, v.Type().Bits())
		v.SetUint(n)
		return id, err == nil
	case len(stored) == 17 && stored[0] < quoted:
		h := hex.EncodeToString([]byte(stored[1:]))
		if stored[0] == upperUUID {
			h = strings.ToUpper(h)
		}
		v.SetString(h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:])
	default:
		v.SetString(strings.TrimPrefix(stored, string(rune(quoted))))
	}
	return id, true
}

// Package split divides a large set into parts by its members' hashes.
//
// A member's hash is the top bits of its SHA-1, as Redis's scripts have no other
// hash function. Parts are numbered as in a binary heap, and a set of n parts has
// those from n to 2n-1. It grows by splitting part n into 2n and 2n+1. With 5 parts:
//
//	hash   000…   001…   01…   10…   11…
//	part   8      9      5     6     7
//
// All sets hash a member alike, so a query can work through several sets together,
// a range of hashes at a time.
package split

import (
	"crypto/sha1"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

const (
	hashBits = 28
	// Hashes is the number of different hashes, which count from 0.
	Hashes = 1 << hashBits

	// SmallSize is the most members of a set that has one part. Up to this size
	// Redis packs integers into 8 bytes or fewer.
	SmallSize = 512
	// MeanSize is the mean size of a part. The next to be split has up to twice that.
	MeanSize = 224
	// FullSize is the size at which a part takes no more members.
	FullSize = 8192
)

// Digest is a member's whole SHA-1. Digests sort as hashes do, and settle their ties.
type Digest [sha1.Size]byte

// DigestOf returns the digest of a member.
func DigestOf(member string) Digest { return sha1.Sum([]byte(member)) }

// Hash returns the hash that d starts with.
func (d Digest) Hash() int { return int(binary.BigEndian.Uint32(d[:]) >> (32 - hashBits)) }

// Member is a member with its hash, and its index in the list that it came from.
type Member struct {
	Text        string
	Hash, Index int
}

// NewMember hashes a member.
func NewMember(text string, index int) Member {
	return Member{Text: text, Hash: DigestOf(text).Hash(), Index: index}
}

// Sorted hashes a list of members, and returns them in the order of their hashes.
func Sorted(texts []string) []Member {
	members := make([]Member, len(texts))
	for i, text := range texts {
		members[i] = NewMember(text, i)
	}
	return Sort(members)
}

// Sort returns the members in the order of their hashes.
func Sort(members []Member) []Member {
	if len(members) < 2 {
		return members
	}
	// Plain integers sort several times faster than structs.
	const positionBits = 64 - hashBits
	order := make([]uint64, len(members))
	for i, m := range members {
		order[i] = uint64(m.Hash)<<positionBits | uint64(i)
	}
	slices.Sort(order)
	sorted := make([]Member, len(members))
	for i, packed := range order {
		sorted[i] = members[packed&(1<<positionBits-1)]
	}
	return sorted
}

// Distinct drops the repeats from sorted members, in place. It keeps the first of each.
func Distinct(sorted []Member) []Member {
	kept := sorted[:0]
	for _, m := range sorted {
		repeated := false
		for i := len(kept) - 1; i >= 0 && kept[i].Hash == m.Hash && !repeated; i-- {
			repeated = kept[i].Text == m.Text
		}
		if !repeated {
			kept = append(kept, m)
		}
	}
	return kept
}

// Part is the number of a part. A small set has only part 1.
type Part int

// PartOf returns the part that holds a hash in a set of so many parts.
func PartOf(hash, parts int) Part {
	p := (Hashes | hash) >> (hashBits - bits.Len(uint(parts)))
	if p >= 2*parts {
		p /= 2 // That part has yet to be made by a split.
	}
	return Part(p)
}

// Range returns the hashes that p holds.
func (p Part) Range() Range {
	width := Hashes >> (bits.Len(uint(p)) - 1)
	from := int(p)*width - Hashes
	return Range{From: from, To: from + width}
}

// First returns the part of the first of the sorted members, and the members that it holds.
func First(sorted []Member, parts int) (Part, []Member) {
	p := PartOf(sorted[0].Hash, parts)
	n, end := 1, p.Range().To
	for n < len(sorted) && sorted[n].Hash < end {
		n++
	}
	return p, sorted[:n]
}

// Range is the hashes from From on, up to but without To.
type Range struct{ From, To int }

// Parts yields each part that has hashes in r, in a set of so many parts, along with those hashes.
func (r Range) Parts(parts int) iter.Seq2[Part, Range] {
	return func(yield func(Part, Range) bool) {
		for from := r.From; from < r.To; {
			p := PartOf(from, parts)
			to := min(r.To, p.Range().To)
			if !yield(p, Range{From: from, To: to}) {
				return
			}
			from = to
		}
	}
}

// Append appends to dst those members of part p whose hashes are in r, which lies within p.
func (r Range) Append(dst []string, p Part, members []string) []string {
	if r == p.Range() {
		return append(dst, members...)
	}
	for _, member := range members {
		if hash := DigestOf(member).Hash(); r.From <= hash && hash < r.To {
			dst = append(dst, member)
		}
	}
	return dst
}

package uv

import (
	"encoding/binary"
	"math/bits"
)

// MurmurHash64A, with the seed that Redis's HyperLogLog uses.
const (
	murmurSeed    = 0xadc83b19
	murmurFactor  = 0xc6a4a7935bd1e995
	murmurInverse = 0x5f7a0ea7e59b19bd // times murmurFactor is 1, modulo 2^64
)

// mix is its own inverse.
func mix(x uint64) uint64 { return x ^ x>>47 }

func murmurStart(length int) uint64 { return murmurSeed ^ uint64(length)*murmurFactor }

func murmur(s string) uint64 {
	h := murmurStart(len(s))
	for ; len(s) >= 8; s = s[8:] {
		word := binary.LittleEndian.Uint64([]byte(s[:8]))
		h = (h ^ mix(word*murmurFactor)*murmurFactor) * murmurFactor
	}
	if n := len(s); n >= 4 { // Two reads that overlap stand for a loop over the last bytes.
		h ^= uint64(binary.LittleEndian.Uint32([]byte(s[:4]))) | uint64(binary.LittleEndian.Uint32([]byte(s[n-4:][:4])))<<(8*(n-4))
		h *= murmurFactor
	} else if n > 0 {
		h ^= uint64(s[0]) | uint64(s[n/2])<<(8*(n/2)) | uint64(s[n-1])<<(8*(n-1))
		h *= murmurFactor
	}
	return mix(mix(h) * murmurFactor)
}

// mark is all that a HyperLogLog keeps of a visitor: a register, from the hash's
// low 14 bits, and a rank, one more than the number of zeros above them.
type mark uint32

func newMark(register int, rank uint8) mark { return mark(register)<<8 | mark(rank) }

func markOf(visitor string) mark {
	h := murmur(visitor)
	return newMark(int(h%registers), uint8(bits.TrailingZeros64(h>>registerBits|1<<(maxRank-1))+1))
}

func (m mark) register() int { return int(m>>8) % registers }
func (m mark) rank() uint8   { return uint8(m) }

const elementLen = 8

// appendElement appends bytes that have the mark m, found by running the hash
// backwards. PFADD of them does just what PFADD of the visitor would, so a
// visitor's id never reaches the server, its log or its replicas.
func (m mark) appendElement(dst []byte) []byte {
	h := uint64(m.register()) | 1<<(registerBits+m.rank()-1)
	h = mix(mix(h)*murmurInverse)*murmurInverse ^ murmurStart(elementLen)
	return binary.LittleEndian.AppendUint64(dst, mix(h*murmurInverse)*murmurInverse)
}

func (m mark) element() string { return string(m.appendElement(make([]byte, 0, elementLen))) }

package uv

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"strings"
)

// A stored sketch is Redis's own HyperLogLog string: a header of 16 bytes,
// whose fifth says which of two forms follows.
//
//	dense   16,384 ranks of 6 bits, low bits first
//	sparse  00nnnnnn           n+1 empty registers
//	        01nnnnnn nnnnnnnn  the same, for long runs
//	        1rrrrrnn           n+1 registers of rank r+1
//
// So one visitor of rank 2 in register 70 is 40 45, 84, 7F B8.
//
// miniredis's HyperLogLog hashes differently and cannot be read. There a sketch
// is a plain string of elements, which gives the very same counts.
const (
	registerBits = 14
	registers    = 1 << registerBits
	maxRank      = 64 - registerBits + 1

	magic        = "HYLL"
	denseHeader  = magic + "\x00\x00\x00\x00" + staleCount
	sparseHeader = magic + "\x01\x00\x00\x00" + staleCount
	staleCount   = "\x00\x00\x00\x00\x00\x00\x00\x80"
	headerLen    = len(denseHeader)
	denseLen     = headerLen + registers*6/8

	maxSparseLen  = 3000 // Redis's default; past it a sparse string is slow to add to
	maxSparseRank = 32
)

var errNoSketch = errors.New("the value is not a HyperLogLog")

// sketch holds the highest rank seen in each register.
type sketch [registers]uint8

func (s *sketch) add(m mark) { s[m.register()] = max(s[m.register()], m.rank()) }

// merge adds a stored sketch to s.
func (s *sketch) merge(stored string, native bool) error {
	switch {
	case !native && len(stored)%elementLen == 0:
		for ; stored != ""; stored = stored[elementLen:] {
			s.add(markOf(stored[:elementLen]))
		}
		return nil
	case !native || len(stored) < headerLen || !strings.HasPrefix(stored, magic):
		return errNoSketch
	case stored[len(magic)] == 1:
		return s.mergeSparse(stored[headerLen:])
	case stored[len(magic)] == 0 && len(stored) == denseLen:
		s.mergeDense(stored[headerLen:])
		return nil
	default:
		return errNoSketch
	}
}

// mergeDense takes eight registers at a time, as the bytes of a word.
func (s *sketch) mergeDense(ranks string) {
	const tops = 0x8080808080808080
	for i := 0; i < registers; i, ranks = i+8, ranks[6:] {
		x := uint64(binary.LittleEndian.Uint32([]byte(ranks[:4]))) | uint64(binary.LittleEndian.Uint16([]byte(ranks[4:6])))<<32
		x = x&0xffffff | x>>24<<32
		x = x&0x00000fff00000fff | x&0x00fff00000fff000<<4
		x = x&0x003f003f003f003f | x&0x0fc00fc00fc00fc0<<2
		have := binary.LittleEndian.Uint64(s[i:])
		higher := ((x | tops) - have) & tops >> 7 * 0xff
		binary.LittleEndian.PutUint64(s[i:], x&higher|have&^higher)
	}
}

func (s *sketch) mergeSparse(ops string) error {
	at := 0
	for i := 0; i < len(ops) && at <= registers; i++ {
		switch op := ops[i]; {
		case op >= 0x80:
			for range op&3 + 1 {
				s.add(newMark(at, op>>2&31+1))
				at++
			}
		case op < 0x40:
			at += int(op) + 1
		case i+1 < len(ops):
			i++
			at += int(op&63)<<8 | int(ops[i]) + 1
		default:
			return errNoSketch
		}
	}
	if at != registers {
		return errNoSketch
	}
	return nil
}

// estimate returns what PFCOUNT would. It is the improved raw estimator of Otmar
// Ertl, less the term for full registers, which matters only near 2^64 visitors.
func (s *sketch) estimate() int64 {
	var ranks [4][64]int32 // Several tallies, so that equal neighbours do not wait for each other.
	for i := 0; i < registers; i += 4 {
		if word := binary.LittleEndian.Uint32(s[i:]); word != 0 {
			ranks[0][word&63]++
			ranks[1][word>>8&63]++
			ranks[2][word>>16&63]++
			ranks[3][word>>24&63]++
		}
	}
	sum, empty := 0.0, float64(registers)
	for rank := 63; rank > 0; rank-- {
		n := float64(ranks[0][rank] + ranks[1][rank] + ranks[2][rank] + ranks[3][rank])
		sum, empty = (sum+n)/2, empty-n
	}
	if empty == registers {
		return 0
	}
	x := empty / registers
	sigma := x
	for weight := 1.0; x > 0; weight *= 2 {
		x *= x
		sigma += x * weight
	}
	return int64(min(math.Round(registers*registers/(2*math.Ln2)/(sum+registers*sigma)), 1<<62))
}

// standardError has a floor because a count is whole: among few visitors, two
// that share a register already cost one.
func standardError(visitors int64) float64 {
	if visitors == 0 {
		return 0
	}
	return max(0.5, float64(visitors)*1.04/math.Sqrt(registers))
}

// marks returns the registers that are not empty, in order.
func (s *sketch) marks() []mark {
	const lows = 0x7f7f7f7f7f7f7f7f
	var marks []mark
	for i := 0; i < registers; i += 8 {
		for used := (binary.LittleEndian.Uint64(s[i:]) + lows) &^ lows; used != 0; used &= used - 1 {
			register := i + bits.TrailingZeros64(used)/8
			marks = append(marks, newMark(register, s[register]))
		}
	}
	return marks
}

// winners reduces marks, in place, to the highest of each register, in the
// registers' order. s is scratch space: it is empty before and after.
func (s *sketch) winners(marks []mark) []mark {
	var used [registers / 64]uint64
	for _, m := range marks {
		s.add(m)
		used[m.register()/64] |= 1 << (m.register() % 64)
	}
	marks = marks[:0]
	for i, word := range &used {
		for ; word != 0; word &= word - 1 {
			register := i*64 + bits.TrailingZeros64(word)
			marks = append(marks, newMark(register, s[register]))
			s[register] = 0
		}
	}
	return marks
}

// encode returns the stored form of marks that are one to a register, in order.
func encode(marks []mark, native bool) []byte {
	if !native {
		stored := make([]byte, 0, len(marks)*elementLen)
		for _, m := range marks {
			stored = m.appendElement(stored)
		}
		return stored
	}
	stored := append(make([]byte, 0, min(headerLen+3*len(marks), maxSparseLen)+5), sparseHeader...)
	at := 0
	for _, m := range marks {
		if m.rank() > maxSparseRank || len(stored) > maxSparseLen {
			return encodeDense(marks)
		}
		stored = append(appendEmpty(stored, m.register()-at), 0x80|(m.rank()-1)<<2)
		at = m.register() + 1
	}
	return appendEmpty(stored, registers-at)
}

func appendEmpty(ops []byte, n int) []byte {
	switch {
	case n == 0:
		return ops
	case n <= 64:
		return append(ops, byte(n-1))
	default:
		return append(ops, 0x40|byte((n-1)>>8), byte(n-1))
	}
}

func encodeDense(marks []mark) []byte {
	stored := make([]byte, denseLen+1) // The spare byte takes the last register's overhang of zeros.
	copy(stored, denseHeader)
	for _, m := range marks {
		bit := headerLen*8 + m.register()*6
		rank := uint16(m.rank()) << (bit % 8)
		stored[bit/8] |= byte(rank)
		stored[bit/8+1] |= byte(rank >> 8)
	}
	return stored[:denseLen]
}

package hll

import (
	"encoding/binary"
	"errors"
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
// miniredis's PFADD hashes differently, and its result cannot be read. There an
// element is added by appending it to the string, which may be empty or a
// HyperLogLog. Merge reads such elements too, so the counts are the very same.
const (
	magic        = "HYLL"
	denseHeader  = magic + "\x00\x00\x00\x00" + staleCount
	sparseHeader = magic + "\x01\x00\x00\x00" + staleCount
	staleCount   = "\x00\x00\x00\x00\x00\x00\x00\x80"
	headerLen    = len(denseHeader)

	// DenseLen is the length of a dense sketch.
	DenseLen = headerLen + Registers*6/8

	maxSparseLen  = 3000 // Redis's default; past it a sparse string is slow to add to
	maxSparseRank = 32
)

var errNoSketch = errors.New("the value is not a HyperLogLog")

// Merge adds a stored sketch to s, as PFMERGE does.
func (s *Sketch) Merge(stored string) error {
	elements, err := s.mergeRegisters(stored)
	if err != nil || len(elements)%elementLen != 0 {
		return errNoSketch
	}
	for ; elements != ""; elements = elements[elementLen:] {
		e := EntryOf(elements[:elementLen])
		if e.Element() != elements[:elementLen] {
			return errNoSketch
		}
		s.Add(e)
	}
	return nil
}

// mergeRegisters merges the HyperLogLog that stored starts with, if any, and returns the rest.
func (s *Sketch) mergeRegisters(stored string) (rest string, err error) {
	switch {
	case !strings.HasPrefix(stored, magic):
		return stored, nil
	case len(stored) >= headerLen && stored[len(magic)] == 1:
		return s.mergeSparse(stored[headerLen:])
	case len(stored) >= DenseLen && stored[len(magic)] == 0:
		s.mergeDense(stored[headerLen:])
		return stored[DenseLen:], nil
	default:
		return "", errNoSketch
	}
}

// mergeDense takes eight registers at a time, as the bytes of a word.
func (s *Sketch) mergeDense(ranks string) {
	const tops = 0x8080808080808080
	for i := 0; i < Registers; i, ranks = i+8, ranks[6:] {
		// Widen eight ranks of 6 bits to a byte each.
		x := uint64(binary.LittleEndian.Uint32([]byte(ranks[:4]))) | uint64(binary.LittleEndian.Uint16([]byte(ranks[4:6])))<<32
		x = x&0xffffff | x>>24<<32
		x = x&0x00000fff00000fff | x&0x00fff00000fff000<<4
		x = x&0x003f003f003f003f | x&0x0fc00fc00fc00fc0<<2
		// Keep the higher of each pair of bytes.
		have := binary.LittleEndian.Uint64(s[i:])
		higher := ((x | tops) - have) & tops >> 7 * 0xff
		binary.LittleEndian.PutUint64(s[i:], x&higher|have&^higher)
	}
}

func (s *Sketch) mergeSparse(ops string) (rest string, err error) {
	register, i := 0, 0
	for ; i < len(ops) && register < Registers; i++ {
		switch op := ops[i]; {
		case op >= 0x80:
			for range op&3 + 1 {
				s.Add(newEntry(register, op>>2&31+1))
				register++
			}
		case op < 0x40:
			register += int(op) + 1
		case i+1 < len(ops):
			i++
			register += int(op&63)<<8 | int(ops[i]) + 1
		}
	}
	if register != Registers {
		return "", errNoSketch
	}
	return ops[i:], nil
}

// AddToStored returns a stored sketch, which may be empty, with entries added. The entries are as for Encode.
func AddToStored(stored string, entries []Entry) ([]byte, error) {
	if stored == "" {
		return Encode(entries), nil
	}
	var union Sketch
	if err := union.Merge(stored); err != nil {
		return nil, err
	}
	for _, e := range entries {
		union.Add(e)
	}
	return Encode(union.Entries()), nil
}

// Encode returns the stored form of entries that are one to a register, in order.
func Encode(entries []Entry) []byte {
	stored := append(make([]byte, 0, min(headerLen+3*len(entries), maxSparseLen)+5), sparseHeader...)
	next := 0
	for _, e := range entries {
		if e.rank() > maxSparseRank || len(stored) > maxSparseLen {
			return encodeDense(entries)
		}
		stored = append(appendEmpty(stored, e.Register()-next), 0x80|(e.rank()-1)<<2)
		next = e.Register() + 1
	}
	return appendEmpty(stored, Registers-next)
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

func encodeDense(entries []Entry) []byte {
	stored := make([]byte, DenseLen+1) // The last register writes zeros into the spare byte.
	copy(stored, denseHeader)
	for _, e := range entries {
		bit := headerLen*8 + e.Register()*6
		rank := uint16(e.rank()) << (bit % 8)
		stored[bit/8] |= byte(rank)
		stored[bit/8+1] |= byte(rank >> 8)
	}
	return stored[:DenseLen]
}

package circuit

import (
	"encoding/binary"
	"math/bits"
)

// SetBit sets a bit in Redis's order, where offset 0 is the highest bit of the first byte.
func SetBit[N int | uint32](bitmap []byte, offset N) { bitmap[offset/8] |= 0x80 >> (offset % 8) }

// SetEach sets the bit at each of offsets, and returns bitmap.
func SetEach(bitmap []byte, offsets []uint32) []byte {
	for _, offset := range offsets {
		SetBit(bitmap, offset)
	}
	return bitmap
}

// SetThoseWithin sets the bits of those offsets that lie in a bitmap whose first bit has the offset first.
func SetThoseWithin(bitmap []byte, first int, offsets []uint32) {
	for _, offset := range offsets {
		if bit := int(offset) - first; bit >= 0 && bit < 8*len(bitmap) {
			SetBit(bitmap, bit)
		}
	}
}

// AppendOffsets appends the offsets of the set bits of a bitmap whose length is
// a multiple of 8, and whose first bit has the offset first.
func AppendOffsets[N int | uint32](offsets []N, first N, bitmap []byte) []N {
	for ; len(bitmap) >= 8; bitmap, first = bitmap[8:], first+64 {
		for word := bits.Reverse64(binary.BigEndian.Uint64(bitmap)); word != 0; word &= word - 1 {
			offsets = append(offsets, first+N(bits.TrailingZeros64(word)))
		}
	}
	return offsets
}

// SetBits sets the bits from the offset from up to end.
func SetBits(bitmap []byte, from, end int) {
	for from < end {
		if from%8 == 0 && end-from >= 8 {
			bitmap[from/8] = 0xff
			from += 8
		} else {
			SetBit(bitmap, from)
			from++
		}
	}
}

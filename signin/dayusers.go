package signin

import (
	"unsafe"

	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// dayUsers is the users of one shard and day on their way to Redis: a list of offsets
// while that is smaller, and then a bitmap. The list is in chunks, so that growing copies
// nothing. Beside a bitmap one chunk stays as a buffer, because bits that are set many
// at a time find the bitmap in the cache.
type dayUsers struct {
	recent []uint32
	full   [][]uint32
	inFull int
	bitmap []byte
}

// isFull reports whether makeRoom must come before the next add. The zero value is full.
func (u *dayUsers) isFull() bool { return len(u.recent) == cap(u.recent) }

func (u *dayUsers) add(offset uint32) { u.recent = append(u.recent, offset) }

// makeRoom starts a new chunk, or moves the listed offsets to the bitmap. width is the number
// of offsets in the shard. It returns how many more bytes are held.
func (u *dayUsers) makeRoom(width int) (bytes int) {
	const minChunk, maxChunk = 8, 1024
	listed := u.inFull + len(u.recent)
	switch {
	case u.bitmap != nil:
		u.setBitsIn(u.bitmap)
		u.recent = u.recent[:0]
	case 32*listed >= width:
		*u = dayUsers{bitmap: u.setBitsIn(make([]byte, (width+63)/64*8)), recent: make([]uint32, 0, width/128+1)}
		bytes = len(u.bitmap) + 4*cap(u.recent) - 4*listed
	default:
		u.full, u.inFull = append(u.full, u.recent), listed
		u.recent = make([]uint32, 0, min(max(listed, minChunk), maxChunk))
		bytes = 4*cap(u.recent) + int(unsafe.Sizeof(u.recent))
	}
	return bytes
}

// setBitsIn sets the bits of the listed offsets in bitmap.
func (u *dayUsers) setBitsIn(bitmap []byte) []byte {
	for _, chunk := range u.full {
		circuit.SetEach(bitmap, chunk)
	}
	return circuit.SetEach(bitmap, u.recent)
}

// offsets returns all the offsets, in no order. Some may repeat.
func (u *dayUsers) offsets() []uint32 {
	offsets := make([]uint32, 0, u.inFull+len(u.recent))
	for _, chunk := range u.full {
		offsets = append(offsets, chunk...)
	}
	return circuit.AppendOffsets(append(offsets, u.recent...), 0, u.bitmap)
}

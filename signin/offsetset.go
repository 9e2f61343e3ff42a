package signin

import (
	"unsafe"

	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// offsetSet holds bits on their way to Redis, such as the users of one shard and day. It is a list
// of offsets while that is smaller, and then a bitmap. The list is in chunks, so that growing copies
// nothing. Beside a bitmap one chunk stays as a buffer, because bits that are set many
// at a time find the bitmap in the cache.
type offsetSet struct {
	recent []uint32
	full   [][]uint32
	inFull int
	bitmap []byte
}

func (s *offsetSet) isEmpty() bool { return s.recent == nil }

// isFull reports whether makeRoom must come before the next add. The zero value is full.
func (s *offsetSet) isFull() bool { return len(s.recent) == cap(s.recent) }

func (s *offsetSet) add(offset uint32) { s.recent = append(s.recent, offset) }

// makeRoom starts a new chunk, or moves the listed offsets to the bitmap. All offsets are
// below width. It returns how many more bytes are held.
func (s *offsetSet) makeRoom(width int) (bytes int) {
	const minChunk, maxChunk = 8, 1024
	listed := s.inFull + len(s.recent)
	switch {
	case s.bitmap != nil:
		s.setBitsIn(s.bitmap)
		s.recent = s.recent[:0]
	case 32*listed >= width:
		*s = offsetSet{bitmap: s.setBitsIn(make([]byte, (width+63)/64*8)), recent: make([]uint32, 0, width/128+1)}
		bytes = len(s.bitmap) + 4*cap(s.recent) - 4*listed
	default:
		s.full, s.inFull = append(s.full, s.recent), listed
		s.recent = make([]uint32, 0, min(max(listed, minChunk), maxChunk))
		bytes = 4*cap(s.recent) + int(unsafe.Sizeof(s.recent))
	}
	return bytes
}

// setBitsIn sets the bits of the listed offsets in bitmap.
func (s *offsetSet) setBitsIn(bitmap []byte) []byte {
	for _, chunk := range s.full {
		circuit.SetEach(bitmap, chunk)
	}
	return circuit.SetEach(bitmap, s.recent)
}

// toBitmap puts all the offsets in bitmap, which is empty and long enough for them.
func (s *offsetSet) toBitmap(bitmap []byte) []byte {
	copy(bitmap, s.bitmap)
	return s.setBitsIn(bitmap)
}

// appendOffsets appends all the offsets, in no order. Some may repeat.
func (s *offsetSet) appendOffsets(offsets []uint32) []uint32 {
	for _, chunk := range s.full {
		offsets = append(offsets, chunk...)
	}
	return circuit.AppendOffsets(append(offsets, s.recent...), 0, s.bitmap)
}

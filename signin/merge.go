package signin

import (
	"bytes"
	"context"
	"math/bits"
	"slices"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/idmap"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

const (
	// mergeBytes is how much work one run of mergeScript is given, counted in
	// bytes of bitmap. It takes about a millisecond.
	mergeBytes = 512 << 10
	// commandBytes is what one small command in a script costs, in the same unit.
	commandBytes = 256
	// On miniredis each SETBIT copies the whole string, so it is given few.
	fewForMiniredis = 8
)

// shardWriter packs what a load has for one shard into runs of mergeScript.
type shardWriter struct {
	core         *core
	shard        int
	days         []period.Day              // The days of the load, sorted.
	users        map[period.Day]*offsetSet // Those of them on which this shard has users.
	width        int                       // No offset is as high as this.
	offsetChecks []idmap.Place
	sent         [][]byte // Uploads whose memory can be used again.

	// These are for the next run of the script.
	uploads [][]byte
	keys    []string
	args    []any
	cost    int
}

// writeMarks queues the users of each day.
func (w *shardWriter) writeMarks(ctx context.Context, to target) error {
	for _, day := range w.days {
		users := w.users[day]
		if users == nil {
			continue
		}
		it := w.setOrBitmap(users)
		it.keys = to.marks.markKeys(w.shard, day)
		switch {
		case to.marks.kind == segmentKind:
		case to.monthsOnly || w.core.checkKept(day) != nil:
			it.keys = it.keys[1:]
		default:
			it.ttl = w.core.ttl(day)
		}
		if err := w.queue(ctx, it); err != nil {
			return err
		}
	}
	return nil
}

// The rule by which a set becomes a bitmap, which lua/bitmaps.lua explains.
const (
	firstCheck     = 64
	maxSetSize     = 2048
	bytesPerMember = 128
)

// setOrBitmap returns an item with the users' offsets if they are few enough to stay a set, and otherwise with their bitmap.
func (w *shardWriter) setOrBitmap(users *offsetSet) item {
	if users.bitmap != nil || users.inFull >= maxSetSize {
		bitmap := bytes.TrimRight(users.toBitmap(w.emptyBitmap((w.width+7)/8)), "\x00")
		if hasBits(bitmap, maxSetSize) {
			return item{bitmap: bitmap}
		}
	}
	offsets := users.appendOffsets(nil)
	slices.Sort(offsets)
	offsets = slices.Compact(offsets)
	length := int(offsets[len(offsets)-1]/8) + 1
	costsLittleMore := len(offsets) >= firstCheck && length <= len(offsets)*bytesPerMember/2
	if costsLittleMore || w.core.onMiniredis && len(offsets) >= fewForMiniredis {
		return item{bitmap: circuit.SetEach(w.emptyBitmap(length), offsets)}
	}
	return item{offsets: offsets}
}

// hasBits reports whether at least n bits are set.
func hasBits(bitmap []byte, n int) bool {
	for i := 0; i < len(bitmap) && n > 0; i++ {
		n -= bits.OnesCount8(bitmap[i])
	}
	return n <= 0
}

// emptyBitmap returns a bitmap of zeros, in the memory of one that has been sent if there is one.
func (w *shardWriter) emptyBitmap(length int) []byte {
	if len(w.sent) == 0 {
		return make([]byte, length)
	}
	last := len(w.sent) - 1
	bitmap := slices.Grow(w.sent[last][:0], length)[:length]
	clear(bitmap)
	w.sent = w.sent[:last]
	return bitmap
}

// setBits queues bits to be set in a page, which is first given at least size bytes.
func (w *shardWriter) setBits(ctx context.Context, key string, bits *offsetSet, size int) error {
	it := item{keys: []string{key}, size: size}
	listed := bits.inFull + len(bits.recent)
	if bits.bitmap == nil && listed*2*commandBytes < size && (!w.core.onMiniredis || listed < fewForMiniredis) {
		it.offsets = bits.appendOffsets(nil)
	} else {
		it.bitmap = bits.toBitmap(w.emptyBitmap(size))
	}
	return w.queue(ctx, it)
}

// item is offsets or a bitmap for a key, and for that key's month if it is a day. The bitmap is given away.
type item struct {
	keys    []string
	ttl     int64
	size    int
	offsets []uint32
	bitmap  []byte
}

// queue adds an item to the next run of the script, after sending that run if it is full.
func (w *shardWriter) queue(ctx context.Context, it item) error {
	const commandsPerItem = 16
	cost := max(len(it.bitmap), it.size) + (commandsPerItem+2*len(it.offsets))*commandBytes
	if w.cost+cost > mergeBytes {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	w.cost += cost
	w.keys = append(w.keys, it.keys...)
	w.args = append(w.args, len(it.keys), it.ttl, it.size, len(it.offsets))
	for _, offset := range it.offsets {
		w.args = append(w.args, offset)
	}
	if len(it.offsets) == 0 {
		w.uploads = append(w.uploads, it.bitmap)
	}
	return nil
}

// flush sends what is queued.
func (w *shardWriter) flush(ctx context.Context) error {
	if len(w.keys) == 0 {
		return nil
	}
	args := []any{w.core.bitmapLimit(w.shard), len(w.offsetChecks)}
	for _, check := range w.offsetChecks {
		args = append(args, check.Offset, check.Stored)
	}
	merge := bulk.Merge{Keys: append(w.keys, w.core.shards.ListKey(w.shard)), Args: append(args, w.args...), Bitmaps: w.uploads}
	w.uploads, w.keys, w.args, w.cost = nil, nil, nil, 0
	merged, err := mergeScript.Run(ctx, w.core.client, merge)
	if err == nil && merged == 0 {
		return w.core.shards.Markers.Lost(w.shard)
	}
	w.sent = append(w.sent, merge.Bitmaps...) // After an error the writer is not used again.
	return err
}

package bloom

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"github.com/tallybit/tallybit/bloom/internal/blocks"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

// An export has this for each layer, from old to new. It is big-endian, and both
// sums are CRC-32 (IEEE). The header has a sum of its own because Import allocates by it.
//
//	[header: 40 bytes][sum of the header][all blocks, flags cleared][sum of the blocks]
type header struct {
	Magic                                [8]byte
	Capacity                             int64 // the filter's in the first header, and the layer's in later ones
	ErrorRate                            float64
	Blocks, PerShard, BlockBytes, Hashes int32
}

var (
	lastLayerMagic  = [8]byte([]byte("TBBLOOM1"))
	moreLayersMagic = [8]byte([]byte("TBBLOOM+"))
)

// maxLayers is more layers than a filter can grow to.
const maxLayers = 64

func (h header) size() Size { return Size{Capacity: h.Capacity, ErrorRate: h.ErrorRate} }

func (h header) shape() blocks.Shape {
	return blocks.Shape{Blocks: int(h.Blocks), PerShard: int(h.PerShard), BlockBytes: int(h.BlockBytes), Hashes: int(h.Hashes)}
}

// Export writes the filter to w, a shard at a time, for Import. It holds every
// item whose add had returned when Export began. If a Rebuild switches meanwhile,
// Export may fail with ErrOvertaken, and can be run again.
func (f *Filter) Export(ctx context.Context, w io.Writer) (err error) {
	ctx, call := f.client.Begin(ctx, "bloom.Export", f.name)
	defer call.End(&err)
	st, err := f.ensureLayer(ctx, toRead)
	if err != nil {
		return err
	}
	if st.config.Window != 0 {
		return errRotating
	}
	if err := f.checkLoss(st, 0); err != nil {
		return err
	}
	for i, l := range st.layers.present() {
		h := header{
			Magic: moreLayersMagic, Capacity: l.capacity, ErrorRate: st.config.ErrorRate,
			Blocks: int32(l.Blocks), PerShard: int32(l.PerShard), BlockBytes: int32(l.BlockBytes), Hashes: int32(l.Hashes),
		}
		if i == 0 {
			h.Capacity = st.config.Capacity
		}
		if l == st.layers.current {
			h.Magic = lastLayerMagic
		}
		if err := writeSummed(w, func(w io.Writer) error { return binary.Write(w, binary.BigEndian, h) }); err != nil {
			return err
		}
		if err := writeSummed(w, func(w io.Writer) error { return f.exportLayer(ctx, l, w) }); err != nil {
			return err
		}
	}
	return nil
}

func (f *Filter) exportLayer(ctx context.Context, l *layer, w io.Writer) error {
	pipe := f.newShardPipe(ctx)
	for shard := range l.keys {
		l.fetchShard(pipe, conn.Read, shard, func(data []byte) error {
			if data == nil {
				return f.explainMissing(ctx, l)
			}
			data = slices.Clone(data)
			l.SetFlags(data, 0)
			_, err := w.Write(data)
			return err
		})
	}
	return pipe.Flush()
}

func (f *Filter) explainMissing(ctx context.Context, l *layer) error {
	st, err := f.readLayout(ctx, toRead)
	if err == nil && st.built && l.in(st.layers.present()) < 0 {
		return ErrOvertaken
	}
	return errLost("a shard")
}

// Import is Rebuild from what Export wrote: the filter takes on the export's
// size and items, and keeps the adds made meanwhile. Input that is damaged or cut
// short is redisx.ErrInvalid, and the old content stays in force.
func (f *Filter) Import(ctx context.Context, r io.Reader) (err error) {
	ctx, call := f.client.Begin(ctx, "bloom.Import", f.name)
	defer call.End(&err)
	h, err := readHeader(r, f.maxBytes)
	if err != nil {
		return err
	}
	st, err := f.rebuildable(ctx)
	if err != nil {
		return err
	}
	b := f.newRebuild(st, newLayer(f.space, h.shape(), h.Capacity), h.size())
	return b.run(ctx, func() error {
		for {
			err := readSummed(r, func(r io.Reader) error { return f.importLayer(ctx, b.top(), r) })
			if err != nil || h.Magic == lastLayerMagic {
				return err
			}
			if len(b.made) == maxLayers {
				return redisx.Errorf(redisx.ErrInvalid, "the export has more than %d layers", maxLayers)
			}
			h, err = readHeader(r, f.maxBytes-totalBytes(b.made))
			if err != nil {
				return err
			}
			if err := b.extend(ctx, newLayer(f.space, h.shape(), h.Capacity)); err != nil {
				return err
			}
		}
	})
}

func (f *Filter) importLayer(ctx context.Context, l *layer, r io.Reader) error {
	buffer := make([]byte, l.ShardBytes(0))
	for shard := range l.keys {
		data := buffer[:l.ShardBytes(shard)]
		if _, err := io.ReadFull(r, data); err != nil {
			return err
		}
		l.SetFlags(data, 0)
		flags, err := mergeScript.Run(ctx, f.client, l.merge(shard, data))
		if err != nil {
			return err
		}
		if flagsResult(flags).has(lost) {
			return errNewShardLost
		}
	}
	return nil
}

// readHeader reads and checks the header of a layer, which may have up to maxBytes.
func readHeader(r io.Reader, maxBytes int64) (h header, err error) {
	err = readSummed(r, func(r io.Reader) error {
		err := binary.Read(r, binary.BigEndian, &h)
		if err == nil && h.Magic != lastLayerMagic && h.Magic != moreLayersMagic {
			return redisx.Errorf(redisx.ErrInvalid, "the input starts with %q, and an export with %q", h.Magic[:], lastLayerMagic[:])
		}
		return err
	})
	switch {
	case err != nil:
		return h, err
	case h.size().check() != nil || h.Capacity == 0 || h.ErrorRate == 0 || !h.shape().Valid():
		return h, redisx.Errorf(redisx.ErrInvalid, "the export's size %+v or shape %+v is outside the limits", h.size(), h.shape())
	case h.shape().Bytes() > maxBytes:
		return h, redisx.Errorf(redisx.ErrInvalid, "the export needs %d bytes more than MaxBytes allows", h.shape().Bytes()-maxBytes)
	}
	return h, nil
}

func writeSummed(w io.Writer, write func(io.Writer) error) error {
	sum := crc32.NewIEEE()
	if err := write(io.MultiWriter(w, sum)); err != nil {
		return err
	}
	return binary.Write(w, binary.BigEndian, sum.Sum32())
}

func readSummed(r io.Reader, read func(io.Reader) error) error {
	var stored uint32
	sum := crc32.NewIEEE()
	err := read(io.TeeReader(r, sum))
	if err == nil {
		err = binary.Read(r, binary.BigEndian, &stored)
	}
	switch {
	case err == io.EOF, err == io.ErrUnexpectedEOF: //nolint:errorlint // A wrapped one is from the connection to Redis.
		return redisx.Errorf(redisx.ErrInvalid, "the export is cut short")
	case err == nil && stored != sum.Sum32():
		return redisx.Errorf(redisx.ErrInvalid, "the export is damaged: its checksum is %08x, not %08x", sum.Sum32(), stored)
	}
	return err
}

package uv

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv/internal/hll"
)

// These keep each script well under 5 ms.
const (
	sketchesPerScript = 64
	elementsPerScript = 400
)

// place is a bucket in one shard. Its sketches share a slot and a TTL, and so can share a script.
type place struct {
	shard  int
	day    period.Day
	bucket string
}

type entriesByLabel map[string][]hll.Entry

func (w *chunkWriter) noteVisitors(p place, label string, entries []hll.Entry) {
	labels := w.visitors[p]
	if labels == nil {
		labels = entriesByLabel{}
		w.visitors[p] = labels
	}
	if have := labels[label]; have != nil {
		labels[label] = append(have, entries...)
	} else {
		labels[label] = slices.Clip(entries) // Other buckets share the slice until it grows.
	}
}

// upload is the visitors for one sketch, with at most one entry for each register.
type upload struct {
	key     string
	entries []hll.Entry
}

// storeVisitors queues the writes of all the visitors that were noted.
func (w *chunkWriter) storeVisitors() {
	var scratch hll.Sketch
	for p, labels := range w.visitors {
		table, uploads := w.counter.tableKey(p.shard, p.bucket), make([]upload, 0, len(labels))
		for label, entries := range labels {
			if w.counter.hours || label == otherLabel { // Only then do several tallies or pages share a sketch.
				entries = hll.Reduce(entries, &scratch)
			}
			uploads = append(uploads, upload{key: sketchKey(table, label), entries: entries})
		}
		delete(w.visitors, p)
		for some := range slices.Chunk(uploads, sketchesPerScript) {
			w.readSketches(p, some)
		}
	}
}

// readSketches queues a read of the uploads' sketches, and then replaces them.
func (w *chunkWriter) readSketches(p place, uploads []upload) {
	args := []any{"mget"}
	for _, u := range uploads {
		args = append(args, u.key)
	}
	cmd := redis.NewSliceCmd(context.Background(), args...)
	w.pipe.Batch().Add(conn.Read, uploads[0].key, cmd)
	w.pipe.Batch().ExpectBytes(len(uploads) * usualSketchLen)
	w.pipe.Then(func() error { return w.replaceSketches(p, uploads, cmd.Val()) })
}

// replaceSketches joins each upload with the sketch that was read, if there was one, and queues
// a script that stores the results whole. That makes a load 2.4 times as fast as PFADD does,
// even on a day that has begun. PFADD remains for when a hit has come in since the read.
func (w *chunkWriter) replaceSketches(p place, uploads []upload, read []any) error {
	keys := []string{w.counter.tokenKey(p.shard, p.day)}
	args := []any{int(p.day), w.counter.keep.TTL(p.day)}
	for i, u := range uploads {
		old, _ := read[i].(string)
		joined, err := hll.AddToStored(old, u.entries)
		if err != nil {
			return fmt.Errorf("%s: %w", u.key, err)
		}
		keys, args = append(keys, u.key), append(args, old, joined)
	}
	cmd := w.pipe.Batch().Run(loadReplaceScript, keys, args...)
	w.pipe.Then(func() error {
		left, err := cmd.Int64Slice()
		for _, i := range left {
			w.addElements(p, uploads[i])
		}
		return err
	})
	return nil
}

// addElements queues the scripts that add an upload with PFADD.
func (w *chunkWriter) addElements(p place, u upload) {
	keys := []string{w.counter.tokenKey(p.shard, p.day), u.key}
	for entries := range slices.Chunk(u.entries, elementsPerScript) {
		args := []any{int(p.day), w.counter.keep.TTL(p.day)}
		for _, e := range entries {
			args = append(args, e.Element())
		}
		w.pipe.Batch().Run(loadAddScripts[w.counter.sketches], keys, args...)
		w.pipe.Then(nil)
	}
}

package uv

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

// These keep each script well under 5 ms, and a round trip to a few megabytes.
const (
	createKeys  = 250
	createBytes = 128 << 10
	addElements = 400
	sendScripts = 32
)

// sender sends a long run of scripts in several round trips. It stops at the first error.
type sender struct {
	client *redisx.Client
	ctx    context.Context
	batch  redisx.Batch
	steps  []func() error
	err    error
}

// run queues a script, and the function, which may be nil, that takes its reply.
func (s *sender) run(script *redisx.Script, keys []string, args []any, then func(*redis.Cmd) error) {
	cmd := s.batch.Run(script, keys, args...)
	if then != nil {
		s.steps = append(s.steps, func() error { return then(cmd) })
	}
	if s.batch.Len() == sendScripts {
		_ = s.flush() // The error stays in s.err.
	}
}

func (s *sender) flush() error {
	batch, steps := s.batch, s.steps
	s.batch, s.steps = redisx.Batch{}, nil
	if s.err == nil {
		s.err = s.client.Bulk(s.ctx, &batch)
	}
	for i := 0; i < len(steps) && s.err == nil; i++ {
		s.err = steps[i]()
	}
	return s.err
}

// place is where sketches share a slot and a TTL, and so a script.
type place struct {
	shard int
	bucket
}

// visitors holds, by place and label, the marks that are to be stored.
type visitors map[place]map[string][]mark

func (v visitors) add(shard int, buckets []bucket, label string, marks []mark) {
	for _, b := range buckets {
		labels := v[place{shard, b}]
		if labels == nil {
			labels = map[string][]mark{}
			v[place{shard, b}] = labels
		}
		labels[label] = append(labels[label], marks...)
	}
}

// store sends the chunk and starts the next. Views go first, because they
// settle which pages are past the cap. Sketches are safe to send twice.
func (l *loader) store(ctx context.Context) error {
	if err := l.layout.Check(ctx); err != nil {
		return err
	}
	s, seen := &sender{client: l.client, ctx: ctx}, visitors{}
	var stored int64
	for _, t := range slices.SortedFunc(maps.Values(l.tallies), func(a, b *tally) int {
		return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.hour, b.hour))
	}) {
		if t.err == nil && s.err == nil {
			stored += l.sendViews(s, t, seen)
		}
	}
	l.chunk = chunk{start: l.position, tallies: map[stamp]*tally{}}
	if err := s.flush(); err != nil {
		return err
	}
	if err := l.sendVisitors(s, seen); err != nil {
		return err
	}
	l.report.Stored += stored
	return nil
}

// sendViews sends a tally's pieces, and returns its number of visits.
func (l *loader) sendViews(s *sender, t *tally, seen visitors) int64 {
	site, byShard := &cell{label: siteLabel}, make([][]*cell, len(l.shards))
	var union sketch
	for page, c := range t.cells {
		c.marks = l.scratch.winners(c.marks)
		site.views += c.views
		for _, m := range c.marks {
			if m.rank() > union[m.register()] {
				union.add(m)
				site.marks = append(site.marks, m)
			}
		}
		if page != "" {
			byShard[l.shardOf(page)] = append(byShard[l.shardOf(page)], c)
		}
	}
	site.marks = l.scratch.winners(site.marks)
	byShard[0] = append(byShard[0], site)
	for shard, cells := range byShard {
		// The most viewed pages get in first, should there be too many.
		slices.SortFunc(cells, func(a, b *cell) int {
			if a.views != b.views {
				return cmp.Compare(b.views, a.views)
			}
			return strings.Compare(a.label, b.label)
		})
		for i := 0; i < len(cells); i += pieceLabels {
			receipt := fmt.Sprintf("%s.%d.%d.%d", l.id, l.start, t.hour, i)
			l.sendPiece(s, t.stamp, shard, receipt, cells[i:min(i+pieceLabels, len(cells))], seen)
		}
	}
	return site.views
}

var errUsedID = errors.New("this id was used for other visits; give each input an id of its own")

func (l *loader) sendPiece(s *sender, at stamp, shard int, receipt string, cells []*cell, seen visitors) {
	buckets := l.bucketsOf(at)
	keys := []string{l.loadsKey(shard, buckets[0]), l.daysKey(shard)}
	args := append(make([]any, 0, 7+2*len(cells)), l.layout.Get(maxPagesField), int(at.day), receipt, digest(cells))
	for _, b := range buckets {
		keys, args = append(keys, l.tableKey(shard, b)), append(args, l.keep.TTL(b.last))
	}
	for _, c := range cells {
		args = append(args, c.label)
	}
	for _, c := range cells {
		args = append(args, c.views)
	}
	s.run(loadViewsScript, keys, args, func(cmd *redis.Cmd) error {
		fates, err := cmd.Text()
		if err != nil {
			return err
		}
		if fates == "!" {
			return redisx.Errorf(redisx.ErrInvalid, "on %v: %w", at.day, errUsedID)
		}
		for i, c := range cells {
			switch fates[i] {
			case 'k':
				seen.add(shard, buckets, c.label, c.marks)
			case 'o':
				seen.add(0, buckets, otherLabel, c.marks)
			}
			c.marks = nil
		}
		return nil
	})
}

// digest tells a piece from another that is sent under its name.
func digest(cells []*cell) string {
	var all []byte
	for _, c := range cells {
		all = binary.AppendUvarint(all, uint64(c.views))
		all = append(binary.AppendUvarint(all, uint64(len(c.label))), c.label...)
		var sum uint64
		for _, m := range c.marks {
			sum += uint64(m)
		}
		all = binary.AppendUvarint(all, sum)
	}
	sum := sha256.Sum256(all)
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// upload is the marks for one sketch, one to a register.
type upload struct {
	key   string
	marks []mark
}

// sendVisitors stores each sketch whole where its key is free, which costs the
// server next to nothing. To the others it adds each register's winner.
func (l *loader) sendVisitors(s *sender, seen visitors) error {
	taken := map[place][]upload{}
	for p, labels := range seen {
		var (
			uploads []upload
			keys    []string
			size    int
		)
		args, left := []any{l.keep.TTL(p.last)}, len(labels)
		for label, marks := range labels {
			u := upload{l.sketchKey(p.shard, p.bucket, label), l.scratch.winners(marks)}
			value := encode(u.marks, l.native)
			uploads, keys, args = append(uploads, u), append(keys, u.key), append(args, value)
			if size, left = size+len(value)+len(u.key), left-1; left > 0 && len(keys) < createKeys && size < createBytes {
				continue
			}
			sent := uploads
			s.run(loadCreateScript, keys, args, func(cmd *redis.Cmd) error {
				positions, err := cmd.Int64Slice()
				for _, i := range positions {
					taken[p] = append(taken[p], sent[i])
				}
				return err
			})
			uploads, keys, args, size = nil, nil, args[:1], 0
		}
		if delete(seen, p); s.err != nil {
			break
		}
	}
	if err := s.flush(); err != nil {
		return err
	}
	for p, uploads := range taken {
		l.addVisitors(s, p, uploads)
	}
	return s.flush()
}

func (l *loader) addVisitors(s *sender, p place, uploads []upload) {
	for len(uploads) > 0 && s.err == nil {
		var keys []string
		args := []any{l.keep.TTL(p.last)}
		for len(uploads) > 0 && len(args) < addElements {
			u := &uploads[0]
			n := min(len(u.marks), addElements-len(args))
			keys, args = append(keys, u.key), append(args, n)
			for _, m := range u.marks[:n] {
				args = append(args, m.element())
			}
			if u.marks = u.marks[n:]; len(u.marks) == 0 {
				uploads = uploads[1:]
			}
		}
		s.run(loadAddScript[l.native], keys, args, nil)
	}
}

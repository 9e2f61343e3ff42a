package uv

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tallybit/tallybit/redisx"
)

// These keep each script well under 5 ms, and a round trip to a few megabytes.
const (
	createKeys  = 250
	createBytes = 128 << 10
	addElements = 400
	sendScripts = 32
)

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
		if have := labels[label]; have != nil {
			labels[label] = append(have, marks...)
		} else {
			labels[label] = slices.Clip(marks) // Shared with other buckets until it grows.
		}
	}
}

// store sends the chunk and starts the next. The site's views go first, because
// they enter the day in the calendar, through which all its keys are found. The
// pages' views come before the sketches, because they settle what is past the cap.
func (l *loader) store(ctx context.Context) error {
	if err := l.layout.Check(ctx); err != nil {
		return err
	}
	tallies := slices.DeleteFunc(slices.Collect(maps.Values(l.tallies)), func(t *tally) bool { return t.err != nil })
	slices.SortFunc(tallies, func(a, b *tally) int { return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.hour, b.hour)) })
	s, seen := &pipe{client: l.client, ctx: ctx, limit: sendScripts}, visitors{}
	var stored int64
	for _, t := range tallies {
		site := l.sumUp(t)
		stored += site.views
		l.sendPiece(s, t.stamp, 0, siteLabel, []*cell{site}, seen)
	}
	if err := s.flush(); err != nil {
		return err
	}
	for _, t := range tallies {
		l.sendPages(s, t, seen)
	}
	if err := s.flush(); err != nil {
		return err
	}
	l.chunk = chunk{start: l.position, tallies: map[stamp]*tally{}}
	if err := l.sendVisitors(s, seen); err != nil {
		return err
	}
	l.report.Stored += stored
	return nil
}

// sumUp reduces each cell's marks to the winners, and returns the site's cell.
func (l *loader) sumUp(t *tally) *cell {
	site := &cell{label: siteLabel}
	var union sketch
	for _, c := range t.cells {
		if c.busy != nil {
			for _, m := range c.marks {
				c.busy.add(m)
			}
			c.marks, c.busy = c.busy.marks(), nil
		} else {
			c.marks = l.scratch.winners(c.marks)
		}
		site.views += c.views
		for _, m := range c.marks {
			union.add(m)
		}
	}
	site.marks = union.marks()
	return site
}

func (l *loader) sendPages(s *pipe, t *tally, seen visitors) {
	byShard := make([][]*cell, len(l.shards))
	for page, c := range t.cells {
		if shard := l.shardOf(page); page != "" {
			byShard[shard] = append(byShard[shard], c)
		}
	}
	for shard, cells := range byShard {
		// The most viewed pages get in first, should there be too many.
		slices.SortFunc(cells, func(a, b *cell) int {
			if a.views != b.views {
				return cmp.Compare(b.views, a.views)
			}
			return strings.Compare(a.label, b.label)
		})
		for i := 0; i < len(cells); i += pieceLabels {
			l.sendPiece(s, t.stamp, shard, strconv.Itoa(i), cells[i:min(i+pieceLabels, len(cells))], seen)
		}
	}
}

func (l *loader) sendPiece(s *pipe, at stamp, shard int, piece string, cells []*cell, seen visitors) {
	buckets, receipt := l.bucketsAt(at), fmt.Sprintf("%s.%d.%d.%s", l.id, l.start, at.hour, piece)
	keys := []string{l.loadsKey(shard, buckets[0]), l.daysKey(shard), l.sealKey(shard, monthOf(at.day))}
	for _, b := range buckets {
		keys = append(keys, l.tableKey(shard, b))
	}
	args := append(make([]any, 0, 5+2*len(cells)), l.layout.Get(maxPagesField), int(at.day), l.keep.TTL(at.day), receipt, digest(cells))
	for _, c := range cells {
		args = append(args, c.label)
	}
	for _, c := range cells {
		args = append(args, c.views)
	}
	cmd := s.batch.Run(loadViewsScript, keys, args...)
	s.then(func() error {
		fates, err := cmd.Text()
		if err != nil {
			return err
		}
		if fates == "!" {
			return redisx.Errorf(redisx.ErrInvalid, "the id was used for other visits on %v; give each input an id of its own, or drop the span first", at.day)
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
func (l *loader) sendVisitors(s *pipe, seen visitors) error {
	taken := map[place][]upload{}
	for p, labels := range seen {
		var (
			uploads []upload
			size    int
		)
		seal := l.sealKey(p.shard, monthOf(p.day))
		keys, args, left := []string{seal}, []any{l.keep.TTL(p.day)}, len(labels)
		for label, marks := range labels {
			if l.hours || label == otherLabel { // Only these join the marks of several cells.
				marks = l.scratch.winners(marks)
			}
			u := upload{l.sketchKey(p.shard, p.bucket, label), marks}
			value := encode(u.marks, l.native)
			uploads, keys, args = append(uploads, u), append(keys, u.key), append(args, value)
			if size, left = size+len(value)+len(u.key), left-1; left > 0 && len(keys) < createKeys && size < createBytes {
				continue
			}
			sent, cmd := uploads, s.batch.Run(loadCreateScript, keys, args...)
			s.then(func() error {
				positions, err := cmd.Int64Slice()
				for _, i := range positions {
					taken[p] = append(taken[p], sent[i])
				}
				return err
			})
			uploads, keys, args, size = nil, keys[:1], args[:1], 0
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

func (l *loader) addVisitors(s *pipe, p place, uploads []upload) {
	for len(uploads) > 0 && s.err == nil {
		keys, args := []string{l.sealKey(p.shard, monthOf(p.day))}, []any{l.keep.TTL(p.day)}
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
		s.batch.Run(loadAddScript[l.native], keys, args...)
		s.then(nil)
	}
}

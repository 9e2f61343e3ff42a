package uv

import "slices"

// These keep each script well under 5 ms.
const (
	createKeys  = 250
	createBytes = 128 << 10
	addElements = 400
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

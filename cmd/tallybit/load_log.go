package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/input"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/overlap"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv"
)

// A counter ignores a load whose id it has seen. A digest of the whole file
// would do as the id, but a log grows between two loads, and would then count
// twice. So a log is loaded in segments, each ending where some load found the
// file's end, and each named by the digest of all visits up to there. A segment
// also leaves samples, by which a log that overlaps it in any other way is refused.
//
//	prefix:{uv:NAME}:log:DIGEST-OF-THE-FIRST-VISIT    hash: a segment's id to "start end"
//	prefix:{uv:NAME}:log:samples:DAY-NUMBER           hash: a segment's id to its overlap.Sample
//
// Visits are digested, not bytes, so renaming or packing a log changes nothing.
type segment struct {
	id         string
	start, end int64
}

// loadLogs stores each file by itself, so that it is known again among other files.
func (s *session) loadLogs(ctx context.Context) (total redisx.LoadReport, err error) {
	if err := s.readLayout(ctx, "uv"); err != nil {
		return total, err
	}
	if err := s.copyStreams(ctx); err != nil {
		return total, err
	}
	space, err := store.NewSpace((*conn.Client)(s.client), "uv", s.name)
	if err != nil {
		return total, err
	}
	for _, src := range s.input.Sources {
		load := logLoad{session: s, space: space, file: s.input, name: src.Name, total: &total}
		load.file.Sources = []input.Source{src}
		if err := load.plan(ctx); err != nil {
			return total, err
		}
		if err := load.run(ctx); err != nil && !errors.Is(err, feed.ErrNoRows) {
			return total, err
		}
	}
	return total, nil
}

// logLoad is the load of one file.
type logLoad struct {
	session *session
	space   *store.Space
	file    feed.Files
	name    string
	total   *redisx.LoadReport

	// plan fills these in for run.
	segmentsKey string
	segments    []segment
	samples     map[period.Day]overlap.Sample // of the last segment, if that is new
}

// plan cuts the log as earlier loads did, and makes the rest a new segment.
func (l *logLoad) plan(ctx context.Context) error {
	visits, err := feed.Survey(ctx, l.file, (*input.Reader).Log)
	if err != nil {
		return err
	}
	earlierSamples := func(day period.Day) ([]overlap.Sample, error) { return l.readSamples(ctx, day) }
	var (
		digest   = visitDigest{hash: sha256.New()}
		known    map[int64][]segment   // by their ends
		matched  = map[int64]segment{} // likewise
		newPart  = overlap.NewLog(earlierSamples)
		n, start int64 // the visits so far, and how many of them are loaded already
	)
	for v, err := range visits {
		if err != nil {
			return err
		}
		digest.add(v)
		n++
		if n == 1 {
			known, err = l.readSegments(ctx, digest.sum())
			if err != nil {
				return err
			}
		}
		if err := newPart.Add(v); err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
		for _, s := range known[n] {
			if s.id == digest.sum() {
				matched[n], start, newPart = s, n, overlap.NewLog(earlierSamples)
			}
		}
	}
	if start < n {
		matched[n] = segment{id: digest.sum(), start: start, end: n}
	}
	var ids []string
	for end := n; end > 0; end = matched[end].start {
		l.segments, ids = append(l.segments, matched[end]), append(ids, matched[end].id)
	}
	slices.Reverse(l.segments)
	if start == n {
		return nil
	}
	l.samples = newPart.Samples(digest.sum(), l.name)
	if err := l.session.checkOverlap(l.name, newPart, ids...); err != nil {
		return err
	}
	for end := range known {
		if end > n && !l.session.allowOverlap {
			return fmt.Errorf("%s starts like a longer log that is loaded already, so it would probably count twice; %s", l.name, overlapAdvice)
		}
	}
	return nil
}

type visitDigest struct {
	hash   hash.Hash
	buffer []byte
}

func (d *visitDigest) add(v uv.Visit) {
	d.buffer = binary.AppendVarint(d.buffer[:0], v.At.Unix())
	d.buffer = append(append(d.buffer, v.Visitor...), ' ')
	d.buffer = append(append(d.buffer, v.Page...), '\n')
	d.hash.Write(d.buffer)
}

func (d *visitDigest) sum() string { return hex.EncodeToString(d.hash.Sum(nil)[:16]) }

const overlapAdvice = "if they are different logs, such as those of two servers, add --allow-overlap"

// checkOverlap refuses a log that repeats the lines of an earlier one, other than the segments in except.
func (s *session) checkOverlap(name string, log *overlap.Log, except ...string) error {
	if s.allowOverlap {
		return nil
	}
	clock := func(t time.Time) string { return t.In(s.zone()).Format(time.DateTime) }
	if at, ok := log.Repeat(); ok {
		return fmt.Errorf("%s holds its lines of %s twice, as if overlapping logs were joined, and they would count twice; leave the repeated lines out or, %s",
			name, clock(at), overlapAdvice)
	}
	match, ok := log.Match(except...)
	switch {
	case match.Overlaps:
		return fmt.Errorf("%s overlaps the log that was read as %s: both have the same lines from %s to %s, which would count twice; leave those lines out or, %s",
			name, match.Name, clock(match.From), clock(match.To), overlapAdvice)
	case match.TooShort:
		return fmt.Errorf("%s lies within the time of %s, and is too short to be told from an excerpt of it, which would count twice; %s", name, match.Name, overlapAdvice)
	case ok:
		s.console.Say(fmt.Sprintf("%s has a few of the lines of %s, the first at %s; as most differ, it counts as another server's log", name, match.Name, clock(match.From)))
	}
	return nil
}

func (l *logLoad) readHash(ctx context.Context, key string) (map[string]string, error) {
	var b conn.Batch
	fields := redis.NewMapStringStringCmd(ctx, "hgetall", key)
	b.Add(conn.Read, key, fields)
	if err := l.space.Client().Do(ctx, &b); err != nil {
		return nil, err
	}
	return fields.Val(), nil
}

// readSegments returns the segments of the logs that began with the same visit.
func (l *logLoad) readSegments(ctx context.Context, firstDigest string) (map[int64][]segment, error) {
	l.segmentsKey = l.space.Root().Key("log", firstDigest)
	fields, err := l.readHash(ctx, l.segmentsKey)
	known := map[int64][]segment{}
	for id, text := range fields {
		s := segment{id: id}
		if _, err := fmt.Sscan(text, &s.start, &s.end); err != nil || s.start < 0 || s.start >= s.end {
			return nil, redisx.Errorf(redisx.ErrLayout, "%s holds %q, which is not a segment of a log", l.segmentsKey, text)
		}
		known[s.end] = append(known[s.end], s)
	}
	return known, err
}

func (l *logLoad) samplesKey(day period.Day) string {
	return l.space.Root().Key("log", "samples", strconv.Itoa(int(day)))
}

func (l *logLoad) readSamples(ctx context.Context, day period.Day) (samples []overlap.Sample, err error) {
	fields, err := l.readHash(ctx, l.samplesKey(day))
	for id, data := range fields {
		sample, err := overlap.Decode(id, []byte(data))
		if err != nil {
			return nil, redisx.Errorf(redisx.ErrLayout, "%s: %v", l.samplesKey(day), err)
		}
		samples = append(samples, sample)
	}
	return samples, err
}

// remember stores the segments, and then the samples. Both come before the visits, since a load may be killed halfway.
func (l *logLoad) remember(ctx context.Context) error {
	layout, err := l.space.Peek(ctx)
	if err != nil {
		return err
	}
	keep, err := layout.Keep()
	if err != nil {
		return err
	}
	var segments, samples conn.Batch
	for _, s := range l.segments {
		segments.Write("hset", l.segmentsKey, s.id, fmt.Sprint(s.start, s.end))
	}
	for day, sample := range l.samples {
		samples.Write("hset", l.samplesKey(day), sample.Log, sample.Encode())
		samples.Expire(l.samplesKey(day), keep.TTL(day+1)) // The counter's own day may end up to a day later.
	}
	if err := l.space.Client().Do(ctx, &segments); err != nil {
		return err
	}
	return l.space.Client().Do(ctx, &samples)
}

// parse reads the log, and names the first lines of expired days. It passes those on
// too, for the counter to reject, since they have their places in the segments.
func (l *logLoad) parse(r *input.Reader, src input.Source, emit func(uv.Visit) error) error {
	if l.session.layout == nil {
		return r.Log(src, emit)
	}
	keep, err := l.session.layout.Keep()
	if err != nil {
		return err
	}
	keptFrom, expired := keep.Oldest().Start(keep.Zone()), 0
	err = r.Log(src, func(v uv.Visit) error {
		if v.At.Before(keptFrom) {
			expired++
			if expired <= redisx.MaxRejections {
				l.session.console.Remark(r.At(), fmt.Sprint("rejected: ", keep.Check(period.DayOf(v.At, keep.Zone()))))
			}
		}
		return emit(v)
	})
	if more := expired - redisx.MaxRejections; more > 0 {
		l.session.console.Say(fmt.Sprintf("%s: %d later rows have expired too", src.Name, more))
	}
	return err
}

// run loads every segment, since an earlier load may have been killed.
func (l *logLoad) run(ctx context.Context) error {
	visits, err := feed.Read(ctx, l.file, l.parse)
	if err != nil {
		return err
	}
	site, err := uv.Open(ctx, l.session.client, l.session.name, uv.Config{Zone: l.session.file.Zone})
	if err != nil {
		return err
	}
	if err := l.remember(ctx); err != nil {
		return err
	}
	next, stop := iter.Pull2(visits)
	defer stop()
	for _, s := range l.segments {
		part, err := site.Load(ctx, s.id, func(yield func(uv.Visit, error) bool) {
			for range s.end - s.start {
				v, err, ok := next()
				if !ok {
					err = fmt.Errorf("%s shrank while it was read", l.name)
				}
				if !yield(v, err) || err != nil {
					return
				}
			}
		})
		if err != nil {
			return err
		}
		l.total.Stored += part.Stored
		l.total.Rejected += part.Rejected
	}
	for { // Lines that were written since the plan wait for the next load.
		if _, err, more := next(); err != nil || !more {
			return err
		}
	}
}

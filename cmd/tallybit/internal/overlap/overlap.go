// Package overlap notices when two access logs hold the same lines, however they were cut or joined.
//
// A log leaves a small Sample for each day. A later log is compared with those
// samples as it is read. Logs of different servers can share a few visits, such as
// a monitor's, so two logs overlap only if they share most visits of the time that both cover.
package overlap

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

// sampleSize is how many of a day's visits are kept, besides its earliest and its latest.
const sampleSize = 1024

// MaxDays is on how many different days one log, or the logs of one report, may have lines.
// Each day costs several keys and round trips, however few its lines are.
const MaxDays = 5000

// ErrTooManyDays is the error of a log that passes MaxDays.
var ErrTooManyDays = fmt.Errorf("the lines lie on more than %d different days; "+
	"check their dates, choose fewer for a report with --from and --to, or load the log in parts", MaxDays)

// fingerprint stands for a visit: 33 bits of Unix time, and then 31 bits of a hash of all its fields.
type fingerprint uint64

const hashBits = 31

func (f fingerprint) second() int64 { return int64(f >> hashBits) }
func (f fingerprint) hash() uint32  { return uint32(f & (1<<hashBits - 1)) }

// Sample is what is remembered of one day of a log. Days are in UTC.
type Sample struct {
	// Log identifies the log, and Name is what messages call it.
	Log, Name string
	visits    uint64
	kept      []fingerprint
}

// Encode returns all but s.Log: the number of visits, the length of the name, the name, and the fingerprints.
func (s Sample) Encode() []byte {
	data := binary.BigEndian.AppendUint64(nil, s.visits)
	data = binary.BigEndian.AppendUint64(data, uint64(len(s.Name)))
	data = append(data, s.Name...)
	for _, f := range s.kept {
		data = binary.BigEndian.AppendUint64(data, uint64(f))
	}
	return data
}

// Decode is the reverse of Encode.
func Decode(log string, data []byte) (Sample, error) {
	const header = 16
	if len(data) < header || binary.BigEndian.Uint64(data[8:]) > uint64(len(data)-header) {
		return Sample{}, errors.New("not a sample of a log")
	}
	nameEnd := header + binary.BigEndian.Uint64(data[8:])
	s := Sample{Log: log, Name: string(data[header:nameEnd]), visits: binary.BigEndian.Uint64(data)}
	for rest := data[nameEnd:]; len(rest) >= 8; rest = rest[8:] {
		s.kept = append(s.kept, fingerprint(binary.BigEndian.Uint64(rest)))
	}
	return s, nil
}

// Log takes the visits of one log.
type Log struct {
	earlier func(period.Day) ([]Sample, error)
	days    map[period.Day]*logDay
	buffer  []byte
	repeats repeatFinder
}

// logDay is one day of a Log.
type logDay struct {
	visits           uint64
	earliest, latest fingerprint
	// lowest has all visits whose hash is at most limit.
	lowest []fingerprint
	limit  uint32

	earlier []Sample
	// found has the visits of the earlier samples, and says which of them this log has too.
	found map[fingerprint]bool
}

// NewLog returns an empty Log. earlier returns the samples that other logs have left for a day.
func NewLog(earlier func(period.Day) ([]Sample, error)) *Log {
	return &Log{earlier: earlier, days: map[period.Day]*logDay{}}
}

// Add takes the next visit.
func (l *Log) Add(v uv.Visit) error {
	second := max(0, v.At.Unix())
	l.buffer = binary.BigEndian.AppendUint64(l.buffer[:0], uint64(second))
	l.buffer = append(l.buffer, v.Visitor...)
	l.buffer = append(l.buffer, v.Page...)
	f := fingerprint(second<<hashBits) | fingerprint(xxhash.Sum64(l.buffer)>>(64-hashBits))
	l.repeats.add(f)

	date := period.Day(second / (24 * 60 * 60))
	day := l.days[date]
	if day == nil {
		if len(l.days) == MaxDays {
			return ErrTooManyDays
		}
		earlier, err := l.earlier(date)
		if err != nil {
			return err
		}
		day = newLogDay(f, earlier)
		l.days[date] = day
	}
	day.add(f)
	return nil
}

func newLogDay(first fingerprint, earlier []Sample) *logDay {
	day := &logDay{earliest: first, limit: math.MaxUint32, earlier: earlier, found: map[fingerprint]bool{}}
	for _, s := range earlier {
		for _, f := range s.kept {
			day.found[f] = false
		}
	}
	return day
}

func (d *logDay) add(f fingerprint) {
	d.visits++
	if f.second() < d.earliest.second() {
		d.earliest = f
	}
	if f.second() >= d.latest.second() {
		d.latest = f
	}
	if _, sampled := d.found[f]; sampled {
		d.found[f] = true
	}
	if f.hash() <= d.limit {
		d.lowest = append(d.lowest, f)
	}
	if len(d.lowest) == 2*sampleSize {
		d.shrink()
	}
}

func (d *logDay) shrink() {
	slices.SortFunc(d.lowest, func(a, b fingerprint) int { return cmp.Or(cmp.Compare(a.hash(), b.hash()), cmp.Compare(a, b)) })
	d.lowest = slices.Compact(d.lowest)
	if len(d.lowest) > sampleSize {
		d.lowest = d.lowest[:sampleSize]
		d.limit = d.lowest[sampleSize-1].hash()
	}
}

// Samples returns what to remember of the log.
func (l *Log) Samples(log, name string) map[period.Day]Sample {
	samples := map[period.Day]Sample{}
	for date, day := range l.days {
		day.shrink()
		kept := slices.Concat(day.lowest, []fingerprint{day.earliest, day.latest})
		slices.Sort(kept)
		samples[date] = Sample{Log: log, Name: name, visits: day.visits, kept: slices.Compact(kept)}
	}
	return samples
}

// Match describes the visits that a log shares with an earlier one.
type Match struct {
	// Name is that of the earlier log.
	Name string
	// From and To are the times of the first and the last visit that both are known to have.
	From, To time.Time
	// Overlaps says that they share too many to be the logs of different servers.
	Overlaps bool
	// TooShort says that the log lies within the earlier one's time but between its sampled
	// visits, so that it cannot be told from an excerpt.
	TooShort bool
}

// comparison adds up, over the days, what a log shares with an earlier one.
type comparison struct {
	name     string
	from, to int64
	// inSameTime is the sampled visits that lie within this log's times, and found those of them that it has.
	inSameTime, found int
	// wellInside is those of them that do not lie in this log's first or last second, where a cut may have parted them.
	wellInside int
	// amidUnsampled says that on some day this log lies within the earlier one, which was not sampled whole.
	amidUnsampled bool
	// ownVisits is this log's visits on those days, and ownShared an estimate of how many of them the earlier log has.
	ownVisits, ownShared float64
}

// Match returns the earlier log that shares most with this one, if any shares a visit. It passes over the logs in except.
func (l *Log) Match(except ...string) (best Match, ok bool) {
	comparisons := map[string]*comparison{}
	for _, day := range l.days {
		for _, s := range day.earlier {
			if slices.Contains(except, s.Log) {
				continue
			}
			if comparisons[s.Log] == nil {
				comparisons[s.Log] = &comparison{name: s.Name, from: math.MaxInt64}
			}
			comparisons[s.Log].add(day, s)
		}
	}
	var tooShortFor string
	for _, c := range comparisons {
		if c.amidUnsampled && c.wellInside == 0 && c.found == 0 {
			tooShortFor = max(tooShortFor, c.name) // Any will do, and this choice does not depend on the map's order.
		}
		// The second test finds a log that was filtered out of the earlier one.
		overlaps := 2*c.found > c.inSameTime || c.found > 1 && 2*c.ownShared > c.ownVisits
		m := Match{Name: c.name, From: time.Unix(c.from, 0), To: time.Unix(c.to, 0), Overlaps: overlaps}
		if c.found > 0 && (!ok || m.Overlaps && !best.Overlaps || m.Overlaps == best.Overlaps && m.From.Before(best.From)) {
			best, ok = m, true
		}
	}
	if tooShortFor != "" && !best.Overlaps {
		return Match{Name: tooShortFor, TooShort: true}, true
	}
	return best, ok
}

func (c *comparison) add(day *logDay, s Sample) {
	c.ownVisits += float64(day.visits)
	if len(s.kept) >= sampleSize && s.visits > uint64(len(s.kept)) {
		first, last := s.kept[0], s.kept[len(s.kept)-1]
		c.amidUnsampled = c.amidUnsampled || first.second() < day.latest.second() && day.earliest.second() < last.second()
	}
	for _, f := range s.kept {
		if f.second() > day.earliest.second() && f.second() < day.latest.second() {
			c.wellInside++
		}
		if f.second() >= day.earliest.second() && f.second() <= day.latest.second() {
			c.inSameTime++
		}
		if day.found[f] {
			c.found++
			c.ownShared += float64(s.visits) / float64(len(s.kept))
			c.from, c.to = min(c.from, f.second()), max(c.to, f.second())
		}
	}
}

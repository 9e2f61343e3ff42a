package nearby

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

const (
	// maxRead is how many items one command may read: about 2 ms with a filter.
	maxRead = 800
	// maxListed is the longest list of expired items that travels beside a plain read. With more, a script filters.
	maxListed = 64
	// readWeight bounds a round trip of reads. It is about 2 ms of ZCOUNT.
	readWeight = 512
	// itemsPerWeight is how many items a read takes for the work of one small command.
	itemsPerWeight = 32
)

// What a read returns of the items that pass its filter. read.lua has the same words.
const (
	onlyCount   = "count"
	withPlaces  = "places"
	withRecords = "records"
)

// filter says which GEO set a read uses, and what it asks of the items there.
type filter struct {
	byValue bool   // whether it is the set of one value of the indexed tag
	value   string // that value
	tags    string // the other tags, encoded
	since   int64  // the earliest stamp that passes, or 0
	output  string
	// isPlain says that it asks only for the places of the items that have not expired.
	isPlain bool

	// setHash and hash identify the set and the whole filter in the Index's hints.
	setHash, hash uint64
}

func (x *Index) newFilter(tags Tags, maxAge time.Duration, output string) filter {
	f := filter{since: x.expiredBefore(), output: output}
	byAge := maxAge > 0 && (x.ttl == 0 || maxAge < x.ttl)
	if byAge {
		f.since = max(x.layout.SafeNow().Add(-maxAge).UnixMicro(), 1)
	}
	indexed, ready := x.indexedTag()
	if value, ok := tags[indexed]; ok && ready {
		f.byValue, f.value, f.setHash = true, value, xxhash.Sum64String(value)
		tags = maps.Clone(tags)
		delete(tags, indexed)
	}
	f.tags = encodeTags(tags)
	f.isPlain = f.tags == "" && !byAge && output == withPlaces
	f.hash = f.setHash + xxhash.Sum64String(f.tags) + uint64(maxAge)
	return f
}

func (f filter) setIn(p *part) string {
	if f.byValue {
		return p.valueSet(f.value)
	}
	return p.geo
}

// geoRead is one command's worth of one part: a circle if radius is set, or else a range of codes.
type geoRead struct {
	part   *part
	center Point
	radius Distance
	codes  codeRange
	after  string // an item at the range's first code, up to which all have been read
	limit  int

	scanned, passed int          // how many items were read, and how many of them passed the filter
	items           []storedItem // those that passed
	last            storedItem   // of a range, whether it passed or not
}

// codeRange is the codes from first to last, both included.
type codeRange struct{ first, last geohash.Code }

func codesOf(s geohash.Square) codeRange { return codeRange{first: s.First, last: s.End() - 1} }

// read fills in the reads' results, usually in one round trip.
//
// For a plain filter it sends plain commands, and beside them asks for the few items that have
// expired. That is 1.9 times as fast as read.lua for the nearest 20, and 2.7 times for ranges.
func (x *Index) read(ctx context.Context, f filter, reads []*geoRead) error {
	pipe, second := bulk.NewPipe(ctx, x.client, readWeight), x.client.Now().Unix()
	expired := map[*part]*redis.StringSliceCmd{}
	checked := map[*part]bool{}
	var plain []*geoRead
	for _, r := range reads {
		p := r.part
		p.checkForLoss(pipe, second, checked)
		if !f.isPlain || r.after != "" || p.manyExpiredIn.Load() == second {
			r.addScript(pipe, f)
			continue
		}
		if f.since > 0 && expired[p] == nil {
			// The list comes first. After the read, it could lack an item that a sweep had just deleted.
			expired[p] = redis.NewStringSliceCmd(ctx, "zrangebyscore", p.times, "-inf", f.since-1, "limit", 0, maxListed+1)
			pipe.Batch().Add(conn.Read, p.times, expired[p])
		}
		r.addPlain(ctx, pipe, f.setIn(p))
		plain = append(plain, r)
	}
	if err := pipe.Flush(); err != nil {
		return explainLoss(err)
	}
	if f.since == 0 {
		return nil
	}
	for _, r := range plain {
		ids := expired[r.part].Val()
		if len(ids) > maxListed {
			r.part.manyExpiredIn.Store(second)
			r.addScript(pipe, f)
		} else {
			r.items = slices.DeleteFunc(r.items, func(item storedItem) bool { return slices.Contains(ids, item.id) })
		}
	}
	return explainLoss(pipe.Flush())
}

// addPlain adds the read as one command that filters nothing.
func (r *geoRead) addPlain(ctx context.Context, pipe *bulk.Pipe, key string) {
	if r.radius > 0 {
		// With ANY the server stops at the limit, and with WITHHASH it formats no float.
		circle := redis.GeoSearchQuery{Longitude: r.center.Lon, Latitude: r.center.Lat, Radius: float64(r.radius), RadiusUnit: "m", Count: r.limit, CountAny: true}
		cmd := redis.NewGeoSearchLocationCmd(ctx, &redis.GeoSearchLocationQuery{GeoSearchQuery: circle, WithHash: true}, "geosearch", key)
		pipe.Batch().Add(conn.Read, key, cmd)
		pipe.Then(func() error {
			r.scanned, r.items = len(cmd.Val()), make([]storedItem, len(cmd.Val()))
			for i, member := range cmd.Val() {
				r.items[i] = storedItem{id: member.Name, code: geohash.Code(member.GeoHash)}
			}
			return nil
		})
		return
	}
	cmd := redis.NewZSliceCmd(ctx, "zrangebyscore", key, uint64(r.codes.first), uint64(r.codes.last), "withscores", "limit", 0, r.limit)
	pipe.Batch().Add(conn.Read, key, cmd)
	pipe.Batch().AddWork(r.limit / itemsPerWeight)
	pipe.Then(func() error {
		r.scanned, r.items = len(cmd.Val()), make([]storedItem, len(cmd.Val()))
		for i, member := range cmd.Val() {
			id, _ := member.Member.(string)
			r.items[i] = storedItem{id: id, code: geohash.Code(member.Score)}
			r.last = r.items[i]
		}
		return nil
	})
}

// addScript adds the read as a run of read.lua.
func (r *geoRead) addScript(pipe *bulk.Pipe, f filter) {
	x := r.part.index
	keys, args := r.part.scriptInput(r.part.indexedValues())
	args = append(args, f.since, x.ttl > 0, f.tags, f.output, r.limit)
	if r.radius > 0 {
		args = append(args, "circle", r.center.Lon, r.center.Lat, float64(r.radius))
	} else {
		args = append(args, "range", uint64(r.codes.first), uint64(r.codes.last), r.after)
		pipe.Batch().AddWork(r.limit / itemsPerWeight)
	}
	cmd := pipe.Batch().Run(readScript, append(keys, f.setIn(r.part)), args...)
	pipe.Then(func() error {
		const scanned, passed, lastID, lastCode, ids, codes, records = 0, 1, 2, 3, 4, 5, 6
		reply := listOf(cmd.Val())
		r.scanned, r.passed = reply.number(scanned), reply.number(passed)
		r.last = storedItem{id: reply.text(lastID), code: reply.code(lastCode)}
		r.items = make([]storedItem, len(reply.list(ids)))
		for i := range r.items {
			r.items[i] = storedItem{id: reply.list(ids).text(i), code: reply.list(codes).code(i), record: x.ownRecord(reply.list(records).text(i))}
		}
		return nil
	})
}

// countRanges returns how many members the filter's set has in each range, whether they pass the filter or not.
func (x *Index) countRanges(ctx context.Context, f filter, ranges []codeRange) ([]int, error) {
	pipe, second := bulk.NewPipe(ctx, x.client, readWeight), x.client.Now().Unix()
	counts, checked := make([]int, len(ranges)), map[*part]bool{}
	for i, codes := range ranges {
		for _, p := range x.partsOf(codes) {
			p.checkForLoss(pipe, second, checked)
			cmd := pipe.Batch().Read("zcount", f.setIn(p), uint64(codes.first), uint64(codes.last))
			pipe.Then(func() error {
				n, err := cmd.Int()
				counts[i] += n
				return err
			})
		}
		if pipe.Err() != nil {
			break
		}
	}
	return counts, explainLoss(pipe.Flush())
}

// checkForLoss adds a look at the part's keys once a second, because a plain command reads a lost key as empty.
// checked holds the parts for which the pipe has such a look already.
func (p *part) checkForLoss(pipe *bulk.Pipe, second int64, checked map[*part]bool) {
	if p.checkedIn.Load() != second && !checked[p] {
		checked[p] = true
		p.addCount(pipe, func(_, _ int) { p.checkedIn.Store(second) })
	}
}

package nearby

import (
	"context"
	_ "embed"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

var (
	//go:embed read.lua
	readSource string

	readScript = redisx.NewScript(redisx.Read, commonSource, readSource)
)

// filter is what an item's record must show.
type filter struct {
	since int64    // the earliest stamp, or 0
	tags  []string // each as it stands in a record
}

func (s *search) newFilter() filter {
	now := s.client.Now()
	f := filter{since: s.staleBefore(now)}
	if s.MaxAge > 0 {
		f.since = max(f.since, now.Add(-s.MaxAge).UnixMicro(), 1)
	}
	for name, value := range s.Tags {
		f.tags = append(f.tags, tagEdge+name+tagEquals+value+tagEdge)
	}
	return f
}

func (f filter) any() bool { return f.since > 0 || len(f.tags) > 0 }

// plainRead is one part's share of a run.
type plainRead struct {
	run   *run
	limit int
	cmd   *redis.ZSliceCmd
}

// scriptRead is one part's share of several runs.
type scriptRead struct {
	part  *part
	runs  []*run
	args  []any
	items int
	cmd   *redis.Cmd
}

// read makes one round trip, offers what it finds, and fills in the runs' results.
func (s *search) read(ctx context.Context, runs []run) error {
	var (
		b        redisx.Batch
		plain    = make([]plainRead, 0, len(runs))
		scripted []*scriptRead
		open     = map[*part]*scriptRead{}
		second   = s.client.Now().Unix()
		items    int
	)
	for i := range runs {
		r := &runs[i]
		shards := s.shardsIn(r.from, r.end)
		limit := r.limit
		if r.after == "" {
			limit = min(limit, 2*limit/shards+8)
		}
		for n := range shards {
			p := s.parts[(s.shardOf(r.from)+n)%len(s.parts)]
			items += limit
			if !s.filter.any() && !s.Details && r.after == "" && p.checked.Load() == second {
				cmd := redis.NewZSliceCmd(ctx, "zrangebyscore", p.keys[0], uint64(r.from), uint64(r.end-1), "withscores", "limit", 0, limit)
				b.Add(redisx.Read, p.keys[0], cmd)
				plain = append(plain, plainRead{r, limit, cmd})
				continue
			}
			call := open[p]
			if call == nil || call.items+limit > maxRun {
				call = s.newScriptRead(p)
				open[p], scripted = call, append(scripted, call)
			}
			call.runs, call.items = append(call.runs, r), call.items+limit
			call.args = append(call.args, uint64(r.from), uint64(r.end-1), limit, r.after)
		}
	}
	for _, call := range scripted {
		call.cmd = b.Run(readScript, call.part.keys, call.args...)
	}
	if err := send(ctx, s.client, &b, items > 2*maxRun); err != nil {
		return err
	}
	for _, read := range plain {
		s.takePlain(read)
	}
	for _, call := range scripted {
		if err := s.takeScripted(call); err != nil {
			return err
		}
		call.part.checked.Store(second)
	}
	return nil
}

func (s *search) newScriptRead(p *part) *scriptRead {
	args := append(make([]any, 0, 32), s.filter.since, s.versionSize()+1, s.Details, len(s.filter.tags))
	for _, tag := range s.filter.tags {
		args = append(args, tag)
	}
	return &scriptRead{part: p, args: args}
}

func (s *search) takePlain(read plainRead) {
	members, id := read.cmd.Val(), ""
	for _, m := range members {
		id, _ = m.Member.(string)
		s.offer(id, code(m.Score), "")
	}
	n := len(members)
	read.run.read += n
	read.run.passed += n
	if n == read.limit {
		read.run.cutAt(cut{code(members[0].Score), code(members[n-1].Score), id, n})
	}
}

func (s *search) takeScripted(call *scriptRead) error {
	replies := list(call.cmd.Val())
	if len(replies) != len(call.runs) {
		return errReply
	}
	for i, r := range call.runs {
		reply := list(replies[i])
		if len(reply) != 5 || len(list(reply[2])) != len(list(reply[3])) {
			return errReply
		}
		n, _ := reply[0].(int64)
		ends, ids, scores, records := list(reply[1]), list(reply[2]), list(reply[3]), list(reply[4])
		for j := range ids {
			s.offer(text(ids, j), parseScore(scores[j]), text(records, j))
		}
		r.read += int(n)
		r.passed += len(ids)
		if len(ends) == 3 {
			r.cutAt(cut{parseScore(ends[0]), parseScore(ends[1]), text(ends, 2), int(n)})
		}
	}
	return nil
}

// cutAt keeps the earliest of the shards' cuts.
func (r *run) cutAt(c cut) {
	if r.cut == nil || c.last < r.cut.last {
		r.cut = &c
	}
}

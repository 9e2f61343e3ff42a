package signin

import (
	"context"
	"math"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/popcount"
	"github.com/tallybit/tallybit/redisx"
)

const (
	// serverBytes is how much one script, and one round trip, may have BITOP
	// and BITCOUNT read. It takes about 3 ms.
	serverBytes = 20 << 20
	// commandBytes is what a command costs before it reads anything, in the same unit.
	commandBytes = 16 << 10
)

// pair asks how many users are in both of two nodes, which may be the same.
type pair [2]node

// Count returns the number of users in set.
func (p *Population[ID]) Count(ctx context.Context, set Set) (_ int64, err error) {
	defer explain(&err, "count in", p.name)
	counts, err := p.countEach(ctx, func(p *plan) []node { return []node{p.add(set)} })
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// Has reports whether id is in set. It reads only that user's bits.
func (p *Population[ID]) Has(ctx context.Context, set Set, id ID) (has bool, err error) {
	defer explain(&err, "look up in", p.name)
	place, err := p.ids.Place(id)
	if err != nil {
		return false, err
	}
	err = p.fresh(ctx, func(v *view) error {
		q := newPlan(v)
		root := q.add(set)
		if err := q.valid(); err != nil {
			return err
		}
		leaves, gates := q.needed(root)
		bits, err := p.peek(ctx, v, oneBit, q.suffixes(leaves), place)
		if err != nil {
			return err
		}
		s := scanner{plan: q, gates: gates, block: 1, results: make([]uint64, len(gates)), values: make([][]uint64, len(q.steps))}
		one := []uint64{1}
		for i, n := range leaves {
			if bits[i] != 0 {
				s.values[n] = one
			}
		}
		s.evaluate(1)
		has = slices.Equal(s.values[root], one)
		return nil
	})
	return has && err == nil, err
}

// countEach counts each of the nodes that build returns, which share few bitmaps.
func (s *store) countEach(ctx context.Context, build func(*plan) []node) (counts []int64, err error) {
	err = s.fresh(ctx, func(v *view) error {
		p := newPlan(v)
		counts, err = p.count(ctx, build(p), 0, s.shards.Count)
		return err
	})
	return counts, err
}

// count counts each root in the shards from first up to end: on the server,
// which moves no bitmap, unless a script would run too long there.
func (p *plan) count(ctx context.Context, roots []node, first, end int) ([]int64, error) {
	if err := p.valid(); err != nil {
		return nil, err
	}
	p.rely("id", p.layout.ID())
	jobs, fit := make([]countJob, len(roots)), p.native
	for i, root := range roots {
		jobs[i] = p.countJob(root)
		fit = fit && jobs[i].cost <= serverBytes
	}
	if fit {
		// A full server refuses BITOP's scratch keys, and still serves reads.
		if counts, err := p.countOnServer(ctx, jobs, first, end); !redis.IsOOMError(err) {
			return counts, err
		}
		p.reply = nil
	}
	if err := p.confirm(ctx); err != nil || !p.current() {
		return make([]int64, len(roots)), err
	}
	pairs := make([]pair, len(roots))
	for i, root := range roots {
		pairs[i] = pair{root, root}
	}
	return p.countInGo(ctx, pairs, first, end)
}

// countJob is the command that counts a node in any one shard.
type countJob struct {
	suffixes []string
	args     []any // for countScript; none for a plain BITCOUNT
	cost     int64
}

func (p *plan) countJob(root node) countJob {
	leaves, gates := p.needed(root)
	job, reads := countJob{suffixes: p.suffixes(leaves)}, int64(2) // BITCOUNT is half as quick as BITOP.
	if len(gates) > 0 {
		index := map[node]int{}
		for i, n := range slices.Concat(leaves, gates) {
			index[n] = i + 1
		}
		job.args = []any{len(leaves)}
		for i, n := range gates {
			step := p.steps[n]
			job.suffixes = append(job.suffixes, scratchSuffix(i+1))
			job.args = append(job.args, string(step.gate), len(step.in))
			for _, in := range step.in {
				job.args = append(job.args, index[in])
			}
			reads += int64(len(step.in)) + 2
		}
		job.suffixes = append(job.suffixes, scratchSuffix(0))
	}
	bytes := mappedBytes
	if !p.shards.Mapped() {
		bytes = p.shards.Len(0) / 8
	}
	job.cost = reads * int64(max(bytes, commandBytes))
	return job
}

func (p *plan) countOnServer(ctx context.Context, jobs []countJob, first, end int) ([]int64, error) {
	var dearest int64 = 1
	for _, job := range jobs {
		dearest = max(dearest, job.cost)
	}
	total, perTrip := len(jobs)*(end-first), int(serverBytes/dearest)
	var sums [workers][]int64
	err := inParallel(ctx, max(1, (total+perTrip-1)/perTrip), func(ctx context.Context, worker, trip int) error {
		var b redisx.Batch
		from := trip * perTrip
		cmds := make([]*redis.Cmd, min(perTrip, total-from))
		for i := range cmds {
			job, shard := jobs[(from+i)%len(jobs)], first+(from+i)/len(jobs)
			keys := make([]string, len(job.suffixes))
			for k, suffix := range job.suffixes {
				keys[k] = p.key(shard, suffix)
			}
			if job.args != nil {
				cmds[i] = b.Run(countScript, keys, job.args...)
			} else if len(keys) > 0 {
				cmds[i] = b.Read("bitcount", keys[0])
			}
		}
		if trip == 0 {
			p.guard(&b)
		}
		if err := p.client.Bulk(ctx, &b); err != nil {
			return err
		}
		if sums[worker] == nil {
			sums[worker] = make([]int64, len(jobs))
		}
		for i, cmd := range cmds {
			if cmd != nil {
				n, _ := cmd.Val().(int64)
				sums[worker][(from+i)%len(jobs)] += n
			}
		}
		return nil
	})
	return p.total(sums, len(jobs), err)
}

// countInGo fetches each bitmap once, however many pairs need it.
func (p *plan) countInGo(ctx context.Context, pairs []pair, first, end int) ([]int64, error) {
	var roots []node
	for _, pair := range pairs {
		if pair[0] != nobody && pair[1] != nobody {
			roots = append(roots, pair[:]...)
		}
	}
	var (
		leaves, gates = p.needed(roots...)
		scanners      [workers]*scanner
		sums          [workers][]int64
	)
	err := inParallel(ctx, end-first, func(ctx context.Context, worker, i int) error {
		if scanners[worker] == nil {
			scanners[worker], sums[worker] = p.newScanner(leaves, gates), make([]int64, len(pairs))
		}
		s, sum := scanners[worker], sums[worker]
		return s.scan(ctx, first+i, 0, math.MaxInt, false, func(int) error {
			for i, pair := range pairs {
				sum[i] += int64(popcount.And(s.values[pair[0]], s.values[pair[1]]))
			}
			return nil
		})
	})
	return p.total(sums, len(pairs), err)
}

// total adds up what the workers counted.
func (p *plan) total(sums [workers][]int64, n int, err error) ([]int64, error) {
	if err != nil {
		return nil, err
	}
	counts := make([]int64, n)
	for _, sum := range sums {
		for i, count := range sum {
			counts[i] += count
		}
	}
	return counts, p.valid()
}

// table counts the pairs that build returns, which share many bitmaps.
func (t *topic) table(ctx context.Context, build func(*plan) []pair) ([]int64, error) {
	if t.err != nil {
		return nil, t.err
	}
	var pairs []pair
	p, err := t.confirmedPlan(ctx, func(p *plan) { pairs = build(p) })
	if err != nil {
		return nil, err
	}
	return p.countInGo(ctx, pairs, 0, t.shards.Count)
}

// confirmedPlan builds a plan and checks its listings, ahead of a long read.
func (s *store) confirmedPlan(ctx context.Context, build func(*plan)) (p *plan, err error) {
	err = s.fresh(ctx, func(v *view) error {
		p = newPlan(v)
		build(p)
		if err := p.valid(); err != nil {
			return err
		}
		return v.confirm(ctx)
	})
	return p, err
}

package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// Counting on the server is a second route beside scan.go. For 30 days of 100M ids over
// a 1 Gbit/s link, it is 6 times as fast for Lifecycle and 80 times for Any.
//
// Costs are in bytes that BITOP could read in the same time.
const (
	serverRate  = 7e9      // So many a second.
	scriptCost  = 20 << 20 // The most for one script, which then takes about 3 ms.
	commandCost = 4 << 10  // What naming a key in a command costs, before anything is read.
	// maxScratchBytes is the most that one shard's scratch keys may hold between two scripts.
	maxScratchBytes = 32 << 20

	// Until bitmaps have been fetched, the link is taken to be as fast as loopback, in bytes a second.
	loopbackRate = 2e9
)

// noteFetch records how fast bitmaps arrived. Only the best rate is kept, because other work can only slow a fetch.
func (c *core) noteFetch(bytes int, took time.Duration) {
	rate := int64(float64(bytes) / max(took, time.Microsecond).Seconds())
	if bytes >= fetchBytes/4 && rate > c.fastestFetch.Load() {
		c.fastestFetch.Store(rate)
	}
}

// fetchCost returns the cost of running the query on one shard in Go.
func (q query) fetchCost() float64 {
	c := q.core
	rate := float64(c.fastestFetch.Load())
	if rate == 0 || rate > loopbackRate {
		rate = loopbackRate
	}
	const commandsPerInput, extraTrip = 8, 32
	perInput := float64(c.bitmapBytes())*serverRate/rate + commandsPerInput*commandCost
	return float64(len(q.inputs))*perInput + extraTrip*commandCost
}

// serverScript is one run of countScript, for any shard. A long query takes several,
// and each leaves the results that later ones need in scratch keys.
type serverScript struct {
	steps []circuit.Step
	cost  float64

	suffixes []string // These and args are what lua/count.lua takes.
	args     []any
}

// serverScripts returns the scripts that count the query's pairs and their cost for one shard,
// or none if the server should not count them.
func (q query) serverScripts() (scripts []*serverScript, cost float64) {
	const (
		bitopSources     = 16 // BITOP goes byte by byte past this many.
		maxStepsPerInput = 50 // Beyond this, no likely link is slow enough.
	)
	inputs, steps := len(q.inputs), len(q.program.Gates)+len(q.program.Pairs)
	if q.core.onMiniredis || inputs == 0 || !q.onlyStored() || steps > maxStepsPerInput*inputs {
		return nil, 0
	}
	var script *serverScript
	lastReader := map[circuit.Node]*serverScript{}
	for _, step := range q.program.Schedule(bitopSources) {
		// Writing a bitmap costs as much as reading it twice, and so does BITCOUNT.
		reads := len(step.In) + 2
		if step.Gate == circuit.Count {
			reads = 2
		}
		stepCost := float64(reads * (q.core.bitmapBytes() + commandCost))
		if script == nil || script.cost+stepCost > scriptCost {
			script = new(serverScript)
			scripts = append(scripts, script)
		}
		script.steps = append(script.steps, step)
		script.cost += stepCost
		cost += stepCost
		for _, node := range step.In {
			lastReader[node] = script
		}
	}
	token, held := rand.Text(), 0
	for _, script := range scripts {
		held += q.encode(script, token, lastReader)
		if held*q.core.bitmapBytes() > maxScratchBytes {
			return nil, 0
		}
	}
	return scripts, cost
}

// encode gives script its keys and arguments. It returns how many more scratch keys there are after the script than before.
func (q query) encode(script *serverScript, token string, lastReader map[circuit.Node]*serverScript) (more int) {
	var stored, carried, made []circuit.Node
	seen := map[circuit.Node]bool{circuit.Nobody: true}
	for _, step := range script.steps {
		for _, node := range step.In {
			in, isInput := q.plan.inputs[node]
			if !seen[node] && isInput {
				stored, script.suffixes = append(stored, node), append(script.suffixes, in.suffix)
			} else if !seen[node] {
				carried = append(carried, node)
			}
			seen[node] = true
		}
		if step.Gate != circuit.Count {
			made, seen[step.Out] = append(made, step.Out), true
		}
	}

	number, kept := map[circuit.Node]int{circuit.Nobody: 0}, []byte{}
	for i, node := range slices.Concat(stored, carried, made) {
		number[node] = i + 1
		if len(carried)+len(made) > 0 {
			script.suffixes = append(script.suffixes, scratchSuffix(token, int(node)))
		}
		if i >= len(stored) && lastReader[node] != script {
			kept, more = append(kept, '1'), more+1
		} else {
			kept = append(kept, '0')
		}
	}
	script.suffixes = append(script.suffixes, scratchSuffix(token, int(circuit.Nobody))) // This is the spare one.
	longest := int(float64(q.core.bitmapBytes()) * max(1, 2*scriptCost/script.cost))
	script.args = []any{len(stored), len(carried), string(kept), longest}
	for _, step := range script.steps {
		script.args = append(script.args, string(step.Gate), len(step.In))
		for _, node := range step.In {
			script.args = append(script.args, number[node])
		}
	}
	return more - len(carried)
}

// countOnServer adds to counts, and returns the shards that the server declined to count.
func (q query) countOnServer(ctx context.Context, scripts []*serverScript, shards []int, counts []int64) (declined []int, err error) {
	const costPerWeight = 16 * commandCost
	byShard := map[int][]int64{}
	pipe := q.plan.newPipe(ctx, scriptCost/costPerWeight) // A round trip takes the server about as long as one full script.
	for _, script := range scripts {
		for _, shard := range shards {
			cmd := pipe.Batch().Run(countScript, q.core.keys(shard, script.suffixes), script.args...)
			pipe.Batch().AddWork(int(script.cost / costPerWeight))
			checkMarker := q.core.shards.Markers.CheckWith(pipe.Batch(), shard)
			pipe.Then(func() error {
				more, err := cmd.Int64Slice()
				if errors.Is(err, redis.Nil) {
					declined, err = append(declined, shard), nil
				}
				byShard[shard] = append(byShard[shard], more...)
				return cmp.Or(checkMarker(), err)
			})
		}
		if err := pipe.Flush(); err != nil {
			return nil, err
		}
		shards = slices.DeleteFunc(slices.Clone(shards), func(shard int) bool { return slices.Contains(declined, shard) })
	}
	for _, shard := range shards {
		for i, n := range byShard[shard] {
			counts[i] += n
		}
	}
	return declined, nil
}

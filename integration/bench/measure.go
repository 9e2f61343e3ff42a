package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The numbers of goroutines that make single calls.
const (
	lone       = 1
	concurrent = 256
)

// slowlogFloor is the shortest command that the servers log.
const slowlogFloor = 500 * time.Microsecond

// Row is one operation, done by Tallybit and by its peers.
type Row struct {
	Op, Size string
	// Callers is how many goroutines repeat the call: lone, the default, or concurrent.
	Callers int
	// Items is how many items one call of a bulk operation handles.
	Items int
	// Sides has Tallybit first. Of peers that share a name, the fastest is shown.
	Sides []Side
}

// Side is one way to do a Row's job.
type Side struct {
	Name string
	// Call does the job once. Each goroutine has its own r, seeded alike for every side.
	Call func(ctx context.Context, r *rand.Rand) error
	// Before, if set, runs untimed before each round, and the round is then a single Call.
	Before func()
	// Items replaces the Row's, for a peer so slow that it is timed on a part of the input.
	Items int
	// Keys is a glob for the side's keys, whose size is then shown.
	Keys string
}

// result is a side's median round.
type result struct {
	name      string
	perSecond float64
	cpu       time.Duration // of the servers, for one item
	longest   time.Duration
	bytes     int64
}

// Compare times the sides in alternating rounds and prints the row. The case
// checks their answers against each other, with agree.
func (e *Env) Compare(row Row) {
	row.Callers = max(row.Callers, lone)
	if !must(regexp.MatchString(*onlyFlag, row.Op)) {
		return
	}
	rounds, seed := make([][]result, len(row.Sides)), e.Rand.Uint64()
	for _, side := range row.Sides {
		if side.Before == nil && row.Items == 0 {
			e.round(row, side, seed-1, *sliceFlag/4) // Opens connections and loads scripts.
		}
	}
	for round := range *roundsFlag {
		for i, side := range row.Sides {
			rounds[i] = append(rounds[i], e.round(row, side, seed+uint64(round), *sliceFlag))
		}
	}
	var results []result
	for i, side := range row.Sides {
		r := result{
			name:      side.Name,
			perSecond: median(rounds[i], func(r result) float64 { return r.perSecond }),
			cpu:       median(rounds[i], func(r result) time.Duration { return r.cpu }),
			longest:   median(rounds[i], func(r result) time.Duration { return r.longest }),
		}
		if side.Keys != "" {
			r.bytes = e.Bytes(side.Keys)
		}
		if twin := slices.IndexFunc(results, func(o result) bool { return o.name == r.name }); twin < 0 {
			results = append(results, r)
		} else if r.perSecond > results[twin].perSecond {
			results[twin] = r
		}
	}
	e.printRow(row, results)
}

// CompareCalls is Compare for each number of callers that -callers gives.
func (e *Env) CompareCalls(row Row) {
	for callers := range strings.SplitSeq(*callersFlag, ",") {
		row.Callers = must(strconv.Atoi(callers))
		e.Compare(row)
	}
}

func (e *Env) round(row Row, side Side, seed uint64, length time.Duration) result {
	if side.Before != nil {
		side.Before()
		length = 0
	}
	runtime.GC()
	for _, n := range e.site.nodes {
		check(n.Admin.Do(e.Ctx, "slowlog", "reset").Err())
	}
	var (
		wg    sync.WaitGroup
		calls atomic.Int64
		over  atomic.Bool
		errs  = make([]error, row.Callers)
	)
	over.Store(length == 0)
	cpu, start := e.serverCPU(), time.Now()
	defer time.AfterFunc(length, func() { over.Store(true) }).Stop()
	for i := range row.Callers {
		wg.Go(func() {
			defer func() {
				if r := recover(); r != nil {
					f, ok := r.(failure)
					if !ok {
						panic(r)
					}
					errs[i] = f
				}
			}()
			ctx, cancel := context.WithCancel(e.Ctx) // As a request's context is.
			defer cancel()
			r, n := rand.New(rand.NewPCG(seed, uint64(i))), int64(0)
			for ; errs[i] == nil && (n == 0 || !over.Load()); n++ {
				errs[i] = side.Call(ctx, r)
			}
			calls.Add(n)
		})
	}
	wg.Wait()
	elapsed := time.Since(start)
	if err := cmp.Or(errs...); err != nil {
		check(errors.New(row.Op + ", " + side.Name + ": " + err.Error()))
	}
	items := calls.Load() * int64(cmp.Or(side.Items, row.Items, 1))
	return result{perSecond: float64(items) / elapsed.Seconds(), cpu: (e.serverCPU() - cpu) / time.Duration(items), longest: e.longestCommand()}
}

func (e *Env) serverCPU() time.Duration {
	var seconds float64
	for _, n := range e.site.nodes {
		info := must(n.Admin.InfoMap(e.Ctx, "cpu").Result())["CPU"]
		seconds += must(strconv.ParseFloat(info["used_cpu_sys"], 64)) + must(strconv.ParseFloat(info["used_cpu_user"], 64))
	}
	return time.Duration(seconds * float64(time.Second))
}

func (e *Env) longestCommand() (longest time.Duration) {
	for _, n := range e.site.nodes {
		for _, entry := range must(n.Admin.SlowLogGet(e.Ctx, -1).Result()) {
			longest = max(longest, entry.Duration)
		}
	}
	return longest
}

func median[T any, V cmp.Ordered](items []T, value func(T) V) V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

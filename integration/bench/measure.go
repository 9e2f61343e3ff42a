package main

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// slowlogFloor is the shortest command that the servers log.
const slowlogFloor = 500 * time.Microsecond

// result is a side's round, or the median of its rounds.
type result struct {
	name      string
	perSecond float64
	cpu       time.Duration // of the servers, for one item
	longest   time.Duration
	bytes     int64
}

// measure times a row's sides in alternating rounds, and returns a result for each name among them.
func (e *Env) measure(row Row, callers int) (results []result) {
	sides := slices.DeleteFunc(e.sides(row), func(side Side) bool { return side.NotAlone && callers == 1 })
	rounds, answers, seed := make([][]result, len(sides)), make([]any, len(sides)), e.Rand.Uint64()
	if row.Items == 0 {
		for _, side := range sides { // A short round opens the connections and loads the scripts.
			within(side.Name, func() { e.round(row, side, callers, seed-1, *roundFlag/4) })
		}
	}
	for round := range *roundsFlag {
		for i, side := range sides {
			var r result
			within(side.Name, func() { r, answers[i] = e.round(row, side, callers, seed+uint64(round), *roundFlag) })
			rounds[i] = append(rounds[i], r)
		}
		if row.Items > 0 {
			compareAnswers(row, sides, answers)
		}
	}
	for i, side := range sides {
		r := result{
			name:      side.Name,
			perSecond: median(rounds[i], func(r result) float64 { return r.perSecond }),
			cpu:       median(rounds[i], func(r result) time.Duration { return r.cpu }),
			longest:   median(rounds[i], func(r result) time.Duration { return r.longest }),
		}
		if side.Keys != "" {
			r.bytes = e.Bytes(side.Keys)
		}
		namesake := slices.IndexFunc(results, func(other result) bool { return other.name == r.name })
		if namesake < 0 {
			results = append(results, r)
		} else if r.perSecond > results[namesake].perSecond {
			results[namesake] = r
		}
	}
	return results
}

// round has each caller repeat a side's call for at least length. It also returns the first caller's first answer.
func (e *Env) round(row Row, side Side, callers int, seed uint64, length time.Duration) (r result, answer any) {
	if side.Before != nil {
		side.Before()
		length = 0
	}
	runtime.GC()
	for _, node := range e.site.nodes {
		check(node.Admin.Do(e.Ctx, "slowlog", "reset").Err())
	}
	var calls atomic.Int64
	var over atomic.Bool
	over.Store(length == 0)
	cpu, start := e.serverCPU(), time.Now()
	timer := time.AfterFunc(length, func() { over.Store(true) })
	defer timer.Stop()
	inParallel(callers, callers, func(number int) {
		ctx, cancel := context.WithCancel(e.Ctx) // A request's context can be cancelled too.
		defer cancel()
		c := newCaller(ctx, seed, number)
		c.wantsAnswer = row.Items > 0
		first, made := side.Call(c), int64(1)
		for ; !over.Load(); made++ {
			side.Call(c)
		}
		calls.Add(made)
		if number == 0 {
			answer = first
		}
	})
	elapsed, items := time.Since(start), calls.Load()*int64(cmp.Or(side.Items, row.Items, 1))
	r.perSecond, r.cpu, r.longest = float64(items)/elapsed.Seconds(), (e.serverCPU()-cpu)/time.Duration(items), e.longestCommand()
	return r, answer
}

func (e *Env) serverCPU() time.Duration {
	var seconds float64
	for _, node := range e.site.nodes {
		info := must(node.Admin.InfoMap(e.Ctx, "cpu").Result())["CPU"]
		seconds += must(strconv.ParseFloat(info["used_cpu_sys"], 64)) + must(strconv.ParseFloat(info["used_cpu_user"], 64))
	}
	return time.Duration(seconds * float64(time.Second))
}

func (e *Env) longestCommand() (longest time.Duration) {
	for _, node := range e.site.nodes {
		for _, entry := range must(node.Admin.SlowLogGet(e.Ctx, -1).Result()) {
			longest = max(longest, entry.Duration)
		}
	}
	return longest
}

func median[T any, V cmp.Ordered](items []T, value func(T) V) V {
	return sorted(mapped(items, value))[len(items)/2]
}

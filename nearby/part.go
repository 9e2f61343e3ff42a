package nearby

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tallybit/tallybit/redisx"
)

var (
	//go:embed common.lua
	commonSource string
	//go:embed write.lua
	writeSource string
	//go:embed get.lua
	getSource string

	writeStep = newStep(redisx.Idempotent, writeSource)
	getStep   = newStep(redisx.Read, getSource)
)

// perScript is the most ops in one call of a script: about 2 ms among a million items.
const perScript = 200

// part is the keys, in one slot, of a whole plain index. A split index has many,
// and as many homes, which say where each id is.
type part struct {
	index *Index
	home  bool
	keys  []string
	sweeper
	checked atomic.Int64 // when, in Unix seconds, a search last saw that no key was lost
}

// rule says when a write takes effect. The scripts know the numbers.
type rule byte

const (
	ifNewer rule = iota // unless the item has a later time, or was removed at that time or later
	always              // and its time is raised to the item's last, if that is later
	bare                // as always, and it stores no time unless the item has one
	never
)

// op is one item's share of a script's arguments.
type op struct {
	part   *part
	rule   rule
	id     string
	place  string // empty to remove
	record string
}

// answer is one item's share of a script's reply.
type answer [2]string

// step is a script that takes ops, and merges concurrent ones for the same part.
type step struct {
	script *redisx.Script
	merger redisx.Merger[*part, op, answer]
}

func newStep(mode redisx.Mode, source string) *step {
	s := &step{script: redisx.NewScript(mode, commonSource, source)}
	s.merger.Writes, s.merger.Max = mode != redisx.Read, perScript
	s.merger.Plan = func(b *redisx.Batch, p *part, calls []*redisx.Call[op, answer]) func() error {
		return s.add(b, p, len(calls), func(i int) (*op, *answer) { return &calls[i].In, &calls[i].Out })
	}
	return s
}

// add appends one call of the script for n ops, and returns what hands out their answers.
func (s *step) add(b *redisx.Batch, p *part, n int, at func(i int) (*op, *answer)) func() error {
	now, rules, args := p.index.client.Now(), make([]byte, n), make([]any, 3+3*n)
	for i := range n {
		o, _ := at(i)
		rules[i], args[3+i], args[3+n+i], args[3+2*n+i] = byte(o.rule), o.id, o.place, o.record
	}
	args[0], args[1], args[2] = p.index.staleBefore(now), p.index.forgetBefore(now), rules
	if !s.merger.Writes {
		args = args[:3+n]
	}
	cmd, swept := b.Run(s.script, p.keys, args...), func() {}
	if s.merger.Writes {
		swept = p.sweepIfDue(b, now, n)
	}
	return func() error {
		swept()
		reply, err := cmd.StringSlice()
		if err != nil || len(reply) == 0 {
			return err
		}
		if len(reply) != 2*n {
			return fmt.Errorf("a script gave %d values for %d items", len(reply), n)
		}
		for i := range n {
			_, a := at(i)
			*a = answer(reply[2*i:])
		}
		return nil
	}
}

// run sends ops in one round trip. Those for one part apply in order if they
// are at most perScript.
func (s *step) run(ctx context.Context, ops []op) ([]answer, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	first := ops[0].part
	c := first.index.client
	if len(ops) == 1 {
		a, err := s.merger.Do(ctx, c, first.keys[0], first, ops[0])
		return []answer{a}, err
	}
	byPart := map[*part][]int{}
	for i, o := range ops {
		byPart[o.part] = append(byPart[o.part], i)
	}
	var (
		b        redisx.Batch
		finishes []func() error
		answers  = make([]answer, len(ops))
	)
	for p, all := range byPart {
		for some := range slices.Chunk(all, perScript) {
			finishes = append(finishes, s.add(&b, p, len(some), func(i int) (*op, *answer) { return &ops[some[i]], &answers[some[i]] }))
		}
	}
	if err := send(ctx, c, &b, len(ops) > perScript); err != nil {
		return nil, err
	}
	for _, finish := range finishes {
		if err := finish(); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// send keeps a heavy batch out of the way of other callers.
func send(ctx context.Context, c *redisx.Client, b *redisx.Batch, heavy bool) error {
	if heavy {
		return c.Bulk(ctx, b)
	}
	return c.Do(ctx, b)
}

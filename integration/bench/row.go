package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// concurrent is the usual number of goroutines that make single calls.
const concurrent = 256

// Table is some rows that share their data.
type Table struct {
	// Size describes the data.
	Size string
	// Load, if it has an Op, is the bulk row that stores the data. Where -rows leaves
	// it out and wants another row, each of its sides runs once, untimed.
	Load Row
	// Setup runs after Load and before the Rows, unless -rows leaves them all out.
	Setup func()
	Rows  []Row
}

// Row is one operation, done by Tallybit and by its peers.
type Row struct {
	Op string
	// Size replaces the table's.
	Size string
	// Items makes this a bulk row, whose one caller handles so many items in a call.
	// A slow report has 1. Other rows are single calls, from as many goroutines as -callers says.
	Items int
	// MaxCallers lowers the numbers in -callers.
	MaxCallers int
	// Needs is a set-up for this row alone. It runs once, before the row's first call.
	Needs func()

	// Ours is Tallybit's call. Before and Keys go with it, as in a Side.
	Ours   Call
	Before func()
	Keys   string
	// Recipe gives the commands that do the same job by hand, and Answer finds the answer in their replies.
	Recipe func(c *Caller) Cmds
	Answer func(Replies) any
	// Peers are other ways to do the job. Of those that share a name, the fastest is shown.
	Peers []Side

	// Trials is how many single calls each side makes to have its answers compared. The default is 50.
	Trials int
	// Check compares what the answers do not show, such as the effect of a write. It runs after the
	// trials, with a Caller that draws the last one's input again, or after the rounds of a bulk row.
	Check func(c *Caller)

	// Figure replaces all sides, for a measurement that is not a rate, such as a delay or a size.
	Figure func() (ours, peers string)
}

// Side is one way to do a Row's job.
type Side struct {
	Name string
	Call Call
	// Before, if set, runs untimed before each round of a bulk row, and the round is then one Call.
	Before func()
	// Items replaces the Row's, for a peer so slow that it is timed on a part of the input.
	Items int
	// Keys is a glob for the side's keys, whose size is then shown.
	Keys string
	// Repeat marks a side that sends another side's commands by other means. It takes no part in the trials.
	Repeat bool
	// NotAlone leaves the side out where there is one caller.
	NotAlone bool
}

// Call does a job once and returns its answer, or nil if it has none. It fails by panicking, as must does.
type Call func(c *Caller) any

// Caller is one goroutine's context, and the source of its input. It is seeded alike for every side.
type Caller struct {
	context.Context
	*rand.Rand
	// wantsAnswer is false where a recipe need not spend time on reading its replies.
	wantsAnswer bool
}

func newCaller(ctx context.Context, seed uint64, number int) *Caller {
	return &Caller{Context: ctx, Rand: rand.New(rand.NewPCG(seed, uint64(number))), wantsAnswer: true}
}

// Run checks, times and prints the rows that -rows wants. The trials of all single calls come
// before any timing, because a faster side then makes more writes, and the sides' data differ.
func (e *Env) Run(t Table) {
	rows := slices.DeleteFunc(t.Rows, func(row Row) bool { return !e.plan.rows.MatchString(row.Op) })
	timeLoad := t.Load.Op != "" && e.plan.rows.MatchString(t.Load.Op)
	if timeLoad {
		within(t.Load.Op, func() { e.runRow(t.Load, t.Size) })
	}
	if len(rows) == 0 {
		return
	}
	if t.Load.Op != "" && !timeLoad {
		within(t.Load.Op, func() { e.runOnce(t.Load) })
	}
	if t.Setup != nil {
		t.Setup()
	}
	for _, row := range rows {
		if row.Items == 0 && row.Figure == nil {
			within(row.Op, func() { e.try(row) })
		}
	}
	for _, row := range rows {
		within(row.Op, func() { e.runRow(row, t.Size) })
	}
}

// sides returns all sides of a row, with Tallybit's first.
func (e *Env) sides(row Row) []Side {
	sides := []Side{{Name: "Tallybit", Call: row.Ours, Before: row.Before, Keys: row.Keys}}
	if row.Recipe != nil {
		sides = append(sides, recipeSide("recipe", e.Redis, row.Recipe, row.Answer))
	}
	if row.Recipe != nil && row.Items == 0 {
		sides = append(sides, e.AutoPipelined(row.Recipe)...)
	}
	return append(sides, row.Peers...)
}

// runOnce does a bulk row's work without timing it.
func (e *Env) runOnce(row Row) {
	runIfSet(row.Needs)
	for _, side := range e.sides(row) {
		runIfSet(side.Before)
		side.Call(newCaller(e.Ctx, *seedFlag, 0))
	}
}

// try makes a row's trials. Every row draws the same inputs, so a read finds what an earlier row wrote.
func (e *Env) try(row Row) {
	runIfSet(row.Needs)
	sides := slices.DeleteFunc(e.sides(row), func(side Side) bool { return side.Repeat })
	if row.Trials == 0 {
		row.Trials = 50
	}
	answers := make([]any, len(sides))
	for trial := range row.Trials {
		for i, side := range sides {
			within(side.Name, func() { answers[i] = side.Call(newCaller(e.Ctx, *seedFlag, trial)) })
		}
		compareAnswers(row, sides, answers)
	}
	if row.Check != nil {
		row.Check(newCaller(e.Ctx, *seedFlag, row.Trials-1))
	}
}

// compareAnswers holds each peer's answer against Tallybit's. A peer that gives none needs a Check.
func compareAnswers(row Row, sides []Side, answers []any) {
	for i := 1; i < len(sides); i++ {
		if answers[0] != nil && answers[i] != nil {
			agree("the answer beside "+sides[i].Name, answers[0], answers[i])
		} else {
			require(row.Check != nil, "%s has no answer to compare, and the row has no Check", sides[i].Name)
		}
	}
}

// runRow measures a row and prints it.
func (e *Env) runRow(row Row, size string) {
	if row.Size == "" {
		row.Size = size
	}
	switch {
	case row.Figure != nil:
		runIfSet(row.Needs)
		ours, peers := row.Figure()
		e.printCells(row, "", ours, peers, "", "", "")
	case row.Items > 0:
		runIfSet(row.Needs)
		results := e.measure(row, 1)
		if row.Check != nil {
			row.Check(newCaller(e.Ctx, *seedFlag, 0))
		}
		e.printRates(row, 1, results)
	default:
		var done []int
		for _, callers := range e.plan.callers {
			if row.MaxCallers > 0 {
				callers = min(callers, row.MaxCallers)
			}
			if !slices.Contains(done, callers) {
				done = append(done, callers)
				e.printRates(row, callers, e.measure(row, callers))
			}
		}
	}
}

func runIfSet(fn func()) {
	if fn != nil {
		fn()
	}
}

// within runs fn, and puts what before the message of its failure.
func within(what string, fn func()) {
	if err := catch(fn); err != nil {
		check(fmt.Errorf("%s: %w", what, err))
	}
}

// sidesIf returns the sides if they can run, and else none.
func sidesIf(can bool, sides ...Side) []Side {
	if !can {
		return nil
	}
	return sides
}

// timedOnce returns a row for a call that has no peer and cannot be repeated, such as a Drop.
func (e *Env) timedOnce(op string, call func(context.Context) error) Row {
	return Row{Op: op, Figure: func() (string, string) {
		start := time.Now()
		check(call(e.Ctx))
		return duration(time.Since(start)), ""
	}}
}

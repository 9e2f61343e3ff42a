// Package faults runs every package under concurrent load while servers and
// links fail, and judges the result against a model of the acknowledged calls.
package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/tallybit/tallybit/redisx"
)

// workers is how many goroutines usually call a workload's Step.
const workers = 8

// workload is one package under load, with its model.
type workload struct {
	// Step makes one or a few random calls, enters their outcomes in the model,
	// and returns the first error that the library gave. Over many steps it
	// makes every kind of write. It reports a wrong answer with t.Errorf.
	//
	// Any number of goroutines call it at once, each with its own worker number
	// and r. ctx may end at any moment. Without faults it returns nil, and soon.
	Step func(ctx context.Context, worker int, r *rand.Rand) error
	// Verify runs when the faults are over and all steps have returned. It
	// checks, through the handles opened before the faults, that each applied
	// write is there once, each unknown one at most once, and no other.
	Verify func(t *testing.T)
}

// workloads holds, for each package, a function that opens its structures on c.
var workloads = map[string]func(t *testing.T, c *redisx.Client) workload{}

// outcome is what a write's error promises.
type outcome int

const (
	applied outcome = iota
	unknown
	notApplied
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return applied
	case errors.Is(err, redisx.ErrUnknownOutcome):
		return unknown
	default:
		return notApplied
	}
}

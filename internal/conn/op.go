package conn

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/tallybit/tallybit/internal/errs"
)

//go:embed op.lua
var opDriver string

// OpConfig declares an Op.
type OpConfig struct {
	Policy Policy
	// Helpers is Lua that runs once for each run of the script, before any call. It
	// defines local functions and constants, and must not use KEYS or ARGV.
	Helpers string
	// Body is an ordinary script for one call, with KEYS and ARGV of its own. It must
	// not change those two tables, which the next call reuses.
	Body string
	// MaxCalls is the most calls in one run, 250 by default. Set it so that a run takes about a millisecond.
	MaxCalls int
}

// Op is an operation that is written as a script for one call. Concurrent calls with
// equally many keys and arguments share one run of the script, and one call's error
// leaves the others alone. Declare it once, as a package variable.
type Op struct {
	script *Script
	merger Merger[callShape, OpCall, Reply]
}

// OpCall is the input of one call. Its keys, at least one, share a hash tag.
type OpCall struct {
	Keys []string
	Args []any
}

type callShape struct{ keys, args int }

func (c OpCall) shape() callShape { return callShape{keys: len(c.Keys), args: len(c.Args)} }

// NewOp returns the Op that cfg declares.
func NewOp(cfg OpConfig) *Op {
	op := &Op{script: NewScript(cfg.Policy, cfg.Helpers, "local function call_body(KEYS, ARGV)", cfg.Body, "end", opDriver)}
	op.merger = Merger[callShape, OpCall, Reply]{
		Writes:     cfg.Policy.Writes,
		OneCommand: true,
		Max:        cmp.Or(cfg.MaxCalls, defaultMaxCalls),
		Plan: func(b *Batch, _ callShape, calls []*Call[OpCall, Reply]) func() error {
			return op.plan(b, calls)
		},
	}
	return op
}

// Run makes one call, and waits as Client.Do does. The caller must not change keys or args afterwards.
func (op *Op) Run(ctx context.Context, c *Client, keys []string, args ...any) (Reply, error) {
	return op.Do(ctx, c, OpCall{Keys: keys, Args: args})
}

// Do is Run for a call that is already put together.
func (op *Op) Do(ctx context.Context, c *Client, call OpCall) (Reply, error) {
	return op.merger.Do(ctx, c, call.Keys[0], call.shape(), call)
}

// Add appends many calls to b. Neighbours that have the same hash tag and shape share
// a run. Once b has succeeded, replies returns a reply for each call, or the first error.
func (op *Op) Add(b *Batch, calls ...OpCall) (replies func() ([]Reply, error)) {
	all := make([]*Call[OpCall, Reply], len(calls))
	for i, call := range calls {
		all[i] = &Call[OpCall, Reply]{In: call}
	}
	var finishers []func() error
	for rest := all; len(rest) > 0; {
		first, n := rest[0].In, 1
		tag := HashTag(first.Keys[0])
		for n < min(len(rest), op.merger.Max) && rest[n].In.shape() == first.shape() && strings.HasPrefix(rest[n].In.Keys[0], tag) {
			n++
		}
		finishers = append(finishers, op.plan(b, rest[:n]))
		rest = rest[n:]
	}
	b.AddWork(len(calls))
	return func() ([]Reply, error) {
		for _, finish := range finishers {
			if err := finish(); err != nil {
				return nil, err
			}
		}
		out := make([]Reply, len(all))
		for i, call := range all {
			if call.Err != nil {
				return nil, call.Err
			}
			out[i] = call.Out
		}
		return out, nil
	}
}

// A pattern has one of these characters for each key or argument of a call. See op.lua.
const (
	sharedValue  = '='
	varyingValue = '*'
)

// plan appends one run of the script for calls, which have the same shape.
func (op *Op) plan(b *Batch, calls []*Call[OpCall, Reply]) (finish func() error) {
	first := calls[0].In
	keyPattern, argPattern := patterns(calls)
	args := op.script.newArgs(3 + len(calls)*(len(first.Keys)+len(first.Args)))
	for n, call := range calls {
		for i, key := range call.In.Keys {
			if n == 0 || keyPattern[i] == varyingValue {
				args = append(args, key)
			}
		}
	}
	args = op.script.endKeys(args, first.Keys[0])
	args = append(args, len(calls), keyPattern, argPattern)
	for n, call := range calls {
		for i, arg := range call.In.Args {
			if n == 0 || argPattern[i] == varyingValue {
				args = append(args, arg)
			}
		}
	}
	cmd := b.addScript(op.script, first.Keys[0], args)
	return func() error { return op.distribute(cmd.Val(), calls) }
}

// patterns says for each key and each argument whether all calls share it, so that it is sent only once.
func patterns(calls []*Call[OpCall, Reply]) (keys, args []byte) {
	first := calls[0].In
	both := []byte(strings.Repeat(string(sharedValue), len(first.Keys)+len(first.Args)))
	keys, args = both[:len(first.Keys)], both[len(first.Keys):]
	for _, call := range calls[1:] {
		for i, key := range call.In.Keys {
			if keys[i] == sharedValue && key != first.Keys[i] {
				keys[i] = varyingValue
			}
		}
		for i, arg := range call.In.Args {
			if args[i] == sharedValue && !sameArg(arg, first.Args[i]) {
				args[i] = varyingValue
			}
		}
	}
	return keys, args
}

func sameArg(a, b any) bool {
	switch a.(type) {
	case string, int, int64, uint64, bool:
		return a == b
	default: // Some other types, such as []byte, cannot be compared.
		return false
	}
}

// distribute gives each call its part of the script's reply. That has a value for each
// call, and then a pair for each call that failed: its number, from 1, and its error.
func (op *Op) distribute(reply any, calls []*Call[OpCall, Reply]) error {
	values, _ := reply.([]any)
	if len(values) < len(calls) {
		return fmt.Errorf("a script answered %d calls with %d values", len(calls), len(values))
	}
	for i, call := range calls {
		call.Out = Reply{value: values[i]}
	}
	for failures := values[len(calls):]; len(failures) >= 2; failures = failures[2:] {
		number, _ := failures[0].(int64)
		text, _ := failures[1].(string)
		call := calls[number-1]
		call.Err = fmt.Errorf("keys %s: %w", strings.Join(call.In.Keys, " "), scriptError(text))
		// A full server refuses only a script's first write. Any other error may have come after one.
		call.Err = errs.HalfDone(op.script.policy.Writes && !strings.HasPrefix(text, "OOM"), call.Err)
	}
	return nil
}

// scriptError is a redis.Error that one call of a script met.
type scriptError string

func (e scriptError) Error() string { return string(e) }
func (scriptError) RedisError()     {}

package ratelimit

import (
	"embed"
	"fmt"
	"time"

	"github.com/tallybit/tallybit/internal/conn"
)

//go:embed lua
var luaFiles embed.FS

var (
	decideLua   = conn.LuaFolder(luaFiles)("common", "bucket", "window", "decide")
	spendScript = conn.NewScript(conn.Once, decideLua)
	peekScript  = conn.NewScript(conn.Read, decideLua)
)

// keysPerScript keeps a script near a millisecond, and a key's number of calls within a byte.
const keysPerScript = 128

// Calls of one cost are merged by hand, so that the concurrent calls for a key read and
// write its state once. For one busy key that is 4 times the rate of deciding each by itself.
type (
	merger     = conn.Merger[int64, string, Decision]
	mergedCall = conn.Call[string, Decision]
)

func (l *Limiter) newMerger(spend bool) *merger {
	plan := func(b *conn.Batch, cost int64, calls []*mergedCall) func() error {
		return l.plan(b, spend, cost, calls)
	}
	return &merger{Writes: spend, OneCommand: true, Max: keysPerScript / len(l.rules), Plan: plan}
}

// plan adds one run of decide.lua, in which each key appears once.
func (l *Limiter) plan(b *conn.Batch, spend bool, cost int64, calls []*mergedCall) (finish func() error) {
	var (
		keys       = make([]string, 0, len(calls)*len(l.rules))
		positions  = make(map[string]int, len(calls))
		callsByKey = make([]byte, 0, len(calls))
	)
	for _, call := range calls {
		i, seen := positions[call.In]
		if !seen {
			i = len(callsByKey)
			positions[call.In] = i
			keys, callsByKey = l.appendKeys(keys, call.In), append(callsByKey, 0)
		}
		callsByKey[i]++
	}
	script, args := peekScript, []any{spend, cost, callsByKey}
	if spend {
		script = spendScript
	}
	for _, r := range l.rules {
		args = append(args, r.args(cost)...)
	}
	cmd := b.Run(script, keys, args...)

	return func() error {
		reply, err := cmd.Int64Slice()
		if err != nil {
			return err
		}
		usageLen := 2 * len(l.rules)
		rowLen := usageLen + 2
		served := make([]int64, len(callsByKey)) // For each key, the calls that have had their share of what was spent.
		for _, call := range calls {
			i := positions[call.In]
			row := reply[i*rowLen:][:rowLen]
			usage, granted, wait := row[:usageLen], row[usageLen], row[usageLen+1]
			switch {
			case granted < 0:
				badRule := int(-granted) - 1
				call.Err = fmt.Errorf("%s holds the wrong type or a foreign value; Reset deletes it", l.appendKeys(nil, call.In)[badRule])
			case served[i] < granted:
				grantedLater := granted - served[i] - 1
				call.Out = l.bindingRule(usage, grantedLater*cost)
				call.Out.OK = true
			default:
				call.Out = l.bindingRule(usage, 0)
				call.Out.RetryAfter = time.Duration(wait) * time.Microsecond
			}
			if spend {
				served[i]++
			}
		}
		return nil
	}
}

// bindingRule describes the rule that binds. usage has two numbers for each rule, and
// includes spentLater permits that went to later calls of the same run.
func (l *Limiter) bindingRule(usage []int64, spentLater int64) Decision {
	var d Decision
	for i, r := range l.rules {
		remaining, resetAfter := r.standing([2]int64(usage[2*i:]), spentLater)
		if i == 0 || remaining < d.Remaining || remaining == d.Remaining && resetAfter > d.ResetAfter {
			d = Decision{Limit: int(r.burst), Remaining: remaining, ResetAfter: resetAfter}
		}
	}
	return d
}

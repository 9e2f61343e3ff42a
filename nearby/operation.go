package nearby

import (
	"context"
	"slices"
	"strconv"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
	"github.com/tallybit/tallybit/nearby/internal/geohash"
)

// itemsPerScript is how many items one run of a script takes: about 2 ms among a million items.
const itemsPerScript = 128

// outcome says what became of a move or a change of tags. begin.lua has the same numbers.
type outcome int

const (
	ignored outcome = iota
	applied
	missing // There is no item whose tags could be changed.
	tooLong // The changed tags would pass MaxTags.
)

// operation is one item's share of an action. send fills in its result.
type operation struct {
	part *part
	id   string
	args []string // The item's argument in each of the script's columns after the ids.
	tags string   // The encoded tags that it may store.

	result result
}

type result struct {
	outdated    bool // The script did nothing, because the indexed tag has values that it was not told of.
	moreExpired bool // The script deleted as many expired items as it may.
	outcome     outcome
	// wasThere and item say how a get, a move or a change of tags found the item. A move reads no record.
	wasThere bool
	item     storedItem
	// newest is what a home says that the parts should hold.
	newest version
}

// operationsOn returns an operation without arguments for each id, addressed to its owner.
func (x *Index) operationsOn(ids []string) []*operation {
	ops := make([]*operation, len(ids))
	for i, id := range ids {
		ops[i] = &operation{part: x.ownerOf(id), id: id}
	}
	return ops
}

// write is send for an action that changes items. In a split index the operations go to
// the homes, and write then copies what those have decided to the parts.
func (x *Index) write(ctx context.Context, a *action, ops ...*operation) error {
	if err := x.layout.Recheck(ctx); err != nil {
		return err
	}
	if len(ops) == 0 || !ops[0].part.isHome {
		return x.send(ctx, a, ops...)
	}
	// A slower writer could outlast the tombstones that are meant for it.
	ctx, cancel := context.WithTimeout(ctx, maxWriteTime)
	defer cancel()
	if err := x.send(ctx, a, ops...); err != nil {
		return err
	}
	return errs.HalfDone(true, x.updateParts(ctx, ops))
}

// send applies an action to items. An id may come twice only where that does the same as once.
func (x *Index) send(ctx context.Context, a *action, ops ...*operation) error {
	for left := ops; len(left) > 0; {
		someDone := a.writes && len(left) < len(ops)
		known := x.layout.Get(valueCountField)
		if err := x.roundTrip(ctx, a, left); err != nil {
			return errs.HalfDone(someDone, explainLoss(err))
		}
		var outdated []*operation
		for _, op := range left {
			if op.result.outdated {
				outdated = append(outdated, op)
			}
		}
		if len(outdated) > 0 {
			if err := x.learnNewValues(ctx, known); err != nil {
				return errs.HalfDone(a.writes && len(outdated) < len(ops), err)
			}
		}
		left = outdated
	}
	return nil
}

// roundTrip sends operations once. One, or the two of a Distance, share a run with those of other callers.
// More get runs of their own.
func (x *Index) roundTrip(ctx context.Context, a *action, ops []*operation) error {
	for _, op := range ops {
		if err := x.registerValue(ctx, op.tags); err != nil {
			return err
		}
	}
	if p := ops[0].part; len(ops) == 1 || len(ops) == 2 && ops[1].part == p {
		merger := readMerger
		if a.writes {
			merger = writeMerger
		}
		_, err := merger.Do(ctx, x.client, p.items, runKey{action: a, part: p}, ops)
		return err
	}
	var b conn.Batch
	finish := a.addRuns(&b, ops, false)
	if err := x.client.Do(ctx, &b); err != nil {
		return err
	}
	return finish()
}

// Concurrent calls go through a Merger, so that a run sends one command for each key. That is
// 2.4 times as fast as a conn.Op of the same script for Move, and 2.0 times for Distance.
var readMerger, writeMerger = newMerger(false), newMerger(true)

type runKey struct {
	action *action
	part   *part
}

func newMerger(writes bool) *conn.Merger[runKey, []*operation, struct{}] {
	plan := func(b *conn.Batch, key runKey, calls []*conn.Call[[]*operation, struct{}]) func() error {
		ops := make([]*operation, 0, len(calls))
		for _, call := range calls {
			ops = append(ops, call.In...)
		}
		return key.action.addRuns(b, ops, writes)
	}
	return &conn.Merger[runKey, []*operation, struct{}]{Writes: writes, Max: itemsPerScript, Plan: plan}
}

// addRuns appends the operations to b, in as few runs as it can. Call finish once b has succeeded.
// A script reads all its items before it writes any, so different writes of one id must be kept apart.
func (a *action) addRuns(b *conn.Batch, ops []*operation, keepApart bool) (finish func() error) {
	var finishes []func() error
	filling := map[*part][]*operation{}
	for _, op := range ops {
		run := filling[op.part]
		isRepeat := keepApart && slices.ContainsFunc(run, func(other *operation) bool { return other.id == op.id })
		if isRepeat || len(run) == itemsPerScript {
			finishes, run = append(finishes, a.addRun(b, run)), nil
		}
		filling[op.part] = append(run, op)
	}
	for _, run := range filling {
		finishes = append(finishes, a.addRun(b, run))
	}
	return func() error {
		for _, finish := range finishes {
			if err := finish(); err != nil {
				return err
			}
		}
		return nil
	}
}

// addRun appends one run of a script, for operations on one part or home.
func (a *action) addRun(b *conn.Batch, ops []*operation) (finish func() error) {
	p, x := ops[0].part, ops[0].part.index
	values := p.indexedValues()
	keys, args := p.scriptInput(values)
	args = slices.Grow(args, 6+len(ops)*(1+len(ops[0].args)))
	if a != get {
		args = append(args, a.name, x.client.Now().UnixMicro(), x.ttl.Microseconds(), x.tombstoneLife().Microseconds(), x.encodeValues(values), len(ops))
	}
	for _, op := range ops {
		args = append(args, op.id)
	}
	for column := range ops[0].args {
		for _, op := range ops {
			args = append(args, op.args[column])
		}
	}
	script := a.onPart
	if p.isHome {
		script = a.onHome
	}
	cmd, checkMarker := b.Run(script, keys, args...), x.markers.CheckWith(b, p.shard)

	return func() error {
		reply, outdated := listOf(cmd.Val()), cmd.Val() == "OUTDATED"
		for i, op := range ops {
			op.result = op.decode(reply, i)
			op.result.outdated = outdated
		}
		return checkMarker()
	}
}

// decode takes the operation's result from position i of each column of a reply.
func (op *operation) decode(reply replyList, i int) result {
	const moreExpired, outcomes, places, records, oldShards = 0, 1, 2, 3, 4
	place, record := reply.list(places).text(i), reply.list(records).text(i)
	r := result{
		moreExpired: reply.number(moreExpired) == 1,
		outcome:     outcome(reply.list(outcomes).number(i)),
		wasThere:    place != "",
		item:        storedItem{id: op.id, record: record},
	}
	switch {
	case op.part.isHome:
		r.newest = decodeVersion(record, reply.list(oldShards).text(i))
		r.item.record = op.part.index.ownRecord(r.newest.record)
		if r.wasThere {
			r.item.code = geohash.Code(readStamp(place))
		}
	case r.wasThere:
		r.item.code = reply.list(places).code(i)
	}
	return r
}

// encodePlace returns a place as the scripts of a part or a home take it.
func (p *part) encodePlace(c geohash.Code) string {
	if p.isHome {
		return encodeHomePlace(c, p.index.partAt(c).shard)
	}
	return strconv.FormatUint(uint64(c), 10)
}

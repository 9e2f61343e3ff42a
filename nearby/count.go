package nearby

import (
	"context"
	"slices"

	"github.com/tallybit/tallybit/internal/bulk"
)

// sweepsPerTrip is small because Redis runs a whole pipeline before it serves anyone else.
const sweepsPerTrip = 4

// Count returns the number of items. It also deletes those that have expired.
func (x *Index) Count(ctx context.Context) (_ int64, err error) {
	ctx, call := x.client.Begin(ctx, "nearby.Count", x.name)
	defer call.End(&err)

	total, _, err := x.countAndSweep(ctx)
	return total, err
}

// countAndSweep returns the number of items, and whether no expired ones are left in the keys.
func (x *Index) countAndSweep(ctx context.Context) (total int64, swept bool, err error) {
	if x.ttl > 0 {
		// Which items have expired depends on the server's clock, which comes with the layout.
		if err := x.layout.Recheck(ctx); err != nil {
			return 0, false, err
		}
	}
	var withExpired []*part
	pipe := bulk.NewPipe(ctx, x.client, bulk.DefaultWeight)
	pipe.Then(x.layout.CheckWith(pipe.Batch()))
	for _, p := range slices.Concat(x.parts, x.homes) {
		p.addCount(pipe, func(alive, expired int) {
			if p.isHome || !x.isSplit() { // An item may be in two parts while it moves.
				total += int64(alive)
			}
			if expired > 0 {
				withExpired = append(withExpired, p)
			}
		})
	}
	if err := pipe.Flush(); err != nil {
		return 0, false, explainLoss(err)
	}
	if x.client.ReadOnly() {
		return total, len(withExpired) == 0, nil
	}
	err = x.sweepAll(ctx, withExpired)
	if takesNoWrites(err) {
		return total, false, nil
	}
	return total, err == nil, err
}

// addCount adds to pipe a count of the part's items, which fails if the part has lost a key.
func (p *part) addCount(pipe *bulk.Pipe, then func(alive, expired int)) {
	keys, args := p.scriptInput(p.indexedValues())
	cmd := pipe.Batch().Run(countScript, keys, append(args, p.index.expiredBefore())...)
	checkMarker := p.index.markers.CheckWith(pipe.Batch(), p.shard)
	pipe.Then(func() error {
		if err := checkMarker(); err != nil {
			return err
		}
		reply := listOf(cmd.Val())
		then(reply.number(0), reply.number(1))
		return nil
	})
}

// sweepAll deletes all expired items of some parts.
func (x *Index) sweepAll(ctx context.Context, parts []*part) error {
	for len(parts) > 0 {
		var ops []*operation
		for _, p := range parts[:min(len(parts), sweepsPerTrip)] {
			ops = append(ops, &operation{part: p})
		}
		if err := x.send(ctx, sweep, ops...); err != nil {
			return err
		}
		parts = parts[len(ops):]
		for _, op := range ops {
			if op.result.moreExpired {
				parts = append(parts, op.part)
			}
		}
	}
	return nil
}

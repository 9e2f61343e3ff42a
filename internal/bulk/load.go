// Package bulk holds what calls on large inputs have in common: the loop of a load,
// and a pipeline of bounded size.
package bulk

import (
	"context"
	"errors"
	"iter"

	"github.com/tallybit/tallybit/redisx"
)

// contextCheckEvery is the number of items after which a load looks at its context.
const contextCheckEvery = 1024

// Load is the loop of every bulk load.
//
// add checks an item and buffers it, and reports whether the buffer is now full. flush
// stores the buffer and empties it. An item for which the iterator or add returns
// ErrInvalid or ErrExpired is rejected, and the load goes on. After any other error from
// the iterator, the items before it are stored and the load stops. The report counts an
// item as stored once its flush has succeeded.
func Load[T any](ctx context.Context, items iter.Seq2[T, error], add func(T) (full bool, err error), flush func() error) (redisx.LoadReport, error) {
	var (
		report   redisx.LoadReport
		buffered int64
	)
	if items == nil {
		return report, redisx.Errorf(redisx.ErrInvalid, "the iterator is nil")
	}
	store := func() error {
		if buffered == 0 {
			return nil
		}
		if err := flush(); err != nil {
			return err
		}
		report.Stored += buffered
		buffered = 0
		return nil
	}
	position := int64(-1)
	for item, err := range items {
		position++
		if position%contextCheckEvery == 0 && ctx.Err() != nil {
			return report, ctx.Err()
		}
		full := false
		if err == nil {
			full, err = add(item)
		}
		switch {
		case err == nil:
			buffered++
		case errors.Is(err, redisx.ErrInvalid) || errors.Is(err, redisx.ErrExpired):
			report.Reject(position, err)
		default:
			storeErr := store()
			if storeErr != nil && !errors.Is(storeErr, err) {
				err = errors.Join(err, storeErr)
			}
			return report, err
		}
		if full {
			if err := store(); err != nil {
				return report, err
			}
		}
	}
	err := store()
	return report, err
}

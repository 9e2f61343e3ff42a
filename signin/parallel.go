package signin

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// workers is how many round trips a report or a load has under way: enough for
// the server to work on one while the client works on another.
const workers = 3

// inParallel calls do for each of items, a few at a time, and returns the first error.
func inParallel[T any](ctx context.Context, items []T, do func(ctx context.Context, item T) error) error {
	if len(items) == 1 {
		return do(ctx, items[0])
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return do(groupCtx, item) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// numbers returns the numbers from first up to end.
func numbers(first, end int) []int {
	all := make([]int, max(0, end-first))
	for i := range all {
		all[i] = first + i
	}
	return all
}

func (c *core) allShards() []int { return numbers(0, c.shards.Count) }

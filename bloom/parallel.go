package bloom

import (
	"context"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
)

// inParallel cuts 0 to n into runs of step, and calls do for a few at a time, until one fails.
// The server can then work on one round trip while the client prepares or reads another.
func inParallel(n, step int, do func(first, end int) error) error {
	const workers = 4
	if n <= step {
		return do(0, n)
	}
	group, failed := errgroup.WithContext(context.Background())
	for worker := range workers {
		group.Go(func() error {
			for first := worker * step; first < n && failed.Err() == nil; first += workers * step {
				if err := do(first, min(first+step, n)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func hashAll(items []string) []uint64 {
	hashes := make([]uint64, len(items))
	_ = inParallel(len(items), 1<<16, func(first, end int) error { // This cannot fail.
		for i := first; i < end; i++ {
			hashes[i] = xxhash.Sum64String(items[i])
		}
		return nil
	})
	return hashes
}

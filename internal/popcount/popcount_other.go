//go:build !amd64

package popcount

func vectorAnd(_, _ []uint64) (count, done int) { return 0, 0 }

package popcount

import "golang.org/x/sys/cpu"

// vectorAnd counts the first done words of two slices of equal length.
func vectorAnd(a, b []uint64) (count, done int) {
	if done = len(a) &^ 7; done == 0 || !cpu.X86.HasAVX2 {
		return 0, 0
	}
	return andAVX2(&a[0], &b[0], done), done
}

//go:noescape
func andAVX2(a, b *uint64, words int) int

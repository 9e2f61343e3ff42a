// Package popcount counts the bits that two bitmaps share. A retention table
// spends most of its time here.
package popcount

import "math/bits"

// And returns the number of bits that are set in both a and b. The longer is cut to the shorter.
func And(a, b []uint64) int {
	n := min(len(a), len(b))
	count, done := vectorAnd(a[:n], b[:n])
	for i := done; i < n; i++ {
		count += bits.OnesCount64(a[i] & b[i])
	}
	return count
}

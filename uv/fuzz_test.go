package uv

import (
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/uv/internal/hll"
)

func FuzzRollups(f *testing.F) {
	s := sum{views: 3, capped: true}
	f.Add(s.encode())
	f.Add(s.encode() + hll.EntryOf("a").Element())
	s.sketch = new(hll.Sketch)
	s.sketch.Add(hll.EntryOf("a"))
	f.Add(s.encode())
	f.Add(s.encode()[:19])
	s.sketch[hll.Registers-1] = 51 // So high a rank needs the dense form.
	f.Add(s.encode())
	f.Fuzz(func(t *testing.T, stored string) {
		var first, again sum
		if first.addEncoded(stored) == nil {
			suite.OK(t, again.addEncoded(first.encode()))
			suite.Equal(t, again, first)
			suite.Equal(t, first.stats().Visitors >= 0, true)
		}
	})
}

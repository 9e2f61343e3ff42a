package uv

import (
	"encoding/binary"
	"errors"

	"github.com/tallybit/tallybit/uv/internal/hll"
)

// sum is the answer to a question. Its visitors are either counted by Redis, or joined here in a sketch.
type sum struct {
	views    int64
	capped   bool
	visitors int64
	sketch   *hll.Sketch
}

// join adds the visitors of a stored sketch, which is empty if there is none.
func (s *sum) join(stored string) error {
	if stored == "" {
		return nil
	}
	if s.sketch == nil {
		s.sketch = new(hll.Sketch)
	}
	return s.sketch.Merge(stored)
}

// countSketch replaces the sketch with its count.
func (s *sum) countSketch() {
	if s.sketch != nil {
		s.visitors, s.sketch = s.sketch.Estimate(), nil
	}
}

func (s *sum) stats() Stats {
	s.countSketch()
	return Stats{Visitors: s.visitors, Views: s.views, StdErr: hll.StandardError(s.visitors), Capped: s.capped}
}

func statsOf(sums []sum) []Stats {
	stats := make([]Stats, len(sums))
	for i := range sums {
		stats[i] = sums[i].stats()
	}
	return stats
}

// encode returns whether s is capped (a byte, 0 or 1), its views (a varint), and its sketch if it has one.
func (s *sum) encode() string {
	value := []byte{0}
	if s.capped {
		value[0] = 1
	}
	value = binary.AppendVarint(value, s.views)
	if s.sketch != nil {
		value = append(value, hll.Encode(s.sketch.Entries())...)
	}
	return string(value)
}

var errNoRollup = errors.New("the value is not a rollup")

// addEncoded adds a result of encode to s.
func (s *sum) addEncoded(value string) error {
	if value == "" {
		return errNoRollup
	}
	views, size := binary.Varint([]byte(value[1:min(len(value), 1+binary.MaxVarintLen64)]))
	if size <= 0 {
		return errNoRollup
	}
	s.views += views
	s.capped = s.capped || value[0] != 0
	return s.join(value[1+size:])
}

package period

import "iter"

// Span is a run of days. Both ends are included.
type Span struct{ First, Last Day }

// Len returns the number of days, which is zero for a reversed span.
func (s Span) Len() int { return max(0, int(s.Last)-int(s.First)+1) }

// Contains reports whether d lies in s.
func (s Span) Contains(d Day) bool { return s.First <= d && d <= s.Last }

// Intersect returns the days in both spans. Its Len is zero if there are none.
func (s Span) Intersect(o Span) Span {
	return Span{First: max(s.First, o.First), Last: min(s.Last, o.Last)}
}

// Days yields each day in order.
func (s Span) Days() iter.Seq[Day] {
	return func(yield func(Day) bool) {
		for i := range s.Len() {
			if !yield(s.First + Day(i)) {
				return
			}
		}
	}
}

// Periods returns, in order, the whole days, weeks or months that s touches.
// The first and the last may reach outside s.
func (s Span) Periods(g Grain) []Span {
	if s.Len() == 0 {
		return nil
	}
	periods := []Span{g.Of(s.First)}
	for p := periods[0]; p.Last < s.Last; {
		p = g.Of(p.Last + 1)
		periods = append(periods, p)
	}
	return periods
}

func (s Span) String() string { return s.First.String() + ".." + s.Last.String() }

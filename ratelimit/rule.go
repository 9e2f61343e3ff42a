package ratelimit

import (
	"fmt"
	"math/bits"
	"time"

	"github.com/tallybit/tallybit/redisx"
)

// Within these limits all sums are exact in Lua's floating-point numbers.
const (
	maxPermits = 1_000_000_000_000
	minPeriod  = time.Millisecond
	maxPeriod  = 10 * 366 * 24 * time.Hour
)

// Rule is one limit. Make it with Window or Bucket.
type Rule struct {
	window   bool
	n, burst int64
	period   time.Duration
}

// Window allows at most n permits in any stretch of time of length period. It
// remembers each grant for that long.
func Window(n int, period time.Duration) Rule {
	return Rule{window: true, n: int64(n), burst: int64(n), period: period}
}

// Bucket holds up to burst permits, starts full, and gains n each period, evenly.
// So a single period can see up to n+burst-1. It is the generic cell rate algorithm.
func Bucket(n int, period time.Duration, burst int) Rule {
	return Rule{n: int64(n), burst: int64(burst), period: period}
}

func (r Rule) String() string {
	if r.window {
		return fmt.Sprintf("Window(%d, %v)", r.n, r.period)
	}
	return fmt.Sprintf("Bucket(%d, %v, %d)", r.n, r.period, r.burst)
}

func (r Rule) check() error {
	switch {
	case min(r.n, r.burst) < 1 || max(r.n, r.burst) > maxPermits:
		return redisx.Errorf(redisx.ErrInvalid, "%v: numbers of permits must be from 1 to %d", r, int64(maxPermits))
	case r.period < minPeriod || r.period > maxPeriod:
		return redisx.Errorf(redisx.ErrInvalid, "%v: the period must be from %v to ten years", r, minPeriod)
	case float64(r.burst)/float64(r.n)*float64(r.period) > float64(maxPeriod):
		return redisx.Errorf(redisx.ErrInvalid, "%v: the bucket would take more than ten years to fill; lower the burst", r)
	}
	return nil
}

// kind returns the letter that stands for the rule's kind, in keys and in decide.lua.
func (r Rule) kind() string {
	if r.window {
		return "w"
	}
	return "b"
}

// micros returns the period by the server's clock, rounded to the strict side.
func (r Rule) micros() int64 { return (r.period + time.Microsecond - 1).Microseconds() }

// timeFor returns how long a bucket takes to gain permits: whole microseconds,
// and a fraction in n-ths of one. Nothing is rounded, so no error builds up.
func (r Rule) timeFor(permits int64) (whole, fraction int64) {
	return mulDiv(permits, r.micros(), 0, r.n)
}

// args describes the rule to decide.lua.
func (r Rule) args(cost int64) []any {
	if r.window {
		return []any{r.kind(), r.n, r.micros(), 0, 0, 0}
	}
	costWhole, costFraction := r.timeFor(cost)
	fullWhole, fullFraction := r.timeFor(r.burst)
	return []any{r.kind(), r.n, costWhole, costFraction, fullWhole, fullFraction}
}

// standing returns the permits left and the time until all are back. usage is the rule's
// two numbers from decide.lua, which include spentLater permits that are not to count.
func (r Rule) standing(usage [2]int64, spentLater int64) (remaining int, resetAfter time.Duration) {
	if r.window {
		used, untilEmpty := usage[0], usage[1]
		return int(max(0, r.n-used+spentLater)), time.Duration(untilEmpty) * time.Microsecond
	}
	whole, fraction := usage[0], usage[1] // The time that the bucket needs to fill.
	laterWhole, laterFraction := r.timeFor(spentLater)
	whole, fraction = whole-laterWhole, fraction-laterFraction
	if fraction < 0 {
		whole, fraction = whole-1, fraction+r.n
	}
	resetAfter = time.Duration(whole+min(fraction, 1)) * time.Microsecond
	fullWhole, _ := r.timeFor(r.burst)
	if whole > fullWhole {
		return 0, resetAfter // An earlier rule allowed more.
	}
	used, _ := mulDiv(whole, r.n, fraction+r.micros()-1, r.micros())
	return int(max(0, r.burst-used)), resetAfter
}

// mulDiv divides a*b+c, which may pass 64 bits, by d.
func mulDiv(a, b, c, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	q, r := bits.Div64(hi+carry, lo, uint64(d))
	return int64(q), int64(r)
}

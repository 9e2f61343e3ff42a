package period

import (
	"fmt"
	"strings"
	"time"
)

// Grain is the length of a period.
type Grain int

// The grains. Weeks are ISO weeks, from Monday to Sunday.
const (
	Daily Grain = iota
	Weekly
	Monthly
)

var grainNames = [...]string{Daily: "day", Weekly: "week", Monthly: "month"}

// ParseGrain reads "day", "week" or "month", in any letter case.
func ParseGrain(s string) (Grain, error) {
	for g, name := range grainNames {
		if strings.EqualFold(s, name) {
			return Grain(g), nil
		}
	}
	return 0, fmt.Errorf("period: %q is not day, week or month", s)
}

// Valid reports whether g is Daily, Weekly or Monthly.
func (g Grain) Valid() bool { return g >= Daily && g <= Monthly }

// Of returns the period that holds d.
func (g Grain) Of(d Day) Span {
	switch g {
	case Weekly:
		return d.Week()
	case Monthly:
		return d.Month()
	default:
		return d.Span()
	}
}

// Add returns the period n periods after the one that holds d; n may be negative.
func (g Grain) Add(d Day, n int) Span {
	switch g {
	case Weekly:
		return (d + Day(7*n)).Week()
	case Monthly:
		y, m, _ := d.Date()
		return Date(y, m+time.Month(n), 1).Month()
	default:
		return (d + Day(n)).Span()
	}
}

// Label names the period that holds d: 2025-01-05, 2025-W01 or 2025-01.
func (g Grain) Label(d Day) string {
	switch g {
	case Weekly:
		year, week := d.utc().ISOWeek()
		return fmt.Sprintf("%04d-W%02d", year, week)
	case Monthly:
		return d.utc().Format("2006-01")
	default:
		return d.String()
	}
}

func (g Grain) String() string {
	if !g.Valid() {
		return fmt.Sprintf("Grain(%d)", int(g))
	}
	return grainNames[g]
}

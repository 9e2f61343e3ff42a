package signin

import (
	"slices"
	"time"

	"github.com/tallybit/tallybit/period"
)

// month counts months from January 1970.
type month int

// undated is the month under which segments and counters are listed and loaded.
const undated month = 0

func monthOf(d period.Day) month {
	year, inYear, _ := d.Date()
	return month((year-1970)*12 + int(inYear) - 1)
}

// monthsOf returns the months that span touches.
func monthsOf(span period.Span) []month {
	if span.Len() == 0 {
		return nil
	}
	var all []month
	for m, last := monthOf(span.First), monthOf(span.Last); m <= last; m++ {
		all = append(all, m)
	}
	return all
}

func (m month) first() period.Day { return period.Date(1970, time.Month(m+1), 1) }
func (m month) span() period.Span { return period.Span{First: m.first(), Last: (m + 1).first() - 1} }

// String writes m as 2006-01.
func (m month) String() string { return m.first().String()[:len("2006-01")] }

// monthsUntil returns those of the sorted months that begin on or before day.
func monthsUntil(months []month, day period.Day) []month {
	n, _ := slices.BinarySearch(months, monthOf(day)+1)
	return months[:n]
}

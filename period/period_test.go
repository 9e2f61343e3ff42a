package period_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
)

// The model walks day by day and asks package time for each day's week and month.
func TestPeriodsAgreeWithTheCalendar(t *testing.T) {
	labels := map[period.Grain]func(time.Time) string{
		period.Daily:   func(t time.Time) string { return t.Format(time.DateOnly) },
		period.Weekly:  func(t time.Time) string { y, w := t.ISOWeek(); return fmt.Sprintf("%d-W%02d", y, w) },
		period.Monthly: func(t time.Time) string { return t.Format("2006-01") },
	}
	for grain, label := range labels {
		var want []period.Span
		at := time.Date(1968, time.January, 1, 12, 0, 0, 0, time.UTC) // A Monday.
		first, previous := period.DayOf(at, nil), ""
		for day := first; at.Year() < 2035; day, at = day+1, at.AddDate(0, 0, 1) { // 2035 begins on a Monday too.
			suite.Equal(t, period.Date(at.Date()), day)
			suite.Equal(t, grain.Label(day), label(at))
			if label(at) != previous {
				want, previous = append(want, day.Span()), label(at)
			}
			want[len(want)-1].Last = day
		}
		suite.Equal(t, period.Span{First: first, Last: want[len(want)-1].First}.Periods(grain), want)
		r := rand.New(rand.NewPCG(1, 1))
		for range 2000 {
			from, to := r.IntN(len(want)), r.IntN(len(want))
			suite.Equal(t, grain.Add(want[from].Last, to-from), want[to])
		}
	}
}

func TestStartIsTheFirstInstant(t *testing.T) {
	for _, name := range []string{"America/Santiago", "America/Havana", "Asia/Beirut", "Asia/Amman", "Australia/Lord_Howe", "UTC"} {
		zone := suite.Must(time.LoadLocation(name))(t)
		for day := range (period.Span{First: period.Date(2019, 1, 1), Last: period.Date(2027, 1, 1)}).Days() {
			start := day.Start(zone)
			if period.DayOf(start, zone) != day || period.DayOf(start.Add(-time.Second), zone) != day-1 {
				t.Fatalf("%v starts at %v in %s", day, start, name)
			}
		}
	}
}

func TestAbsurdTimesDoNotWrap(t *testing.T) {
	if day := period.DayOf(time.Unix(86400<<32+1_700_000_000, 0), nil); day < period.Date(9999, 1, 1) {
		t.Fatalf("a time millions of years off became %v", day)
	}
}

func TestText(t *testing.T) {
	var days []period.Day
	suite.OK(t, json.Unmarshal([]byte(`["2024-02-29"]`), &days))
	suite.Equal(t, string(suite.Must(json.Marshal(days))(t)), `["2024-02-29"]`)
	suite.Fails(t, json.Unmarshal([]byte(`["2025-02-29"]`), &days), "2025-02-29")
	suite.Equal(t, suite.Must(period.ParseGrain("Week"))(t), period.Weekly)
	_, err := period.ParseGrain("year")
	suite.Fails(t, err, "year")
}

func TestReversedSpanIsEmpty(t *testing.T) {
	apart := period.Span{First: 1, Last: 3}.Intersect(period.Span{First: 7, Last: 9})
	suite.Equal(t, apart.Len(), 0)
	suite.Equal(t, slices.Collect(apart.Days()), nil)
	suite.Equal(t, apart.Periods(period.Monthly), nil)
}

func Example() {
	chicago, _ := time.LoadLocation("America/Chicago")
	day := period.DayOf(time.Date(2024, time.December, 31, 2, 45, 0, 0, time.UTC), chicago)
	fmt.Println(day, period.Weekly.Label(day), day.Week(), day.Month().Len())
	// Output: 2024-12-30 2025-W01 2024-12-30..2025-01-05 31
}

func TestDayPrintsAsTimeDoes(t *testing.T) {
	for d := period.Date(-20, 1, 1); d < period.Date(10_020, 1, 1); d += 37 {
		suite.Equal(t, d.String(), d.Start(nil).Format(time.DateOnly))
	}
}

package report

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin"
	"github.com/tallybit/tallybit/uv"
)

var escapes = regexp.MustCompile("\x1b\\[[0-9;]*m")

func printed(t *testing.T, r Report, style Style) string {
	t.Helper()
	var out strings.Builder
	suite.OK(t, Text(&out, r, style))
	return out.String()
}

func cohortTable(n, periods int) (table signin.RetentionTable) {
	for day := range period.Day(n) {
		c := signin.Cohort{Period: day.Span(), Size: 1000}
		for later := range period.Day(periods) {
			c.Retained = append(c.Retained, signin.Cell{Period: (day + later + 1).Span(), Users: 1000 / int64(later+1)})
		}
		table.Cohorts = append(table.Cohorts, c)
	}
	return table
}

func retentionOf(n, periods int) Retention {
	return Retention{Timeline: Timeline{Through: period.Day(n - 1)}, Periods: periods, LastDay: period.Day(n - 1)}
}

func cohorts(n, periods int) Report {
	return NewRetention(retentionOf(n, periods), cohortTable(n, periods))
}

func TestTheTriangleIsShadedOnlyWithColourAndFitsTheTerminal(t *testing.T) {
	shaded, plain := printed(t, cohorts(30, 30), Style{Color: true, Width: 80}), printed(t, cohorts(30, 30), Style{Width: 80})
	if !strings.Contains(shaded, shadeCodes[shades]+"m 100 ") || !strings.Contains(shaded, shadeCodes[1]+"m") || escapes.MatchString(plain) {
		t.Errorf("with colour:\n%s\nwithout:\n%s", shaded, plain)
	}
	for line := range strings.Lines(plain) {
		if len(line) > 81 {
			t.Errorf("too wide: %s", line)
		}
	}
	suite.Equal(t, strings.Contains(plain, "17 more columns"), true)
	suite.Equal(t, strings.Contains(printed(t, cohorts(30, 30), Style{}), "+29"), true)
}

func TestTheCalendarIsAMonthGrid(t *testing.T) {
	first := period.Date(2024, 2, 1)
	s := Streak{Current: 2, Longest: 2, Total: 2, User: "ann", On: first + 28, Shown: first.Span()}
	s.Days = []signin.CalendarDay{{Day: first + 27, State: signin.MadeUp}, {Day: first + 28, State: signin.Checked}}
	suite.Equal(t, printed(t, NewStreak(s), Style{}), `User ann on 2024-02-29: current streak 2, longest 2, total 2

 February 2024
 Mo  Tu  We  Th  Fr  Sa  Su
              1   2   3   4
  5   6   7   8   9  10  11
 12  13  14  15  16  17  18
 19  20  21  22  23  24  25
 26  27 (28)[29]

[  ] checked in  (  ) made up
`)

	s.Days = []signin.CalendarDay{{Day: first + 27, State: signin.Frozen}, {Day: first + 28, State: signin.Checked}}
	suite.Equal(t, strings.HasSuffix(printed(t, NewStreak(s), Style{}), "27 *28*[29]\n\n[  ] checked in  (  ) made up  *  * frozen\n"), true)
}

func TestColumnsAlignBesideWideCharacters(t *testing.T) {
	hits := make([]nearby.Hit, 2)
	hits[0].ID, hits[0].Point, hits[0].Distance = "天安门", nearby.Point{Lat: 39.915119, Lon: 116.403963}, 5
	hits[1].ID, hits[1].Point, hits[1].Distance = "gate", nearby.Point{Lat: -1, Lon: 2}, 1500
	suite.Equal(t, printed(t, NewPlaces(hits), Style{}), `id            lat         lon  distance
天安门  39.915119  116.403963       5 m
gate    -1.000000    2.000000    1.5 km
`)
}

func TestEveryReportCanBeWrittenInEveryFormWhenEmptyOrTiny(t *testing.T) {
	for i, r := range []Report{
		NewActive(Timeline{}, nil), NewActive(Timeline{}, []signin.LifecycleRow{{}}), NewActive(Timeline{}, make([]signin.LifecycleRow, shortestGap)),
		cohorts(0, 1), cohorts(1, 12), cohorts(2, 1), cohorts(50, 1), NewStreak(Streak{}),
		NewTraffic(Timeline{}, uv.Stats{}, nil, uv.Ranking{}), NewTraffic(Timeline{}, uv.Stats{}, []uv.Point{{}}, uv.Ranking{Pages: []uv.PageStats{{}}}),
		NewPlaces(nil), NewLoaded(0, 0), NewLookups(Lookups{}), NewFunnel(signin.FunnelQuery{Steps: []string{"a", "b"}, WindowDays: 7}, []int64{0, 0}, 0),
		NewSplit(Retention{}, "c", nil), NewSplit(retentionOf(3, 2), "c", map[string]signin.RetentionTable{"": {}, "a": cohortTable(3, 2)}),
		NewStructures(nil), NewStructures([]Structure{{}}), NewStructures([]Structure{{Queue: &Queue{}, Events: []string{"a"}}}), NewUpgraded(nil),
	} {
		var out strings.Builder
		for _, write := range []func(io.Writer, Report) error{JSON, CSV} {
			suite.OK(t, write(&out, r))
		}
		suite.OK(t, Text(&out, r, Style{Color: true, Width: 20}))
		suite.OK(t, HTML(&out, "title", "source", r))
		if bad := regexp.MustCompile(`NaN|Inf|ZgotmplZ|%!|^null`).FindString(out.String()); bad != "" {
			t.Errorf("report %d has %s", i, bad)
		}
	}
}

func TestRunsOfEmptyCohortsAreFoldedForPeopleOnly(t *testing.T) {
	table := cohortTable(9, 2)
	for _, i := range []int{0, 1, 2, 4, 6, 7, 8} {
		table.Cohorts[i].Size, table.Cohorts[i].Retained = 0, make([]signin.Cell, 2)
	}
	r := NewRetention(retentionOf(9, 2), table)
	var page, csv strings.Builder
	suite.OK(t, HTML(&page, "", "", r))
	suite.OK(t, CSV(&csv, r))
	for _, shown := range []string{printed(t, r, Style{}), page.String()} {
		suite.Equal(t, strings.Count(shown, "no new users in 3 days"), 2)
		suite.Equal(t, strings.Contains(shown, "1970-01-02") || !strings.Contains(shown, "1970-01-05"), false)
	}
	suite.Equal(t, strings.Count(csv.String(), "\n"), 10)
}

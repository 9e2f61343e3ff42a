package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin"
)

// Streak is one user's check-ins, as of a day.
type Streak struct {
	Current int64 `json:"current"`
	Longest int64 `json:"longest"`
	Total   int64 `json:"total"`

	User string     `json:"-"`
	On   period.Day `json:"-"`
	// Shown is the days whose months are drawn.
	Shown period.Span          `json:"-"`
	Days  []signin.CalendarDay `json:"-"`
}

// NewStreak returns the report of s.
func NewStreak(s Streak) Report {
	t := table{Head: []string{"current", "longest", "total"}, Rows: [][]cell{{number(s.Current), number(s.Longest), number(s.Total)}}}
	summary := fmt.Sprintf("User %s on %v: current streak %d, longest %d, total %d", s.User, s.On, s.Current, s.Longest, s.Total)
	r := Report{data: s, records: t.records(), summary: []cell{text(summary)}}
	r.addFigure(commas(s.Current), "days in the current streak")
	r.addFigure(commas(s.Longest), "days in the longest")
	r.addFigure(commas(s.Total), "days in all")
	r.addSection(section{
		Title: "Calendar of " + Plain(s.User), About: fmt.Sprintf("As of %v. Check-ins are blue, made-up days amber, and frozen days grey.", s.On),
		Wide: true, Months: s.months(),
	})
	return r
}

// dayState is what a day of a calendar shows. It is also the name of a CSS class.
type dayState string

// The states. A missed day has none.
const (
	checked dayState = "checked"
	madeUp  dayState = "madeup"
	frozen  dayState = "frozen"
	later   dayState = "later"
)

var dayStates = map[signin.DayState]dayState{signin.Checked: checked, signin.MadeUp: madeUp, signin.Frozen: frozen}

type month struct {
	Name  string
	Weeks [][7]calendarDay
}

type calendarDay struct {
	Number string
	State  dayState
}

func (s Streak) months() (months []month) {
	states := map[period.Day]dayState{}
	for _, d := range s.Days {
		states[d.Day] = dayStates[d.State]
	}
	for _, span := range s.Shown.Periods(period.Monthly) {
		m := month{Name: span.First.Start(time.UTC).Format("January 2006")}
		for _, week := range span.Periods(period.Weekly) {
			var days [7]calendarDay
			for day := range week.Intersect(span).Days() {
				state := states[day]
				if day > s.On {
					state = later
				}
				days[day-week.First] = calendarDay{Number: strconv.Itoa(int(day-span.First) + 1), State: state}
			}
			m.Weeks = append(m.Weeks, days)
		}
		months = append(months, m)
	}
	return months
}

// calendar prints as many months side by side as fit.
func (t *terminal) calendar(months []month) {
	const monthWidth = 7*4 + 2
	abreast, anyFrozen := max(1, t.Width/monthWidth), false
	if t.Width == 0 {
		abreast = 2
	}
	for row := range slices.Chunk(months, abreast) {
		var lines [2 + 6]string
		for _, m := range row {
			lines[0] += t.Bold(pad(" "+m.Name, monthWidth, false))
			lines[1] += t.paint(dim, pad(" Mo  Tu  We  Th  Fr  Sa  Su", monthWidth, false))
			for w := range 6 {
				var week [7]calendarDay
				if w < len(m.Weeks) {
					week = m.Weeks[w]
				}
				for _, day := range week {
					lines[2+w] += t.day(day)
					anyFrozen = anyFrozen || day.State == frozen
				}
				lines[2+w] += "  "
			}
		}
		t.line("")
		for _, line := range lines {
			if strings.TrimSpace(line) != "" {
				t.line(line)
			}
		}
	}
	legend := fmt.Sprintf("%s checked in  %s made up", t.day(calendarDay{State: checked}), t.day(calendarDay{State: madeUp}))
	if anyFrozen {
		legend += "  " + t.day(calendarDay{State: frozen}) + " frozen"
	}
	t.line("\n" + legend)
}

func (t *terminal) day(d calendarDay) string {
	box, marked := map[dayState]string{checked: "[%2s]", madeUp: "(%2s)", frozen: "*%2s*"}[d.State]
	if t.Color || !marked {
		box = " %2s "
	}
	colors := map[dayState]string{checked: shadeCodes[6], madeUp: "38;5;16;48;5;214", frozen: "38;5;16;48;5;250", later: dim}
	return t.paint(colors[d.State], fmt.Sprintf(box, d.Number))
}

package report

import (
	"fmt"

	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/signin"
)

// Step is how many users got to one step of a funnel.
type Step struct {
	Step  string `json:"step"`
	Users int64  `json:"users"`
}

// funnelBar is a step as a page draws it. Width and Before are its own bar and the step before's, in percent.
type funnelBar struct {
	Name, Users, Share string
	Width, Before      float64
}

// NewFunnel returns the report of the users of each of q's steps, in data that is whole up to through.
func NewFunnel(q signin.FunnelQuery, users []int64, through period.Day) Report {
	share := func(step, of int) float64 { return 100 * float64(users[step]) / float64(max(1, users[of])) }
	t := &table{Head: []string{"step", "users", "of first", "of previous"}, barColumn: 1}
	s := section{Title: "Steps", About: "The data has none of these days.", Wide: true, Table: t}
	if q.Entered.Len() > 0 {
		s.About = fmt.Sprintf("Users who entered from %v to %v, with %d days after that for the other steps.", q.Entered.First, q.Entered.Last, q.WindowDays)
		if firstOpen := through - period.Day(q.WindowDays) + 1; firstOpen <= q.Entered.Last {
			s.Note = fmt.Sprintf("partial: for users who entered from %v on, the data ends before the window does", max(firstOpen, q.Entered.First))
		}
	}
	s.printAbove = s.About
	var steps []Step
	for i, name := range q.Steps {
		bar := funnelBar{Name: Plain(name), Users: commas(users[i]), Width: round(share(i, 0))}
		ofFirst, ofPrevious := percent(share(i, 0))+"%", ""
		if i > 0 {
			ofPrevious = percent(share(i, i-1)) + "%"
			bar.Before, bar.Share = round(share(i-1, 0)), fmt.Sprintf("%s of the step before, %s of the first", ofPrevious, ofFirst)
		}
		steps, s.Funnel = append(steps, Step{Step: name, Users: users[i]}), append(s.Funnel, bar)
		t.Rows = append(t.Rows, []cell{text(name), number(users[i]), {shown: ofFirst, Number: true}, {shown: ofPrevious, Number: true}})
	}
	// CSV has no percentages.
	records := mapped(t.records(), func(record []string) []string { return record[:2] })
	r := Report{data: steps, records: records, note: s.Note, sections: []section{s}}
	last := len(steps) - 1
	r.addFigure(commas(users[0]), "entered")
	r.addFigure(commas(users[last]), "finished")
	r.addFigure(percent(share(last, 0))+"%", "conversion")
	return r
}

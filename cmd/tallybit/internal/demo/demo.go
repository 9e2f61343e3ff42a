// Package demo tours every package on simulated data. Each result that it prints comes from a real call.
package demo

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
)

type tour struct {
	client *redisx.Client
	out    io.Writer
	style  report.Style
	rand   *rand.Rand
	weeks  period.Span // the last whole ones
	drawn  []report.Report
	err    error // of writing
}

// Run prints the tour, and returns the reports that are worth drawing.
func Run(ctx context.Context, client *redisx.Client, out io.Writer, style report.Style) ([]report.Report, error) {
	today := period.DayOf(client.Now(), nil)
	t := &tour{
		client: client, out: out, style: style, rand: rand.New(rand.NewPCG(1, 2)),
		weeks: period.Span{First: period.Weekly.Add(today, -weeks).First, Last: period.Weekly.Add(today, -1).Last},
	}
	t.say("A tour of Tallybit. All data is simulated, in an embedded server that ends with the tour.")
	for _, stop := range []struct {
		title string
		visit func(context.Context) error
	}{
		{"signin: who came back? (simulated logins)", t.activity},
		{"signin: did she check in? (simulated check-ins)", t.checkIns},
		{"uv: how many visitors? (simulated page views)", t.visitors},
		{"nearby: which free cars are nearest? (a simulated fleet)", t.cars},
		{"bloom: could this id exist? (simulated orders)", t.orders},
		{"sets: which friends do they share?", t.friends},
		{"rank: who leads?", t.scores},
		{"lock: one at a time", t.locks},
		{"ratelimit: three text messages an hour", t.limits},
		{"queue: work for now and for later", t.mail},
	} {
		t.say("\n%s", style.Bold("== "+stop.title))
		if err := stop.visit(ctx); err != nil {
			return nil, err
		}
	}
	t.say("\nNext, try a file of your own: tallybit retention FILE --by week --html report.html")
	return t.drawn, t.err
}

func (t *tour) say(format string, args ...any) {
	if t.err == nil {
		_, t.err = fmt.Fprintf(t.out, format+"\n", args...)
	}
}

func (t *tour) show(r report.Report) {
	if t.err == nil {
		t.err = report.Text(t.out, r, t.style)
	}
}

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/overlap"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
)

// logins has an empty month, and ends in the middle of one.
const logins = `user,date
1,2025-01-30
2,2025-01-31
1,2025-01-31
1,2025-02-01
3,2025-02-28
2,2025-04-10
`

func TestActivityReportsAreTheSameFromAFileAndFromAServer(t *testing.T) {
	t.Parallel()
	reports := map[string]string{
		"active --by month --json": `[{"period":"2025-01-01","active":2,"new":2,"returning":0,"resurrected":0,"dormant":0},` +
			`{"period":"2025-02-01","active":2,"new":1,"returning":1,"resurrected":0,"dormant":1},` +
			`{"period":"2025-03-01","active":0,"new":0,"returning":0,"resurrected":0,"dormant":2},` +
			`{"period":"2025-04-01","active":1,"new":0,"returning":0,"resurrected":1,"dormant":0}]`,
		"active --by month --from 2025-04-20 --csv": "period,active,new,returning,resurrected,dormant\n2025-04-01,1,0,0,1,0",
		"active --from 2026-01-01 --json":           `[]`,
		"retention --to 2024-01-01 --json":          `[]`,
		"retention --by month --periods 4 --to 2025-02-01 --json": `[{"period":"2025-01-01","size":2,"retained":[1,0,1,null]},` +
			`{"period":"2025-02-01","size":1,"retained":[0,0,null,null]}]`,
		"retention --by month": `
Percent of each month's new users who were active n months later.
cohort    users    +1   +2   +3
2025-01       2  50.0  0.0 50.0*
2025-02       1   0.0  0.0*
2025-03       0
2025-04*      0
average       3  33.3  0.0
* partial: the data ends before 2025-04 is over`,
		"streak --user 1 --on 2025-02-02 --json":      `{"current":3,"longest":3,"total":3}`,
		"streak --user 1 --on 2025-01-30 --json":      `{"current":1,"longest":1,"total":1}`,
		"streak --user 1 --on 2025-02-03 --json":      `{"current":0,"longest":3,"total":3}`,
		"streak --user nobody --on 2025-02-02 --json": `{"current":0,"longest":0,"total":0}`,
	}
	for _, ids := range []string{"", " --dense 0-9"} {
		e, at := server(t)
		tallybit(t, logins, "load activity - --json"+ids+at).prints(t, `{"stored":6,"rejected":0}`)
		keys := e.Keys(t)
		for line, want := range reports {
			tallybit(t, logins, line+" -"+ids).prints(t, want)
			tallybit(t, "", line+at).prints(t, want)
		}
		suite.Equal(t, e.Keys(t), keys)
	}
	tallybit(t, logins, "active - --by month --json").says(t, done, "2025-04 is over")
}

func TestWeeklyReportsEqualARecount(t *testing.T) {
	t.Parallel()
	r, first := rand.New(rand.NewPCG(3, 3)), period.Date(2024, 12, 2)
	var (
		text   strings.Builder
		weeks  [10]map[int]bool
		joined = map[int]int{}
	)
	for w := range weeks {
		weeks[w] = map[int]bool{}
		for range 150 {
			id := r.IntN(100 + 30*w)
			fmt.Fprintf(&text, "u%d\t%v\n", id, first+period.Day(7*w+r.IntN(7)))
			if weeks[w][id] = true; joined[id] == 0 {
				joined[id] = w + 1
			}
		}
	}
	half := strings.Index(text.String(), "\nu1") + 1
	files := []string{file(t, "late.tsv", text.String()[half:]), file(t, "early.tsv", text.String()[:half])}
	cohorts := decode[[]report.Cohort](t, tallybit(t, "", "retention --by week --json", files...))
	rows := decode[[]report.ActiveRow](t, tallybit(t, "", "active --by week --json", files...))
	suite.Equal(t, len(cohorts), len(weeks))
	for w := range weeks {
		want := report.Cohort{Period: first + period.Day(7*w), Retained: make([]*int64, 12)}
		for later := w + 1; later < len(weeks); later++ {
			want.Retained[later-w-1] = new(int64)
		}
		for id := range weeks[w] {
			if joined[id] != w+1 {
				continue
			}
			want.Size++
			for later := w + 1; later < len(weeks); later++ {
				if weeks[later][id] {
					*want.Retained[later-w-1]++
				}
			}
		}
		suite.Equal(t, cohorts[w], want)
		suite.Equal(t, [2]int64{rows[w].Active, rows[w].New}, [2]int64{int64(len(weeks[w])), want.Size})
	}
}

func TestDaysBeginInTheZone(t *testing.T) {
	t.Parallel()
	const night, morning = "user,time\nann,2025-06-11T02:45Z\n", "user,time\nann,2025-06-11T14:00Z\n"
	const streak, two = "streak --user ann --on 2025-06-11 --json", `{"current":2,"longest":2,"total":2}`
	tallybit(t, night+morning, streak+" -").prints(t, `{"current":1,"longest":1,"total":1}`)
	tallybit(t, night+morning, streak+" - --zone America/Chicago").prints(t, two)
	tallybit(t, night+morning, streak+" - --zone=-05:00").prints(t, two)

	_, at := server(t)
	tallybit(t, morning, "load activity - --zone America/Chicago"+at).says(t, done)
	tallybit(t, night, "load activity -"+at).says(t, done)
	tallybit(t, "", streak+at).prints(t, two)
	tallybit(t, night, "load activity - --zone UTC"+at).says(t, failed, "zone is America/Chicago")

	tallybit(t, night+morning, "load activity - --name fixed --zone=-05:00"+at).says(t, done)
	tallybit(t, "", streak+at+" --name fixed --zone=-05:00:00").prints(t, two)
}

func TestRetentionReachesTheLastDayThatCanBeStored(t *testing.T) {
	t.Parallel()
	for by, first := range map[string]string{"day": "2099-12-30", "week": "2099-12-21", "month": "2099-11-01"} {
		r := tallybit(t, "user,date\nann,"+first+"\nann,2099-12-31\n", "retention - --periods 1 --to 2099-12-31 --csv --by "+by)
		mentions(t, r.says(t, done).out, first+",1,1\n")
	}
}

func TestEveryRejectedRowIsNamedByItsLine(t *testing.T) {
	t.Parallel()
	_, at := server(t)
	text := "Logins\n\nuser,date\n" + strings.Repeat("1,2025-01-01\n\n10,2025-01-01\n", 1500)
	r := tallybit(t, text, "load activity - --dense 0-9 --json"+at).prints(t, `{"stored":1500,"rejected":1500}`)
	mentions(t, r.err, "stdin: line 6: rejected: the id 10 is outside the dense range 0-9", "stdin: line 4503: ")
	suite.Equal(t, strings.Count(r.err, "\n"), 1500)
}

func TestNothingIsCreatedByAReportOrByAUselessFile(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	for _, line := range []string{"active", "retention", "streak --user 1", "uv", "nearby --at=1,2", "bloom --check -"} {
		tallybit(t, "x", line+at).says(t, failed, "is stored under the prefix", "inspect")
	}
	for _, kind := range []string{"activity", "log", "places", "items"} {
		tallybit(t, "\n", "load "+kind+" -"+at).says(t, failed, "no row")
	}
	tallybit(t, logins, "load activity - missing.csv"+at).says(t, failed, "missing.csv")
	suite.Equal(t, e.Keys(t), nil)
}

func TestAnApplicationsPopulationIsReadAsItIsStored(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	const id = 18446744073709551615
	app := suite.Must(signin.Open(t.Context(), e.Client, "app", redisx.Mapped[uint64](100), signin.Config{KeepDays: 40}))(t)
	today := period.DayOf(time.Now(), nil)
	suite.Must(app.Program("daily", signin.Rules{}).Load(t.Context(), suite.Seq([]signin.Record[uint64]{{ID: id, Day: today - 400}, {ID: id, Day: today - 1}})))(t)
	at += " --name app --event daily --json"

	tallybit(t, fmt.Sprintf("user,date\n%d,%v\nann,%[2]v\n", uint64(id), today-2), "load activity -"+at).
		prints(t, `{"stored":1,"rejected":1}`).says(t, done, `"ann" is not a whole number`)
	tallybit(t, "", fmt.Sprintf("streak --user %d --on %v", uint64(id), today)+at).prints(t, `{"current":2,"longest":2,"total":3}`)
	rows := decode[[]report.ActiveRow](t, tallybit(t, "", "active"+at).says(t, done, "have expired"))
	suite.Equal(t, rows[len(rows)-2], report.ActiveRow{Period: today - 2, Active: 1, Resurrected: 1})
	tallybit(t, "", "retention --by week"+at).says(t, done, "have expired")
	tallybit(t, "", "active --from "+(today-400).String()+at).says(t, failed, "expired")
	tallybit(t, "", "active"+at+" --event typo").says(t, failed, "--event", `the events are: "daily"`)
}

const events = `user,time,action,via
ann,2025-03-03 12:00,signup,ads
bob,2025-03-03 18:00,signup,ads
bob,2025-03-03 09:00,signup,search
cy,2025-03-04,signup,ads
ann,2025-03-04,cart,
ann,2025-03-05,buy,
bob,2025-03-04,buy,
bob,2025-03-05,cart,
cy,2025-03-09,cart,
di,2025-03-09,buy,
`

func TestEventsOfOneFile(t *testing.T) {
	t.Parallel()
	_, at := server(t)
	tallybit(t, events, "load activity - --event-column action --json"+at).prints(t, `{"stored":10,"rejected":0}`).says(t, done, `"buy", "cart", "signup"`)
	for line, want := range map[string]string{
		"funnel --steps signup,cart,buy --json":           `[{"step":"signup","users":3},{"step":"cart","users":3},{"step":"buy","users":1}]`,
		"funnel --steps signup,cart,buy --window 2 --csv": "step,users\nsignup,3\ncart,2\nbuy,1",
		"funnel --steps signup,cart --from 2025-03-04 --window 5": `
Users who entered from 2025-03-04 to 2025-03-04, with 5 days after that for the other steps.
step    users  of first  of previous
signup      1      100%
cart        1      100%         100%`,
		"retention --event signup --return buy --periods 2 --json": `[{"period":"2025-03-03","size":2,"retained":[1,1]},{"period":"2025-03-04","size":1,"retained":[0,0]}]`,
		"active --event buy --by month --csv":                      "period,active,new,returning,resurrected,dormant\n2025-03-01,3,3,0,0,0",
		"streak --event cart --user bob --on 2025-03-06 --json":    `{"current":1,"longest":1,"total":1}`,
	} {
		tallybit(t, events, line+" - --event-column action").prints(t, want)
		tallybit(t, "", line+at).prints(t, want).says(t, done, `reading "users", event `)
	}
	tallybit(t, events, "funnel - --steps signup,refund --csv").prints(t, "step,users\nsignup,3\nrefund,0").says(t, done, `no row has the event "refund"`, "partial")
	tallybit(t, events, "active - --event-column action --event Buy").says(t, failed, `the events are: "buy", "cart", "signup"`)
	for _, line := range []string{"active", "streak --user ann", "funnel --steps signup,refund", "retention --event signup --return refund"} {
		tallybit(t, "", line+at).says(t, failed, `the events are: "buy", "cart", "signup"`)
	}
	tallybit(t, events, "load activity - --name buyers --event-column action --event buy --where user!=di --json"+at).prints(t, `{"stored":2,"rejected":0}`)
	tallybit(t, "", "active --name buyers"+at).says(t, failed, `the events are: "buy"`)
	tallybit(t, events, "active - --where user=nobody").says(t, failed, "no row could be used", "10 were left out")
}

func TestRetentionIsSplitByTheEarliestRow(t *testing.T) {
	t.Parallel()
	const line = "retention - --event-column action --event signup --return buy --split via --periods 2"
	tallybit(t, events, line+" --json").prints(t, `[{"value":"ads","cohorts":[{"period":"2025-03-03","size":1,"retained":[0,1]},{"period":"2025-03-04","size":1,"retained":[0,0]}]},`+
		`{"value":"search","cohorts":[{"period":"2025-03-03","size":1,"retained":[1,0]},{"period":"2025-03-04","size":0,"retained":[0,0]}]}]`)
	mentions(t, tallybit(t, events, line+" --csv").out, "value,period,size,day_1,day_2\nads,2025-03-03,1,0,1\n")
	mentions(t, tallybit(t, events, line).out, `who did "buy"`, "via = ads", "via = search")
	tallybit(t, "user,date\n"+strings.ReplaceAll(numbers(0, 300), "\n", ",2025-03-04\n"), "retention - --split user").says(t, failed, "300 values", "--where")
}

func TestTheStreakOfAPlainEventEqualsThatOfAProgramme(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	r, first := rand.New(rand.NewPCG(4, 4)), period.Date(2024, 2, 10)
	var records []signin.Record[int64]
	for day := first; day < first+60; day++ {
		if r.IntN(4) > 0 {
			records = append(records, signin.Record[int64]{ID: 1, Day: day})
		}
	}
	app := suite.Must(signin.Open(t.Context(), e.Client, usersName, redisx.Dense[int64](0, 9), signin.Config{}))(t)
	suite.Must(app.Event("plain").Load(t.Context(), suite.Seq(records)))(t)
	suite.Must(app.Program("daily", signin.Rules{}).Load(t.Context(), suite.Seq(records)))(t)
	for on := first - 1; on < first+65; on += 3 {
		line := fmt.Sprintf("streak --user 1 --on %v%s --event ", on, at)
		tallybit(t, "", line+"plain").prints(t, tallybit(t, "", line+"daily").says(t, done).out)
	}
}

func TestAReportEndsAtToday(t *testing.T) {
	t.Parallel()
	_, at := server(t)
	const stray = "9,2098-01-01\n"
	tallybit(t, logins+stray, "load activity -"+at).says(t, done)
	tallybit(t, accessLog+hit(1, "2098-01-01", "/"), "load log -"+at).says(t, done)
	for line, clean := range map[string]string{"active --csv": logins, "retention --by week": logins, "uv --json": accessLog} {
		want, withStray := tallybit(t, clean, line+" -").says(t, done).out, logins+stray
		if clean == accessLog {
			withStray = accessLog + hit(1, "2098-01-01", "/")
		}
		tallybit(t, withStray, line+" -").prints(t, want).says(t, done, "left out: 2098-01-01", "--to")
		tallybit(t, "", line+at).prints(t, want).says(t, done, "up to 2098-01-01", "--to")
	}
	tallybit(t, logins+stray, "streak - --user 2 --json").prints(t, `{"current":1,"longest":1,"total":2}`)
	for _, from := range []string{" -", at} {
		mentions(t, tallybit(t, logins+stray, "active --by month --from 2098-01-01 --to 2098-01-01 --csv"+from).out, "2098-01-01,1,1,")
	}
}

func TestAStrayEarlyDateMakesOneLine(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "page.html")
	for line, text := range map[string]string{"active -": logins + "9,2021-01-01\n", "uv -": accessLog + hit(1, "2021-01-01", "/")} {
		out := tallybit(t, text, line+" --html", page).says(t, done).out
		html := string(suite.Must(os.ReadFile(page))(t))
		for _, shown := range []string{out, html} {
			mentions(t, shown, "2021-01-01", "2025-03-01", " days")
			suite.Equal(t, strings.Contains(shown, "2023-"), false)
		}
		mentions(t, tallybit(t, text, line+" --csv").out, "2023-01-01,0,0")
	}
}

func TestWorkIsInProportionToTheFile(t *testing.T) {
	t.Parallel()
	var sparse, scattered, log strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&sparse, "%d,2025-01-%02d\n", i*499_979, 1+i%28)
	}
	mentions(t, tallybit(t, sparse.String(), "active - --dense 0-999999999 --by month --csv").out, "2025-01-01,2000,2000,")
	for i := range 150_000 {
		fmt.Fprintf(&scattered, "u%d,%v\n", i, period.Day(1+i%19_000))
	}
	tallybit(t, scattered.String(), "active -").says(t, failed, "19000 different days", "load activity")
	for day := range period.Day(overlap.MaxDays + 1) {
		log.WriteString(hit(1, day.String(), "/"))
	}
	_, at := server(t)
	tallybit(t, log.String(), "uv -").says(t, failed, "different days", "--from")
	tallybit(t, log.String(), "load log -"+at).says(t, failed, "different days")
	suite.Equal(t, decode[report.Visits](t, tallybit(t, log.String(), "uv - --json --to 1970-01-09")).Views, 9)
	tallybit(t, "1,2000-01-01\n1,2025-01-01\n", "retention - --periods 3000").says(t, failed, "cells", "--periods")
}

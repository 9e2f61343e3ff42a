package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
)

// The files cover so many days, from fileStart.
const fileDays = 30

var fileStart = period.Date(2025, 6, 1)

// workspace is a folder for the built command and its input.
type workspace struct {
	e        *Env
	dir, url string
}

func newWorkspace(e *Env) workspace {
	w := workspace{e: e, dir: must(os.MkdirTemp("", "tallybit-bench-")), url: "redis://" + e.site.addrs[0]}
	e.Cleanup(func() { _ = os.RemoveAll(w.dir) })
	return w
}

func (w workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w workspace) build() {
	w.output("go", "build", "-C", suite.Root(), "-o", w.dir, "./cmd/tallybit")
}

// output runs a program in the folder. Its notices are shown only if it fails.
func (w workspace) output(program string, args ...string) string {
	var notices strings.Builder
	cmd := exec.CommandContext(w.e.Ctx, program, args...)
	cmd.Dir, cmd.Stderr = w.dir, &notices
	out, err := cmd.Output()
	require(err == nil, "%s: %v: %s", program, err, &notices)
	return string(out)
}

// tallybit runs the command with the words of line, and returns the JSON that it prints.
func (w workspace) tallybit(line string) string {
	return w.output(w.path("tallybit"), strings.Fields(line+" --json")...)
}

// load runs a load into the servers, and checks that it stored every row.
func (w workspace) load(line string, rows int) {
	agree("the rows stored", decode[struct{ Stored int }](w.tallybit("load "+line+" --redis "+w.url)).Stored, rows)
}

// write makes a file of n rows. Each file draws the same random numbers.
func (w workspace) write(name, header string, n int, row func(line []byte, r *rand.Rand) []byte) {
	file, r := must(os.Create(w.path(name))), rand.New(rand.NewPCG(*seedFlag, 0))
	out := bufio.NewWriterSize(file, 1<<20)
	must(out.WriteString(header))
	for range n {
		must(out.Write(row(out.AvailableBuffer(), r)))
	}
	check(out.Flush())
	check(file.Close())
}

func decode[T any](text string) (v T) {
	check(json.Unmarshal([]byte(text), &v))
	return v
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// commandLoad sets the command, which parses the file and fills the calendars
// too, against redis-cli with the activity's SETBITs ready made.
func commandLoad(e *Env) {
	if e.SkipOn("a load is for a real server", "embedded") {
		return
	}
	w, dates := newWorkspace(e), dayNames(period.Span{First: fileStart, Last: fileStart + fileDays - 1})
	hasPeer := e.On != "cluster" && installed("redis-cli") // --pipe follows no redirection.
	pipe := func(c *Caller) any {
		host, port, err := net.SplitHostPort(e.site.addrs[0])
		check(err)
		file, cmd := must(os.Open(w.path("setbits"))), exec.CommandContext(c, "redis-cli", "-h", host, "-p", port, "--pipe")
		defer file.Close()
		cmd.Stdin = file
		return noAnswer(cmd.Run())
	}
	row := func(op, header, format string, rows int) Row {
		users, part := rows/10, min(rows/10, 1_000_000)
		dense := " --dense 0-" + strconv.Itoa(users-1)
		activity := func(line []byte, r *rand.Rand) []byte {
			return fmt.Appendf(line, format, r.IntN(users), dates[r.IntN(fileDays)])
		}
		// The peer is timed on a part, which is not charged for allocating the whole bitmaps.
		allocate := func() {
			send(e.Ctx, e.Direct, mapped(numbered("active:", fileDays), func(key string) []string { return []string{"setbit", key, strconv.Itoa(users), "0"} }))
		}
		return Row{
			Op: op, Size: short(rows) + " rows, " + short(users) + " users", Items: rows, Before: e.Flush,
			Needs: func() {
				w.write("all", header, rows, activity)
				w.write("part", header, part, activity)
				w.write("setbits", "", part, func(line []byte, r *rand.Rand) []byte {
					id, key := strconv.Itoa(r.IntN(users)), "active:"+strconv.Itoa(r.IntN(fileDays))
					return fmt.Appendf(line, "*4\r\n$6\r\nSETBIT\r\n$%d\r\n%s\r\n$%d\r\n%s\r\n$1\r\n1\r\n", len(key), key, len(id), id)
				})
			},
			Ours:  func(*Caller) any { w.load("activity all"+dense, rows); return nil },
			Peers: sidesIf(hasPeer, Side{Name: "redis-cli --pipe", Items: part, Before: allocate, Call: pipe}),
			Check: func(c *Caller) {
				if !hasPeer {
					return
				}
				e.Deleter("tb:*")()
				w.load("activity part"+dense, part)
				for i, day := range decode[[]struct{ Active int64 }](w.tallybit("active --redis " + w.url)) {
					agree("the active users", day.Active, must(e.Direct.BitCount(c, "active:"+strconv.Itoa(i), nil).Result()))
				}
			},
		}
	}
	e.Run(Table{Setup: w.build, Rows: []Row{
		row("load activity", "user_id,date\n", "%d,%s\n", e.Pick(1_000_000, 10_000_000)),
		row("load activity, JSON Lines", "", `{"user_id":%d,"date":"%s"}`+"\n", e.Pick(100_000, 1_000_000)),
	}})
}

// writeLog makes a combined log in time order: a visitor for ten lines, and pages by a Zipf law.
func (w workspace) writeLog(lines int) {
	pages, i := rand.NewZipf(w.e.Rand, 1.1, 1, 9999), 0
	w.write("access.log", "", lines, func(line []byte, r *rand.Rand) []byte {
		at, visitor := fileStart.Start(nil).Add(fileDays*24*time.Hour/time.Duration(lines)*time.Duration(i)), r.IntN(lines/10)
		i++
		return fmt.Appendf(line, "10.%d.%d.%d - - [%s] \"GET /articles/%d?ref=%d HTTP/1.1\" 200 5120 \"https://example.com/\" %q\n",
			visitor>>16, visitor>>8&255, visitor&255, at.Format("02/Jan/2006:15:04:05 -0700"), pages.Uint64(), i%7,
			"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36")
	})
}

func commandUV(e *Env) {
	if e.SkipOn("a load is for a real server", "embedded") {
		return
	}
	w, lines := newWorkspace(e), e.Pick(100_000, 1_000_000)
	// The common format stops before the referrer and the agent, which neither side needs.
	args := strings.Fields("--no-global-config --log-format=COMMON --no-query-string --http-method=no --http-protocol=no --no-progress --max-items=30 -o json")
	for panel := range strings.FieldsSeq(`REQUESTS_STATIC NOT_FOUND HOSTS OS BROWSERS VISIT_TIMES VIRTUAL_HOSTS REFERRERS
		REFERRING_SITES KEYPHRASES STATUS_CODES REMOTE_USER CACHE_STATUS GEO_LOCATION MIME_TYPE TLS_TYPE`) {
		args = append(args, "--ignore-panel="+panel)
	}
	var ours, theirs string
	rows := []Row{{
		Op: "load log", Items: lines, Before: e.Flush,
		Ours: func(*Caller) any { w.load("log access.log", lines); return nil },
	}, {
		Op: "uv on a file", Items: lines,
		Ours: func(*Caller) any { ours = w.tallybit("uv access.log"); return nil },
		Peers: sidesIf(installed("goaccess"), Side{Name: "GoAccess", Call: func(*Caller) any {
			theirs = w.output("goaccess", append(args, "access.log")...)
			return nil
		}}),
		Check: func(*Caller) {
			if theirs != "" {
				sameVisits(ours, theirs)
			}
		},
	}}
	if e.On != "single" { // A report on a file uses no server.
		rows = rows[:1]
	}
	e.Run(Table{Size: short(lines) + " lines", Setup: func() { w.build(); w.writeLog(lines) }, Rows: rows})
}

// sameVisits compares the command's report with GoAccess's.
func sameVisits(ours, theirs string) {
	type count struct{ Count float64 }
	type panel struct {
		Data []struct{ Hits, Visitors count }
	}
	type visits struct{ Visitors, Views float64 }
	a, b := decode[struct{ Series, Top []visits }](ours), decode[struct{ Visitors, Requests panel }](theirs)
	slices.Reverse(b.Visitors.Data)
	agree("the days", len(a.Series), len(b.Visitors.Data))
	for i, day := range b.Visitors.Data {
		agree("a day's views", a.Series[i].Views, day.Hits.Count)
		require(math.Abs(a.Series[i].Visitors/day.Visitors.Count-1) < 0.04, "the visitors of day %d differ by over 4%%", i)
	}
	for i, page := range a.Top {
		agree("a top page's views", page.Views, b.Requests.Data[i].Hits.Count)
	}
}

// commandEmbedded sets reports on a file against the other ways in which the command gives the same answer.
func commandEmbedded(e *Env) {
	if e.SkipOn("a report on a file uses no server", "cluster", "network", "embedded") {
		return
	}
	w, rows := newWorkspace(e), e.Pick(50_000, 200_000)
	users, platforms, steps := rows/10, []string{"android", "ios", "web"}, []string{"signup", "cart", "buy"}
	writeLogins := sync.OnceFunc(func() {
		w.write("logins.csv", "user_id,date,platform\n", rows, func(line []byte, r *rand.Rand) []byte {
			user := r.IntN(users)
			return fmt.Appendf(line, "%d,%v,%s\n", user, fileStart+period.Day(r.IntN(fileDays)), platforms[user%len(platforms)])
		})
	})
	onRedis := func(file, report string) []Side {
		return []Side{{Name: "load and report on Redis", Before: e.Flush, Call: func(*Caller) any {
			w.load("activity "+file+" --users "+strconv.Itoa(users), rows)
			return w.tallybit(report + " --redis " + w.url)
		}}}
	}
	const funnel = "funnel --steps signup,cart,buy --window 7"
	e.Run(Table{Size: short(rows) + " rows, " + short(users) + " users", Setup: w.build, Rows: []Row{{
		Op: "retention on a file, text ids", Items: rows, Needs: writeLogins,
		Ours:  func(*Caller) any { return w.tallybit("retention logins.csv") },
		Peers: onRedis("logins.csv", "retention"),
	}, {
		Op: "retention --split, three values", Items: rows, Needs: writeLogins,
		Ours: func(*Caller) any {
			tables := map[string]any{}
			for _, split := range decode[[]map[string]any](w.tallybit("retention logins.csv --split platform")) {
				tables[fmt.Sprint(split["value"])] = split["cohorts"]
			}
			return mapped(platforms, func(platform string) any { return tables[platform] })
		},
		Peers: []Side{{Name: "a --where for each", Call: func(*Caller) any {
			return mapped(platforms, func(platform string) any {
				return decode[any](w.tallybit("retention logins.csv --where platform=" + platform))
			})
		}}},
	}, {
		Op: "funnel on a file, three steps", Items: rows,
		Needs: func() {
			w.write("events.csv", "user_id,date,action\n", rows, func(line []byte, r *rand.Rand) []byte {
				return fmt.Appendf(line, "%d,%v,%s\n", r.IntN(users), fileStart+period.Day(r.IntN(fileDays)), steps[r.IntN(len(steps))])
			})
		},
		Ours:  func(*Caller) any { return w.tallybit(funnel + " events.csv") },
		Peers: onRedis("events.csv --event-column action", funnel),
	}}})
}

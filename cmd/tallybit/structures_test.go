package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/lock"
	"github.com/tallybit/tallybit/queue"
	"github.com/tallybit/tallybit/rank"
	"github.com/tallybit/tallybit/uv"
)

func hit(visitor int, day, page string) string {
	return fmt.Sprintf("192.0.2.%d - - [%sT12:00:00Z] \"GET %s HTTP/1.1\" 200 1\n", visitor, day, page)
}

var accessLog = hit(1, "2025-03-03", "/b?x=1") + hit(2, "2025-03-01", "/b") + hit(1, "2025-03-01", "/a") + hit(1, "2025-03-03", "/a") + hit(3, "2025-03-03", "/c")

func TestVisitors(t *testing.T) {
	t.Parallel()
	_, at := server(t)
	tallybit(t, accessLog+"junk\n", "load log - --json"+at).prints(t, `{"stored":5,"rejected":1}`).says(t, done, "line 6")
	for line, want := range map[string]string{
		"uv --top 2 --json": `{"visitors":3,"views":5,"series":[{"period":"2025-03-01","visitors":2,"views":2},{"period":"2025-03-02","visitors":0,"views":0},` +
			`{"period":"2025-03-03","visitors":2,"views":3}],"top":[{"page":"/a","visitors":1,"views":2},{"page":"/b","visitors":2,"views":2}]}`,
		"uv --by month --page /a --page /c --top 0 --json": `{"visitors":2,"views":3,"series":[{"period":"2025-03-01","visitors":2,"views":3}],"top":[]}`,
		"uv --by week --to 2025-02-24 --top 1 --csv":       "period,visitors,views,page\n2025-02-24,2,2,\n,1,1,/a",
		"uv --from 2026-01-01 --json":                      `{"visitors":0,"views":0,"series":[],"top":[]}`,
	} {
		tallybit(t, accessLog, line+" -").prints(t, want)
		tallybit(t, "", line+at).prints(t, want)
	}
}

func TestAReportOverWholeMonthsCachesNothing(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	tallybit(t, accessLog+hit(1, "2025-05-05", "/a"), "load log -"+at).says(t, done)
	keys := e.Keys(t)
	suite.Equal(t, decode[report.Visits](t, tallybit(t, "", "uv --by month --json"+at)), report.Visits{Visitors: 3, Views: 6})
	suite.Equal(t, e.Keys(t), keys)
}

func TestNoViewIsLoadedTwice(t *testing.T) {
	t.Parallel()
	_, at := server(t)
	load := func(views int64, logs ...string) {
		t.Helper()
		for i, text := range logs {
			logs[i] = file(t, "access.log", text)
		}
		tallybit(t, "", "load log"+at, logs...).says(t, done)
		suite.Equal(t, decode[report.Visits](t, tallybit(t, "", "uv --json"+at)).Views, views)
	}
	grown, other := accessLog+hit(4, "2025-03-03", "/a"), hit(9, "2025-03-04", "/z")
	load(5, accessLog)
	load(5, strings.ReplaceAll(accessLog, "\n", "\r\n"))
	load(6, grown)
	load(7, other, "", accessLog, grown)
	load(9, grown+hit(4, "2025-03-03", "/a")+hit(4, "2025-03-03", "/a"))
	first, _, _ := strings.Cut(accessLog, "\n")
	tallybit(t, first, "load log -"+at).says(t, failed, "count twice")
	load(18, first+"\n"+strings.Repeat(hit(8, "2025-03-03", "/y"), 8)) // Another log, which happens to start alike.
}

func TestOverlappingLogsAreRefused(t *testing.T) {
	t.Parallel()
	var lines []string
	for i := range 12 {
		lines = append(lines, fmt.Sprintf("192.0.2.%d - - [2025-03-0%dT10:00:%02dZ] \"GET / HTTP/1.1\" 200 1\n", i, 1+i/6, i))
	}
	part := func(from, to int) string { return strings.Join(lines[from:to], "") }
	e, at := server(t)
	loaded := file(t, "loaded.log", part(2, 8))
	tallybit(t, "", "load log"+at, loaded).says(t, done)
	keys := e.Keys(t)
	for _, text := range []string{part(8, 12) + part(2, 8), part(0, 3), part(7, 12), part(4, 5), part(0, 12)} {
		tallybit(t, text, "load log -"+at).says(t, failed, "overlaps", "loaded.log", "count twice", "--allow-overlap")
		tallybit(t, text, "uv", loaded, "-").says(t, failed, "overlaps", "loaded.log")
	}
	suite.Equal(t, e.Keys(t), keys)
	tallybit(t, part(0, 2)+part(8, 12), "load log -"+at).says(t, done)
	suite.Equal(t, decode[report.Visits](t, tallybit(t, "", "uv --json"+at)).Views, 12)
	tallybit(t, part(4, 5), "load log - --allow-overlap"+at).says(t, done)
	suite.Equal(t, decode[report.Visits](t, tallybit(t, "", "uv --json"+at)).Views, 13)
	tallybit(t, part(0, 8)+part(4, 12), "uv -").says(t, failed, "twice", "--allow-overlap")
	tallybit(t, part(0, 8)+part(4, 12), "uv - --allow-overlap").says(t, done)
}

func TestACappedFigureSaysSo(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	suite.Must(uv.Open(t.Context(), e.Client, siteName, uv.Config{Shards: 1, MaxPages: 1}))(t)
	tallybit(t, accessLog, "load log -"+at).says(t, done)
	page := filepath.Join(t.TempDir(), "page.html")
	at += " --page /a --page /b --page /c --html " + page
	mentions(t, tallybit(t, "", "uv"+at).out, "≥", "capped")
	mentions(t, tallybit(t, "", "uv --json"+at).out, `"capped":true`, `"top_capped":true`)
	mentions(t, tallybit(t, "", "uv --csv"+at).out, "page,capped\n", ",true\n")
	mentions(t, string(suite.Must(os.ReadFile(page))(t)), "≥", "capped")
}

func TestRowsThatOnlyTheStoreRefusesAreNamedByTheirLines(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	suite.Must(uv.Open(t.Context(), e.Client, siteName, uv.Config{KeepDays: 10}))(t)
	fresh, old := hit(1, time.Now().UTC().Format(time.DateOnly), "/"), hit(1, "2001-01-01", "/")
	r := tallybit(t, fresh+"\n"+fresh+"\n"+old+"junk\n"+fresh+strings.Repeat(old, 1002), "load log - --json"+at).prints(t, `{"stored":3,"rejected":1004}`)
	mentions(t, r.err, "line 5: rejected", "expired", "line 6: rejected", "line 8: rejected", "line 1006: rejected", "3 later rows")
}

func TestPlaces(t *testing.T) {
	t.Parallel()
	const places = "id,lat,lon\nmoved,10,10\npole,-90,0\neast,0,-179.99\nfar,0,170\nmoved,0,179.995\n"
	_, at := server(t)
	tallybit(t, places, "load places - --json"+at).prints(t, `{"stored":4,"rejected":1}`).
		says(t, done, `line 3: rejected: item "pole"`, `line 6: the id "moved" is repeated`)
	for _, from := range []string{" -", at} {
		found := decode[[]report.Place](t, tallybit(t, places, "nearby --at=0,180 --radius 5km --json"+from))
		suite.Equal(t, len(found), 2)
		suite.Equal(t, fmt.Sprintf("%s %.3f %.0f %s", found[0].ID, found[0].Lon, found[0].Meters/10, found[1].ID), "moved 179.995 56 east")
		suite.Equal(t, len(decode[[]report.Place](t, tallybit(t, places, "nearby --at=0,180 --limit 3 --json"+from))), 3)
		tallybit(t, places, "nearby --at=50,50 --radius 1mi --json"+from).prints(t, "[]")
	}
	tallybit(t, "id,lat,lon\nfar,1,1\nnew,2,2\n", "load places -"+at).says(t, done, "stored already under the same id: 1")
}

func numbers(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintln(&text, i)
	}
	return text.String()
}

func TestBloom(t *testing.T) {
	t.Parallel()
	known, unknown := file(t, "known", numbers(0, 2000)+"7\n"), file(t, "unknown", numbers(2000, 12_000))
	_, at := server(t)
	tallybit(t, numbers(0, 2000), "load items - --json"+at).prints(t, `{"stored":2000,"rejected":0}`)
	for _, from := range []string{" -", at} {
		tallybit(t, numbers(0, 2000), "bloom --json --check "+known+from).prints(t, `{"checked":2001,"maybe":2001}`)
		if n := decode[report.Lookups](t, tallybit(t, numbers(0, 2000), "bloom --json --check "+unknown+from)).Maybe; n < 5 || n > 150 {
			t.Errorf("%d false positives in 10,000 at 1%%", n)
		}
	}
	tallybit(t, "", "bloom --json --rate 1e-8", known, "--check", unknown).prints(t, `{"checked":10000,"maybe":0}`)
	tallybit(t, "", "load items"+at, unknown).says(t, done)
	tallybit(t, "", "bloom --json --check "+unknown+at).prints(t, `{"checked":10000,"maybe":10000}`)
	if n := decode[report.Lookups](t, tallybit(t, numbers(20_000, 30_000), "bloom --json --check -"+at)).Maybe; n > 250 {
		t.Errorf("%d false positives in 10,000 at six times the capacity", n)
	}
}

func TestBloomListsItems(t *testing.T) {
	t.Parallel()
	known, checked := file(t, "known", "a\n=b\n"), file(t, "checked", "a\nx\x1b\n=b\n")
	for flags, want := range map[string]string{
		"maybe":         "a\n=b",
		"absent":        `x\x1b`,
		"maybe --csv":   "item\na\n'=b",
		"absent --json": `{"items":["x\u001b"],"checked":3,"maybe":2}`,
	} {
		tallybit(t, "", "bloom --rate 1e-8 --print "+flags, known, "--check", checked).prints(t, want).says(t, done, "checked: 3")
	}
}

func TestInspectShowsEventsAndQueuesInShortLines(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	tallybit(t, "user,date,event\n"+strings.ReplaceAll("\n"+numbers(0, 40), "\n", "\nann,2025-03-04,event")[1:], "load activity - --event-column event"+at).says(t, done)
	jobs := suite.Must(queue.Open(t.Context(), e.Client, "jobs", queue.Config{}))(t)
	suite.Must(jobs.PushBatch(t.Context(), [][]byte{{1}, {2}, {3}}))(t)
	suite.OK(t, suite.Must(jobs.Receive(t.Context(), "mail"))(t).Nack(t.Context(), queue.Permanent(errors.New("no such address"))))
	keys := e.Keys(t)

	found := decode[[]report.Structure](t, tallybit(t, "", "inspect --json"+at))
	suite.Equal(t, found[0].Queue.Groups, []report.QueueGroup{{Name: "mail", Lag: 2, Dead: 1}})
	suite.Equal(t, len(found[1].Events), 41)
	suite.Equal(t, found[1].Settings["cursor-key"], "")
	text := tallybit(t, "", "inspect"+at).says(t, done).out
	mentions(t, text, "dead letters", "mail", "event0, event1")
	for line := range strings.Lines(text) {
		if len(line) > 110 {
			t.Errorf("too wide: %s", line)
		}
	}
	suite.Equal(t, e.Keys(t), keys)
}

func TestInspect(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	tallybit(t, "", "inspect --json"+at).prints(t, "[]")
	tallybit(t, logins, "load activity - --dense 1-9 --zone Asia/Tokyo --name a:{b}*"+at).says(t, done)
	stored := len(e.Keys(t))
	lease := suite.Must(suite.Must(lock.New(e.Client, "order", lock.Config{Lease: time.Hour}))(t).Lock(t.Context()))(t)
	defer func() { suite.OK(t, lease.Unlock(t.Context())) }()

	found := decode[[]report.Structure](t, tallybit(t, "", "inspect --json"+at))
	suite.Equal(t, len(found), 2)
	held, users := found[0], found[1]
	suite.Equal(t, fmt.Sprintln(held.Kind, held.Name, len(held.Settings), held.Expiring > 0, held.LastExpiry.After(time.Now())), "lock all 0 true true\n")
	suite.Equal(t, fmt.Sprintln(users.Kind, users.Name, users.Settings["zone"], users.Settings["id-max"], users.Expiring), "signin a:{b}* Asia/Tokyo 9 0\n")
	suite.Equal(t, int(users.Keys), stored)
	suite.Equal(t, len(decode[[]report.Structure](t, tallybit(t, "", "inspect --json --name a:{b}*"+at))), 1)
}

func TestInspectListsFeeds(t *testing.T) {
	t.Parallel()
	e, at := server(t)
	feeds := suite.Must(rank.OpenFeeds(t.Context(), e.Client, "comments", rank.FeedConfig{Cap: 5}))(t)
	suite.OK(t, feeds.Feed("post:17").Push(t.Context(), rank.Item{ID: "c1"}))
	found := decode[[]report.Structure](t, tallybit(t, "", "inspect --json"+at))
	suite.Equal(t, fmt.Sprintln(len(found), found[0].Kind, found[0].Name, found[0].Settings["cap"]), "1 feed comments 5\n")
	suite.Equal(t, int(found[0].Keys), len(e.Keys(t)))
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const id = "=1+1;@x\x1b[2J\u009b\u202e<script>"
	page := filepath.Join(t.TempDir(), "page.html")
	places := "id,lat,lon\n" + id + ",1,1\n" + id + ",1,1\n" + id + ",99,1\n"
	for _, form := range []string{"", " --csv", " --json"} {
		r := tallybit(t, places, "nearby - --at=1,1 --html "+page+form).says(t, done)
		html := string(suite.Must(os.ReadFile(page))(t))
		if strings.ContainsAny(r.out+r.err+html, "\x1b\u009b\u202e") || strings.Contains(html, "<script") {
			t.Errorf("live text in %q", r.out+r.err+html)
		}
	}
	mentions(t, tallybit(t, places, "nearby - --at=1,1 --csv").out, "\n'=1+1;'@x\\x1b[2J")
	suite.Equal(t, decode[[]report.Place](t, tallybit(t, places, "nearby - --at=1,1 --json"))[0].ID, id)
}

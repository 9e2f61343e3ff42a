package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
)

type result struct {
	status   int
	out, err string
}

// tallybit runs a command line, cut at spaces, with the given standard input.
func tallybit(t *testing.T, stdin, line string, more ...string) result {
	t.Helper()
	var out, errs strings.Builder
	status := run(t.Context(), append(strings.Fields(line), more...), strings.NewReader(stdin), &out, &errs)
	return result{status: status, out: out.String(), err: errs.String()}
}

// prints checks that the command succeeded with exactly this output.
func (r result) prints(t *testing.T, want string) result {
	t.Helper()
	if r.status != done || strings.TrimSpace(r.out) != strings.TrimSpace(want) {
		t.Fatalf("status %d, output\n%s\nerrors\n%s\nwant\n%s", r.status, r.out, r.err, want)
	}
	return r
}

// says checks the status, and that standard error has all the words.
func (r result) says(t *testing.T, status int, words ...string) result {
	t.Helper()
	if r.status != status {
		t.Fatalf("status %d, want %d: %s", r.status, status, r.err)
	}
	mentions(t, r.err, words...)
	return r
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("%q is not in:\n%s", word, text)
		}
	}
}

func decode[T any](t *testing.T, r result) (v T) {
	t.Helper()
	suite.OK(t, json.Unmarshal([]byte(r.says(t, done).out), &v))
	return v
}

func file(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	suite.OK(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// server returns an empty place on a server, and the flags that reach it.
func server(t *testing.T) (e *suite.Env, flags string) {
	t.Helper()
	e = suite.New(t)
	return e, " --redis redis://" + address(e) + " --prefix " + e.Prefix
}

func address(e *suite.Env) string {
	if single, ok := e.Redis.(*redis.Client); ok {
		return single.Options().Addr
	}
	first, _, _ := strings.Cut(os.Getenv("TALLYBIT_TEST_ADDR"), ",")
	return first
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	for line, words := range map[string]string{
		"frobnicate":                                 "unknown command",
		"active - --frob":                            "unknown flag",
		"active":                                     "give a file",
		"active - --redis redis://127.0.0.1:1":       "not both",
		"active - --json --csv":                      "not both",
		"active - -":                                 "only once",
		"active - --event login":                     "--event-column",
		"retention - --return buy":                   "--event-column",
		"active - --where plan":                      "COLUMN=VALUE",
		"active - --encoding klingon":                "gbk",
		"active --redis 127.0.0.1:1 --where a=b":     "rows of a file",
		"retention --redis 127.0.0.1:1 --split a":    "rows of a file",
		"uv --redis 127.0.0.1:1 --no-assets":         "rows of a file",
		"uv - --log-format %h":                       "$remote_addr",
		"uv - --visitor last":                        "forwarded",
		"funnel -":                                   `"steps"`,
		"funnel - --steps a,,b":                      "signup,cart,buy",
		"bloom - --check x --print all":              "maybe absent",
		"upgrade":                                    "--redis",
		"active - --by year":                         "day, week or month",
		"active - --zone Local":                      "Asia/Shanghai",
		"active - --from 2025-02-01 --to 2025-01-01": "after",
		"active - --from 01/02/2025":                 "2006-01-02",
		"active - --dense 9-1":                       "lowest",
		"active - --dense 0-99999999999999":          "more than",
		"active - --prefix a{b}":                     "prefix",
		"active --redis http://x":                    "not a URL",
		"retention - --periods 0":                    "from 1 to",
		"streak -":                                   `"user"`,
		"nearby - --at=139.77,35.68":                 "swapped",
		"nearby - --at=1,2 --radius 70":              "km",
		"nearby - --at=1,2 --radius 0km":             "above zero",
		"nearby - --at=1,2 --from 2025-01-01":        "shows none",
		"bloom - --check - ":                         "only once",
		"bloom - --check x --rate 1":                 "0.01",
		"load":                                       "say what to load",
		"load cheese -":                              "say what to load",
		"load log -":                                 "--redis",
		"inspect":                                    "--redis",
		"demo --json":                                "no --json",
	} {
		t.Run(line, func(t *testing.T) {
			suite.Equal(t, tallybit(t, "user,date\n1,2025-01-01\n", line).says(t, wrongUsage, words, "--help").out, "")
		})
	}
}

func TestFailures(t *testing.T) {
	t.Parallel()
	tallybit(t, "", "active no-such-file").says(t, failed, "no-such-file")
	tallybit(t, "", "active "+t.TempDir()).says(t, failed)
	tallybit(t, "", "uv -").says(t, failed, "no row could be used")
	tallybit(t, "user,date\n1,never\n", "active -").says(t, failed, "line 2", "no row could be used")
	tallybit(t, "user,date\n1,03/04/2025\n", "active -").says(t, failed, "line 2", "--date-order")
	path := file(t, "a.csv", logins)
	tallybit(t, "", "active", path, "--html", path).says(t, wrongUsage, "overwrite")
	tallybit(t, "x", "bloom - --check", path, "--html", path).says(t, wrongUsage, "overwrite")
	suite.Equal(t, string(suite.Must(os.ReadFile(path))(t)), logins)
}

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	for name := range strings.SplitSeq("demo,load,load activity,load log,load places,load items,active,retention,funnel,streak,uv,nearby,bloom,inspect,upgrade", ",") {
		mentions(t, tallybit(t, "", name+" --help").says(t, done).out, "Examples:\n  tallybit "+name)
	}
	mentions(t, tallybit(t, "", "--version").out, "tallybit version ")
	mentions(t, tallybit(t, "", "completion bash").out, "__start_tallybit")
	mentions(t, tallybit(t, "", "__complete active --by", "").out, "week\n")
}

func TestDemoToursEveryPackage(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "demo.html")
	out := tallybit(t, "", "demo --html", page).says(t, done).out
	for pkg := range strings.FieldsSeq("signin uv nearby bloom sets rank lock ratelimit queue") {
		mentions(t, out, "== "+pkg+":")
	}
	mentions(t, out, "simulated", "First today: false", "20000 of 20000 real", "Both know: di, ed", "1. bo", "refused: true", "Message 4 is refused", "gets the reminder")
	mentions(t, string(suite.Must(os.ReadFile(page))(t)), "Simulated data", "Retention by cohort", "Lifecycle", "Top pages")
}

func TestAPasswordIsNeverPrinted(t *testing.T) {
	t.Parallel()
	e, _ := server(t)
	addr := address(e)
	for _, line := range []string{
		"active --redis redis://ann:hunter2@" + addr,
		"active --redis redis://:hunter2@" + addr + "/x",
		"active --redis valkey://hunter2@" + addr,
		"active --redis redis://:hunter2%zz@" + addr,
		"active --redis redis://:hunter2/hunter2@" + addr,
		"active --redis redis://:1#hunter2@" + addr,
		"active --redis redis://" + addr + "?master_name=m&password=a&hunter2=",
		"active redis://:hunter2@" + addr,
		"active ann:hunter2@" + addr,
		"active -redis=redis://:hunter2@" + addr,
		"active --by redis://:hunter2@" + addr,
		"inspect redis://" + addr + "?password=hunter2",
		"redis://:hunter2@" + addr,
	} {
		if r := tallybit(t, "", line); r.status == done || strings.Contains(r.out+r.err, "hunter2") {
			t.Errorf("%s: status %d: %s", line, r.status, r.err)
		}
	}
}

func TestAnInterruptEndsALoadThatWaitsForInput(t *testing.T) {
	t.Parallel()
	_, at := server(t)
	for _, kind := range []string{"activity", "log"} {
		ctx, cancel := context.WithCancel(t.Context())
		stdin, typist := io.Pipe()
		go func() {
			_, _ = io.WriteString(typist, "user,date\n")
			cancel()
		}()
		var errs strings.Builder
		status := run(ctx, strings.Fields("load "+kind+" -"+at), stdin, io.Discard, &errs)
		result{status: status, err: errs.String()}.says(t, failed, "interrupted", "again")
		suite.OK(t, typist.Close())
	}
}

func TestURLsAsOtherToolsTakeThem(t *testing.T) {
	t.Parallel()
	guarded := miniredis.RunT(t)
	guarded.RequireAuth("secret")
	for _, url := range []string{"redis://secret@", "valkey://secret@", "valkey://:secret@"} {
		tallybit(t, "", "inspect --json --redis "+url+guarded.Addr()).prints(t, "[]")
	}
	tallybit(t, "", "inspect --redis valkeys://"+guarded.Addr()+" --cacert no-such.pem").says(t, failed, "no-such.pem")
	tallybit(t, "", "inspect --redis redis://"+guarded.Addr()+"/2?addr="+guarded.Addr()).says(t, wrongUsage, "only database 0")
}

func TestAClusterHasOnlyDatabaseZero(t *testing.T) {
	t.Parallel()
	e, _ := server(t)
	if _, ok := e.Redis.(*redis.ClusterClient); !ok {
		t.Skip("needs a Cluster")
	}
	for _, db := range []string{"/3", "?db=3"} {
		tallybit(t, "", "inspect --redis redis://"+address(e)+db).says(t, wrongUsage, "only database 0")
	}
	for _, db := range []string{"/0", "?db=0"} {
		tallybit(t, "", "inspect --json --prefix "+e.Prefix+" --redis redis://"+address(e)+db).prints(t, "[]")
	}
}

package input

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

// outcome is all that a reading said.
type outcome struct {
	rows, rejected, notices []string
	err                     error
}

type kind func(r *Reader, src Source, add func(...any)) error

func activity(r *Reader, src Source, add func(...any)) error {
	return r.Activity(src, func(a *Activity) error {
		add(strings.TrimSpace(fmt.Sprintln(a.ID, a.Day, a.Event, a.Split)))
		return nil
	})
}

func places(r *Reader, src Source, add func(...any)) error {
	return r.Places(src, func(id string, lat, lon float64) error { add(id, lat, lon); return nil })
}

func hits(r *Reader, src Source, add func(...any)) error {
	return r.Log(src, func(h uv.Visit) error { add(h.Visitor, h.Page, h.At.UTC().Format(time.RFC3339)); return nil })
}

func items(r *Reader, src Source, add func(...any)) error {
	return r.Items(src, func(item string) error { add(item); return nil })
}

func source(name string, content io.Reader) Source {
	return Source{Name: name, Open: func() (io.ReadCloser, error) { return io.NopCloser(content), nil }}
}

func readSource(k kind, src Source, o Options) (out outcome) {
	r := &Reader{
		Options: &o,
		Reject:  func(at Position, err error) { out.rejected = append(out.rejected, fmt.Sprintf("%d: %v", at.Line, err)) },
		Notice:  func(notice string) { out.notices = append(out.notices, notice) },
	}
	out.err = k(r, src, func(values ...any) { out.rows = append(out.rows, strings.TrimSuffix(fmt.Sprintln(values...), "\n")) })
	return out
}

func read(k kind, text string, o Options) outcome {
	return readSource(k, source("file", strings.NewReader(text)), o)
}

// has checks the rows, and that each rejection starts with its line and mentions the words after it.
func (o outcome) has(t *testing.T, rows []string, rejected ...string) {
	t.Helper()
	suite.OK(t, o.err)
	if len(o.rejected) != len(rejected) {
		t.Fatalf("rejected %q, want %q", o.rejected, rejected)
	}
	for i, want := range rejected {
		line, words, _ := strings.Cut(want, " ")
		if !strings.HasPrefix(o.rejected[i], line) || !strings.Contains(o.rejected[i], words) {
			t.Errorf("rejected %q, want %q", o.rejected[i], want)
		}
	}
	suite.Equal(t, o.rows, rows)
}

var twoLogins = []string{"7 2025-03-04", "ann 2025-03-14"}

func TestActivityAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	const clean = "user_id,date\n7,2025-03-04\nann,2025-03-14\n"
	for name, text := range map[string]string{
		"clean":              clean,
		"CRLF and a BOM":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":             suite.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean))(t),
		"tabs":               strings.ReplaceAll(clean, ",", "\t"),
		"semicolons":         "User ID;Amount;DATE\n7;1,5;2025-03-04\nann;2,25;2025-03-14",
		"Excel's hint":       "sep=^\n" + strings.ReplaceAll(clean, ",", "^"),
		"runs of spaces":     " customer_id  date n\n 7 20250304  1\n ann   20250314 12\n",
		"spaces in times":    "time user\n2025-03-04 10:20:30 +0000 7\n14 Mar 2025 9:05 PM ann\n",
		"no header":          "7,2025-03-04\nann,2025-03-14\n",
		"no header, time 1":  "2025-03-04 7 1.5\n2025-03-14 ann 2\n",
		"a foreign header":   "Kunde;Tag\n7;2025-03-04\nann;2025-03-14\n",
		"a title":            "Logins by user, March\nExported,2025-04-01\n\n" + clean,
		"a title of a name":  "User,\n,\n" + clean,
		"blank rows":         "\n\nuser,date,\n\n7,2025-03-04,\n  \n,,\nann,2025-03-14,\n,,\n",
		"quotes":             "\"note\", \"user\" ,\"date\"\n\"a, \"\"b\"\"\nc\",\"7\",\"2025-03-04\"\n\"Big\" Shop,ann,\"Mar 14, 2025\"\n",
		"a row id":           "id,created_at,user_id\n1,2025-03-04,7\n2,2025-03-14,ann\n",
		"a client's kind":    "client,date,username\nios,2025-03-04,7\nios,2025-03-14,ann\n",
		"a plain id":         "id,date,paid\n7,2025-03-04,1\nann,2025-03-14,1\n",
		"date beside time":   "time,day,user\n10:20,2025-03-04,7\n11:00,2025-03-14,ann\n",
		"a clock's offset":   "date,time,user\n2025-03-03,23:30:00-05:00,7\n2025-03-15,01:00:00 +0800,ann\n",
		"joined files":       "user,date\n7,2025-03-04\nuser,date\nann,2025-03-14\n",
		"JSON Lines":         `{"user_id":7.0,"x":{"date":[1,"}"]},"ts":1741083630}` + "\n\n" + `{"TS":"2025-03-14","User_ID":"\u0061nn"}`,
		"nested JSON":        `{"user":{"id":7},"time":"2025-03-04"}` + "\n" + `{"user":{"id":"ann"},"time":"2025-03-14"}`,
		"a JSON array":       "[\n {\"user\": 7,\n \"date\": \"2025-03-04\"},\n {\"user\": \"ann\", \"date\": \"2025-03-14\"}\n]\n",
		"indented JSON":      "{\n \"user\": 7,\n \"date\": \"2025-03-04\"\n}\n{\n \"user\": \"ann\",\n \"date\": \"2025-03-14\"\n}\n",
		"an app's features":  `{"user":7,"features":["a"],"date":"2025-03-04"}` + "\n" + `{"user":"ann","date":"2025-03-14"}`,
		"unambiguous orders": "user,date\n7,4 March 2025\nann,14/03/2025\n",
	} {
		t.Run(name, func(t *testing.T) { read(activity, text, Options{}).has(t, twoLogins) })
	}
}

func TestColumnsAndSeparatorsCanBeGiven(t *testing.T) {
	t.Parallel()
	const named = "price::who::when it was\n1::7::2025-03-04\n2::ann::2025-03-14\n"
	for _, o := range []Options{{ID: "WHO", Time: "when it was"}, {ID: "2", Time: "3"}, {ID: "who", Time: "3"}} {
		o.Sep = "::"
		out := read(activity, named, o)
		out.has(t, twoLogins)
		suite.Equal(t, out.notices, nil)
	}
	read(activity, "user,date,time\n7,2025-03-04,23:30:00-05\nann,2025-03-14,01:00:00+08\n", Options{Time: "date"}).has(t, twoLogins)
	read(activity, "1,7,2025-03-04\n2,ann,2025-03-14\n", Options{ID: "2"}).has(t, twoLogins)
}

func TestARowsOwnIDIsNotTakenForTheUser(t *testing.T) {
	t.Parallel()
	for other, text := range map[string]string{
		"buyer_id": "id,buyer_id,date\n1,7,2025-03-04\n2,ann,2025-03-14\n",
		"buyerId":  "UUID,buyerId,date\n1,7,2025-03-04\n2,ann,2025-03-14\n",
		"actor.id": `[{"id":1,"actor":{"id":7},"date":"2025-03-04"},{"id":2,"actor":{"id":"ann"},"date":"2025-03-14"}]`,
	} {
		suite.Fails(t, read(activity, text, Options{}).err, other+`" is the user; say which with --id`)
		read(activity, text, Options{ID: other}).has(t, twoLogins)
	}
	read(activity, "id,order_id,date\n7,1,2025-03-04\nann,2,2025-03-14\n", Options{ID: "id"}).has(t, twoLogins)
	read(places, "id,owner_id,lat,lon\na,1,2,3\n", Options{}).has(t, []string{"a 2 3"})
}

func TestAProgramsWordForNothingIsNoUser(t *testing.T) {
	t.Parallel()
	read(activity, "user,date\nNone,2025-03-04\nundefined,2025-03-04\n<NA>,2025-03-04\n", Options{}).has(t, nil, "2 missing", "3 missing", "4 missing")
}

func TestADetachedZoneBelongsToItsTime(t *testing.T) {
	t.Parallel()
	read(activity, "user time\nann 2025-03-04 22:00:00 -08\nbob 2025-03-04 22:00:00 PST\n", Options{}).has(t, []string{"ann 2025-03-05"}, "3 ambiguous")
}

func TestAGuessIsAnnounced(t *testing.T) {
	t.Parallel()
	out := read(activity, "1790000000,2025-03-04\n", Options{})
	out.has(t, []string{"1790000000 2025-03-04"})
	suite.Equal(t, out.notices, []string{"file: reading column 1 as the id, column 2 as the time; to choose, use --id, --time"})
}

func TestDataAboveTheHeaderIsAnnounced(t *testing.T) {
	t.Parallel()
	out := read(activity, "8,2025-03-01\nuser,date\n7,2025-03-04\nann,2025-03-14\n", Options{})
	out.has(t, twoLogins)
	suite.Equal(t, out.notices, []string{"file: the header is on line 2; rows above it that look like data, and are left out: 1"})
}

func TestAnUnclearTableNamesTheFlag(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text  string
		o     Options
		words []string
	}{
		{"date,amount\n2025-03-04,12\n", Options{}, []string{"--id", `"amount"`}},
		{"user,amount\nann,12\n", Options{}, []string{"--time"}},
		{"1790000000,1741083630\n", Options{}, []string{"--time"}},
		{"user^date\n7^2025-03-04\n", Options{}, []string{"--sep"}},
		{"user,date\n7,2025-03-04\n", Options{ID: "customer"}, []string{`--id "customer"`, `"user", "date"`}},
		{"user,date\n7,2025-03-04\n", Options{Time: "3"}, []string{`--time "3"`}},
		{"user,date\n7,2025-03-04\n", Options{ID: "2", Time: "2"}, []string{"same column"}},
		{"user,date\n7,14/03/2025\n8,03/04/2025\n", Options{}, []string{"line 3", `"03/04/2025"`, "--date-order"}},
		{"user,date\n7,14.03.25\n", Options{}, []string{"line 2", "two digits", "--date-order"}},
		{`{"who":7,"date":"2025-03-04"}`, Options{}, []string{"--id", `"who"`}},
		{`[{"user":7,"date":"2025-03-04"},`, Options{}, []string{"never closed"}},
		{`[{"user":7,"date":"2025-03-04"}] [{"user":8}]`, Options{}, []string{"more records"}},
	} {
		suite.Fails(t, read(activity, c.text, c.o).err, c.words...)
	}
}

func TestABadRowSpoilsNoOther(t *testing.T) {
	t.Parallel()
	read(activity, strings.Join([]string{
		"user,date,note", `7,2025-03-04,"two`, `lines"`, `8,2025-02-30`, `,2025-03-04`, `9`, `"9,2025-03-04,open`, `NULL,2025-03-04`,
		`1.79E+18,2025-03-04`, `9,45720`, `Smith, J,2025-03-04,x`, "9,2025-03-04," + strings.Repeat("x", 3*blockSize), `9,1969-12-31`, `ann,2025-03-14,"fine"`,
	}, "\n"), Options{}).has(t, twoLogins,
		"4: calendar", "5: id is empty", "6: ends before the time", "7: never closed", "8: missing value",
		"9: rounded", "10: spreadsheet", "11: needs quotes", "12: 256 KiB", "13: 1970")
	read(activity, `{"user":7,"date":"2025-03-04"}`+"\n"+`{"user":8,"da`+"\n"+`{"user":null,"date":"2025-03-04"}`+"\n"+`{"user":"ann","date":"2025-03-14"}`,
		Options{}).has(t, twoLogins, "2: not a JSON object", "3: id is empty")
	read(activity, "7,never\n7,2025-03-04\nann,2025-03-14\n", Options{}).has(t, twoLogins, "1: not a date")
}

func TestLongIDsInJSONKeepTheirDigits(t *testing.T) {
	t.Parallel()
	read(activity, `{"id":1790000000000000001,"ts":1741083630123}`, Options{}).has(t, []string{"1790000000000000001 2025-03-04"})
}

// The file spans several blocks, so rows, quotes and line ends lie across their borders.
func TestCellsEqualThoseThatEncodingCSVWrote(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 1))
	noise := func() string {
		b := make([]byte, r.IntN(60))
		for i := range b {
			b[i] = "ab ,\"\n;"[r.IntN(7)]
		}
		return "<" + string(b) + ">"
	}
	var (
		text bytes.Buffer
		want []string
	)
	w := csv.NewWriter(&text)
	w.UseCRLF = true
	suite.OK(t, w.Write([]string{"note", "user", "date"}))
	for text.Len() < 3*blockSize {
		id, day := noise(), period.Day(1+r.IntN(40_000)).String()
		want = append(want, id+" "+day)
		suite.OK(t, w.Write([]string{noise(), id, day}))
	}
	w.Flush()
	lines := strings.Count(text.String(), "\n")
	read(activity, text.String()+"x,y,z", Options{}).has(t, want, fmt.Sprintf("%d: not a date", lines+1))
}

func TestPlacesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	const features = `{"type":"Feature","id":"a","properties":{"lat":1},"geometry":{"type":"Point","coordinates":[116.5,39.25,50]}}` + "%s" +
		`{"geometry":{"coordinates":[-179.5,-16],"type":"Point"},"properties":{"id":"b"},"type":"Feature"}`
	for name, text := range map[string]string{
		"clean":          "id,lat,lon\na,39.25,116.5\nb,-16,-179.5\n",
		"x and y":        "Name,X,Y\na,116.5,39.25\nb,-179.5,-16\n",
		"units":          "Longitude (°E),Latitude (°N),Store ID\n116.5,39.25,a\n-179.5,-16,b\n",
		"decimal commas": "id;lat;lng\na;39,25;116,5\nb;−16;-179,5\n",
		"quoted commas":  "id,lat,lon\na,\"39,25\",\"116,5\"\nb,-16,\"-179,5\"\n",
		"letters":        "id,lat,lon\na,39.25° N,116.5E\nb,16 S,179.5°W\n",
		"no header":      "a 39.25 116.5\nb -16 -179.5\n",
		"JSON Lines":     `{"id":"a","lat":39.25,"lng":"116.5"}` + "\n" + `{"id":"b","lat":-16,"lng":-179.5}`,
		"GeoJSON":        `{"type":"FeatureCollection","bbox":[1,2,3,4],"features":[` + fmt.Sprintf(features, ",") + `],"crs":{}}`,
		"feature lines":  fmt.Sprintf(features, "\n"),
	} {
		t.Run(name, func(t *testing.T) { read(places, text, Options{}).has(t, []string{"a 39.25 116.5", "b -16 -179.5"}) })
	}
}

func TestBadPlaces(t *testing.T) {
	t.Parallel()
	read(places, "id,lat,lon\na,NaN,1\nb,39,25,116,5\nc,1,\nd,-1S,2\ne,1,2\n", Options{}).has(t, []string{"e 1 2"},
		"2: latitude", "3: needs quotes", "4: longitude", "5: latitude")
	huge := `{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[` + strings.Repeat("[1,2],\n", blockSize/2) + `[1,2]]]}},`
	out := read(places, `{"type":"FeatureCollection","features":[`+"\n"+`{"type":"Feature","geometry":{"type":"Point","coordinates":[2,1]}},`+"\n"+huge+"\n"+
		`{"type":"Feature","geometry":null},{"type":"Feature","geometry":{"type":"Point","coordinates":[4,3]}}]}`, Options{})
	out.has(t, []string{"1 1 2", "3 3 4"}, "3: 256 KiB", fmt.Sprintf("%d: not a Point", blockSize/2+4))
}

func TestLogLines(t *testing.T) {
	t.Parallel()
	const stamp = ` - - [17/May/2015:10:05:03 +0000] `
	for line, want := range map[string]string{
		`192.0.2.1` + stamp + `"GET /a%20b?x=1 HTTP/1.1" 404 0`:                     "192.0.2.1 /a%20b",
		`192.0.2.1` + stamp + `"POST / HTTP/2.0" 200 1 "-" "Mozilla [en] (cut`:      "192.0.2.1 /",
		`192.0.2.1` + stamp + `"GET /a \"b\" c HTTP/1.1" 400 1`:                     `192.0.2.1 /a \"b\" c`,
		`192.0.2.1` + stamp + `"GET /old" 200 1`:                                    "192.0.2.1 /old",
		`192.0.2.1` + stamp + `"GET http://example.com/p?q HTTP/1.0" 200 1`:         "192.0.2.1 /p",
		`2001:DB8:0::1` + stamp + `"GET / HTTP/1.1" 200 1`:                          "2001:db8::1 /",
		`[2001:db8::1]:5050` + stamp + `"GET / HTTP/1.1" 200 1`:                     "2001:db8::1 /",
		`::ffff:192.0.2.1` + stamp + `"GET / HTTP/1.1" 200 1`:                       "192.0.2.1 /",
		`example.com:443 192.0.2.1` + stamp + `"GET / HTTP/1.1" 200 1`:              "192.0.2.1 /",
		`192.0.2.1, 10.0.0.1` + stamp + `"GET / HTTP/1.1" 200 1`:                    "192.0.2.1 /",
		`crawler.example.net` + stamp + `"GET / HTTP/1.1" 200 1`:                    "crawler.example.net /",
		`192.0.2.1 - ann lee [2015-05-17T12:05:03+02:00] "GET / HTTP/1.1" 200 1`:    "192.0.2.1 /",
		`192.0.2.1 - - [Sun May 17 10:05:03.123456 2015] "GET / HTTP/1.1" 200 1 []`: "192.0.2.1 /",
	} {
		read(hits, line, Options{}).has(t, []string{want + " 2015-05-17T10:05:03Z"})
	}
	read(hits, strings.Join([]string{
		"junk", `192.0.2.1` + stamp + `"-" 408 0`, `192.0.2.1` + stamp + `"GET /cu`, `-` + stamp + `"GET / HTTP/1.1"`, `192.0.2.1 - - [] "GET / HTTP/1.1"`,
	}, "\n"), Options{}).has(t, nil, "1: not a log line", "2: no path", "3: cut off", "4: no client address", "5: time is empty")
}

func TestItems(t *testing.T) {
	t.Parallel()
	longest := strings.Repeat("x", MaxLine)
	read(items, "\ufeffa,b\r\n\r\n c \n"+longest+"\n"+longest+"x\nd", Options{}).has(t, []string{"a,b", "c", longest, "d"}, "5: 256 KiB")
}

func TestPackedFiles(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	suite.Must(io.WriteString(w, "user,date\n7,2025-03-04\nann,2025-03-14\n"))(t)
	suite.OK(t, w.Close())
	readSource(activity, source("a.csv.GZ", bytes.NewReader(packed.Bytes())), Options{}).has(t, twoLogins)
	suite.Fails(t, readSource(activity, source("a.gz", bytes.NewReader(packed.Bytes()[:packed.Len()-12])), Options{}).err, "a.gz", "cut off")
	suite.Fails(t, readSource(activity, source("a.gz", strings.NewReader("user,date and more\n")), Options{}).err, "a.gz", "not a gzip file")
}

// repeated is the same text over and over.
type repeated struct {
	text string
	at   int
}

func (r *repeated) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	row := "ann,2025-03-14," + strings.Repeat("x", 1008) + "\n"
	rows, src := 0, source("file", io.LimitReader(&repeated{text: row}, 64<<20))
	var stats runtime.MemStats
	suite.OK(t, activity(&Reader{Options: new(Options), Notice: func(string) {}}, src, func(...any) {
		if rows++; rows == 60<<10 {
			runtime.GC()
			runtime.ReadMemStats(&stats)
		}
	}))
	if rows != 64<<10 || stats.HeapAlloc > 24<<20 {
		t.Errorf("%d rows were read, in %d bytes", rows, stats.HeapAlloc)
	}
}

// FuzzReaders holds that no input makes a reader panic, pass on an unusable row, or name a line that does not exist.
func FuzzReaders(f *testing.F) {
	for _, seed := range []string{
		"user,date\n7,2025-03-04\n\"a\n\"\"\" ,1741083630\n", "t u\n14 Mar 2025 9:05 PM \"a\"\n", "sep=;\nid;lat;lon\r\na;1,5;2°W\r",
		`{"user":{"id":"\u0061"},"ts":1741083630}`, `[{"id":1,"date":"2025-03-04"},3,"x"]`,
		`{"features":[{"type":"Feature","properties":{"name":"a"},"geometry":{"type":"Point","coordinates":[1,2]}}]}`,
		`[::1]:1 - - [17/May/2015:10:05:03 +0000] "GET /a\"?b HTTP/1.1" 200 1`,
	} {
		f.Add(seed, "")
		f.Add(seed, "::")
	}
	f.Fuzz(func(t *testing.T, text, sep string) {
		if strings.ContainsAny(sep, "\"\r\n") || !utf8.ValidString(sep) {
			t.Skip()
		}
		lines := int64(1 + strings.Count(text, "\n") + strings.Count(text, "\r"))
		r := &Reader{Options: &Options{Sep: sep}, Notice: func(string) {}}
		r.Reject = func(at Position, _ error) {
			if at.Line < 1 || at.Line > lines {
				t.Errorf("line %d of %d", at.Line, lines)
			}
		}
		for _, k := range []kind{activity, places, hits, items} {
			_ = k(r, source("file", strings.NewReader(text)), func(values ...any) {
				if r.Reject(r.At(), nil); values[0] == "" {
					t.Errorf("the row %v has no id", values)
				}
			})
		}
	})
}

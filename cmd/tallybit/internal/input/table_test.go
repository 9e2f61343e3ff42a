package input

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/tallybit/tallybit/internal/suite"
)

var tokyo = time.FixedZone("JST", 9*3600)

func TestTextThatIsNotUTF8NeedsItsEncoding(t *testing.T) {
	t.Parallel()
	const table = "用户,日期\n李四,2025-03-04\n"
	gbk := suite.Must(simplifiedchinese.GBK.NewEncoder().String(table))(t)
	unmarked := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16 := suite.Must(unmarked.NewEncoder().String("user,date\n7,2025-03-04\nann,2025-03-14\n"))(t)
	for _, k := range []kind{activity, places, hits, items} {
		suite.Fails(t, read(k, gbk, Options{}).err, "line 1", "--encoding")
		suite.Fails(t, read(k, utf16, Options{}).err, "--encoding")
	}
	read(activity, gbk, Options{Encoding: simplifiedchinese.GBK}).has(t, []string{"李四 2025-03-04"})
	read(activity, utf16, Options{Encoding: unmarked}).has(t, twoLogins)
	read(activity, "\ufeff"+table, Options{Encoding: charmap.Windows1252}).has(t, []string{"李四 2025-03-04"})

	late := "user,date\n" + strings.Repeat("7,2025-03-04\n", 100_000) + "Ren\xe9,2025-03-04\n"
	suite.Fails(t, read(activity, late, Options{}).err, "line 100002", "--encoding")
	read(activity, "user,date,note\n7,2025-03-04,\xe9\nRen\xe9,2025-03-04\n", Options{Encoding: unicode.UTF8}).has(t, twoLogins[:1], "3: --encoding")
}

func TestABinaryFileIsNamedOnce(t *testing.T) {
	t.Parallel()
	for text, words := range map[string]string{
		"PK\x03\x04\x14\x00[Content_Types].xml\nmore\n":     "spreadsheet or an archive: save it as CSV",
		"\xd0\xcf\x11\xe0\xa1\xb1":                          "spreadsheet",
		"BZh91AY&SY":                                        "unpack",
		strings.Repeat("\x00", 257) + "ustar\x0000\na\nb\n": "unpack",
		"SQLite format 3\x00":                               "export it as CSV",
		"a\x02\x03b\x04\x05\x06\nc\n":                       "binary",
	} {
		for _, k := range []kind{activity, places, hits, items} {
			out := read(k, text, Options{})
			suite.Fails(t, out.err, words)
			suite.Equal(t, len(out.rows)+len(out.rejected), 0)
		}
	}
}

func TestAStrayQuoteSwallowsNoRow(t *testing.T) {
	t.Parallel()
	want := []string{"a 1.5 2.5", "b 3.5 4.5", "c 5.5 6.5"}
	read(places, "a\tFort\t\"old,Forte\t1.5\t2.5\nb\tBay\t\t3.5\t4.5\nc\tCape\t\t5.5\t6.5\n", Options{}).has(t, want)
	const twoQuotes = "id\tname\tlat\tlon\na\t\"Fort\t1.5\t2.5\nb\tBay\t3.5\t4.5\nc\tCape 9\"\t5.5\t6.5\n"
	read(places, twoQuotes, Options{}).has(t, want)
	out := read(places, strings.ReplaceAll(twoQuotes, "\t", ","), Options{})
	suite.Equal(t, len(out.notices) == 1 && strings.Contains(out.notices[0], "line 2 opens a quote"), true)
	read(places, "id\tname\tlat\tlon\na\t\"two\nlines\"\t1.5\t2.5\n", Options{}).has(t, want[:1])
	read(places, "id::name::lat::lon\na::\"two::\nlines\"::1.5::2.5\n", Options{Sep: "::"}).has(t, want[:1])
}

func TestAnIDThatMostRowsLackIsNotChosen(t *testing.T) {
	t.Parallel()
	want := []string{"a 2025-03-04", "b 2025-03-04", "c 2025-03-04"}
	for _, text := range []string{
		"user_id,device_id,date\n9,a,2025-03-04\n,b,2025-03-04\nNULL,c,2025-03-04\n",
		`{"properties":{"$user_id":"9","distinct_id":"a","time":1741083630}}` + "\n" +
			`{"properties":{"distinct_id":"b","time":1741083630}}` + "\n" + `{"properties":{"distinct_id":"c","time":1741083630,"$user_id":null}}`,
	} {
		out := read(activity, text, Options{})
		out.has(t, want)
		suite.Equal(t, len(out.notices) == 1 && strings.Contains(out.notices[0], "most rows have no"), true)
	}
	suite.Fails(t, read(activity, "id,user,date\n1,9,2025-03-04\n2,,2025-03-04\n3,,2025-03-04\n", Options{}).err, "--id")
}

func TestAnOffsetInAClockMemberCounts(t *testing.T) {
	t.Parallel()
	read(activity, `{"user":7,"date":"2025-03-03","time":"23:30:00-05:00"}`+"\n"+`{"user":"ann","date":"2025-03-15","time":"01:00+08:00"}`, Options{}).has(t, twoLogins)
}

func TestMembersOfAnyNameCanBeColumns(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a,b", "user's", "ผู้ใช้", "-", `\"`} {
		text := fmt.Sprintf(`{"%s":7,"date":"2025-03-04"}`+"\n"+`{"date":"2025-03-14","%[1]s":"ann"}`+"\n"+`{"%[1]s":8`, name)
		read(activity, text, Options{ID: "1"}).has(t, twoLogins, "3: not a JSON object")
	}
	read(activity, `{"user":7,"User":"x","date":"2025-03-04"}`+"\n"+`{"properties":{"user":"ann"},"date":"2025-03-14"}`, Options{}).has(t, twoLogins)
}

// The records fill several chunks, and each broken one is followed by one that lacks the id.
func TestJSONRecordsKeepTheirOrderAndTheirLines(t *testing.T) {
	t.Parallel()
	var (
		text           strings.Builder
		rows, rejected []string
	)
	for line := 1; line < (chunksAhead+2)*chunkRecords; line++ {
		switch line % 1000 {
		case 998:
			text.WriteString(`{"user":1,"date":"2025-03-04"} {"user":2,"date":"2025-03-04"}` + "\n")
			rejected = append(rejected, fmt.Sprint(line, ": not a JSON object"))
		case 999:
			text.WriteString(`{"date":"2025-03-04"}` + "\n")
			rejected = append(rejected, fmt.Sprint(line, ": id is empty"))
		default:
			fmt.Fprintf(&text, `{"user":%d,"date":"2025-03-04"}`+"\n", line)
			rows = append(rows, fmt.Sprint(line, " 2025-03-04"))
		}
	}
	read(activity, text.String(), Options{}).has(t, rows, rejected...)
}

func TestWherePicksRows(t *testing.T) {
	t.Parallel()
	const table = "user,date,Plan Name,n\n7,2025-03-04,pro,1\n8,never,free,1\n9,2025-03-04,pro,0.0\nann,2025-03-14,team\n"
	const records = `{"user":7,"date":"2025-03-04","plan":{"name":"pro"},"n":1}` + "\n" + `{"user":9,"date":"2025-03-04","plan":{"name":"pro"},"n":0}` + "\n" +
		`{"user":"ann","date":"2025-03-14","plan":{"name":"team"}}`
	var o Options
	for _, condition := range []string{"plan.name=pro", "n != 0", "plan.name=team"} {
		suite.OK(t, o.AddCondition(condition))
	}
	read(activity, table, o).has(t, twoLogins)
	read(activity, records, o).has(t, twoLogins)
	suite.Fails(t, read(activity, "user,date\n7,2025-03-04\n", o).err, `--where "plan.name" names no column`)
	for _, bad := range []string{"plan", "=pro", "n>=1"} {
		suite.Fails(t, o.AddCondition(bad), "COLUMN=VALUE")
	}
}

func TestValuesThatDifferOnlyInSpellingAreNamed(t *testing.T) {
	t.Parallel()
	const table = "user,date,kind\n7,2025-03-04,Buy\nann,2025-03-14,buy\n"
	for _, o := range []Options{{Event: "kind"}, {Split: "kind"}, {Where: []Condition{{Column: "kind", Values: []string{"BUY"}}}}} {
		notices := read(activity, table, o).notices
		suite.Equal(t, len(notices) == 1 && strings.Contains(notices[0], `"Buy"`), true)
	}
}

func TestPointsAndPlacesWithoutIDs(t *testing.T) {
	t.Parallel()
	feature := func(id, lon string) string {
		return `{"type":"Feature",` + id + `"geometry":{"type":"Point","coordinates":[` + lon + `,1.5]},"properties":{"code":"X"}}`
	}
	for text, want := range map[string][]string{
		"id,shape\na,POINT (2.5 1.5)\nb,SRID=4326;point z(3.5 1.5 80)\n":                   {"a 1.5 2.5", "b 1.5 3.5"},
		"WKT,name\n\"POINT(2.5 1.5)\",a\n":                                                 {"a 1.5 2.5"},
		"geom\nPOINT(2.5 1.5)\nPOINT(3.5 1.5)\n":                                           {"1 1.5 2.5", "2 1.5 3.5"},
		`{"name":"a","where":"POINT (2.5 1.5)"}`:                                           {"a 1.5 2.5"},
		"x,y\n2.5,1.5\n\n3.5,1.5\n":                                                        {"1 1.5 2.5", "2 1.5 3.5"},
		"id,x,y\n2,2.5,1.5\n,3.5,1.5\n":                                                    {"2 1.5 2.5", "#2 1.5 3.5"},
		`{"features":[` + feature(`"id":"a",`, "2.5") + "," + feature("", "3.5") + `]}`:    {"a 1.5 2.5", "#2 1.5 3.5"},
		"\x1e" + feature(`"id":"a",`, "2.5") + "\n\x1e" + feature(`"id":"b",`, "3.5"):      {"a 1.5 2.5", "b 1.5 3.5"},
		"\x1e" + feature("\n\"id\":1,", "2.5") + "\n\x1e" + feature("\n\"id\":2,", "3.5"):  {"1 1.5 2.5", "2 1.5 3.5"},
		`{"data":[{"id":"a","lat":1.5,"lon":2.5}],"meta":{"page":1},"links":[{"a":1},{}]}`: {"a 1.5 2.5"},
	} {
		t.Run(text, func(t *testing.T) { read(places, text, Options{}).has(t, want) })
	}
	read(places, "id,geom\na,POINT(2.5 1.5)\nb,SRID=3857;POINT(20 10)\nc,POINT EMPTY\n", Options{}).has(t, []string{"a 1.5 2.5"}, "3: SRID 3857", "4: POINT EMPTY")
}

func TestARowOfTotalsIsNoPlace(t *testing.T) {
	t.Parallel()
	const table = "id,name,lat,lon\na,Total,1.5,2.5\nb,Bay,3.5,4.5\n"
	for _, total := range []string{"Total,,5,7", "TOTAL:,,5,7\nExported today", ",Grand Total,5,7", "Average,,2.5,3.5", ",,5,7"} {
		out := read(places, table+total+"\n", Options{})
		suite.Equal(t, out.rows, []string{"a 1.5 2.5", "b 3.5 4.5"})
		suite.Equal(t, out.rejected[0], "4: this is a row of totals, not a place")
	}
	read(places, "name,lat,lon\nTotal,1.5,2.5\nShell,3.5,4.5\n", Options{}).has(t, []string{"Total 1.5 2.5", "Shell 3.5 4.5"})
}

func packed(t *testing.T, text string) Source {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	suite.Must(io.WriteString(w, text))(t)
	suite.OK(t, w.Close())
	return source("stdin", &data)
}

func TestRejectionsAreBounded(t *testing.T) {
	t.Parallel()
	out := read(activity, "user,date\n"+strings.Repeat("7,never\n", 5000), Options{})
	suite.Fails(t, out.err, "first 1000 rows were all rejected", "never")
	suite.Equal(t, len(out.rejected), maxLeadingRejections)

	out = readSource(activity, packed(t, "user,date\n7,2025-03-04\n"+strings.Repeat("x\n", 3*spareRejections)), Options{})
	suite.Fails(t, out.err, "more than the packed file has bytes")
	suite.Equal(t, len(out.rejected) < 2*spareRejections, true)

	read(activity, "user,date\n7,2025-03-04\n"+strings.Repeat(",", maxCells)+"\n", Options{}).has(t, twoLogins[:1], "3: more than 16384 cells")
}

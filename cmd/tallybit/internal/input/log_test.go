package input

import (
	"strings"
	"testing"

	"github.com/tallybit/tallybit/internal/suite"
)

const (
	stamp  = `[09/Jun/2024:08:15:00 +0000]`
	tail   = ` "GET /cart?x=1 HTTP/1.1" 200 7 "-" "agent"`
	common = ` - - ` + stamp + tail
	oneHit = "203.0.113.7 /cart 2024-06-09T08:15:00Z"
)

func TestTheClientIsCountedBackFromTheTime(t *testing.T) {
	t.Parallel()
	for _, start := range []string{
		`Jun  9 08:15:00 edge nginx: 203.0.113.7 - -`,
		`Jun  9 08:15:00 10.1.1.1 nginx[812]: 203.0.113.7 - ann`,
		`<190>1 2024-06-09T08:15:00Z edge nginx - - - 203.0.113.7 - -`,
		`2024-06-09T08:15:00.1Z stdout F 203.0.113.7 - -`,
		`[pod/web-7/nginx] 203.0.113.7 - -`,
		`proxy-1  | 203.0.113.7 - -`,
		`proxy-1|203.0.113.7 - -`,
		`access.log.1:203.0.113.7 - -`,
		`198.51.100.20:443 203.0.113.7 - -`,
		`198.51.100.20 203.0.113.7 - -`,
		`proxy-1 | shop.test:443 203.0.113.7 - ann lee`,
		`<190>1 2024-06-09T08:15:00Z edge nginx - - - 203.0.113.7 - ann lee`,
		`"203.0.113.7" - -`,
		`"203.0.113.7, 10.0.0.2, 10.0.0.3" - -`,
		`203.0.113.7,10.0.0.2 - -`,
		`203.0.113.7 shop.test -`,
		`203.0.113.7 shop.test - -`,
		`edge nginx: 203.0.113.7 -`,
		`edge nginx: 203.0.113.7`,
	} {
		t.Run(start, func(t *testing.T) { read(hits, start+" "+stamp+tail, Options{}).has(t, []string{oneHit}) })
	}
	for _, start := range []string{``, `198.51.100.20:443 - - -`, `edge nginx: - -`, `proxy-1 | - -`} {
		read(hits, start+" "+stamp+tail, Options{}).has(t, nil, "1: --log-format")
	}
}

func TestLogFormatsAreReadAsTheyAre(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"Caddy":                     `{"level":"info","ts":1717920900.25,"request":{"remote_ip":"10.0.0.2","client_ip":"203.0.113.7","uri":"/cart?x=1","headers":{"A":["b"]}}}`,
		"older Caddy":               `{"ts":1.7179209e9,"request":{"remote_addr":"203.0.113.7:5012","uri":"/cart"}}`,
		"Traefik":                   `{"ClientAddr":"203.0.113.7:5012","ClientHost":"203.0.113.7","RequestPath":"/cart?x=1","StartUTC":"2024-06-09T08:15:00.5Z","time":"2024-06-09T08:15:09Z"}`,
		"nginx":                     `{"time_local":"09/Jun/2024:10:15:00 +0200","remote_addr":"203.0.113.7","request":"GET /cart HTTP/2.0","status":"200"}`,
		"a row of commas":           `{"ts":1717920900,"client_ip":"203.0.113.7","uri":"/cart"}` + "\n,,",
		"a list of JSON":            "[\n {\n\"@timestamp\":\"2024-06-09T08:15:00Z\",\n\"client_ip\":\"203.0.113.7\",\"path\":\"/cart\"}\n]",
		"JSON after a prefix":       `caddy-1  | {"ts":1717920900,"request":{"client_ip":"203.0.113.7","uri":"/cart"}}`,
		"Docker's file":             `{"log":"203.0.113.7` + strings.ReplaceAll(common, `"`, `\"`) + `\n","stream":"stdout","time":"2024-06-09T08:15:01Z"}`,
		"IIS":                       "#Version: 1.0\n#Fields: date time c-ip cs-uri-stem\n#Fields: date time s-ip cs-uri-stem cs-uri-query c-ip\n2024-06-09 08:15:00 10.0.0.2 /cart x=1 203.0.113.7",
		"CloudFront":                "#Fields: date time x-edge-location c-ip cs(Host) cs-uri-stem x-forwarded-for\n2024-06-09\t08:15:00\tFRA2\t203.0.113.7\tshop.test\t/cart\t-",
		"Application Load Balancer": `h2 2024-06-09T08:15:00.1Z app/shop/9 203.0.113.7:5012 10.0.0.2:80 0.1 0.1 0.1 200 200 3 7 "GET https://shop.test:443/cart?x=1 HTTP/2.0" "agent" - -`,
		"Classic Load Balancer":     `2024-06-09T08:15:00.1Z shop 203.0.113.7:5012 - -1 -1 -1 503 0 3 7 "GET http://shop.test:80/cart HTTP/1.1" "agent" - -`,
	} {
		t.Run(name, func(t *testing.T) { read(hits, text, Options{Zone: tokyo}).has(t, []string{oneHit}) })
	}
	suite.Fails(t, read(hits, "#Fields: time c-ip\n", Options{}).err, "line 1", "date")
	read(hits, `{"level":"info","msg":"serving"}`, Options{}).has(t, nil, "1: --log-format")
}

func TestAnyOtherLogNeedsItsFormat(t *testing.T) {
	t.Parallel()
	for format, line := range map[string]string{
		`[$time_local] $status $host "$request_uri" [Client $remote_addr] "$http_user_agent"`: stamp + ` 200 shop.test "/cart?x=1" [Client 203.0.113.7] "agent" more`,
		`$time_local $remote_addr $request $status`:                                           `edge nginx: 09/Jun/2024:08:15:00 +0000 203.0.113.7 GET /cart HTTP/1.1 200`,
		`${msec}|$upstream_addr|$uri|$remote_addr`:                                            `1717920900.123|10.0.0.1:80, 10.0.0.2:80|/cart|203.0.113.7`,
		`$time_iso8601\t$http_x_forwarded_for\t$uri`:                                          "2024-06-09T08:15:00+00:00\t203.0.113.7, 10.0.0.2\t/cart",
	} {
		read(hits, line, Options{}).has(t, nil, "1: --log-format")
		read(hits, line+"\nother", Options{LogFormat: suite.Must(ParseLogFormat(format))(t)}).has(t, []string{oneHit}, "2: does not match")
	}
	_, err := ParseLogFormat(`%h %l %u %t "%r"`)
	suite.Fails(t, err, "$remote_addr")
}

func TestAProxyIsNotTakenForTheVisitor(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"last":      `10.0.0.2` + common + ` "203.0.113.7, 10.0.0.9"`,
		"named":     `127.0.0.1` + common + ` rt=0.1 xff="203.0.113.7"`,
		"no quotes": `172.18.0.1` + common + ` 203.0.113.7`,
		"first":     `203.0.113.7 10.0.0.2` + common,
		"no client": `unix:` + common + ` "203.0.113.7"`,
		"Caddy":     `{"ts":1717920900,"request":{"client_ip":"10.0.0.2","uri":"/cart","headers":{"X-Forwarded-For":["203.0.113.7, 10.0.0.9"]}}}`,
		"IIS":       "#Fields: date time cs-uri-stem c-ip X-Forwarded-For\n2024-06-09 08:15:00 /cart 10.0.0.2 203.0.113.7,+10.0.0.9",
	} {
		t.Run(name, func(t *testing.T) {
			suite.Fails(t, read(hits, text, Options{}).err, "--visitor forwarded")
			read(hits, text, Options{Visitor: Forwarded}).has(t, []string{oneHit})
		})
	}
	proxied, direct := `10.0.0.2`+common+` "203.0.113.7"`+"\n", `203.0.113.7`+common+` "-"`+"\n"
	read(hits, proxied+direct, Options{Visitor: Forwarded}).has(t, []string{oneHit, oneHit})
	suite.Equal(t, len(read(hits, proxied+direct, Options{}).rows), 2)
	suite.Equal(t, read(hits, proxied, Options{Visitor: Client}).rows[0][:9], "10.0.0.2 ")
	suite.Fails(t, read(hits, direct, Options{Visitor: Forwarded}).err, "no line has a forwarded address")
	suite.Fails(t, read(hits, strings.Repeat(`10.0.0.2`+common+"\n", 3000)+proxied, Options{}).err, "--visitor")
	suite.OK(t, read(hits, `10.0.0.2`+common+` 10.0.0.9:80 "http://10.0.0.9"`, Options{}).err)
	suite.Equal(t, len(read(hits, `198.51.100.1`+common+` "203.0.113.7"`, Options{}).notices), 1)
}

func TestAssetsCanBeLeftOut(t *testing.T) {
	t.Parallel()
	var text string
	for _, page := range []string{"/a.CSS?v=2", "/b.min.js", "/favicon.ico", "/f.woff2", "/cart", "/app.js/", "/report.pdf"} {
		text += `203.0.113.7 - - ` + stamp + ` "GET ` + page + ` HTTP/1.1" 200 1` + "\n"
	}
	suite.Equal(t, len(read(hits, text, Options{NoAssets: true}).rows), 3)
}

// FuzzLogFormat holds that no format and no line makes the reader panic.
func FuzzLogFormat(f *testing.F) {
	f.Add(`$remote_addr [$time_local] "${request}"$a$b`, `203.0.113.7 `+stamp+tail)
	f.Fuzz(func(t *testing.T, format, line string) {
		if parsed, err := ParseLogFormat(format); err == nil {
			out := read(hits, line, Options{LogFormat: parsed})
			suite.Equal(t, len(out.rows)+len(out.rejected) <= len(line), true)
		}
	})
}

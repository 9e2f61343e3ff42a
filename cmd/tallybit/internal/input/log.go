package input

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/tallybit/tallybit/uv"
)

// Visitor says which address of a log line is the visitor.
type Visitor string

// The choices. The zero value is Client, unless the log is plainly written behind a proxy: then the reading stops.
const (
	Client    Visitor = "client"
	Forwarded Visitor = "forwarded"
)

// logEntry is the fields of a log line, as they were written.
type logEntry struct {
	client, time string
	// target is the path or the URL that was asked for.
	target string
	// forwarded is the X-Forwarded-For header, if the line has it.
	forwarded string
}

// logReader reads one log.
type logReader struct {
	*Reader
	w3c *w3cFields // the last #Fields line
	// picker reads the members in which the last JSON record had its fields, at these paths.
	picker *picker
	paths  [][]memberPath
	// fields is reused for each line, to save an allocation.
	fields []string

	hits, forwardedHits int64
	sawPublicClient     bool
}

// proxySample is how many lines decide whether a log was written behind a proxy.
const proxySample = 1000

// Log reads an access log. Without Options.LogFormat, each line may be in any of the known formats.
func (r *Reader) Log(src Source, use func(uv.Visit) error) error {
	l := &logReader{Reader: r}
	return r.read(src, func(t *text) error {
		lines := t.lines(trim)
		if title, isJSON := t.findJSON(); isJSON && trim(title) == "" && r.LogFormat == nil {
			lines = t.records(title)
		}
		err := r.each(t, lines, func(line string) error {
			visit, err := l.visit(line)
			if err != nil {
				return err
			}
			return use(visit)
		})
		if err != nil {
			return err
		}
		return l.checkProxy(true)
	})
}

// split finds the fields of a line.
func (l *logReader) split(line string) (logEntry, error) {
	switch {
	case line[0] == '#':
		return logEntry{}, l.directive(line)
	case l.LogFormat != nil:
		return l.LogFormat.split(line)
	case line[0] == '{':
		return l.splitJSON(line)
	case l.w3c != nil:
		return l.w3c.split(line)
	}
	return l.splitText(line)
}

func (l *logReader) splitText(line string) (logEntry, error) {
	if before, stamp, after, ok := cutCommon(line); ok {
		return l.commonEntry(before, stamp, after)
	}
	if entry, ok, err := splitLoadBalancer(line); ok {
		return entry, err
	}
	if start := strings.Index(line, ` {"`); start >= 0 && strings.HasSuffix(line, "}") { // After a prefix of syslog or Compose.
		return l.splitJSON(line[start+1:])
	}
	return logEntry{}, fmt.Errorf("%s is not a log line of a known format; %s", quote(line), formatAdvice)
}

func (l *logReader) visit(line string) (uv.Visit, error) {
	entry, err := l.split(line)
	if err != nil {
		return uv.Visit{}, err
	}
	m, day, err := l.when(entry.time)
	if err != nil {
		return uv.Visit{}, err
	}
	page, err := pageOf(entry.target)
	if err != nil {
		return uv.Visit{}, err
	}
	visitor, err := l.visitor(entry)
	switch {
	case err != nil:
		return uv.Visit{}, err
	case l.NoAssets && isAsset(page):
		return uv.Visit{}, errLeftOut
	case len(page) > uv.MaxPageLen:
		return uv.Visit{}, fmt.Errorf("the path has %d bytes, past the limit of %d", len(page), uv.MaxPageLen)
	}
	return uv.Visit{Visitor: strings.Clone(visitor), Page: strings.Clone(page), At: m.in(l.Zone)}, l.checkLastDay(day)
}

// wantsForwarded reports whether the next line's forwarded address can matter.
func (l *logReader) wantsForwarded() bool {
	return l.Visitor == Forwarded || l.Visitor == "" && (!l.sawPublicClient || l.hits < proxySample)
}

func (l *logReader) visitor(entry logEntry) (string, error) {
	client, clientText := parseAddress(entry.client)
	var forwarded netip.Addr
	forwardedText := ""
	if entry.forwarded != "" && l.wantsForwarded() {
		forwarded, forwardedText = parseAddress(entry.forwarded)
	}
	if !client.IsValid() && entry.client != "unix:" {
		clientText = entry.client
	}
	useForwarded := forwarded.IsValid() && l.Visitor == Forwarded
	if !useForwarded && !client.IsValid() && !isHostName(clientText) {
		if forwarded.IsValid() {
			return "", Stop(errors.New("the line has a forwarded address but no client's; count those with --visitor forwarded"))
		}
		return "", fmt.Errorf("the line has no client address; %s", formatAdvice)
	}
	l.hits++
	l.sawPublicClient = l.sawPublicClient || isPublic(client)
	if useForwarded || forwarded.IsValid() && forwarded != client {
		l.forwardedHits++
	}
	if l.hits%proxySample == 0 {
		if err := l.checkProxy(false); err != nil {
			return "", Stop(err)
		}
	}
	if useForwarded {
		return forwardedText, nil
	}
	return clientText, nil
}

// checkProxy keeps a proxy from being counted as the one visitor.
func (l *logReader) checkProxy(atEnd bool) error {
	sampleEnds := l.hits == proxySample && !atEnd || l.hits < proxySample && atEnd
	switch {
	case l.Visitor == Forwarded && atEnd && l.hits > 0 && l.forwardedHits == 0:
		return errors.New("--visitor forwarded is given, but no line has a forwarded address; " + formatAdvice)
	case l.Visitor != "" || l.forwardedHits == 0:
	case !l.sawPublicClient && (atEnd || l.forwardedHits >= proxySample):
		return errors.New("every client is a private address and a forwarded-for field is filled, so the clients are probably proxies; " +
			"count the forwarded addresses with --visitor forwarded, or the clients with --visitor client")
	case l.sawPublicClient && sampleEnds && 2*l.forwardedHits > l.hits:
		l.notice("most lines have a forwarded address; if the clients are a CDN's proxies, use --visitor forwarded")
	}
	return nil
}

// sharedRange is used inside carriers' and clouds' networks.
var sharedRange = netip.MustParsePrefix("100.64.0.0/10")

func isPublic(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !sharedRange.Contains(addr)
}

// parseAddress reads the first address of a field. It also spells it in one way,
// so that a port or another way to write IPv6 makes no new visitor.
func parseAddress(field string) (addr netip.Addr, text string) {
	field, _, _ = strings.Cut(field, ",")
	field = strings.Trim(field, `" +`) // IIS writes a plus for a space.
	if field == "" || !strings.ContainsAny(field, ".:") {
		return netip.Addr{}, ""
	}
	addr, err := netip.ParseAddr(field)
	if err == nil && addr.Is4() {
		return addr, field
	}
	if err != nil {
		withPort, _ := netip.ParseAddrPort(field)
		addr = withPort.Addr()
	}
	if !addr.IsValid() {
		addr, _ = netip.ParseAddr(strings.Trim(field, `[]()"`))
	}
	if !addr.IsValid() {
		return addr, ""
	}
	return addr.Unmap(), addr.Unmap().String()
}

func isAddress(field string) bool {
	addr, _ := parseAddress(field)
	return addr.IsValid()
}

// isHostName also accepts what anonymisers leave of an address, such as 192.0.2.xxx or a hash.
func isHostName(field string) bool {
	return field != "" && field != "-" && !strings.HasSuffix(field, ":") &&
		!strings.ContainsFunc(field, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`|"[]`, r) })
}

// pageOf returns the path of a request's target, without its query.
func pageOf(target string) (string, error) {
	page, _, _ := strings.Cut(target, "?")
	if strings.HasPrefix(page, "/") {
		return page, nil
	}
	if _, afterScheme, ok := strings.Cut(page, "://"); ok { // As sent to a proxy.
		_, page, _ = strings.Cut(afterScheme, "/")
		return "/" + page, nil
	}
	return "", fmt.Errorf("the request for %s has no path", quote(target))
}

// targetOf returns the middle of: METHOD target HTTP/1.1
func targetOf(request string) string {
	_, target, _ := strings.Cut(request, " ")
	if version := strings.LastIndex(target, " HTTP"); version >= 0 {
		target = target[:version]
	}
	return strings.Trim(target, " ")
}

var assetTypes = strings.Fields(`.css .js .mjs .cjs .map .wasm .png .jpg .jpeg .gif .svg .svgz .ico .webp .avif .bmp .apng .tif .tiff
	.woff .woff2 .ttf .otf .eot`)

func isAsset(page string) bool { return slices.Contains(assetTypes, strings.ToLower(path.Ext(page))) }

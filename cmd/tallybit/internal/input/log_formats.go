package input

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const formatAdvice = "describe the line with --log-format, in nginx's variables"

// w3cFields is where a W3C extended log, as IIS and CloudFront write it, has each field.
type w3cFields struct {
	date, time, client, target, forwarded int
	count                                 int
}

// directive reads a line that starts with #. Only #Fields matters, and it may come again with other fields.
func (l *logReader) directive(line string) error {
	list, ok := strings.CutPrefix(strings.ToLower(line), "#fields:")
	if !ok || l.LogFormat != nil {
		return errNotARow
	}
	names := strings.Fields(list)
	f := &w3cFields{
		date: firstNamed(names, "date"), time: firstNamed(names, "time"), client: firstNamed(names, "c-ip"),
		target: firstNamed(names, "cs-uri-stem", "cs-uri"), forwarded: firstNamed(names, "x-forwarded-for", "cs(x-forwarded-for)"),
		count: len(names),
	}
	if min(f.date, f.time, f.client, f.target) == notFound {
		return Stop(errors.New("#Fields must name date, time, c-ip and cs-uri-stem"))
	}
	l.w3c = f
	return errNotARow
}

func (f *w3cFields) split(line string) (logEntry, error) {
	fields := strings.Split(line, "\t")
	if len(fields) == 1 {
		fields = strings.Fields(line)
	}
	if len(fields) != f.count {
		return logEntry{}, fmt.Errorf("%d fields where #Fields names %d", len(fields), f.count)
	}
	entry := logEntry{client: fields[f.client], time: fields[f.date] + " " + fields[f.time] + "Z", target: fields[f.target]}
	if f.forwarded != notFound {
		entry.forwarded = strings.ReplaceAll(fields[f.forwarded], "%20", " ")
	}
	return entry, nil
}

// splitLoadBalancer reads a line of an AWS Application or Classic Load Balancer:
//
//	[type] time balancer client:port target:port, three durations, two statuses, two sizes, "request" …
func splitLoadBalancer(line string) (entry logEntry, ok bool, err error) {
	const fromTime = 11
	before, after, _ := strings.Cut(line, `"`)
	fields := strings.Fields(before)
	if len(fields) < fromTime {
		return entry, false, nil
	}
	fields = fields[len(fields)-fromTime:]
	stamp, client := fields[0], fields[2]
	port := strings.LastIndexByte(client, ':')
	if !strings.HasSuffix(stamp, "Z") || port < 0 {
		return entry, false, nil
	}
	request, _, closed := cutQuoted(after)
	if !closed {
		err = fmt.Errorf("the request %s is cut off", quote(request))
	}
	// An IPv6 address may have no brackets before its port.
	return logEntry{client: client[:port], time: stamp, target: targetOf(request)}, true, err
}

// LogFormat describes the lines of a log.
type LogFormat struct {
	pattern *regexp.Regexp
	// These are groups of the pattern, or 0.
	client, forwarded, time, target, request int
}

var nginxVariable = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)

// ParseLogFormat reads the text of an nginx log_format. It need not describe the line to its end.
func ParseLogFormat(format string) (*LogFormat, error) {
	const (
		oneWord     = `[^\s"]+`
		addressList = `[^\s",]*(?:, ?[^\s",]+)*`
	)
	f := new(LogFormat)
	known := map[string]struct {
		group   *int
		pattern string
	}{
		"remote_addr":           {group: &f.client, pattern: oneWord},
		"http_x_forwarded_for":  {group: &f.forwarded, pattern: addressList},
		"http_x_real_ip":        {group: &f.forwarded, pattern: addressList},
		"http_cf_connecting_ip": {group: &f.forwarded, pattern: addressList},
		"time_local":            {group: &f.time, pattern: `\d+[/-]\w+[/-]\d+[:T ][\d:.]+Z?(?: ?[+-][\d:]{4,5})?`},
		"time_iso8601":          {group: &f.time, pattern: `\d{4}-\d\d-\d\d[T ][\d:.,]+(?:Z|[+-][\d:]+)?`},
		"msec":                  {group: &f.time, pattern: `[\d.]+`},
		"request":               {group: &f.request, pattern: `[A-Z]+ .+? HTTP/[\d.]+|[^"]*`},
		"request_uri":           {group: &f.target, pattern: `[^\s"]+`},
		"uri":                   {group: &f.target, pattern: `[^"]+?`},
	}
	format = strings.TrimSpace(strings.ReplaceAll(format, `\t`, "\t"))
	literals := nginxVariable.Split(format, -1)
	pattern, groups := regexp.QuoteMeta(literals[0]), 0
	for i, m := range nginxVariable.FindAllStringSubmatch(format, -1) {
		field, ok := known[m[1]+m[2]]
		switch {
		case !ok:
			pattern += `.*?`
		case *field.group > 0:
			pattern += `(?:` + field.pattern + `)`
		default:
			groups++
			*field.group = groups
			pattern += `(` + field.pattern + `)`
		}
		pattern += regexp.QuoteMeta(literals[i+1])
	}
	if literals[len(literals)-1] == "" {
		pattern += `(?:\s|$)`
	}
	f.client = cmp.Or(f.client, f.forwarded)
	if f.client == 0 || f.time == 0 || f.target+f.request == 0 {
		return nil, errors.New("a format needs nginx's $remote_addr; $time_local, $time_iso8601 or $msec; and $request, $request_uri or $uri")
	}
	var err error
	f.pattern, err = regexp.Compile(`(?:^|\s)` + pattern) // Syslog or Compose may have put something before it.
	return f, err
}

func (f *LogFormat) split(line string) (logEntry, error) {
	groups := f.pattern.FindStringSubmatch(line)
	if groups == nil {
		return logEntry{}, fmt.Errorf("%s does not match --log-format", quote(line))
	}
	groups[0] = "" // It stands for the fields that the format lacks.
	target := cmp.Or(groups[f.target], targetOf(groups[f.request]))
	return logEntry{client: groups[f.client], forwarded: groups[f.forwarded], time: groups[f.time], target: target}, nil
}

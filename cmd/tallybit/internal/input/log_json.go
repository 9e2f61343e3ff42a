package input

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// The fields of a JSON log.
const (
	jsonClient = iota
	jsonDate
	jsonTime
	jsonTarget
	jsonForwarded
	// jsonLine is a whole line of a log, which Docker or the journal has wrapped.
	jsonLine
	jsonFields
)

// jsonLogNames has each field's names, folded, the likeliest first: Caddy's, Traefik's, nginx's variables, and other usual ones.
var jsonLogNames = [jsonFields][]string{
	jsonClient: strings.Fields(`requestclientip requestremoteip requestremoteaddr clienthost clientaddr remoteaddr remoteip
		clientip httprequestremoteip cip remoteaddress remotehost client ip sourceip remote`),
	jsonDate:   {"date"},
	jsonTime:   strings.Fields(`ts startutc startlocal timeiso8601 timelocal timestamp time msec datetime edgestarttimestamp`),
	jsonTarget: strings.Fields(`requesturi requestpath request uri path url httprequestrequesturl csuristem clientrequesturi requesturl urlpath`),
	// X-Real-IP is left out, since it is not a forwarded-for field.
	jsonForwarded: strings.Fields(`httpxforwardedfor xforwardedfor requestheadersxforwardedfor requestxforwardedfor forwardedfor xff`),
	jsonLine:      {"log", "message"},
}

// splitJSON looks for the fields where the last record had them, and failing that among all the record's members.
func (l *logReader) splitJSON(record string) (logEntry, error) {
	fields := make([]string, jsonFields)
	found := l.picker != nil && l.picker.pick(fields, record) == nil &&
		fields[jsonClient] != "" && fields[jsonTarget] != "" && fields[jsonDate]+fields[jsonTime] != ""
	// Caddy and Traefik write a header only where the request had it.
	if !found || l.paths[jsonForwarded] == nil && l.wantsForwarded() && strings.Contains(record, "orwarded") {
		if err := l.findFields(fields, record); err != nil {
			return logEntry{}, err
		}
	}
	switch line := fields[jsonLine]; {
	case fields[jsonClient] != "" && fields[jsonTarget] != "":
		return l.jsonEntry(fields), nil
	case strings.HasPrefix(line, "{"): // It is shorter than the record, so this ends.
		return l.splitJSON(line)
	case line != "":
		return l.splitText(line)
	}
	return logEntry{}, fmt.Errorf("%s has no members known as a client and a path; %s", quote(record), formatAdvice)
}

// findFields fills in the fields by the members' names. If the record is a request, the picker learns where they are.
func (l *logReader) findFields(fields []string, record string) error {
	members, err := allMembers(record)
	if err != nil {
		return err
	}
	folded := make([]string, len(members))
	for i, m := range members {
		folded[i] = fold(m.name)
	}
	clear(fields)
	paths := make([][]memberPath, jsonFields)
	for field, names := range jsonLogNames {
		if i := firstNamed(folded, names...); i != notFound {
			fields[field], paths[field] = members[i].value, []memberPath{members[i].path}
		}
	}
	if fields[jsonClient] != "" && fields[jsonTarget] != "" && !reflect.DeepEqual(paths, l.paths) {
		l.picker, l.paths = newPicker(paths), paths
	}
	return nil
}

func (l *logReader) jsonEntry(fields []string) logEntry {
	// Caddy's headers are lists.
	entry := logEntry{client: fields[jsonClient], time: fields[jsonTime], target: fields[jsonTarget], forwarded: strings.Trim(fields[jsonForwarded], "[]")}
	if !strings.HasPrefix(entry.target, "/") && strings.Contains(entry.target, " ") {
		entry.target = targetOf(entry.target)
	}
	if entry.time == "" || clockStart(entry.time) == 0 {
		entry.time = trim(fields[jsonDate] + " " + entry.time)
		if clientPath := l.paths[jsonClient][0]; fold(clientPath[len(clientPath)-1]) == "cip" { // W3C's fields are in UTC.
			entry.time += "Z"
		}
	}
	return entry
}

// firstNamed returns the index in names of the first of the wanted ones that it has, or notFound.
func firstNamed(names []string, wanted ...string) int {
	for _, name := range wanted {
		if i := slices.Index(names, name); i >= 0 {
			return i
		}
	}
	return notFound
}

package input

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"
	"unicode"
)

// Hit is a line of an access log.
type Hit struct {
	Visitor, Page string
	At            time.Time
}

// Log reads an access log in the common or the combined format.
func (r *Reader) Log(src Source, use func(Hit) error) error {
	var (
		lastStamp string
		lastTime  time.Time
	)
	return r.read(src, func(s *scanner) error {
		return r.eachLine(s, func(line string) error {
			client, stamp, request, ok := splitLogLine(line)
			if !ok {
				return fmt.Errorf(`%s is not a log line like: 192.0.2.1 - - [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1"`, quote(line))
			}
			if stamp != lastStamp || stamp == "" {
				m, _, err := r.when(stamp)
				if err != nil {
					return err
				}
				lastStamp, lastTime = stamp, m.in(r.Zone)
			}
			visitor, err := clientAddress(client)
			if err != nil {
				return err
			}
			page, err := requestPath(request)
			if err != nil {
				return err
			}
			return use(Hit{Visitor: strings.Clone(visitor), Page: strings.Clone(page), At: lastTime})
		})
	})
}

// splitLogLine cuts: client [stamp] "request…
func splitLogLine(line string) (client, stamp, request string, ok bool) {
	for end := 0; ; {
		i := strings.IndexByte(line[end:], ']')
		if i < 0 {
			return "", "", "", false
		}
		end += i + 1
		if request, ok = strings.CutPrefix(strings.TrimLeft(line[end:], " \t"), `"`); ok {
			start := strings.LastIndexByte(line[:end], '[')
			return line[:max(start, 0)], trim(line[start+1 : end-1]), request, start >= 0
		}
	}
}

// clientAddress returns the first field, or the second where the first is the virtual host.
func clientAddress(fields string) (string, error) {
	first, rest := cutField(fields)
	if addr, ok := canonical(first); ok {
		return addr, nil
	}
	second, _ := cutField(rest)
	if addr, ok := canonical(second); ok {
		return addr, nil
	}
	if first == "" || first == "-" || strings.ContainsFunc(first, unicode.IsControl) {
		return "", errors.New("the line has no client address")
	}
	return first, nil // A host's name.
}

func cutField(s string) (field, rest string) {
	for i := range len(s) {
		if isBlank(s[i]) {
			return s[:i], strings.TrimLeft(s[i:], " \t")
		}
	}
	return s, ""
}

// canonical spells an address in one way, so that a port or another way to write IPv6 makes no new visitor.
func canonical(field string) (string, bool) {
	field = strings.TrimSuffix(field, ",") // The first of X-Forwarded-For.
	addr, err := netip.ParseAddr(field)
	if err == nil && addr.Is4() {
		return field, true
	}
	if err != nil {
		withPort, _ := netip.ParseAddrPort(field)
		if addr = withPort.Addr(); !addr.IsValid() {
			addr, _ = netip.ParseAddr(strings.Trim(field, "[]"))
		}
	}
	return addr.Unmap().String(), addr.IsValid()
}

// requestPath returns the path of: METHOD target HTTP/1.1"…
func requestPath(rest string) (string, error) {
	end := 0
	for end < len(rest) && rest[end] != '"' {
		if rest[end] == '\\' {
			end++
		}
		end++
	}
	request := rest[:min(end, len(rest))]
	_, target := cutField(request)
	version := strings.LastIndex(target, " HTTP")
	if version >= 0 {
		target = strings.TrimRight(target[:version], " ")
	}
	path, _, hasQuery := strings.Cut(target, "?")
	if end >= len(rest) && version < 0 && !hasQuery {
		return "", fmt.Errorf("the request %s is cut off", quote(request))
	}
	if strings.HasPrefix(path, "/") {
		return path, nil
	}
	if _, afterScheme, ok := strings.Cut(path, "://"); ok { // As sent to a proxy.
		_, path, _ = strings.Cut(afterScheme, "/")
		return "/" + path, nil
	}
	return "", fmt.Errorf("the request %s has no path", quote(request))
}

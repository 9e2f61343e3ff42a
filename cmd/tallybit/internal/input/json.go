package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// jsonStart allows a few lines of title or comment above the first record.
	jsonStart   = regexp.MustCompile(`\A(?:\s*[^\s{\[,;"][^\n,;\t]*\n){0,3}\s*(\[\s*[{\]]|\{\s*")`)
	featureList = regexp.MustCompile(`"features"\s*:\s*\[`)
	objectLine  = regexp.MustCompile(`(?m)^\{.*\}[ \t,]*$`)
)

func head(s *scanner) string { return s.text[:min(len(s.text), 16<<10)] }

func isJSON(s *scanner) bool { return jsonStart.MatchString(head(s)) }

// records is table for JSON Lines, for a JSON array of objects and for GeoJSON.
func (r *Reader) records(s *scanner, sc schema, use func(cells []string) error) error {
	names, err := r.findNames(s.preview(), sc)
	if err != nil {
		return err
	}
	var rec record
	picked, number := make([]string, len(names)), 0
	return r.eachObject(s, func(text string) error {
		number++
		if err := rec.parse(text); err != nil {
			return err
		}
		for i, name := range names {
			at := slices.Index(rec.names, name)
			if at < 0 {
				at = slices.IndexFunc(rec.names, func(other string) bool { return strings.EqualFold(other, name) })
			}
			switch {
			case at >= 0:
				picked[i] = rec.cells[at]
			case name == "":
				picked[i] = strconv.Itoa(number)
			default:
				return fmt.Errorf("the record has no %s, which holds the %s", quote(name), sc.columns[i].what)
			}
		}
		return use(picked)
	})
}

// findNames returns the member that holds each column. An id without a name is the record's number.
func (r *Reader) findNames(sample *scanner, sc schema) ([]string, error) {
	var header []string
	seen, enough := 0, Stop(errors.New("enough"))
	quiet := Reader{Reject: func(Position, error) {}}
	_ = quiet.eachObject(sample, func(text string) error { // The real reading meets each error again.
		var rec record
		if rec.parse(text) == nil {
			for _, name := range rec.names {
				if len(header) < 1000 && !slices.Contains(header, name) {
					header = append(header, name)
				}
			}
		}
		if seen++; seen == sampleRows {
			return enough
		}
		return nil
	})
	names := make([]string, len(sc.columns))
	if len(header) == 0 {
		for i, c := range sc.columns {
			names[i] = c.names[0]
		}
		return names, nil
	}
	index := sc.match(header, nil)
	if index[0] < 0 && sc.anyID && sc.columns[0].given == "" {
		if index[0] = (column{given: "name"}).find(header, nil, nil); index[0] < 0 {
			r.Notice(r.at.File + ": the records have no id or name, so each is called by its number; to choose, use --id")
			index[0], header = len(header), append(header, "")
		}
	}
	if err := sc.missing(index, header); err != nil {
		return nil, err
	}
	for i, at := range index {
		names[i] = header[at]
	}
	return names, nil
}

// eachObject passes on the text of each record. Where each has a line of its own, a broken one spoils no other.
func (r *Reader) eachObject(s *scanner, use func(text string) error) error {
	start := jsonStart.FindStringSubmatchIndex(head(s))
	if start == nil {
		return nil
	}
	list := featureList.FindStringIndex(s.text[:min(len(s.text), MaxLine)])
	if list != nil && !strings.Contains(s.text, `"FeatureCollection"`) && !strings.Contains(s.text, `"Feature"`) {
		list = nil // Some application's own member of that name.
	}
	first, _, _ := strings.Cut(s.text[start[2]:], "\n")
	inList := true
	switch {
	case list != nil:
		s.skip(list[1])
	case first[0] == '[':
		s.skip(start[2] + 1)
	case len(first) > MaxLine || objectLine.MatchString(s.text):
		return r.eachLine(s, func(line string) error { return use(strings.TrimSuffix(line, ",")) })
	default:
		s.skip(start[2])
		inList = false
	}
	for s.more() {
		if gap := len(s.text) - len(strings.TrimLeft(s.text, " \t\n,")); gap > 0 {
			s.skip(gap)
			continue
		}
		r.at.Line = s.line
		if s.text[0] == ']' && inList {
			return checkEnd(s, list != nil)
		}
		text, err := nextValue(s)
		if err == nil {
			err = use(text)
		}
		if err := r.settle(err); err != nil {
			return err
		}
	}
	if inList {
		return errors.New("the JSON list is never closed: the file is cut off or broken")
	}
	return nil
}

// checkEnd makes sure that no records follow the end of the list.
func checkEnd(s *scanner, geo bool) error {
	if geo && featureList.MatchString(s.text) || !geo && strings.Contains(s.text, "{") {
		return fmt.Errorf("line %d: more records follow the end of the JSON list; give each list as a file of its own", s.line)
	}
	return nil
}

// nextValue consumes a JSON value of any length, and returns it if it is within MaxLine.
func nextValue(s *scanner) (string, error) {
	var w walker
	n, done := w.walk(s.text)
	text := s.text[:max(n, 1)]
	s.skip(len(text))
	for !done && s.more() {
		n, done = w.walk(s.text)
		s.skip(n)
	}
	if len(text) > MaxLine {
		return "", errTooLong
	}
	return text, nil
}

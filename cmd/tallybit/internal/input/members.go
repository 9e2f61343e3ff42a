package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxMembers is how many members of a file's records can be columns.
	maxMembers = 1000
	// maxNesting is how deep in a record they can lie.
	maxNesting = 4
	// maxMemberName is in bytes. Each nested member gets a copy of its parent's name.
	maxMemberName = 200
)

// memberPath leads to a value within a JSON record. The values of a list are called "0", "1" and so on.
type memberPath []string

// member is a value within a JSON record. name is its name as a column.
type member struct {
	name, value string
	path        memberPath
}

// allMembers lists a record's values. Nested ones are called as in "user.id", those of "properties" by
// their own names, and a GeoJSON position "lon" and "lat". Of two with one name, the first is the one meant.
func allMembers(record string) ([]member, error) {
	if !strings.HasPrefix(record, "{") {
		return nil, fmt.Errorf("%s is not a JSON object", quote(record))
	}
	if err := json.Unmarshal([]byte(record), new(struct{})); err != nil {
		return nil, fmt.Errorf("%s is not a JSON object: %w", quote(record), err)
	}
	var position, own, properties []member
	var add func(object []byte, parent memberPath)
	add = func(object []byte, parent memberPath) {
		for name, value := range membersOf(object) {
			path := append(slices.Clip(parent), name)
			m := member{name: strings.Join(path, "."), value: cellOf(value), path: path}
			switch {
			case len(own)+len(properties) >= maxMembers || len(name) > maxMemberName || len(path) > maxNesting:
			case strings.HasPrefix(m.name, "geometry.coordinates."):
				if len(position) < 2 {
					m.name = []string{"lon", "lat"}[len(position)]
					position = append(position, m)
				}
			case value[0] == '{' || m.name == "geometry.coordinates":
				add(value, path)
			case strings.HasPrefix(m.name, "properties."):
				m.name = strings.TrimPrefix(m.name, "properties.")
				properties = append(properties, m)
			default:
				own = append(own, m)
			}
		}
	}
	add([]byte(record), nil)
	return slices.Concat(position, own, properties), nil
}

// membersOf returns the members of a valid object or list, in the order in which they were written.
func membersOf(container []byte) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		decoder := json.NewDecoder(bytes.NewReader(container))
		opening, _ := decoder.Token()
		for i := 0; decoder.More(); i++ {
			name := strconv.Itoa(i)
			if opening == json.Delim('{') {
				token, _ := decoder.Token()
				name, _ = token.(string)
			}
			var value json.RawMessage
			if decoder.Decode(&value) != nil || !yield(name, value) {
				return
			}
		}
	}
}

// cellOf returns a valid JSON value as text. A number keeps its digits, which a float64 would not.
func cellOf(value []byte) string {
	switch {
	case string(value) == "null":
		return ""
	case value[0] != '"':
		return strings.TrimSuffix(string(value), ".0")
	case bytes.IndexByte(value, '\\') < 0:
		return trim(string(value[1 : len(value)-1]))
	}
	var text string
	_ = json.Unmarshal(value, &text)
	return trim(text)
}

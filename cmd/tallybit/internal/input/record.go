package input

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// record is the members of a JSON object, as a header and a row.
type record struct{ names, cells []string }

func (rec *record) parse(text string) error {
	if text == "" || text[0] != '{' || !json.Valid([]byte(text)) {
		return fmt.Errorf("%s is not a JSON object", quote(text))
	}
	rec.names, rec.cells = rec.names[:0], rec.cells[:0]
	rec.add("", text, 3)
	if rec.get("type") != "Feature" && rec.get("geometry.coordinates") == "" {
		return nil
	}
	point := rec.get("geometry.coordinates")
	if kind := rec.get("geometry.type"); !strings.EqualFold(kind, "Point") || !strings.HasPrefix(point, "[") {
		return fmt.Errorf("the feature's geometry is %s, not a Point with coordinates", quote(kind))
	}
	var position []string
	values(point, func(value string) { position = append(position, scalar(value)) })
	if len(position) < 2 {
		return fmt.Errorf("the coordinates %s are not a longitude and a latitude", quote(point))
	}
	// These come first, so that they win over properties of the same name.
	rec.names, rec.cells = slices.Insert(rec.names, 0, "lon", "lat"), slices.Insert(rec.cells, 0, position[:2]...)
	return nil
}

// add appends an object's members. Nested ones are called as in "user.id", but properties by their own names.
func (rec *record) add(prefix, object string, depth int) {
	name, named := "", false
	properties := ""
	values(object, func(value string) {
		switch named = !named; {
		case named:
			name = prefix + scalar(value)
		case value[0] != '{':
			if value != "null" {
				rec.names, rec.cells = append(rec.names, name), append(rec.cells, scalar(value))
			}
		case name == "properties":
			properties = value
		case depth > 0 && len(name) <= 100: // Each member would get a copy of the name.
			rec.add(name+".", value, depth-1)
		}
	})
	if properties != "" && depth > 0 {
		rec.add("", properties, depth-1)
	}
}

func (rec *record) get(name string) string {
	if i := slices.Index(rec.names, name); i >= 0 {
		return rec.cells[i]
	}
	return ""
}

// scalar returns a valid JSON value as text. A number keeps its digits, which a float64 would not.
func scalar(value string) string {
	if value[0] != '"' {
		return strings.TrimSuffix(value, ".0")
	}
	if !strings.Contains(value, `\`) {
		return trim(value[1 : len(value)-1])
	}
	var text string
	_ = json.Unmarshal([]byte(value), &text) // It is valid.
	return trim(text)
}

// walker finds the end of a JSON value, which may come in pieces. It validates nothing.
type walker struct {
	depth             int
	inString, escaped bool
}

func (w *walker) walk(text string) (n int, done bool) {
	for i := range len(text) {
		switch c := text[i]; {
		case w.escaped:
			w.escaped = false
		case w.inString:
			w.escaped, w.inString = c == '\\', c != '"'
			if !w.inString && w.depth == 0 {
				return i + 1, true
			}
		case c == '"':
			w.inString = true
		case c == '{' || c == '[':
			w.depth++
		case w.depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			return i, true
		case c == '}' || c == ']':
			if w.depth--; w.depth == 0 {
				return i + 1, true
			}
		}
	}
	return len(text), false
}

// values calls visit for each value of a valid array, or for each name and then its value of a valid object.
func values(text string, visit func(value string)) {
	for text = text[1 : len(text)-1]; ; {
		for text != "" && (text[0] <= ' ' || text[0] == ',' || text[0] == ':') {
			text = text[1:]
		}
		if text == "" {
			return
		}
		n, _ := new(walker).walk(text)
		visit(text[:n])
		text = text[n:]
	}
}

package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// picker reads a few columns of JSON records. It has encoding/json decode into a struct
// type with only those members, which is about twice as fast as decoding all of them.
type picker struct {
	root *objectDecoder
	// columns has, for each column, the fields that may hold its value.
	columns [][]*field
	record  []byte
}

// newPicker takes the paths of each column. Its value is at the first of them that has one.
func newPicker(columns [][]memberPath) *picker {
	p := &picker{root: newObjectDecoder(slices.Concat(columns...)), columns: make([][]*field, len(columns))}
	for i, paths := range columns {
		for _, path := range paths {
			f := &field{inner: p.root}
			for _, name := range path {
				f = f.inner.fields[name]
			}
			p.columns[i] = append(p.columns[i], f)
		}
	}
	return p
}

// pick fills in a cell for each column.
func (p *picker) pick(cells []string, record string) error {
	p.record = append(p.record[:0], record...)
	ok := strings.HasPrefix(record, "{") && p.root.decode(p.record)
	for i, fields := range p.columns {
		cells[i] = ""
		for _, f := range fields {
			cells[i] = cmp.Or(cells[i], f.text)
		}
	}
	for _, fields := range p.columns {
		for _, f := range fields {
			f.text = "" // The next record may lack the member.
		}
	}
	if ok {
		return nil
	}
	_, err := allMembers(record) // It words the fault.
	return cmp.Or(err, fmt.Errorf("%s is not a JSON object", quote(record)))
}

// field receives one member of an object.
type field struct {
	text string
	// inner is set if members of this member are wanted.
	inner *objectDecoder
}

func (f *field) UnmarshalJSON(value []byte) error {
	if f.inner != nil && (value[0] == '{' || value[0] == '[') {
		f.inner.decode(value) // The whole record was valid.
	} else {
		f.text = cellOf(value)
	}
	return nil
}

// objectDecoder decodes objects into its fields.
type objectDecoder struct {
	fields map[string]*field
	// target points to a struct with a pointer for each field. It is nil if a name cannot stand in a struct tag.
	target any
	slots  []slot
	// One json.Decoder serves all objects, since each call of json.Unmarshal allocates its state anew.
	decoder *json.Decoder
	input   bytes.Reader
}

// slot is one of the pointers in a target, and the field that it should point to.
type slot struct {
	pointer **field
	to      *field
}

// tagName matches the names that encoding/json accepts in a struct tag.
var tagName = regexp.MustCompile(`^[\pL\p{Nd} !#$%&()*+./:;<=>?@\[\]^_{|}~-]+$`)

func newObjectDecoder(paths []memberPath) *objectDecoder {
	var (
		names        []string
		structFields []reflect.StructField
		innerPaths   = map[string][]memberPath{}
	)
	for _, path := range paths {
		name := path[0]
		if !slices.Contains(names, name) {
			tag := reflect.StructTag(fmt.Sprintf("json:%q", name+","))
			structFields = append(structFields, reflect.StructField{Name: fmt.Sprint("F", len(names)), Type: reflect.TypeFor[*field](), Tag: tag})
			names = append(names, name)
		}
		if len(path) > 1 {
			innerPaths[name] = append(innerPaths[name], path[1:])
		}
	}
	target := reflect.New(reflect.StructOf(structFields))
	d := &objectDecoder{fields: map[string]*field{}, target: target.Interface()}
	for i, name := range names {
		f := new(field)
		if innerPaths[name] != nil {
			f.inner = newObjectDecoder(innerPaths[name])
		}
		pointer, _ := reflect.TypeAssert[**field](target.Elem().Field(i).Addr())
		d.fields[name], d.slots = f, append(d.slots, slot{pointer: pointer, to: f})
		if !tagName.MatchString(name) {
			d.target = nil
		}
	}
	d.decoder = json.NewDecoder(&d.input)
	return d
}

// decode reports whether value is one valid object or list, with nothing after it.
func (d *objectDecoder) decode(value []byte) bool {
	if d.target == nil || value[0] == '[' { // No struct can take these.
		for name, inner := range membersOf(value) {
			if f := d.fields[name]; f != nil {
				_ = f.UnmarshalJSON(inner)
			}
		}
		return json.Valid(value)
	}
	for _, s := range d.slots {
		*s.pointer = s.to // A null has set it to nil.
	}
	d.input.Reset(value)
	start := d.decoder.InputOffset()
	if d.decoder.Decode(d.target) != nil || d.decoder.InputOffset()-start != int64(len(value)) {
		d.decoder = json.NewDecoder(&d.input) // The old one holds the rest of the broken value.
		return false
	}
	return true
}

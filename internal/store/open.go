package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"

	"github.com/tallybit/tallybit/internal/errs"
)

// The fields that every layout has.
const (
	formatField = "format"
	idField     = "id"

	currentFormat = "2"
)

// Field is one setting of a layout.
type Field struct {
	Name string
	// Want is the caller's value. Empty adopts the stored one.
	Want string
	// Default is stored at creation where Want is empty.
	Default string
	// Format1 is the value that format 1 implied, for a field that it did not store.
	// If it is empty, the upgrade stores what creation would.
	Format1 string
	// Setter names the method that changes the setting, if there is one.
	Setter string
}

// IntField returns a Field for a number, where a want of zero adopts the stored one.
func IntField[N ~int | ~int64](name string, want, byDefault N) Field {
	f := Field{Name: name, Default: strconv.FormatInt(int64(byDefault), 10)}
	if want != 0 {
		f.Want = strconv.FormatInt(int64(want), 10)
	}
	return f
}

// Spec describes a kind of structure to Open.
type Spec struct {
	Fields []Field

	// HasTTL says, from the stored fields, whether any key has a TTL. The volatile eviction
	// policies are then refused too. If it is nil, that depends on the KeepField, if any.
	HasTTL func(fields map[string]string) bool
	// NoticesLoss says that every evicted key leads to an error, so any eviction policy will do.
	NoticesLoss bool

	// Upgrade brings the structure's other keys from format 1 to format 2. It is nil if they
	// are the same in both. See upgrade.go for what it must be safe against.
	Upgrade func(ctx context.Context, l *Layout) error
	// ReadsFormat1 says that reports are right without Upgrade, so a ReadOnly client may skip it.
	ReadsFormat1 bool
}

// Open creates the layout if the structure is new, and otherwise compares the fields with
// those stored. A difference is ErrLayout. Of two processes that create at once, one wins
// whole. A structure in format 1 is upgraded. Otherwise, opening what exists writes nothing.
func (s *Space) Open(ctx context.Context, spec Spec) (*Layout, error) {
	l := &Layout{space: s}
	read, err := l.runAndRead(ctx, readScript)
	if err != nil {
		return nil, err
	}
	if len(read.fields) == 0 {
		read, err = l.create(ctx, spec)
	} else {
		err = s.checkEviction(ctx, spec, read.fields)
	}
	if err != nil {
		return nil, err
	}
	switch format := read.fields[formatField]; format {
	case currentFormat:
	case format1:
		read, err = l.beginUpgrade(ctx, spec, read)
		if err != nil {
			return nil, err
		}
	default:
		return nil, errs.Errorf(errs.ErrLayout, "the format is %q in Redis but %s here; use a newer Tallybit", format, currentFormat)
	}
	if err := cmp.Or(s.checkSurvivor(read.fields), s.compare(spec.Fields, read.fields)); err != nil {
		return nil, err
	}
	l.id = read.fields[idField]
	if err := l.update(&read); err != nil {
		return nil, err
	}
	if err := l.finishUpgrade(ctx, spec); err != nil {
		return nil, err
	}
	return l, nil
}

// Peek returns the layout as it is stored, in any format, or ErrNotFound. It writes nothing.
func (s *Space) Peek(ctx context.Context) (*Layout, error) {
	l := &Layout{space: s}
	read, err := l.runAndRead(ctx, readScript)
	if err != nil {
		return nil, err
	}
	if len(read.fields) == 0 {
		return nil, s.notFound()
	}
	l.id = read.fields[idField]
	return l, l.update(&read)
}

func (s *Space) notFound() error {
	return errs.Errorf(errs.ErrNotFound, "no %s structure called %q is stored under the prefix %q", s.kind, s.name, s.client.Prefix())
}

// create stores the fields unless another process has just done so, and returns what is stored.
func (l *Layout) create(ctx context.Context, spec Spec) (Snapshot, error) {
	if !l.space.client.MayCreate() {
		return Snapshot{}, l.space.notFound()
	}
	fields := map[string]string{formatField: currentFormat, idField: rand.Text()}
	for _, f := range spec.Fields {
		fields[f.Name] = cmp.Or(f.Want, f.Default)
	}
	if err := l.space.checkEviction(ctx, spec, fields); err != nil {
		return Snapshot{}, err
	}
	survivor, err := l.space.findSurvivor(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	if survivor != "" {
		fields[survivorField] = survivor
	}
	return l.runAndRead(ctx, createScript, appendPairs(nil, fields)...)
}

func (s *Space) checkEviction(ctx context.Context, spec Spec, fields map[string]string) error {
	if spec.NoticesLoss {
		return nil
	}
	hasTTL := spec.HasTTL
	if hasTTL == nil {
		hasTTL = hasExpiringKeys
	}
	return s.client.CheckEviction(ctx, hasTTL(fields))
}

func (s *Space) compare(wanted []Field, stored map[string]string) error {
	for _, f := range wanted {
		have, ok := stored[f.Name]
		switch {
		case !ok:
			return errs.Errorf(errs.ErrLayout, "%s is missing from the layout at %s", f.Name, s.LayoutKey())
		case f.Want == "" || f.Want == have:
		case f.Setter != "":
			return errs.Errorf(errs.ErrLayout, "%s is %s in Redis but %s here; open it with the stored %s, or with none, and change it with %s", f.Name, have, f.Want, f.Name, f.Setter)
		default:
			return errs.Errorf(errs.ErrLayout, "%s is %s in Redis but %s here; use the stored %s or another name", f.Name, have, f.Want, f.Name)
		}
	}
	return nil
}

func appendPairs(args []any, fields map[string]string) []any {
	for name, value := range fields {
		args = append(args, name, value)
	}
	return args
}

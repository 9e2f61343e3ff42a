package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"

	"github.com/tallybit/tallybit/internal/errs"
)

// A structure goes from format 1 to format 2 in three steps.
//
//  1. One script gives the layout the new format, a new id, the fields that are new,
//     and "upgrading". Code for format 1 can no longer open the structure. Where it has
//     it open, it sees the new id within a second and stops with ErrLayout.
//  2. After that second, Spec.Upgrade converts the other keys.
//  3. "upgrading" is deleted.
//
// Every Open that finds "upgrading" does steps 2 and 3, so a process may be killed at any
// point. Spec.Upgrade may therefore run twice, in several processes at once, and while a
// process that has finished it is already writing.
const (
	format1        = "1"
	upgradingField = "upgrading"
)

// beginUpgrade does step 1, and returns the layout as it then is.
func (l *Layout) beginUpgrade(ctx context.Context, spec Spec, read Snapshot) (Snapshot, error) {
	added := map[string]string{}
	for _, f := range spec.Fields {
		if _, stored := read.fields[f.Name]; !stored {
			added[f.Name] = cmp.Or(f.Format1, f.Want, f.Default)
		}
	}
	maps.Copy(read.fields, added)
	if err := l.space.compare(spec.Fields, read.fields); err != nil {
		return read, err // An Open that fails leaves the structure to the code that is using it.
	}
	if l.space.client.ReadOnly() {
		l.implied = added
		return read, nil
	}
	oldID := read.fields[idField]
	added[formatField], added[idField] = currentFormat, rand.Text()
	if spec.Upgrade != nil {
		added[upgradingField] = "from " + format1
	}
	read, err := l.runAndRead(ctx, upgradeScript, appendPairs([]any{oldID}, added)...)
	if err != nil {
		return read, fmt.Errorf("upgrade from format 1, which needs a master (with Config.ReadOnly nothing is upgraded): %w", err)
	}
	if read.fields[formatField] != currentFormat {
		return read, errs.Errorf(errs.ErrLayout, "the layout at %s was dropped or replaced during its upgrade; open it again", l.space.LayoutKey())
	}
	return read, nil
}

// finishUpgrade does steps 2 and 3, if they are due.
func (l *Layout) finishUpgrade(ctx context.Context, spec Spec) error {
	if spec.Upgrade == nil || !l.Format1() {
		return nil
	}
	if l.space.client.ReadOnly() {
		if spec.ReadsFormat1 {
			return nil
		}
		return errs.Errorf(errs.ErrLayout, "the data is in format 1, and a client that only reads cannot upgrade it; "+
			"open it once with a client that may write, after which older versions of Tallybit can no longer use it")
	}
	if err := l.WaitForOthers(ctx); err != nil {
		return err
	}
	if err := spec.Upgrade(ctx, l); err != nil {
		return fmt.Errorf("upgrade from format 1, which the next Open resumes: %w", err)
	}
	return l.Set(ctx, Field{Name: upgradingField})
}

// Format1 reports whether the structure's keys may still be in format 1. After Open
// they can be only for a ReadOnly client.
func (l *Layout) Format1() bool { return l.Get(formatField) == format1 || l.Get(upgradingField) != "" }

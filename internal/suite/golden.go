package suite

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Golden pins a stored format. The fixture testdata/v1/NAME.json holds a DUMP
// of each key that build wrote under format version 1. Golden restores it,
// without TTLs, and runs verify, which must open the structure afresh. It then
// does the same for what build writes today, whose keys must have the same names.
//
// A fixture is never rewritten. A missing one is made when TALLYBIT_NEW_FIXTURE
// is set; make it on Redis 7.0, whose dumps all supported servers read.
func (e *Env) Golden(t *testing.T, name string, build, verify func()) {
	t.Helper()
	if !e.Real {
		build() // miniredis cannot restore Redis's dumps.
		verify()
		return
	}
	ctx, path := t.Context(), filepath.Join(Root(), "internal", "suite", "testdata", "v1", name+".json")
	build()
	built := map[string][]byte{}
	for _, key := range e.Keys(t) {
		built[strings.TrimPrefix(key, e.Prefix)] = []byte(Must(e.Admin.Dump(ctx, key).Result())(t))
	}
	verify()
	if _, err := os.Stat(path); err != nil && os.Getenv("TALLYBIT_NEW_FIXTURE") != "" {
		OK(t, os.MkdirAll(filepath.Dir(path), 0o750))
		OK(t, os.WriteFile(path, append(Must(json.MarshalIndent(built, "", "\t"))(t), '\n'), 0o600))
	}
	var fixture map[string][]byte
	OK(t, json.Unmarshal(Must(os.ReadFile(path))(t), &fixture))
	Equal(t, slices.Sorted(maps.Keys(built)), slices.Sorted(maps.Keys(fixture)))
	e.Flush(t)
	for key, dump := range fixture {
		OK(t, e.Admin.Restore(ctx, e.Prefix+key, 0, string(dump)).Err())
	}
	verify()
}

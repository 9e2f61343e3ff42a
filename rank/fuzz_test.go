package rank

import (
	"strings"
	"testing"
)

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "+", "AAAAAAAAAQIAAAAAAAEA", "AAAAAAAAAQIAAAAAAA\n\n", "____________________"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		bound, err := Cursor(text).bound()
		if err != nil || text == "" {
			return
		}
		if position, ok := strings.CutPrefix(bound, "("); !ok || cursorEncoding.EncodeToString([]byte(position)) != text {
			t.Fatalf("cursor %q became the bound %q", text, bound)
		}
	})
}

func FuzzItem(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\x00\x02c2hi", "\xff\xffc2"} {
		f.Add(strings.Repeat("\x01", positionLen) + seed)
	}
	f.Fuzz(func(t *testing.T, stored string) {
		if item, ok := decodeItem(stored); ok && item.ID+item.Body != stored[positionLen+2:] {
			t.Fatalf("%q became %+v", stored, item)
		}
	})
}

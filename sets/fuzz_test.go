package sets

import (
	"testing"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/redisx/redistest"
	"github.com/tallybit/tallybit/sets/internal/split"
)

// FuzzKey checks that no name can mislead SetKeepDays about a key's period.
func FuzzKey(f *testing.F) {
	c, _ := redistest.New(f)
	f.Add("f", "s", uint16(20119))
	f.Add("}:m:2020-01-01", "}:m:2020-01-01:", uint16(0))
	f.Fuzz(func(t *testing.T, name, owner string, n uint16) {
		space, err := store.NewSpace((*conn.Client)(c), "sets", name)
		if err != nil {
			return
		}
		family, day := Family{space: space}, period.Day(n)%redisx.MaxDay
		set := family.storedSet(owner, forward, day)
		for _, key := range []string{set.root, set.partKey(split.Part(n) + 2)} {
			if got, dated := lastDayOf(key); !dated || got != day {
				t.Fatalf("%s reads as %v, %v", key, got, dated)
			}
		}
		for _, key := range []string{space.Root().Key("layout"), family.storedSet(owner, reverse, undated).partKey(2)} {
			if _, dated := lastDayOf(key); dated {
				t.Fatalf("%s reads as dated", key)
			}
		}
	})
}

package store

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/errs"
)

func testSpace(t testing.TB, name string) *Space {
	t.Helper()
	c, err := conn.New(&redis.Client{}, conn.Config{})
	if err != nil {
		t.Fatal(err)
	}
	s, err := NewSpace(c, "kind", name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestKeysOfFormat1(t *testing.T) {
	s := testSpace(t, "a:{b} *é")
	for got, want := range map[string]string{
		s.LayoutKey():                             "tb:{kind:a%3A%7Bb%7D%20%2A%C3%A9}:layout",
		s.Entry("").Key("", "%"):                  "tb:{kind:a%3A%7Bb%7D%20%2A%C3%A9:=}::%25",
		testSpace(t, "users").Shard(0).Key("x"):   "tb:{kind:users:0.3}:x",
		testSpace(t, "users").Shard(199).Key("x"): "tb:{kind:users:199.278}:x",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := crc16(0, "123456789"); got != 0x31C3 { // The check value in the Cluster specification.
		t.Errorf("crc16 is %#x", got)
	}
}

func TestShardsSpreadEvenly(t *testing.T) {
	for name := range 40 {
		s := testSpace(t, strconv.Itoa(name))
		var nodes [3]int
		for shards := 1; shards <= 256; shards++ {
			_, tag, _ := strings.Cut(strings.TrimSuffix(string(s.Shard(shards-1)), "}"), "{")
			nodes[int(crc16(0, tag)%16384)*3/16384]++
			for _, n := range nodes {
				if share := float64(3*n) / float64(shards); shards >= 32 && (share < 0.8 || share > 1.2) {
					t.Fatalf("%d shards of %q fall %v", shards, s.name, nodes)
				}
			}
		}
	}
}

func FuzzKeysNeverCollide(f *testing.F) {
	f.Add("a", "b:c", "d", "a:b", "c", "d")
	f.Add("a", "", "}", "a", "}", "")
	f.Add("%3A", "{x}", "\xff", ":", "{x}", "\xff")
	f.Fuzz(func(t *testing.T, name1, id1, part1, name2, id2, part2 string) {
		if min(len(name1), len(name2)) == 0 || max(len(name1), len(name2)) > MaxName {
			return
		}
		a, b := testSpace(t, name1).Entry(id1).Key(part1), testSpace(t, name2).Entry(id2).Key(part2)
		if same := name1 == name2 && id1 == id2 && part1 == part2; same != (a == b) {
			t.Fatalf("keys %q and %q", a, b)
		}
		if strings.Count(a, "{") != 1 || strings.Count(a, "}") != 1 || strings.ContainsAny(a, `*?[]\`) {
			t.Fatalf("key %q can steer a slot or a glob", a)
		}
	})
}

// Whatever is stored in a layout, the policy made from it is refused or usable.
func FuzzStoredLayout(f *testing.F) {
	f.Add("UTC", "0", "")
	f.Add("+05:30:00", "36500", "19000")
	f.Add("Asia/Shanghai", "-1", "x")
	f.Add("Local", "1", "99999999999")
	f.Fuzz(func(t *testing.T, zone, days, floor string) {
		l := &Layout{space: testSpace(t, "s")}
		if err := l.update(&Snapshot{fields: map[string]string{zoneField: zone, keepField: days, keptFromField: floor}}); err != nil {
			t.Fatal(err)
		}
		keep, err := l.Keep()
		if err != nil {
			if !errors.Is(err, errs.ErrLayout) {
				t.Fatal(err)
			}
			return
		}
		if ttl := keep.TTL(keep.Today()); (ttl == 0) != (keep.Days() == 0) || ttl < 0 || keep.Oldest() < MinDay || keep.Oldest() > MaxDay {
			t.Fatalf("keep-days %d gives TTL %d and oldest day %v", keep.Days(), ttl, keep.Oldest())
		}
	})
}

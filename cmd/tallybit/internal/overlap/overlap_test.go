package overlap

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/uv"
)

// server returns n visits over three days. One in ten is a monitor's, which every server gets.
func server(seed uint64, n int) []uv.Visit {
	r, visits := rand.New(rand.NewPCG(seed, 0)), make([]uv.Visit, n)
	for i := range visits {
		visits[i] = uv.Visit{Visitor: "monitor", Page: "/up", At: time.Unix(1_700_006_400+int64(i)*3*86400/int64(n), 0)}
		if i%10 != 5 {
			visits[i].Visitor, visits[i].Page = strconv.Itoa(r.IntN(1e6)), "/"+strconv.Itoa(r.IntN(4))
		}
	}
	return visits
}

func logOf(t *testing.T, visits []uv.Visit, earlier map[period.Day]Sample) *Log {
	log := NewLog(func(day period.Day) ([]Sample, error) {
		if _, ok := earlier[day]; !ok {
			return nil, nil
		}
		s, err := Decode("a", earlier[day].Encode())
		return []Sample{s}, err
	})
	for _, v := range visits {
		suite.OK(t, log.Add(v))
	}
	return log
}

func overlaps(t *testing.T, a, b []uv.Visit) bool {
	m, _ := logOf(t, b, logOf(t, a, nil).Samples("a", "a.log")).Match()
	return m.Overlaps && m.Name == "a.log"
}

func TestLogsOverlapJustWhenTheirCutsDo(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{40, 20_000} {
		all := server(1, n)
		for range 15 {
			cut, shared := 5+r.IntN(n-10), r.IntN(3)
			a, b := all[:cut+shared], all[cut:]
			if overlaps(t, a, b) != (shared > 0) || overlaps(t, b, a) != (shared > 0) {
				t.Errorf("%d visits cut at %d, with %d shared", n, cut, shared)
			}
		}
		merged := slices.Concat(all, server(2, n))
		r.Shuffle(len(merged), func(i, j int) { merged[i], merged[j] = merged[j], merged[i] })
		onePage := slices.DeleteFunc(slices.Clone(all), func(v uv.Visit) bool { return v.Page != "/1" })
		for name, b := range map[string][]uv.Visit{"the middle": all[n/2 : n/2+n/20], "later first": slices.Concat(all[n/2:], all[:n/2]), "merged": merged, "filtered": onePage} {
			if !overlaps(t, all, b) || !overlaps(t, b, all) {
				t.Errorf("%d visits, %s: no overlap", n, name)
			}
		}
		suite.Equal(t, overlaps(t, all, server(2, n)), false)
	}
}

func TestAStretchThatALogHoldsTwiceIsNoticed(t *testing.T) {
	t.Parallel()
	all := server(1, 100_000)
	_, repeats := logOf(t, slices.Concat(all, server(2, 100_000)), nil).Repeat()
	suite.Equal(t, repeats, false)
	at, repeats := logOf(t, slices.Concat(all, all[99_900:]), nil).Repeat()
	suite.Equal(t, repeats && !at.Before(all[99_900].At), true)
}

func TestADamagedSampleIsAnError(t *testing.T) {
	t.Parallel()
	for _, data := range []string{"", "0123456789abcdef"} {
		_, err := Decode("a", []byte(data))
		suite.Fails(t, err, "not a sample")
	}
}

func TestNoExcerptOfABusyDayPassesForAnotherLog(t *testing.T) {
	t.Parallel()
	r, all := rand.New(rand.NewPCG(2, 2)), server(1, 60_000)
	samples := logOf(t, all, nil).Samples("a", "a.log")
	for range 300 {
		from := r.IntN(len(all) - 100)
		excerpt := all[from : from+1+r.IntN(100)]
		if m, _ := logOf(t, excerpt, samples).Match(); !m.Overlaps && !m.TooShort {
			t.Fatalf("%d visits from %d on pass for another server's log", len(excerpt), from)
		}
	}
	m, _ := logOf(t, server(2, 60_000), samples).Match()
	suite.Equal(t, m.Overlaps || m.TooShort, false)
}

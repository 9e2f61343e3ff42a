package input

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
)

func TestTimesEqualThoseThatPackageTimeWrote(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(2, 2))
	home := suite.Must(time.LoadLocation("Asia/Tokyo"))(t)
	for range 500 {
		at := time.Unix(1e9+r.Int64N(2e9), r.Int64N(1e9)).In(time.FixedZone("CST", (r.IntN(96)-44)*15*60))
		texts := []string{
			strconv.FormatInt(at.Unix(), 10), strconv.FormatInt(at.UnixMilli(), 10), strconv.FormatInt(at.UnixMicro(), 10), strconv.FormatInt(at.Unix(), 10) + ".25",
			at.UTC().Format(time.RFC3339Nano), at.UTC().Format(time.RFC1123), at.UTC().Format("20060102T150405Z"), at.In(home).Format(time.UnixDate),
		}
		for _, layout := range []string{
			time.RFC3339, time.RFC3339Nano, time.RFC1123Z, time.RubyDate, "2006-01-02 15:04:05.000-0700", "2006-01-02 15:04:05 -0700 MST",
			"02/Jan/2006:15:04:05 -0700", "Mon Jan 02 2006 15:04:05 GMT-0700 (Some Time)", "2006-01-02t15:04:05,000-07:00[Area/City]",
		} {
			texts = append(texts, at.Format(layout))
		}
		for _, layout := range []string{
			time.DateTime, time.ANSIC, "2006/1/2 15:04:05", "20060102150405", "January 2, 2006 at 3:04:05 PM", "2-Jan-06 15:04:05", "2006年1月2日 15:04:05",
		} {
			texts = append(texts, at.In(home).Format(layout))
		}
		o := Reader{Options: &Options{Zone: home}}
		for _, text := range texts {
			m, day, err := o.when(text)
			if err != nil || m.in(home).Unix() != at.Unix() || day != period.DayOf(at, home) {
				t.Fatalf("%q is %v, on %v, with error %v; want %v", text, m.in(home), day, err, at.In(home))
			}
		}
	}
}

func dayOf(text string, order DateOrder) (period.Day, error) {
	_, day, err := (&Reader{Options: new(Options), times: timeParser{order: order}}).when(text)
	return day, err
}

func TestDates(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text  string
		order DateOrder
		want  string
	}{
		{"03/04/2025", DayFirst, "2025-04-03"},
		{"03/04/2025", MonthFirst, "2025-03-04"},
		{"25/03/04", YearFirst, "2025-03-04"},
		{"3.4.99", DayFirst, "1999-04-03"},
		{"2025-03-04", DayFirst, "2025-03-04"},
		{"04/04/2025", "", "2025-04-04"},
		{"4/13/2025 12:00 AM", "", "2025-04-13"},
		{"Sept 3rd, 2025", "", "2025-09-03"},
		{"20240229", "", "2024-02-29"},
		{"199701011200", "", "1997-01-01"},
		{"2016-12-31T23:59:60Z", "", "2016-12-31"},
		{"2025-03-04 23:00:00-05", "", "2025-03-05"},
		{"20250304T230000-05:00", "", "2025-03-05"},
		{"2025-03-04 11:00 p.m. GMT-5", "", "2025-03-05"},
		{"10:20 AM 3/14/2025", "", "2025-03-14"},
		{"14.03.2025 10.20", "", "2025-03-14"},
		{"Tuesday, 4th of MARCH 2025", "", "2025-03-04"},
		{"04MAR2025:10:20:30", "", "2025-03-04"},
		{"2025030410", "", "2025-03-04"},
		{"1.7410836E9", "", "2025-03-04"},
		{"1.7410836005e+12", "", "2025-03-04"},
	} {
		suite.Equal(t, suite.Must(dayOf(c.text, c.order))(t).String(), c.want)
	}
	for text, cause := range map[string]string{
		"2025-02-29": "calendar", "13/13/2025": "calendar", "2025-03-04 25:00": "clock", "10:20": "not a date", "March 2025": "not a date",
		"0000-00-00": "1970 to 2099", "9999-12-31": "1970 to 2099", "9999999999": "2099", "2025-03-04 10:20 CST": "ambiguous", "1.74E+09": "rounded",
		"45720": "Excel", "45720.43": "Excel", "45720,5": "Excel",
	} {
		_, err := dayOf(text, "")
		suite.Fails(t, err, cause)
	}
	_, err := dayOf("14/03/2025", MonthFirst)
	suite.Fails(t, err, "calendar")
}

func TestADateWithAnHourIsNotAUnixTimeYetToCome(t *testing.T) {
	defer func(now string) { unixNow = now }(unixNow)
	for _, c := range [][3]string{
		{"1800000000", "2025030410", "2025-03-04"},
		{"1800000000", "2025990410", "2034-03-14"},
		{"2030000000", "2025030410", "2034-03-03"},
	} {
		unixNow = c[0]
		suite.Equal(t, suite.Must(dayOf(c[1], ""))(t).String(), c[2])
	}
}

func TestAMidnightThatTheClockSkippedStaysInItsDay(t *testing.T) {
	t.Parallel()
	o := Reader{Options: &Options{Zone: suite.Must(time.LoadLocation("America/Santiago"))(t)}}
	m, day, err := o.when("2026-09-06 00:00:00")
	suite.OK(t, err)
	suite.Equal(t, period.DayOf(m.in(o.Zone), o.Zone), day)
	suite.Equal(t, day.String(), "2026-09-06")
}

// FuzzTime holds that what a parser remembers changes no answer, and that each answer can be written and read again.
func FuzzTime(f *testing.F) {
	for _, seed := range []string{"2025-03-04", "2025-03-04T10:20:30.5Z", "17/May/2015:10:05:03 +0000", "3/4/25 1:02 pm", "20250304T1020", "1741083630.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p := timeParser{order: DayFirst}
		m, err := p.parse(text)
		again, againErr := p.parse(text)
		suite.Equal(t, againErr, err)
		if err != nil || m.day > period.Date(2099, 12, 31) {
			return
		}
		suite.Equal(t, again, m)
		written := time.Unix(int64(m.day)*secondsPerDay+int64(m.seconds), 0).UTC().Format(time.DateTime)
		suite.Equal(t, suite.Must(p.parse(written))(t), moment{day: m.day, seconds: m.seconds, zone: noZone})
	})
}

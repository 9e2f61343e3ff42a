package uv_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/uv"
)

func randomVisits(n, pages int) []uv.Visit {
	r, visits := rand.New(rand.NewPCG(1, 2)), make([]uv.Visit, n)
	for i := range visits {
		visits[i] = uv.Visit{
			Page: fmt.Sprint("/", r.IntN(1+r.IntN(pages))), Visitor: fmt.Sprint(r.IntN(n)),
			At: noon(jan1 + period.Day(r.IntN(3))).Add(time.Duration(r.IntN(2)) * time.Hour),
		}
	}
	return visits
}

// everything returns all that can be asked about the days of randomVisits.
func everything(t *testing.T, c *uv.Counter) []any {
	t.Helper()
	ctx, days := t.Context(), period.Span{First: jan1, Last: jan1 + 2}
	return []any{
		suite.Must(c.Span(ctx))(t), count(t, c, year), suite.Must(c.Other(ctx, days))(t), suite.Must(c.Top(ctx, days, 1000))(t),
		suite.Must(c.Series(ctx, days, period.Daily))(t), suite.Must(c.Hours(ctx, days, "/0"))(t),
	}
}

func TestLoadLeavesWhatHitDoes(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	cfg, visits := uv.Config{Hours: true, Shards: 3}, randomVisits(300, 10)
	loaded, byHit := open(t, e, cfg), suite.Must(uv.Open(t.Context(), e.Client, "by hit", cfg))(t)
	load(t, loaded, "a", visits[:150])
	load(t, loaded, "b", visits[150:])
	hit(t, byHit, visits...)
	suite.Equal(t, everything(t, loaded), everything(t, byHit))
}

func TestLoadRejectsByPosition(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	c := open(t, e, uv.Config{KeepDays: 3})
	good, unreadable := visit(jan15, "/", "a"), redisx.Errorf(redisx.ErrInvalid, "unreadable line")
	report := suite.Must(c.Load(t.Context(), "log", func(yield func(uv.Visit, error) bool) {
		_ = yield(good, nil) && yield(visit(jan15, "/", ""), nil) && yield(uv.Visit{}, unreadable) && yield(visit(jan1, "/", "b"), nil) &&
			yield(uv.Visit{Visitor: "c"}, nil) && yield(visit(redisx.MaxDay+1, "/", "d"), nil) && yield(good, nil)
	}))(t)
	suite.Equal(t, []int64{report.Stored, report.Rejected}, []int64{2, 5})
	for i, word := range []string{"no visitor", "unreadable", "expired", "no time", "2100-01-01"} {
		suite.Equal(t, report.Rejections[i].Position, int64(i+1))
		suite.Fails(t, report.Rejections[i].Err, word)
	}
	suite.Is(t, report.Rejections[2].Err, redisx.ErrExpired)
	expect(t, c, figures{1, 2}, jan15.Span())
	suite.Equal(t, keysWith(t, e, "2025-01-01"), []string{})
}

func TestLoadStopsOnError(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c, visits := open(t, e, uv.Config{}), []uv.Visit{visit(jan1, "/", "a"), visit(jan1, "/", "b")}
	report, err := c.Load(t.Context(), "log", func(yield func(uv.Visit, error) bool) {
		_ = yield(visits[0], nil) && yield(uv.Visit{}, io.ErrUnexpectedEOF) && yield(visits[1], nil)
	})
	suite.Is(t, err, io.ErrUnexpectedEOF)
	suite.Equal(t, report.Stored, count(t, c, year).Views)
	load(t, c, "log", visits)
	expect(t, c, figures{2, 2}, year)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	suite.Is(t, second(c.Load(ctx, "endless", func(yield func(uv.Visit, error) bool) {
		for yield(visits[0], nil) {
			cancel()
		}
	})), context.Canceled)
}

func TestLoadAgainDoublesNothing(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c, visits := open(t, e, uv.Config{Hours: true, Shards: 2}), randomVisits(200, 10)
	load(t, c, "log", visits)
	once := everything(t, c)
	load(t, open(t, e, uv.Config{}), "log", visits)
	suite.Equal(t, everything(t, c), once)
	load(t, c, "another log", visits)
	suite.Equal(t, count(t, c, year).Views, 400)
}

func TestLoadIDMustNameOneInput(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c := open(t, e, uv.Config{})
	load(t, c, "log", []uv.Visit{visit(jan1, "/", "a")})
	for _, visits := range [][]uv.Visit{{visit(jan1, "/", "b")}, {visit(jan1, "/other", "a")}, {visit(jan1, "/", "a"), visit(jan1, "/", "a")}} {
		suite.Is(t, second(c.Load(t.Context(), "log", suite.Seq(visits))), redisx.ErrInvalid, "other visits", "2025-01-01")
	}
	expect(t, c, figures{1, 1}, year)
	suite.Equal(t, ranking(t, c, year, 9), []string{"/ 1 1"})
}

// TestKilledLoadRunsAgain stops a load after each of its round trips in turn, and has a report look at what is left.
func TestKilledLoadRunsAgain(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	cfg, visits := uv.Config{Hours: true, Shards: 2, MaxPages: 4}, randomVisits(200, 12)
	prepare := func(c *uv.Counter) { hit(t, c, visit(jan1, "/0", "before")) }
	clean := open(t, e, cfg)
	prepare(clean)
	load(t, clean, "log", visits)
	want := everything(t, clean)
	for after := 1; ; after++ {
		e.Flush(t)
		c, spy := spied(t, e, cfg)
		prepare(c)
		ctx, kill := context.WithCancel(t.Context())
		trips := 0
		spy.After(func([]redis.Cmder) error {
			if trips++; trips == after {
				kill()
			}
			return nil
		})
		_, err := c.Load(ctx, "log", suite.Seq(visits))
		kill()
		spy.After(nil)
		if err != nil && !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		count(t, c, year)
		load(t, open(t, e, uv.Config{}), "log", visits)
		suite.Equal(t, everything(t, c), want)
		if err == nil {
			suite.Equal(t, after > 3, true)
			return
		}
	}
}

func TestLoadAgainAfterExpiry(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan1 + 2))
	c, visits := open(t, e, uv.Config{KeepDays: 2}), daily(period.Span{First: jan1, Last: jan1 + 2}, "/")
	load(t, c, "log", visits)
	e.SetNow(noon(jan1 + 3))
	suite.Equal(t, suite.Must(c.Load(t.Context(), "log", suite.Seq(visits)))(t).Rejected, 1)
	expect(t, c, figures{2, 2}, period.Span{First: jan1 + 1, Last: jan1 + 2})
}

// TestLoadInChunks fills a chunk with visits that have expired, and so need not be sent.
func TestLoadInChunks(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan15))
	c, visits := open(t, e, uv.Config{KeepDays: 1, Shards: 1}), []uv.Visit{visit(jan15, "/", "a")}
	for i := range 16_000 {
		visits = append(visits, visit(jan1, fmt.Sprintf("%04096d", i), "u"))
	}
	visits = append(visits, visit(jan15, "/", "a"), visit(jan15, "/", "b"))
	for range 2 {
		suite.Equal(t, suite.Must(c.Load(t.Context(), "log", suite.Seq(visits)))(t).Stored, 3)
		expect(t, c, figures{2, 3}, jan15.Span(), "/")
	}
	suite.Equal(t, e.Admin.HExists(t.Context(), keysWith(t, e, ":loads")[0], "g2_xhOe0Gx4Ty1_Yn6He.15422.0.site").Val(), true)
}

// TestHitDuringLoad loads into a sketch that exists and two new ones, and lands hits after each round trip in turn.
func TestHitDuringLoad(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	e.SetNow(noon(jan1))
	c, spy := spied(t, e, uv.Config{Shards: 1, KeepDays: 2})
	writer := open(t, e, uv.Config{})
	all := []uv.Visit{visit(jan1, "/", "first")}
	hit(t, c, all...)
	for after := range 9 {
		fresh, beside := fmt.Sprint("/fresh", after), fmt.Sprint("/beside", after)
		visits := []uv.Visit{visit(jan1, fresh, "loaded"), visit(jan1, beside, "loaded")}
		for i := range 100 {
			visits = append(visits, visit(jan1, "/", fmt.Sprint(after, "/", i)))
		}
		trips := 0
		spy.After(func([]redis.Cmder) (err error) {
			if trips++; trips == after+1 {
				hits := []uv.Visit{visit(jan1, "/", fmt.Sprint(after)), visit(jan1, fresh, "hit")}
				all = append(all, hits...)
				err = errors.Join(writer.Hit(t.Context(), hits[0]), writer.Hit(t.Context(), hits[1]))
			}
			return err
		})
		load(t, c, fmt.Sprint(after), visits)
		spy.After(nil)
		all = append(all, visits...)
	}
	expectTTL(t, e, "2025-01-01", 2*day+day/2)
	atOnce := suite.Must(uv.Open(t.Context(), e.Client, "at once", uv.Config{}))(t)
	load(t, atOnce, "log", all)
	suite.Equal(t, ranking(t, c, jan1.Span(), 99), ranking(t, atOnce, jan1.Span(), 99))
}

// TestLoadIntoADenseSketch adds few visitors, and then many.
func TestLoadIntoADenseSketch(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c, all := open(t, e, uv.Config{}), make([]uv.Visit, 6000)
	for i := range all {
		all[i] = visit(jan1, "/", fmt.Sprint(i))
	}
	load(t, c, "first", all[:4000])
	load(t, c, "few", all[4000:4100])
	load(t, c, "many", all[4100:])
	atOnce := suite.Must(uv.Open(t.Context(), e.Client, "at once", uv.Config{}))(t)
	load(t, atOnce, "log", all)
	suite.Equal(t, count(t, c, jan1.Span(), "/"), count(t, atOnce, jan1.Span(), "/"))
}

// TestLoadOfManyPages passes the number of pages from which visits wait in bins, and fills one bin. The cap keeps the keys few.
func TestLoadOfManyPages(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	c, r := open(t, e, uv.Config{Shards: 1, MaxPages: 3}), rand.New(rand.NewPCG(6, 6))
	var junk, m model
	for i := range 33_000 {
		junk = append(junk, visit(jan1, fmt.Sprint("/junk", i), "crawler"))
	}
	for range 400 {
		page := []string{"", "/a", "/b", strings.Repeat("x", uv.MaxPageLen)}[r.IntN(4)]
		m = append(m, visit(jan1+period.Day(r.IntN(2)), page, fmt.Sprint(r.IntN(30))))
	}
	load(t, c, "log", slices.Concat(m[:50], junk, m[50:]))
	expect(t, c, figures{31, 33_400}, year)
	paged := slices.DeleteFunc(m, func(v uv.Visit) bool { return v.Page == "" })
	for _, d := range []period.Day{jan1, jan1 + 1} {
		suite.Equal(t, ranking(t, c, d.Span(), 9), paged.ranking(d.Span(), 9))
	}
}

package demo

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/feed"
	"github.com/tallybit/tallybit/cmd/tallybit/internal/report"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
	"github.com/tallybit/tallybit/uv"
)

const (
	weeks = 10
	users = 20_000
)

// logins simulates a growing product: each user has a habit, which fades, and later users stay longer.
func (t *tour) logins() (records []signin.Record[int64]) {
	for id := range int64(users) {
		late := math.Pow(t.rand.Float64(), 0.8)
		joined, habit := t.weeks.First+period.Day(late*7*weeks), 0.45*math.Pow(t.rand.Float64(), 2.4-late)
		for day := joined; day <= t.weeks.Last; day++ {
			if day == joined || t.rand.Float64() < habit/(1+float64(day-joined)/9) {
				records = append(records, signin.Record[int64]{ID: id + 1, Day: day})
			}
		}
	}
	return records
}

func (t *tour) activity(ctx context.Context) error {
	people, err := signin.Open(ctx, t.client, "users", redisx.Dense[int64](1, users), signin.Config{})
	if err != nil {
		return err
	}
	login := people.Event("login")
	loaded, err := login.Load(ctx, feed.Each(t.logins()))
	if err != nil {
		return err
	}
	rows, err := login.Lifecycle(ctx, t.weeks, period.Weekly)
	if err != nil {
		return err
	}
	table, err := login.Retention(ctx, signin.RetentionQuery{Cohorts: t.weeks, Grain: period.Weekly, Periods: weeks - 1})
	if err != nil {
		return err
	}
	timeline := report.Timeline{By: period.Weekly, Through: t.weeks.Last}
	active := report.NewActive(timeline, rows)
	retention := report.NewRetention(report.Retention{Timeline: timeline, Periods: weeks - 1, LastDay: t.weeks.Last}, table)
	t.drawn = append(t.drawn, retention, active)
	t.say("%d logins, at one bit a user and day.\n", loaded.Stored)
	t.show(active)
	t.say("")
	t.show(retention)
	return nil
}

func (t *tour) checkIns(ctx context.Context) error {
	const user = "ada@example.com"
	people, err := signin.Open(ctx, t.client, "members", redisx.Mapped[string](1000), signin.Config{})
	if err != nil {
		return err
	}
	daily, today := people.Program("daily", signin.Rules{MakeUpDays: 7}), people.Today()
	var past []signin.Record[string]
	for ago := period.Day(1); ago < 40; ago++ {
		if ago != 3 && (ago < 9 || t.rand.IntN(3) > 0) {
			past = append(past, signin.Record[string]{ID: user, Day: today - ago})
		}
	}
	if _, err := daily.Load(ctx, feed.Each(past)); err != nil {
		return err
	}
	for range 2 {
		status, err := daily.CheckIn(ctx, user, signin.Visit{})
		if err != nil {
			return err
		}
		t.say("She checks in. First today: %v. Streak: %d.", status.First, status.Streak)
	}
	status, err := daily.MakeUp(ctx, user, today-3)
	if err != nil {
		return err
	}
	t.say("She makes up %v, which she had missed.\n", today-3)
	r := report.Streak{
		Current: int64(status.Streak), Longest: int64(status.Longest), Total: int64(status.Total),
		User: user, On: today, Shown: period.Span{First: period.Monthly.Add(today, -1).First, Last: today},
	}
	r.Days, err = daily.Calendar(ctx, user, r.Shown)
	if err != nil {
		return err
	}
	t.show(report.NewStreak(r))
	return nil
}

func (t *tour) visitors(ctx context.Context) error {
	site, err := uv.Open(ctx, t.client, "site", uv.Config{Shards: 1})
	if err != nil {
		return err
	}
	pages := []string{"/", "/pricing", "/docs", "/blog", "/signup"}
	week, popular := t.weeks.Last.Week(), rand.NewZipf(t.rand, 1.3, 1, uint64(len(pages)-1))
	var visits []uv.Visit
	for i, n := range []int{3400, 3900, 4100, 3700, 3100, 1700, 1900} {
		for range n {
			visitor := strconv.Itoa(t.rand.IntN(1 + t.rand.IntN(12_000)))
			visits = append(visits, uv.Visit{Page: pages[popular.Uint64()], Visitor: visitor, At: (week.First + period.Day(i)).Start(nil)})
		}
	}
	if _, err := site.Load(ctx, "demo", feed.Each(visits)); err != nil {
		return err
	}
	total, err := site.Count(ctx, week)
	if err != nil {
		return err
	}
	series, err := site.Series(ctx, week, period.Daily)
	if err != nil {
		return err
	}
	top, err := site.Top(ctx, week, 3)
	if err != nil {
		return err
	}
	r := report.NewTraffic(report.Timeline{Through: week.Last}, total, series, top)
	t.drawn = append(t.drawn, r)
	t.show(r)
	return nil
}

func (t *tour) cars(ctx context.Context) error {
	cars, err := nearby.Open(ctx, t.client, "cars", nearby.Config{})
	if err != nil {
		return err
	}
	centre, fleet := nearby.Point{Lat: 39.915, Lon: 116.404}, make([]nearby.Item, 1000)
	for i := range fleet {
		fleet[i] = nearby.Item{
			ID: "car-" + strconv.Itoa(i), Tags: nearby.Tags{"status": []string{"free", "busy", "busy"}[i%3]},
			Point: nearby.Point{Lat: centre.Lat + 0.05*t.rand.NormFloat64(), Lon: centre.Lon + 0.06*t.rand.NormFloat64()},
		}
	}
	if _, err := cars.Load(ctx, feed.Each(fleet)); err != nil {
		return err
	}
	hits, err := cars.Search(ctx, nearby.Query{Center: centre, Radius: 3 * nearby.Kilometer, Tags: nearby.Tags{"status": "free"}, Limit: 3})
	if err != nil {
		return err
	}
	t.show(report.NewPlaces(hits))
	return nil
}

func (t *tour) orders(ctx context.Context) error {
	const stored = 20_000
	filter, err := bloom.Open(ctx, t.client, "orders", bloom.Config{Capacity: stored, ErrorRate: 0.01})
	if err != nil {
		return err
	}
	ids := make([]string, 2*stored)
	for i := range ids {
		ids[i] = "order-" + strconv.Itoa(i)
	}
	if err := filter.Add(ctx, ids[:stored]...); err != nil {
		return err
	}
	answers, err := filter.MayContainEach(ctx, ids)
	if err != nil {
		return err
	}
	var maybe [2]int
	for i, yes := range answers {
		if yes {
			maybe[i/stored]++
		}
	}
	t.say("A filter made for 1%% of errors says \"maybe\" to %d of %d real orders,\nand to %d of %d invented ones.", maybe[0], stored, maybe[1], stored)
	return nil
}

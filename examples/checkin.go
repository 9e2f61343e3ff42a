package main

import (
	"context"
	"net/http"

	"github.com/tallybit/tallybit/signin"
	"github.com/tallybit/tallybit/uv"
)

// checkIn makes two idempotent calls, so a second click mends a failure between them.
func (a *app) checkIn(r *http.Request) error {
	status, err := a.daily.CheckIn(r.Context(), user(r), signin.Visit{})
	if err != nil {
		return err
	}
	_, err = a.streaks.KeepBest(r.Context(), user(r), int64(status.Streak))
	return err
}

func (a *app) showCheckIns(ctx context.Context, p *page) (err error) {
	today := a.daily.Today(nil)
	if p.Status, err = a.daily.Status(ctx, p.User, today); err != nil {
		return err
	}
	if p.Calendar, err = a.daily.Calendar(ctx, p.User, today.Month()); err != nil {
		return err
	}
	p.Leaders, err = a.streaks.Top(ctx, 5)
	return err
}

func (a *app) countVisit(ctx context.Context, p *page) (err error) {
	if err := a.site.Hit(ctx, uv.Visit{Page: "/", Visitor: p.User}); err != nil {
		return err
	}
	p.Visits, err = a.site.Count(ctx, a.daily.Today(nil).Span(), "/")
	return err
}

package signin

import (
	"context"

	"github.com/tallybit/tallybit/internal/store"
	"github.com/tallybit/tallybit/period"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin/internal/circuit"
)

// The limits of a FunnelQuery.
const (
	MaxFunnelSteps  = 10
	MaxFunnelWindow = 366
)

// FunnelQuery describes a funnel.
type FunnelQuery struct {
	// Steps names 1 to MaxFunnelSteps events, in order.
	Steps []string
	// Entered is when a user can enter, by doing the first step.
	Entered period.Span
	// WindowDays is how many days after entering a user may take for all later
	// steps, at most MaxFunnelWindow. With zero, they must fall on the day of entry.
	WindowDays int
	// Within, if set, keeps to the users in it, such as a segment.
	Within Set
}

// Funnel returns, for each step, how many users got that far.
//
// Each step must be on the same day as the one before, or later. Only days are
// stored, so steps within one day count as in order. A user who entered on
// several days counts once, for the furthest step that any entry reached.
func (p *Population[ID]) Funnel(ctx context.Context, q FunnelQuery) (_ []int64, err error) {
	c := p.core
	ctx, call := c.client.Begin(ctx, "signin.Funnel", c.name)
	defer call.End(&err)
	if len(q.Steps) < 1 || len(q.Steps) > MaxFunnelSteps {
		return nil, redisx.Errorf(redisx.ErrInvalid, "a funnel must have 1 to %d steps, not %d", MaxFunnelSteps, len(q.Steps))
	}
	if q.WindowDays < 0 || q.WindowDays > MaxFunnelWindow {
		return nil, redisx.Errorf(redisx.ErrInvalid, "WindowDays %d is outside 0 to %d", q.WindowDays, MaxFunnelWindow)
	}
	if err := store.CheckSpan(q.Entered); err != nil {
		return nil, err
	}
	withWindow := period.Span{First: q.Entered.First, Last: q.Entered.Last + period.Day(q.WindowDays)}
	plan, steps := c.newPlan(ctx), make([][]circuit.Node, len(q.Steps))
	for i, name := range q.Steps {
		step := c.dataset(eventKind, name)
		plan.fail(step.err)
		steps[i] = plan.days(step, withWindow)
	}
	if err := plan.check(); err != nil {
		return nil, err
	}
	reached := plan.gates.Funnel(steps[0][:q.Entered.Len()], steps[1:], q.WindowDays)
	return plan.count(ctx, circuit.Singles(plan.within(q.Within, reached)...))
}

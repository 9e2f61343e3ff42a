package sets_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets"
)

func sidesAgree(t *testing.T, f *sets.Family, set, member string) {
	t.Helper()
	inSet, inIndex := suite.Must(f.Set(set).Has(t.Context(), member))(t), suite.Must(f.SetsOf(member).Has(t.Context(), set))(t)
	if inSet != inIndex {
		t.Fatalf("%s in %s: the set says %v, and the reverse index %v", member, set, inSet, inIndex)
	}
}

// slowSide is a client that once holds back the commands for one side, as a slow
// node would, until the others have been answered and a whole other call has run.
type slowSide struct {
	redis.UniversalClient
	side      string
	meanwhile func()
}

func (c *slowSide) Pipeline() redis.Pipeliner {
	return &slowSidePipe{Pipeliner: c.UniversalClient.Pipeline(), client: c}
}

type slowSidePipe struct {
	redis.Pipeliner
	client *slowSide
	held   []redis.Cmder
}

func (p *slowSidePipe) BatchProcess(ctx context.Context, cmds ...redis.Cmder) error {
	var others []redis.Cmder
	for _, cmd := range cmds {
		if p.client.meanwhile != nil && strings.Contains(cmd.String(), p.client.side) {
			p.held = append(p.held, cmd)
		} else {
			others = append(others, cmd)
		}
	}
	return p.Pipeliner.BatchProcess(ctx, others...)
}

func (p *slowSidePipe) Exec(ctx context.Context) ([]redis.Cmder, error) {
	first, err := p.Pipeliner.Exec(ctx)
	if len(p.held) == 0 {
		return first, err
	}
	p.client.meanwhile()
	p.client.meanwhile = nil
	if err := p.Pipeliner.BatchProcess(ctx, p.held...); err != nil {
		return first, err
	}
	second, err := p.Pipeliner.Exec(ctx)
	return append(first, second...), err
}

func TestACallBetweenTheTwoSidesOfAnother(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx, slow, other := t.Context(), &slowSide{UniversalClient: e.Redis}, open(t, e.Client, sets.Config{Reverse: true})
	f := open(t, suite.Must(redisx.New(slow, redisx.Config{Prefix: e.Prefix}))(t), sets.Config{})
	suite.OK(t, f.Set("large").Add(ctx, ids(0, 520)...))
	for _, set := range []string{"small", "large"} {
		for _, slow.side = range []string{"}:m:all", "}:r:all"} {
			load := func(ctx context.Context, members ...string) error {
				_, err := f.Load(ctx, suite.Seq([]sets.Record{{Set: set, Member: members[0]}}))
				return err
			}
			for _, calls := range [][2]func(context.Context, ...string) error{
				{f.Set(set).Add, other.Set(set).Remove}, {f.Set(set).Remove, other.Set(set).Add}, {load, other.Set(set).Remove},
			} {
				var innerErr error
				slow.meanwhile = func() { innerErr = calls[1](ctx, "x") }
				suite.OK(t, calls[0](ctx, "x"))
				suite.OK(t, innerErr)
				suite.Equal(t, slow.meanwhile == nil, true)
				sidesAgree(t, other, set, "x")
			}
		}
	}
}

func TestSimultaneousAddsAndRemovesAgree(t *testing.T) {
	t.Parallel()
	e := suite.New(t)
	ctx := t.Context()
	var processes []*sets.Family
	for range 4 {
		processes = append(processes, open(t, e.NewClient(t), sets.Config{Reverse: true}))
	}
	for round := range scaled(e, 60) {
		set, members := "s"+strconv.Itoa(round), ids(0, 1+round%3)
		var wg sync.WaitGroup
		errs := make([]error, len(processes))
		for i, f := range processes {
			change := []func(context.Context, ...string) error{f.Set(set).Add, f.Set(set).Remove}[i%2]
			wg.Go(func() { errs[i] = change(ctx, members...) })
		}
		wg.Wait()
		suite.OK(t, errors.Join(errs...))
		for _, member := range members {
			sidesAgree(t, processes[0], set, member)
		}
	}
}

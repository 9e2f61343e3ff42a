package uv

import (
	"context"

	"github.com/tallybit/tallybit/redisx"
)

// pipe sends any number of commands, a bounded batch at a time. After the first
// error it sends nothing more.
type pipe struct {
	client *redisx.Client
	ctx    context.Context
	limit  int // commands in a round trip
	shared int // a batch of up to so many travels with other callers' commands

	batch redisx.Batch
	steps []func() error
	err   error
}

// plainPipe is for small commands. Its limit keeps a round trip's sketches to about 12 MB.
func (c *Counter) plainPipe(ctx context.Context) pipe {
	return pipe{client: c.client, ctx: ctx, limit: 1024, shared: 64}
}

// then follows each addition to the batch. step, which may be nil, runs after
// the commands so far have succeeded, and after the earlier steps.
func (p *pipe) then(step func() error) {
	if step != nil {
		p.steps = append(p.steps, step)
	}
	if p.batch.Len() >= p.limit {
		_ = p.flush() // The error stays in p.err.
	}
}

func (p *pipe) flush() error {
	batch, steps := p.batch, p.steps
	p.batch, p.steps = redisx.Batch{}, nil
	switch {
	case p.err != nil:
	case batch.Len() <= p.shared:
		p.err = p.client.Do(p.ctx, &batch)
	default:
		p.err = p.client.Bulk(p.ctx, &batch)
	}
	for i := 0; i < len(steps) && p.err == nil; i++ {
		p.err = steps[i]()
	}
	return p.err
}

package bulk

import (
	"context"

	"github.com/tallybit/tallybit/internal/conn"
)

// DefaultWeight is a limit for NewPipe that suits small commands. It comes to about a
// thousand of them, or to about 4 MB, in each round trip.
const DefaultWeight = 1024

// Pipe sends any number of commands, a bounded batch at a time:
//
//	pipe := bulk.NewPipe(ctx, client, bulk.DefaultWeight)
//	for _, key := range keys {
//		cmd := pipe.Batch().Read("get", key)
//		pipe.Then(func() error { … use cmd … })
//	}
//	err := pipe.Flush()
//
// After the first error it sends nothing more. It is for one goroutine.
type Pipe struct {
	ctx       context.Context
	client    *conn.Client
	maxWeight int

	batch conn.Batch
	steps []func() error
	err   error
}

// NewPipe returns a Pipe that sends its batch whenever that reaches maxWeight. See conn.Batch.Weight.
func NewPipe(ctx context.Context, client *conn.Client, maxWeight int) *Pipe {
	return &Pipe{ctx: ctx, client: client, maxWeight: maxWeight}
}

// Batch returns the batch to add commands to. Follow each addition with Then.
func (p *Pipe) Batch() *conn.Batch { return &p.batch }

// Then registers step, which may be nil, and sends the batch if it is full. step runs once
// the commands added so far have succeeded, after the earlier steps. It may add more commands
// and steps, but those can run before the rest of the steps that were already registered.
func (p *Pipe) Then(step func() error) {
	if step != nil {
		p.steps = append(p.steps, step)
	}
	if p.batch.Weight() >= p.maxWeight {
		p.send()
	}
}

// Err returns the first error so far, by which a long loop can stop early.
func (p *Pipe) Err() error { return p.err }

// Flush sends what is left, and returns the first error of any command or step.
func (p *Pipe) Flush() error {
	for p.batch.Len() > 0 || len(p.steps) > 0 {
		p.send()
	}
	return p.err
}

func (p *Pipe) send() {
	batch, steps := p.batch, p.steps
	p.batch, p.steps = conn.Batch{}, nil
	if p.err == nil {
		p.err = p.client.Do(p.ctx, &batch)
	}
	for _, step := range steps {
		if p.err != nil {
			return
		}
		if err := step(); err != nil {
			p.err = err
		}
	}
}

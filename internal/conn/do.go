package conn

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/errs"
)

var errReadOnly = errs.Errorf(errs.ErrInvalid, "the call writes, and Config.ReadOnly is set")

// Do sends b and returns the first error. A light batch leaves in the next round
// trip to each node concerned, beside the commands of other callers. A heavy one
// takes a connection of its own.
//
// Do returns when Redis has answered or ctx ends. If a write had left by then, the
// context's error comes with ErrUnknownOutcome.
func (c *Client) Do(ctx context.Context, b *Batch) error {
	if err := c.admit(ctx, anyWrites(b.cmds)); err != nil {
		return err
	}
	if b.Weight() > maxSharedWeight && b.Len() > 0 {
		return c.doAlone(ctx, b)
	}
	return c.doShared(ctx, b)
}

// admit returns the reason, if any, why a call must send nothing.
func (c *Client) admit(ctx context.Context, writes bool) error {
	if writes && c.cfg.ReadOnly {
		return errReadOnly
	}
	return ctx.Err()
}

// doShared makes a job for each node that b has commands for, and waits for them all.
func (c *Client) doShared(ctx context.Context, b *Batch) error {
	jobs := make([]*job, 0, 4)
	for _, cmd := range b.cmds {
		q := c.queueFor(ctx, cmd.key)
		i := slices.IndexFunc(jobs, func(j *job) bool { return j.queue == q })
		if i < 0 {
			i = len(jobs)
			jobs = append(jobs, newJob(ctx, q))
		}
		jobs[i].cmds = append(jobs[i].cmds, cmd)
		jobs[i].writes = jobs[i].writes || cmd.policy.Writes
	}
	var firstErr error
	for i, j := range jobs {
		firstErr = j.queue.submit(j)
		if firstErr != nil {
			jobs = jobs[:i]
			break
		}
	}
	wrote := false
	for _, j := range jobs {
		err := c.wait(ctx, j, nil)
		if j.writes && (err == nil || errors.Is(err, errs.ErrUnknownOutcome)) {
			wrote = true
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	return errs.HalfDone(wrote, firstErr) // One node may have its part and another not.
}

// doAlone sends b at once, in a round trip of its own, without queueing it.
func (c *Client) doAlone(ctx context.Context, b *Batch) error {
	j := newJob(ctx, nil)
	j.cmds, j.writes, j.dequeued = slices.Clone(b.cmds), anyWrites(b.cmds), true
	go c.send([]*job{j})
	return c.wait(ctx, j, nil)
}

// Run sends one call of s, as Do does. A failure is the returned command's error.
func (c *Client) Run(ctx context.Context, s *Script, keys []string, args ...any) *redis.Cmd {
	var b Batch
	cmd := b.Run(s, keys, args...)
	if err := c.Do(ctx, &b); err != nil {
		return redis.NewCmdResult(nil, err)
	}
	return cmd
}

func anyWrites(cmds []*command) bool {
	return slices.ContainsFunc(cmds, func(cmd *command) bool { return cmd.policy.Writes })
}

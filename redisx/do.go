package redisx

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Do sends b in the next round trip to each node concerned, beside the
// commands of other callers, and returns the first error. It returns when
// Redis has answered or ctx ends; if a write had left by then, the context's
// error comes with ErrUnknownOutcome.
func (c *Client) Do(ctx context.Context, b *Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	jobs := make([]*job, 0, 4)
	for _, cmd := range b.cmds {
		l := c.laneFor(ctx, cmd.key)
		i := slices.IndexFunc(jobs, func(j *job) bool { return j.lane == l })
		if i < 0 {
			i, jobs = len(jobs), append(jobs, newJob(ctx, l))
		}
		jobs[i].cmds = append(jobs[i].cmds, cmd)
		jobs[i].writes = jobs[i].writes || cmd.mode != Read
	}
	var err error
	for i, j := range jobs {
		if err = j.lane.submit(j, len(jobs) == 1 && ctx.Done() == nil); err != nil {
			jobs = jobs[:i]
			break
		}
	}
	wrote := false
	for _, j := range jobs {
		jobErr := j.wait(ctx, nil)
		wrote = wrote || j.writes && (jobErr == nil || errors.Is(jobErr, ErrUnknownOutcome))
		if err == nil {
			err = jobErr
		}
	}
	return HalfDone(wrote, err) // One node may have its part and another not.
}

// Bulk is Do for batches that move many bytes or run long. It takes a
// connection of its own, so that other callers do not wait behind it.
func (c *Client) Bulk(ctx context.Context, b *Batch) error {
	if err := ctx.Err(); err != nil || len(b.cmds) == 0 {
		return err
	}
	j := newJob(ctx, nil)
	j.cmds, j.writes, j.left = slices.Clone(b.cmds), writes(b.cmds), true
	if ctx.Done() == nil {
		c.send([]*job{j})
	} else {
		go func() {
			growStack(0)
			c.send([]*job{j})
		}()
	}
	return j.wait(ctx, nil)
}

// DoOrBulk is Bulk for a heavy batch, and otherwise Do.
func (c *Client) DoOrBulk(ctx context.Context, b *Batch, heavy bool) error {
	if heavy {
		return c.Bulk(ctx, b)
	}
	return c.Do(ctx, b)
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

package redisx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const replicaWaitMillis = 1000

var errNotReplicated = errors.New("too few replicas confirmed the write")

// send makes one round trip for jobs, and completes or reschedules each.
// It returns how long the answer took, or 0 if none came.
func (c *Client) send(jobs []*job) (took time.Duration) {
	var cmds []*command
	for _, j := range jobs {
		if j.plan != nil {
			var b Batch
			j.finish = j.plan(&b)
			j.cmds, j.plan = b.cmds, nil
		}
		cmds = append(cmds, j.cmds...)
	}
	ctx := context.Background()
	if len(jobs) == 1 && jobs[0].callers.Load() == 1 {
		ctx = context.WithoutCancel(jobs[0].ctx) // A round trip made for one caller belongs in that caller's trace.
	}
	start := time.Now()
	if c.route(ctx, cmds); len(cmds) > 0 && classify(cmds[0].Err()) == answered {
		took = time.Since(start)
	}
	for _, j := range jobs {
		c.settle(j)
	}
	return took
}

// route sends cmds through the borrowed client, or straight to their masters.
func (c *Client) route(ctx context.Context, cmds []*command) {
	if !c.direct {
		c.pipeline(ctx, c.rdb, cmds)
		return
	}
	byNode := map[*redis.Client][]*command{}
	for _, cmd := range cmds {
		node, err := c.master(ctx, cmd.key)
		if err != nil {
			cmd.SetErr(fmt.Errorf("%w: %w", errNoNode, err))
			continue
		}
		byNode[node] = append(byNode[node], cmd)
	}
	var wg sync.WaitGroup
	for node, cmds := range byNode {
		wg.Go(func() { c.pipeline(ctx, node, cmds) })
	}
	wg.Wait()
}

// pipeline sends cmds once, and leaves each one's outcome in its Err.
func (c *Client) pipeline(ctx context.Context, to redis.Cmdable, cmds []*command) {
	all := make([]redis.Cmder, len(cmds), len(cmds)+2)
	for i, cmd := range cmds {
		all[i] = cmd
	}
	var wait *redis.IntCmd
	if c.cfg.WaitReplicas > 0 && writes(cmds) {
		wait = redis.NewIntCmd(ctx, "wait", c.cfg.WaitReplicas, replicaWaitMillis)
		// WAIT covers only what this connection changed. A write that found its work
		// done, by a lost attempt for one, changes nothing, so a scratch write goes first.
		all = append(all, redis.NewStatusCmd(ctx, "set", hashTag(cmds[0].key)+waitPart, "", "px", replicaWaitMillis), wait)
	}
	pipe := to.Pipeline()
	err := pipe.BatchProcess(ctx, all...)
	if err == nil {
		_, err = pipe.Exec(ctx)
	}
	if err == nil && len(all) > 0 && !c.answered.Load() { // A flight is empty if all its callers withdrew.
		c.answered.Store(true)
	}
	if err != nil && firstErr(all) == nil {
		// A hook refused the pipeline, and told none of its commands.
		for _, cmd := range all {
			cmd.SetErr(err)
		}
	}
	if wait != nil && (wait.Err() != nil || wait.Val() < int64(c.cfg.WaitReplicas)) {
		short := errors.Join(fmt.Errorf("%w: %d of %d", errNotReplicated, wait.Val(), c.cfg.WaitReplicas), wait.Err())
		for _, cmd := range cmds {
			if cmd.mode != Read && classify(cmd.Err()) == answered {
				cmd.SetErr(short)
			}
		}
	}
}

func firstErr(cmds []redis.Cmder) error {
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil {
			return err
		}
	}
	return nil
}

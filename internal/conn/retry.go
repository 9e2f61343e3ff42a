package conn

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/errs"
)

// completeOrRetry judges each of j's commands after a round trip. It completes j, or
// schedules the commands that may be sent again.
func (c *Client) completeOrRetry(j *job) {
	var again []*command
	for _, cmd := range j.cmds {
		result := classify(cmd.err)
		if result == answered {
			j.maybeApplied = j.maybeApplied || cmd.policy.Writes
			continue
		}
		if cmd.policy.Writes && (result == lost || result == unconfirmed || cmd.stoppedHalfway()) {
			cmd.maybeApplied = true
		}
		c.learnFrom(cmd.err, result)
		if c.mayRetry(j, cmd, result) {
			again = append(again, cmd)
		} else if j.err == nil {
			j.err = cmd.describe()
		}
	}
	if j.err == nil && len(again) > 0 {
		c.retry(j, again)
		return
	}
	for _, cmd := range j.cmds {
		j.maybeApplied = j.maybeApplied || cmd.maybeApplied
	}
	j.err = errs.HalfDone(j.maybeApplied, j.err)
	j.complete()
}

// learnFrom updates what the client knows of the servers after a failure.
func (c *Client) learnFrom(err error, result outcome) {
	if isCrossSlot(err) {
		c.slotted.Store(true)
	}
	cluster, isCluster := c.rdb.(*redis.ClusterClient)
	if isCluster && result != refused && result != noScript && result != unconfirmed {
		cluster.ReloadState(context.Background()) // It runs in the background, and go-redis merges such requests into one.
	}
}

// mayRetry reports whether a command that failed with result may be sent again.
func (c *Client) mayRetry(j *job, cmd *command, result outcome) bool {
	switch result {
	case noScript:
		return cmd.script != nil && cmd.Name() == "evalsha"
	case migrating:
		return true // A migration ends by itself, so only the caller's context bounds the wait.
	case redirected:
		if c.masterOf == nil {
			return false // A plain client never follows a redirection, however long it tries.
		}
		// A master's own client does not follow ASK, and so waits for the migration to end.
		_, isAsk := redis.IsAskError(cmd.err)
		return isAsk && c.direct || c.withinRetryTime(j)
	case notReady:
		if cmd.policy == Upkeep && (redis.IsReadOnlyError(cmd.err) || redis.HasErrorPrefix(cmd.err, "NOREPLICAS")) {
			return false
		}
		return c.withinRetryTime(j)
	case notSent:
		return c.withinRetryTime(j)
	case lost:
		return !cmd.policy.SendOnce && c.withinRetryTime(j)
	default:
		return false
	}
}

// withinRetryTime reports whether less than Config.RetryFor has passed since j first failed.
// Its first call for j records that moment.
func (c *Client) withinRetryTime(j *job) bool {
	if j.failingSince.IsZero() {
		j.failingSince = time.Now()
	}
	return time.Since(j.failingSince) < c.cfg.RetryFor
}

// retry sends cmds again after a pause that grows from 1 ms to about 100 ms.
// No goroutine sleeps for it, so the queue stays free for other slots.
func (c *Client) retry(j *job, cmds []*command) {
	pause := false
	for _, cmd := range cmds {
		switch classify(cmd.err) {
		case noScript:
			cmd.sendWhole()
		case migrating:
			pause, j.failingSince = true, time.Time{} // The node is well, so a later failure gets its full time.
		default:
			pause = true
		}
		cmd.SetErr(nil)
	}
	j.cmds = cmds
	var delay time.Duration
	if pause {
		delay = time.Millisecond << min(j.retries.Add(1)-1, 6)
		delay += rand.N(delay)
	}
	time.AfterFunc(delay, func() {
		switch {
		case j.callers.Load() == 0: // Everybody has given up.
		case j.queue == nil:
			c.send([]*job{j})
		default:
			c.queueFor(context.Background(), cmds[0].key).resubmit(j)
		}
	})
}

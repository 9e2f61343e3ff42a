package redisx

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// outcome is what an error says about the command that got it.
type outcome uint8

const (
	answered    outcome = iota
	refused             // not applied, and trying again will not help
	noScript            // not applied: the server lacks the script
	moving              // not applied: the slot is migrating
	unavailable         // not applied: the node is down or not ready
	lost                // sent, and no reply came
	unconfirmed         // applied, and not on enough replicas
)

var errNoNode = errors.New("no node serves the key")

func classify(err error) outcome {
	if err == nil || errors.Is(err, redis.Nil) {
		return answered
	}
	if errors.Is(err, errNotReplicated) {
		return unconfirmed
	}
	if errors.Is(err, redis.ErrClosed) {
		return refused
	}
	if reply, ok := errors.AsType[redis.Error](err); ok {
		switch code, _, _ := strings.Cut(reply.Error(), " "); code {
		case "NOSCRIPT":
			return noScript
		case "TRYAGAIN", "ASK", "MOVED":
			return moving
		case "LOADING", "READONLY", "CLUSTERDOWN", "MASTERDOWN", "NOREPLICAS", "BUSY":
			return unavailable
		}
		if redis.IsReadOnlyError(err) || redis.IsMaxClientsError(err) {
			return unavailable
		}
		return refused
	}
	op, isNet := errors.AsType[*net.OpError](err)
	if isNet && op.Op == "dial" || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) || errors.Is(err, errNoNode) {
		return unavailable
	}
	return lost
}

// settle judges each of j's commands after a round trip. It completes j, or
// schedules the commands that may be sent again.
func (c *Client) settle(j *job) {
	var again []*command
	pause := false
	for _, cmd := range j.cmds {
		result := classify(cmd.Err())
		if result == answered {
			j.applied = j.applied || cmd.mode != Read
			continue
		}
		cmd.unsure = cmd.unsure || cmd.mode != Read && (result == lost || result == unconfirmed || cmd.brokeOff())
		if c.mayRetry(j, cmd, result) {
			again = append(again, cmd)
			pause = pause || result != noScript
		} else if j.err == nil {
			j.err = cmd.describe()
		}
		if result == lost || result == unavailable || result == moving {
			c.reloadMap()
		}
	}
	if j.err == nil && len(again) > 0 {
		c.retry(j, again, pause)
		return
	}
	if j.err != nil {
		for _, cmd := range j.cmds {
			j.applied = j.applied || cmd.unsure
		}
		if j.applied {
			j.err = unknownOutcome(j.err)
		}
	}
	j.complete()
}

func (c *Client) mayRetry(j *job, cmd *command, result outcome) bool {
	switch result {
	case noScript:
		return cmd.script != nil && cmd.Name() == "evalsha"
	case moving:
		// A plain client never follows a redirection, however long it tries.
		return c.master != nil || redis.IsTryAgainError(cmd.Err())
	case lost, unavailable:
		if j.failing.IsZero() {
			j.failing = time.Now()
		}
		return (result == unavailable || cmd.mode != Once) && time.Since(j.failing) < c.cfg.RetryFor
	default:
		return false
	}
}

// retry sends cmds again after a pause that grows from 1 ms to about 100 ms.
// No goroutine sleeps for it, so the lane stays free for other slots.
func (c *Client) retry(j *job, cmds []*command, pause bool) {
	for _, cmd := range cmds {
		if classify(cmd.Err()) == noScript {
			cmd.Args()[0], cmd.Args()[1] = "eval", cmd.script.source
		}
		cmd.SetErr(nil)
	}
	j.cmds = cmds
	var delay time.Duration
	if pause {
		delay = time.Millisecond << min(j.retries, 6)
		delay += rand.N(delay)
		j.retries++
	}
	time.AfterFunc(delay, func() {
		switch {
		case j.callers.Load() == 0:
		case j.lane == nil:
			c.send([]*job{j})
		default:
			c.laneFor(context.Background(), cmds[0].key).resubmit(j)
		}
	})
}

// reloadMap asks for a Cluster's map in the background. go-redis folds such requests into one.
func (c *Client) reloadMap() {
	if cluster, ok := c.rdb.(*redis.ClusterClient); ok {
		cluster.ReloadState(context.Background())
	}
}

// brokeOff reports whether a script met a key of the wrong type. What it had written by then stays.
func (cmd *command) brokeOff() bool {
	return cmd.script != nil && strings.Contains(cmd.Err().Error(), "WRONGTYPE")
}

// describe returns the command's error with the keys that may have caused it.
func (cmd *command) describe() error {
	keys := []any{cmd.key}
	if args := cmd.Args(); cmd.brokeOff() {
		n, _ := args[2].(int)
		if cmd.mode != Read {
			n-- // The absent key.
		}
		keys = args[3 : 3+n]
	} else if cmd.Name() == "bitop" {
		keys = args[2:]
	}
	return fmt.Errorf("%s %s: %w", cmd.Name(), strings.TrimSuffix(fmt.Sprintln(keys...), "\n"), cmd.Err())
}

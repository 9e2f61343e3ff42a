package sets

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/sets/internal/split"
)

// command is what to do with some members of a set.
type command string

const (
	add    command = "sadd"
	remove command = "srem"
	lookUp command = "smismember"
)

// The server's work is counted in members.
const (
	workPerKey     = 4
	workPerCommand = 16
	maxScriptWork  = 1000 // That is about half a millisecond, and what Lua can unpack.
)

// sentCommand is a command for some members of a set. Its reply may be read once its batch has succeeded.
type sentCommand struct {
	set     storedSet
	members []split.Member
	onParts bool
	cmd     *redis.Cmd
}

// appendCommand appends to b one command for as many of the sorted members as it
// can take, from the first on. It goes by the guess of the set's parts.
func (s storedSet) appendCommand(b *conn.Batch, name command, members []split.Member) sentCommand {
	if parts := s.guessParts(); parts > 1 {
		return s.appendOnParts(b, name, members, parts)
	}
	sent := sentCommand{set: s, members: members[:min(len(members), split.SmallSize)]}
	args := make([]any, 0, 2+len(sent.members))
	if name == add {
		sent.cmd = b.Run(addScript, []string{s.root}, appendMembers(append(args, s.ttl()), sent.members)...)
		return sent
	}
	// A plain command makes concurrent calls of Has 2.5 times as fast as the script for parts does.
	policy := conn.Idempotent
	if name == lookUp {
		policy = conn.Read
	}
	sent.cmd = redis.NewCmd(context.Background(), appendMembers(append(args, string(name), s.root), sent.members)...)
	b.Add(policy, s.root, ifSmall{Cmder: sent.cmd})
	return sent
}

// appendOnParts is appendCommand for a large set.
func (s storedSet) appendOnParts(b *conn.Batch, name command, members []split.Member, parts int) sentCommand {
	members = members[:min(len(members), maxScriptWork)]
	keys, args := []string{s.root}, append(make([]any, 0, 4+len(members)), string(name), s.ttl())
	n := 0
	for n < len(members) && n+workPerKey*(len(keys)-1) < maxScriptWork {
		part, inPart := split.First(members[n:], parts)
		keys = append(keys, s.partKey(part))
		args = appendMembers(append(args, int(part), len(inPart)), inPart)
		n += len(inPart)
	}
	script := changePartsScript
	if name == lookUp {
		script = readPartsScript
	}
	return sentCommand{set: s, members: members[:n], onParts: true, cmd: b.Run(script, keys, args...)}
}

// reply reads the command's reply, and corrects the guess.
func (c sentCommand) reply() (reply, error) {
	if c.onParts {
		return c.set.parseReply(c.cmd)
	}
	status := string(done)
	switch value := c.cmd.Val().(type) {
	case nil: // The set is large. See ifSmall.
		status = string(wrongPart)
	case string: // add.lua gives one status for all.
		status = value
	case []any: // SMISMEMBER gives 0 or 1 for each.
		statuses := make([]byte, len(value))
		for i, isMember := range value {
			statuses[i] = done
			if isMember == int64(1) {
				statuses[i] = found
			}
		}
		return reply{statuses: string(statuses)}, nil
	}
	if status == string(wrongPart) {
		c.set.rememberLarge()
	}
	return reply{statuses: strings.Repeat(status, len(c.members))}, nil
}

// appendGrow appends to b the script that splits the next parts, to make room for so many more members.
func (s storedSet) appendGrow(b *conn.Batch, more int) *redis.Cmd {
	const minSplits, maxSplits = 4, 128 // The script stops early if it has done enough, or has run for long.
	parts := s.guessParts()
	keys := []string{s.root}
	for i := range min(minSplits+more/split.MeanSize, maxSplits) {
		whole := split.Part(parts + i)
		keys = append(keys, s.partKey(whole), s.partKey(2*whole), s.partKey(2*whole+1))
	}
	b.AddWork(maxScriptWork / workPerCommand)
	return b.Run(growScript, keys, s.ttl(), parts, more)
}

// ttl returns the milliseconds left to the set's keys, or 0 if they never expire.
func (s storedSet) ttl() int64 {
	if s.lastDay == undated {
		return 0
	}
	return s.family.keep.TTL(s.lastDay)
}

func appendMembers(args []any, members []split.Member) []any {
	for _, m := range members {
		args = append(args, m.Text)
	}
	return args
}

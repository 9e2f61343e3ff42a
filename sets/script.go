package sets

import (
	"embed"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/sets/internal/split"
)

// A status says what became of one member in a command.
const (
	done      = 'd' // It was added or removed, or a look-up did not find it.
	found     = 'f'
	wrongPart = 'w' // The guess of the set's number of parts was wrong.
	noRoom    = 'n' // The set must grow first.
	partFull  = 'p'
)

var (
	//go:embed lua
	luaFiles embed.FS
	lua      = conn.LuaFolder(luaFiles)

	constantsLua = fmt.Sprintf("local SMALL_SIZE, MEAN_SIZE, FULL_SIZE = %d, %d, %d\n", split.SmallSize, split.MeanSize, split.FullSize) +
		fmt.Sprintf("local DONE, FOUND, WRONG_PART, NO_ROOM, PART_FULL = %q, %q, %q, %q, %q", done, found, wrongPart, noRoom, partFull)

	addScript         = conn.NewScript(conn.Idempotent, constantsLua, lua("add"))
	changePartsScript = conn.NewScript(conn.Idempotent, constantsLua, lua("shape", "parts"))
	readPartsScript   = conn.NewScript(conn.Read, constantsLua, lua("shape", "parts"))
	growScript        = conn.NewScript(conn.Idempotent, constantsLua, lua("shape", "grow"))
)

// shape is what a set's root says of it.
type shape struct {
	parts   int // A small set has one.
	size    int64
	changes int64 // This counts the members ever added to or removed from a large set.
}

// reply is the answer to a command on one set.
type reply struct {
	shape    shape
	mustGrow bool   // The caller must give the set more parts.
	statuses string // There is one for each member.
}

// parseReply reads the reply of a script that starts with shape.lua, and corrects the guess.
func (s storedSet) parseReply(cmd *redis.Cmd) (reply, error) {
	values, _ := cmd.Val().([]any)
	if len(values) != 5 {
		return reply{}, fmt.Errorf("a script on %s returned %d values, not 5", s.root, len(values))
	}
	parts, _ := values[0].(int64)
	if parts < 1 || parts >= split.Hashes/2 {
		return reply{}, redisx.Errorf(redisx.ErrLayout, "%s holds fields that this package did not write", s.root)
	}
	s.rememberParts(int(parts))
	size, _ := values[1].(int64)
	changes, _ := values[2].(int64)
	mustGrow := values[3] == int64(1)
	statuses, _ := values[4].(string)
	return reply{shape: shape{parts: int(parts), size: size, changes: changes}, mustGrow: mustGrow, statuses: statuses}, nil
}

// ifSmall is a plain command on the roots of sets that are guessed to be small.
// If one of them is large, Redis refuses the command for the key's type.
type ifSmall struct{ redis.Cmder }

// SetErr turns that refusal into a nil reply, so that it does not fail the batch.
func (c ifSmall) SetErr(err error) {
	if err != nil && redis.HasErrorPrefix(err, "WRONGTYPE") {
		err = redis.Nil
	}
	c.Cmder.SetErr(err)
}

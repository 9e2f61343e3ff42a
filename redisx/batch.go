package redisx

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Mode says what may be done with a command whose reply was lost.
type Mode uint8

const (
	// Read changes nothing that matters (a scratch key does not), and is sent again.
	Read Mode = iota
	// Idempotent is a write that leaves the same state and gives a right answer
	// when it runs twice, by nature or through a token. It is sent again.
	Idempotent
	// Once is a write that is never sent again: a lost reply is ErrUnknownOutcome.
	Once
)

// Script is a Lua script. It is sent by its hash, and whole where a server lacks it.
type Script struct {
	mode        Mode
	source, sha any // strings, boxed once
}

// NewScript joins the parts, such as shared functions and a body, into one script.
func NewScript(mode Mode, parts ...string) *Script {
	source := strings.Join(parts, "\n")
	if mode != Read {
		source = "KEYS[#KEYS] = nil " + source // The absent key that Batch.Run adds.
	}
	sum := sha1.Sum([]byte(source))
	return &Script{mode, source, hex.EncodeToString(sum[:])}
}

// Batch is a list of commands for one round trip. The zero value is empty, and
// a Batch is sent only once.
//
// The commands may be for any slots. Each is retried by itself, so none may
// depend on another's having run: steps that do belong in one script. Results
// may be read after a nil error and only then, since an abandoned command may
// still be running. A nil reply is no error of the batch; the command's own
// Err is then redis.Nil.
type Batch struct{ cmds []*command }

// command wraps a Cmder, to keep go-redis from re-sending it.
type command struct {
	redis.Cmder
	key    string
	script *Script
	mode   Mode
	unsure bool // an earlier attempt may have been applied
}

func (*command) NoRetry() bool { return true }

// Add appends any go-redis command; key is one of its keys. Use a typed
// command where RESP2 and RESP3 shape the reply differently.
func (b *Batch) Add(mode Mode, key string, cmd redis.Cmder) {
	b.cmds = append(b.cmds, &command{Cmder: cmd, key: key, mode: mode})
}

// Read appends a Read command. Its key, a string, must follow its name.
func (b *Batch) Read(args ...any) *redis.Cmd { return b.plain(Read, args) }

// Write appends an Idempotent command. Its key, a string, must follow its name.
func (b *Batch) Write(args ...any) *redis.Cmd { return b.plain(Idempotent, args) }

func (b *Batch) plain(mode Mode, args []any) *redis.Cmd {
	cmd := redis.NewCmd(context.Background(), args...)
	key, _ := args[1].(string)
	b.Add(mode, key, cmd)
	return cmd
}

// Run appends a call of s. The keys, at least one, are all that s may touch.
func (b *Batch) Run(s *Script, keys []string, args ...any) *redis.Cmd {
	all := append(make([]any, 0, 4+len(keys)+len(args)), "evalsha", s.sha, len(keys))
	for _, key := range keys {
		all = append(all, key)
	}
	if s.mode != Read {
		// In a migrating slot Redis starts a script whose keys are all there, and stops it half
		// done if it empties one and touches it again. An absent key makes it wait whole.
		all[2], all = len(keys)+1, append(all, hashTag(keys[0])+absentPart)
	}
	cmd := redis.NewCmd(context.Background(), append(all, args...)...)
	b.cmds = append(b.cmds, &command{Cmder: cmd, key: keys[0], script: s, mode: s.mode})
	return cmd
}

// Len returns the number of commands.
func (b *Batch) Len() int { return len(b.cmds) }

func writes(cmds []*command) bool {
	return slices.ContainsFunc(cmds, func(c *command) bool { return c.mode != Read })
}

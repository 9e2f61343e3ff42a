package nearby

import (
	"embed"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/redisx"
)

var (
	//go:embed lua
	luaFiles embed.FS
	lua      = conn.LuaFolder(luaFiles)

	readScript      = conn.NewScript(conn.Read, lua("common", "record", "read"))
	countScript     = conn.NewScript(conn.Read, lua("common", "count"))
	indexingScript  = conn.NewScript(conn.Idempotent, lua("indexing"))
	zoneWriteScript = conn.NewScript(conn.Idempotent, lua("zones_write"))
)

// These are the actions. Each has a name, the file in lua/ that holds its rules, and a policy.
var (
	putAt  = newAction("putAt", "put", conn.Idempotent)  // unless the item has a later time, or was removed at that time or later
	putNow = newAction("putNow", "put", conn.Idempotent) // always, and its time is raised to the item's last if that is later
	// A move that was sent again would report its own place as the one that it came from.
	moveAt  = newAction("moveAt", "put", conn.Once)
	moveNow = newAction("moveNow", "put", conn.Once)

	remove      = newAction("remove", "remove", conn.Idempotent)
	setTags     = newAction("setTags", "tags", conn.Idempotent)
	claim       = newAction("claim", "tags", conn.Idempotent)
	rewrite     = newAction("rewrite", "rewrite", conn.Idempotent)
	copyVersion = newAction("copy", "copy", conn.Idempotent)
	settle      = newAction("settle", "settle", conn.Idempotent)
	// Every write deletes some expired items, so a sweep is a write for an id that no item can have.
	sweep = newAction("sweep", "rewrite", conn.Upkeep)

	getScript = conn.NewScript(conn.Read, lua("common", "get"))
	get       = &action{onPart: getScript, onHome: getScript}
)

// action is something that a script does to many items of one part or home.
type action struct {
	name           string // It is empty for get, whose only arguments are the ids.
	writes         bool
	onPart, onHome *conn.Script
}

func newAction(name, file string, policy conn.Policy) *action {
	return &action{
		name:   name,
		writes: policy.Writes,
		onPart: conn.NewScript(policy, lua("common", "record", "begin", "part", file, "finish")),
		onHome: conn.NewScript(policy, lua("common", "record", "begin", "home", file, "finish")),
	}
}

// explainLoss turns the error by which common.lua reports a lost key into ErrLayout.
func explainLoss(err error) error {
	if redis.HasErrorPrefix(err, "LOST") {
		return redisx.Errorf(redisx.ErrLayout, "%w; drop the index and load it again", err)
	}
	return err
}

// takesNoWrites reports whether a server has refused a write because it is full or a replica.
func takesNoWrites(err error) bool { return redis.IsOOMError(err) || redis.IsReadOnlyError(err) }

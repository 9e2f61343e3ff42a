package signin

import (
	"embed"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/idmap"
)

//go:embed lua
var luaFiles embed.FS

var lua = conn.LuaFolder(luaFiles)

var (
	markOp   = userOp(conn.Idempotent, "mark")
	unmarkOp = userOp(conn.Idempotent, "unmark")
	readOp   = userOp(conn.Read, "read", "pages")
	eraseOp  = userOp(conn.Idempotent, "erase", "pages")
	listOp   = conn.NewOp(conn.OpConfig{Policy: conn.Idempotent, Body: lua("list"), MaxCalls: 16})

	makeNamesScript = conn.NewScript(conn.Idempotent, lua("names"))
	mergeScript     = bulk.NewMergeScript(lua("bitmaps"), lua("merge"))
	describeScript  = conn.NewScript(conn.Read, lua("bitmaps", "describe"))
	extentScript    = conn.NewScript(conn.Read, lua("bitmaps", "extent"))
	// Nobody relies on its scratch keys, and it declines where it may not write them.
	countScript = conn.NewScript(conn.Read, lua("bitmaps", "count"))
)

// userOp declares an operation on one user. Its body can use lua/user.lua, lua/bitmaps.lua and the other helpers named.
func userOp(policy conn.Policy, body string, helpers ...string) *conn.Op {
	return conn.NewOp(conn.OpConfig{
		Policy:   policy,
		Helpers:  idmap.Lua + lua("bitmaps", "user") + lua(helpers...),
		Body:     "readUser(KEYS, ARGV)\n" + lua(body),
		MaxCalls: 64, // Each call may have to create a string of 128 KB.
	})
}

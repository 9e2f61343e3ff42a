package uv

import (
	"embed"

	"github.com/tallybit/tallybit/internal/conn"
)

//go:embed lua
var luaFiles embed.FS

var lua = conn.LuaFolder(luaFiles)

var (
	hitScripts        = inEachFormat(conn.Once, lua("hit"))
	loadViewsScript   = conn.NewScript(conn.Idempotent, lua("common"), lua("load_views"))
	loadReplaceScript = conn.NewScript(conn.Idempotent, lua("common"), lua("load_replace"))
	loadAddScripts    = inEachFormat(conn.Idempotent, lua("load_add"))
	probeScript       = conn.NewScript(conn.Idempotent, lua("probe"))
	unionScript       = conn.NewScript(conn.Upkeep, lua("union"))
	issueTokenOp      = conn.NewOp(conn.OpConfig{Policy: conn.Upkeep, Helpers: lua("common"), Body: lua("issue_token")})
)

// inEachFormat returns a script that adds to sketches, for each sketchFormat.
func inEachFormat(policy conn.Policy, body string) map[sketchFormat]*conn.Script {
	return map[sketchFormat]*conn.Script{
		hyperLogLogs:     conn.NewScript(policy, lua("common"), body),
		appendedElements: conn.NewScript(policy, lua("common"), lua("miniredis"), body),
	}
}

package bloom

import (
	_ "embed"

	"github.com/tallybit/tallybit/internal/bulk"
	"github.com/tallybit/tallybit/internal/conn"
)

var (
	//go:embed lua/register.lua
	registerLua string
	//go:embed lua/reserve.lua
	reserveLua string
	//go:embed lua/bitfield.lua
	bitfieldLua string
	//go:embed lua/shard.lua
	shardLua string
	//go:embed lua/merge.lua
	mergeLua string

	registerScript = conn.NewScript(conn.Idempotent, registerLua)
	reserveScript  = conn.NewScript(conn.Idempotent, reserveLua)
	mergeScript    = bulk.NewMergeScript("", mergeLua)

	createShardScript    = conn.NewScript(conn.Idempotent, shardLua, "return create()")
	supersedeShardScript = conn.NewScript(conn.Idempotent, shardLua, "return supersede()")
	reinstateShardScript = conn.NewScript(conn.Idempotent, shardLua, "return reinstate()")
	discardShardScript   = conn.NewScript(conn.Upkeep, shardLua, "return discard()")
	countShardScript     = conn.NewScript(conn.Read, shardLua, "return count()")
)

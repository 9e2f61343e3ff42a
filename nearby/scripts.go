package nearby

import (
	"embed"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/nearby/internal/geohash"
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

// explainLoss turns the error by which common.lua reports a lost key into ErrLayout.
func explainLoss(err error) error {
	if redis.HasErrorPrefix(err, "LOST") {
		return redisx.Errorf(redisx.ErrLayout, "%w; drop the index and load it again", err)
	}
	return err
}

// takesNoWrites reports whether a server has refused a write because it is full or a replica.
func takesNoWrites(err error) bool { return redis.IsOOMError(err) || redis.IsReadOnlyError(err) }

// replyList is a script's list. Its methods return zero where it has no such value.
type replyList []any

func listOf(reply any) replyList {
	values, _ := reply.([]any)
	return values
}

func (l replyList) at(i int) any {
	if i < len(l) {
		return l[i]
	}
	return nil
}

func (l replyList) list(i int) replyList { return listOf(l.at(i)) }

func (l replyList) number(i int) int {
	n, _ := l.at(i).(int64)
	return int(n)
}

func (l replyList) text(i int) string {
	s, _ := l.at(i).(string)
	return s
}

// code reads a GEO score. GEOSEARCH gives an integer, and other commands text, on some servers with an exponent.
func (l replyList) code(i int) geohash.Code {
	if n, ok := l.at(i).(int64); ok {
		return geohash.Code(n)
	}
	n, _ := strconv.ParseFloat(l.text(i), 64)
	return geohash.Code(n)
}

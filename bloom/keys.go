package bloom

import (
	"crypto/rand"

	"github.com/tallybit/tallybit/internal/store"
)

// The settings in the layout.
const (
	fieldID       = "id"
	fieldHash     = "hash"
	fieldCapacity = "capacity"
	fieldRate     = "error-rate"
	fieldWindow   = "window"
	fieldTTL      = "ttl"
	fieldSizes    = "earlier-sizes" // the sizes that the filter had before a Rebuild
	fieldComplete = "complete"      // "1" after a Rebuild, an Import or MarkBuilt
	fieldEpoch    = "epoch"         // the number of a rotating filter's present window
)

// The fields of the layout that name layers. All but the first may be absent.
const (
	fieldCurrent  = "current"  // takes the adds
	fieldOlder    = "older"    // a list: the layers that the filter has outgrown
	fieldPrevious = "previous" // a list: the layers of a rotating filter's last window
	fieldFull     = "full"     // if it is the current layer, the next add grows the filter
	fieldGrowing  = "growing"  // is being allocated, for a new filter, a new window or a growth
	fieldNext     = "next"     // is being filled by a Rebuild or Import, to replace all others
)

// inUse is the member of the register that says that the filter was once ready.
const inUse = "in-use"

func shardKey(space *store.Space, shard int, token string) string {
	return space.Shard(shard).Key(token)
}

// registerKeys name the copies of the register: the set of layers that may still have
// keys. They lie on different nodes of a Cluster, so that one can tell of a lost layout.
func registerKeys(space *store.Space) []string {
	keys := make([]string, 3)
	for i := range keys {
		keys[i] = space.Shard(i).Key("generations")
	}
	return keys
}

// pendingKey names the hash of the batches that are on their way into the layer.
func (l *layer) pendingKey() string { return l.keys[0] + ":pending" }

// scratchKey returns a new key in the slot of a shard.
func scratchKey(shardKey string) string { return shardKey + ":" + rand.Text()[:8] }

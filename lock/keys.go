package lock

import (
	"hash/crc32"
	"slices"
	"sync"

	"github.com/tallybit/tallybit/internal/conn"
	"github.com/tallybit/tallybit/internal/store"
)

// The names of a shard share a fence key and, on a Cluster, a script run. Few shards
// make for fuller runs, and sixteen still spread over a Cluster.
const shards = 16

type shardID struct {
	prefix string
	number int
}

// slots maps a shardID to its store.Slot, since finding a shard's hash tag costs more than a lock.
var slots sync.Map

// keysOf returns a lock's keys in the order of common.lua, and the one among them that lists its holders.
func keysOf(client *conn.Client, name string) (keys []string, holders string, err error) {
	space, err := store.NewSpace(client, "lock", "all")
	if err != nil {
		return nil, "", err
	}
	id := shardID{prefix: client.Prefix(), number: int(crc32.ChecksumIEEE([]byte(name)) % shards)}
	stored, _ := slots.Load(id)
	slot, found := stored.(store.Slot)
	if !found {
		slot = space.Shard(id.number)
		slots.Store(id, slot)
	}
	own := slot.Sub(name)
	holders = own.Key("holders")
	return []string{slot.Key("fence"), holders, own.Key("readers"), own.Key("writers"), own.Key("places")}, holders, nil
}

// keys returns the lock's keys, and after them the key that says that the ticket was cancelled.
func (t ticket) keys() []string {
	cancelled := conn.HashTag(t.mutex.channel) + ":cancelled-" + t.id
	return append(slices.Clip(t.mutex.keys), cancelled)
}

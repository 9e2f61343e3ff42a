package ratelimit

import (
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/tallybit/tallybit/internal/store"
)

// shards is enough to spread over a Cluster, and few enough that concurrent calls share scripts.
const shards = 32

func (l *Limiter) slot(key string) store.Slot {
	return l.space.Shard(int(xxhash.Sum64String(key) % shards))
}

// appendKeys appends the Redis key of each rule.
func (l *Limiter) appendKeys(keys []string, key string) []string {
	slot := l.slot(key)
	for _, id := range l.ruleIDs {
		keys = append(keys, slot.Key(id, key))
	}
	return keys
}

// ruleIDs names rules by kind and period alone, so that changing a rule's
// numbers, or adding another rule, hands nobody a fresh allowance.
func ruleIDs(rules []Rule) []string {
	var ids []string
	for _, r := range rules {
		id := r.kind() + strconv.FormatInt(r.micros(), 10)
		for slices.Contains(ids, id) {
			id += "+"
		}
		ids = append(ids, id)
	}
	return ids
}

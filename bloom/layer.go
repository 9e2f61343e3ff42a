package bloom

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tallybit/tallybit/bloom/internal/blocks"
	"github.com/tallybit/tallybit/internal/store"
)

// layer is one array of bits, stored as shards. Its token is random and never
// used again, so no process can read a key with the wrong shape, however old its
// copy of the layout is.
type layer struct {
	blocks.Shape
	capacity int64
	// name is how the layout refers to the layer, such as "K3XQ7T2A/793/511/64/6/40000":
	// its token, the four numbers of its shape, and its capacity.
	name    string
	token   string
	keys    []string  // of the shards
	keyArgs []any     // the same, as arguments of a command
	alone   *layerSet // a set of just this layer

	local    atomic.Pointer[localCopy]
	underWay *semaphore.Weighted // counts the items that this process is adding; see admit
}

func newLayer(space *store.Space, s blocks.Shape, capacity int64) *layer {
	return layerOf(space, rand.Text()[:blocks.OwnerBytes], s, capacity)
}

func layerOf(space *store.Space, token string, s blocks.Shape, capacity int64) *layer {
	l := &layer{Shape: s, capacity: capacity, token: token, underWay: semaphore.NewWeighted(maxUnderWay(capacity))}
	l.name = fmt.Sprintf("%s/%d/%d/%d/%d/%d", token, s.Blocks, s.PerShard, s.BlockBytes, s.Hashes, capacity)
	l.alone = newLayerSet(nil, []*layer{l})
	for shard := range s.Shards() {
		key := shardKey(space, shard, token)
		l.keys = append(l.keys, key)
		l.keyArgs = append(l.keyArgs, key)
	}
	return l
}

// parseLayer decodes a name. One from format 1 lacks the capacity, which is then the filter's.
func parseLayer(space *store.Space, name string, filterCapacity int64) (*layer, error) {
	whole := name
	if strings.Count(name, "/") == 4 {
		whole += "/" + strconv.FormatInt(filterCapacity, 10)
	}
	var (
		token    string
		s        blocks.Shape
		capacity int64
	)
	_, err := fmt.Sscanf(whole, "%8s/%d/%d/%d/%d/%d", &token, &s.Blocks, &s.PerShard, &s.BlockBytes, &s.Hashes, &capacity)
	if err == nil && len(token) == blocks.OwnerBytes && s.Valid() && capacity >= 1 && capacity <= MaxCapacity {
		l := layerOf(space, token, s, capacity)
		if l.name == whole {
			l.name = name
			return l, nil
		}
	}
	return nil, fmt.Errorf("%.80q does not describe a layer", name)
}

// in returns the position of l in layers, or -1.
func (l *layer) in(layers []*layer) int {
	return slices.IndexFunc(layers, func(other *layer) bool { return other.name == l.name })
}

func layerNames(layers []*layer) []string {
	names := make([]string, len(layers))
	for i, l := range layers {
		names[i] = l.name
	}
	return names
}

func totalCapacity(layers []*layer) (sum int64) {
	for _, l := range layers {
		sum += l.capacity
	}
	return sum
}

func totalBytes(layers []*layer) (sum int64) {
	for _, l := range layers {
		sum += l.Bytes()
	}
	return sum
}

// layerSet is the layers that together hold a filter's items, from old to new.
// A filter that has neither grown nor rotated has just one.
type layerSet struct {
	all      []*layer
	previous int    // The first so many are from a rotating filter's last window.
	current  *layer // The last one takes the adds.
}

func newLayerSet(previous, present []*layer) *layerSet {
	return &layerSet{all: slices.Concat(previous, present), previous: len(previous), current: present[len(present)-1]}
}

// present returns the layers of the present window, which are all unless the filter rotates.
func (s *layerSet) present() []*layer { return s.all[s.previous:] }

// earlier returns all layers but the current one.
func (s *layerSet) earlier() []*layer { return s.all[:len(s.all)-1] }

// grown reports whether the present window has more layers than the current one.
func (s *layerSet) grown() bool { return len(s.present()) > 1 }

// after returns the set without l and the layers before it. It always keeps the current one.
func (s *layerSet) after(l *layer) *layerSet {
	dropped := l.in(s.earlier()) + 1
	return &layerSet{all: s.all[dropped:], previous: max(0, s.previous-dropped), current: s.current}
}

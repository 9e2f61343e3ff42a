package queue

import (
	"slices"

	"github.com/tallybit/tallybit/internal/store"
)

// keys names the keys of one queue. docs/reference/queue.md says what they hold.
type keys struct {
	root                                   store.Slot
	layout, state, stream, delayed, bodies string
}

func keysOf(space *store.Space) keys {
	root := space.Root()
	return keys{
		root: root, layout: space.LayoutKey(), state: root.Key("state"),
		stream: root.Key("stream"), delayed: root.Key("delayed"), bodies: root.Key("bodies"),
	}
}

// forScript returns the keys that common.lua expects, followed by a script's own.
func (k *keys) forScript(own ...string) []string {
	return slices.Concat([]string{k.layout, k.state, k.stream, k.delayed, k.bodies}, own)
}

func (k *keys) ofGroup(group string) []string { return []string{k.due(group), k.dead(group)} }

func (k *keys) channel() string          { return k.stream }
func (k *keys) due(group string) string  { return k.root.Key("due", group) }
func (k *keys) dead(group string) string { return k.root.Key("dead", group) }
func (k *keys) receipt(s *sender) string { return k.root.Key("receipt", s.id) }

func topicChannel(space *store.Space) string { return space.Root().Key("channel") }

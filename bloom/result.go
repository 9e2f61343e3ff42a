package bloom

// result is what a read or a write found: flags for one item or, ORed, for many.
type result uint8

const (
	held           result = 1 << iota // All the item's bits were set, in a layer of the present window.
	heldLastWindow                    // The same, in a layer of a rotating filter's last window.
	notHeld                           // A write may have set a bit that was not set before.
	superseded                        // Another layer is taking over from the current one.
	lost                              // The item's shard of the current layer is gone.
	lostEarlier                       // The same, of another layer.
)

func (r result) has(anyOf result) bool { return r&anyOf != 0 }

func union(all []result) (sum result) {
	for _, r := range all {
		sum |= r
	}
	return sum
}

// flagsResult decodes a block's two flags, given as a number: 2 for live, plus 1 for superseded.
// A missing key reads as zeros, so a block that is not live is lost.
func flagsResult(flags int64) result {
	return [...]result{lost, lost, 0, superseded}[flags&3]
}

// resultForSet turns what was found in layer i into what that means for the whole set.
// Only the current layer can be superseded: the others always have that flag.
func (s *layerSet) resultForSet(i int, found result) result {
	switch {
	case i == len(s.all)-1:
		return found
	case found.has(lost):
		return lostEarlier
	case found.has(held) && i < s.previous:
		return heldLastWindow
	}
	return found & held
}

package redisx

// Absent returns a key of s that is never written. A script that may delete a
// key, or empty it, and then touch it again must declare this one too.
//
// In a migrating slot Redis starts a script whose keys are all there, and stops
// it half done at the first command on a key that no longer is. With this key
// the script is refused whole, and sent again when the slot has moved.
func (s Slot) Absent() string { return s.Key("absent") }

package sets

import "sync"

// maxGuesses keeps a family's guesses to about 10 MB, with short names.
const maxGuesses = 100_000

// guesses holds how many parts each large set had when it was last seen, so
// that a call can name the right keys at once. Redis checks every guess: a
// wrong one costs a round trip or two, and never changes an answer.
type guesses struct {
	mu    sync.RWMutex
	parts map[string]int
}

func (s storedSet) guessParts() int {
	g := &s.family.guesses
	g.mu.RLock()
	defer g.mu.RUnlock()
	return max(1, g.parts[s.root])
}

// rememberLarge corrects a guess that s is small. The next script will tell the true number of parts.
func (s storedSet) rememberLarge() { s.rememberParts(max(2, s.guessParts())) }

func (s storedSet) rememberParts(parts int) {
	if parts == s.guessParts() {
		return
	}
	g := &s.family.guesses
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.parts, s.root)
	if parts == 1 {
		return
	}
	if g.parts == nil {
		g.parts = map[string]int{}
	}
	for anyRoot := range g.parts {
		if len(g.parts) < maxGuesses {
			break
		}
		delete(g.parts, anyRoot)
	}
	g.parts[s.root] = parts
}

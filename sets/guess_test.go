package sets

import (
	"strconv"
	"testing"
)

func TestGuessesAreBounded(t *testing.T) {
	f := &Family{}
	for i := range maxGuesses + 100 {
		set := storedSet{family: f, root: strconv.Itoa(i)}
		set.rememberParts(3)
		if set.guessParts() != 3 {
			t.Fatalf("set %d was forgotten at once", i)
		}
	}
	if n := len(f.guesses.parts); n != maxGuesses {
		t.Fatalf("%d guesses are held, want %d", n, maxGuesses)
	}
}

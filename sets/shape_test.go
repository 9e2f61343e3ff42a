package sets

import (
	"strconv"
	"testing"
)

func TestGuessesAreBounded(t *testing.T) {
	f := &Family{guesses: guesses{parts: map[string]int{}}}
	for i := range maxGuesses + 100 {
		set := tree{family: f, root: strconv.Itoa(i)}
		if set.remember(3); set.guess() != 3 {
			t.Fatalf("set %d was forgotten at once", i)
		}
	}
	if n := len(f.guesses.parts); n != maxGuesses {
		t.Fatalf("%d guesses are held, want %d", n, maxGuesses)
	}
}

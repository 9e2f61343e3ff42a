package suite

import (
	"errors"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
)

// OK stops the test on an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must unwraps a result, as in Must(users.Count(ctx, set))(t).
func Must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		OK(t, err)
		return v
	}
}

// Equal fails the test unless got and want are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

// Is fails the test unless err matches kind and mentions all the words.
func Is(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want one that matches %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not mention %q", err, word)
		}
	}
}

// Eventually waits for done to return true. Its limit is far above any real need.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// NoGoroutines waits until no other goroutine runs code of the given package, such as "lock".
func NoGoroutines(t testing.TB, pkg string) {
	t.Helper()
	buf := make([]byte, 8<<20)
	Eventually(t, "the end of all goroutines of "+pkg, func() bool {
		_, others, _ := strings.Cut(string(buf[:runtime.Stack(buf, true)]), "\n\n")
		return !strings.Contains(others, "tallybit/tallybit/"+pkg+".")
	})
}

// Seq turns items into the input of a bulk load.
func Seq[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// Collect reads a streamed result to its end.
func Collect[T any](t testing.TB, seq iter.Seq2[T, error]) []T {
	t.Helper()
	var all []T
	for v, err := range seq {
		OK(t, err)
		all = append(all, v)
	}
	return all
}

// Root returns the folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// DataFile returns the path of a public data set in ../shared/data, beside the
// checkout, and skips the test where it is absent.
func DataFile(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", "data", name)
	if _, err := os.Stat(path); err != nil {
		Skip(t, "the public data set "+name+" is not in ../shared/data")
	}
	return path
}

// Skip skips a test that this machine cannot run. In CI that is a failure.
func Skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("CI must not skip:", why)
	}
	t.Skip(why)
}

// Fails fails the test unless there is an error and it mentions all the words.
func Fails(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("got no error")
	}
	Is(t, err, err, words...)
}

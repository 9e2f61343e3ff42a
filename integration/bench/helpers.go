package main

import (
	"cmp"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"

	"golang.org/x/sync/errgroup"
)

// failure is what a case panics with when it gives up.
type failure struct{ err error }

// catch runs fn and returns its panic as an error.
func catch(fn func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.err
		default:
			err = fmt.Errorf("%v\n%s", r, debug.Stack())
		}
	}()
	fn()
	return nil
}

func check(err error) {
	if err != nil {
		panic(failure{err: err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// mustFirst is must for a call with a second result, such as a cursor, that is not needed.
func mustFirst[T, U any](v T, _ U, err error) T { return must(v, err) }

// noAnswer ends a Call whose only result is an error.
func noAnswer(err error) any {
	check(err)
	return nil
}

func require(ok bool, format string, args ...any) {
	if !ok {
		check(fmt.Errorf(format, args...))
	}
}

// agree fails the case unless both values print alike, so that a number agrees with Redis's text for it.
func agree(what string, ours, theirs any) {
	a, b := fmt.Sprint(ours), fmt.Sprint(theirs)
	require(a == b, "%s: Tallybit has %.200s, and the other side %.200s", what, a, b)
}

// inParallel calls fn for 0 to n-1, from so many goroutines.
func inParallel(goroutines, n int, fn func(i int)) {
	var group errgroup.Group
	for first := range goroutines {
		group.Go(func() error {
			return catch(func() {
				for i := first; i < n; i += goroutines {
					fn(i)
				}
			})
		})
	}
	check(group.Wait())
}

// generate returns the items 0 to n-1.
func generate[T any](n int, item func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

// stream makes the items 0 to n-1 as a load asks for them.
func stream[T any](n int, item func(i int) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for i := range n {
			if !yield(item(i), nil) {
				return
			}
		}
	}
}

func streamOf[T any](items []T) iter.Seq2[T, error] {
	return stream(len(items), func(i int) T { return items[i] })
}

func collect[T any](items iter.Seq2[T, error]) (all []T) {
	for item, err := range items {
		all = append(all, must(item, err))
	}
	return all
}

func mapped[T, V any](items []T, value func(T) V) []V {
	return generate(len(items), func(i int) V { return value(items[i]) })
}

// sorted sorts items in place, and returns them.
func sorted[T cmp.Ordered](items []T) []T {
	slices.Sort(items)
	return items
}

// oneOf draws one of the items.
func oneOf[T any](c *Caller, items []T) T { return items[c.IntN(len(items))] }

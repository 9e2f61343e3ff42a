package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/tallybit/tallybit/internal/embedded"
	"github.com/tallybit/tallybit/lock"
	"github.com/tallybit/tallybit/redisx"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	c, stop := embedded.MustClient(redisx.Config{})
	defer stop()
	charge := func(_ context.Context, fence int64) error {
		fmt.Println("charged under a fencing number:", fence > 0)
		return nil
	}

	m, err := lock.New(c, "order:17", lock.Config{Lease: 10 * time.Second})
	check(err)
	err = m.Do(ctx, func(ctx context.Context) error {
		return charge(ctx, lock.Fence(ctx)) // ctx ends if the lock is lost
	})
	check(err)
	// Output: charged under a fencing number: true
}

func ExampleMutex_TryLock() {
	ctx := context.Background()
	c, stop := embedded.MustClient(redisx.Config{})
	defer stop()

	m, err := lock.New(c, "report", lock.Config{})
	check(err)
	lease, err := m.TryLock(ctx)
	check(err)
	_, err = m.TryLock(ctx)
	fmt.Println(errors.Is(err, lock.ErrHeld))
	fmt.Println(lease.Unlock(ctx), lease.Context().Err())
	// Output:
	// true
	// <nil> context canceled
}

func ExampleConfig_owner() {
	ctx := context.Background()
	c, stop := embedded.MustClient(redisx.Config{})
	defer stop()

	m, err := lock.New(c, "account:9", lock.Config{Owner: "request-4711"})
	check(err)
	outer, err := m.Lock(ctx)
	check(err)
	inner, err := m.Lock(ctx)
	check(err)
	fmt.Println(inner.Holds(), inner.Fence() == outer.Fence())
	check(inner.Unlock(ctx))
	check(outer.Unlock(ctx))
	// Output: 2 true
}

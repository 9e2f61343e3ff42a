// Command importer is the program that CI builds outside the checkout, to show
// that the library can be imported. The README quotes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/bloom"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
	"github.com/tallybit/tallybit/signin"
	"github.com/tallybit/tallybit/uv"
)

func main() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	ctx, rdb := context.Background(), redis.NewClient(&redis.Options{Addr: server.Addr()})
	if err := errors.Join(checkIn(ctx, rdb), openTheRest(ctx, rdb)); err != nil {
		log.Fatal(err)
	}
}

func checkIn(ctx context.Context, rdb redis.UniversalClient) error {
	c, err := redisx.New(rdb, redisx.Config{}) // rdb is your own go-redis client
	if err != nil {
		return err
	}
	users, err := signin.Open(ctx, c, "users", redisx.Mapped[int64](1_000_000), signin.Config{})
	if err != nil {
		return err
	}
	st, err := users.Program("daily", signin.Rules{}).CheckIn(ctx, 1790000000000000001, signin.Visit{})
	fmt.Println(st.First, st.Streak, err) // true 1 <nil>
	return err
}

func openTheRest(ctx context.Context, rdb redis.UniversalClient) error {
	c, err := redisx.New(rdb, redisx.Config{})
	if err != nil {
		return err
	}
	_, uvErr := uv.Open(ctx, c, "site", uv.Config{})
	_, nearbyErr := nearby.Open(ctx, c, "cars", nearby.Config{})
	_, bloomErr := bloom.Open(ctx, c, "orders", bloom.Config{Capacity: 1000})
	return errors.Join(uvErr, nearbyErr, bloomErr)
}

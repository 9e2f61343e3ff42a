package nearby_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tallybit/tallybit/internal/embedded"
	"github.com/tallybit/tallybit/nearby"
	"github.com/tallybit/tallybit/redisx"
)

func Example() {
	ctx := context.Background()
	c, stop := embedded.MustClient(redisx.Config{})
	defer stop()

	cars, err := nearby.Open(ctx, c, "cars", nearby.Config{TTL: 5 * time.Minute})
	check(err)
	check(cars.Put(ctx, nearby.Item{
		ID:    "33",
		Point: nearby.Point{Lat: 39.9241, Lon: 116.4034},
		At:    time.Now(),
		Tags:  nearby.Tags{"status": "free", "kind": "suv"},
	}))
	hits, err := cars.Search(ctx, nearby.Query{
		Center: nearby.Point{Lat: 39.9151, Lon: 116.4040},
		Radius: 3 * nearby.Kilometer,
		Tags:   nearby.Tags{"status": "free"},
		MaxAge: 30 * time.Second,
		Limit:  20,
	})
	check(err)
	for _, hit := range hits {
		fmt.Println(hit.ID, hit.Distance)
	}
	// Output: 33 1.002km
}

func ExampleIndex_Page() {
	ctx := context.Background()
	c, stop := embedded.MustClient(redisx.Config{})
	defer stop()

	sights, err := nearby.Open(ctx, c, "sights", nearby.Config{})
	check(err)
	_, err = sights.Load(ctx, func(yield func(nearby.Item, error) bool) {
		_ = yield(nearby.Item{ID: "square", Point: nearby.Point{Lat: 39.915119, Lon: 116.403963}}, nil) &&
			yield(nearby.Item{ID: "palace", Point: nearby.Point{Lat: 39.924091, Lon: 116.403414}}, nil) &&
			yield(nearby.Item{ID: "street", Point: nearby.Point{Lat: 39.914402, Lon: 116.418017}}, nil) &&
			yield(nearby.Item{ID: "wall", Point: nearby.Point{Lat: 40.362639, Lon: 116.024067}}, nil)
	})
	check(err)

	q := nearby.Query{Around: "square", Limit: 2}
	for {
		hits, next, err := sights.Page(ctx, q)
		check(err)
		for _, hit := range hits {
			fmt.Printf("%s %.1f mi\n", hit.ID, hit.Distance/nearby.Mile)
		}
		if q.After = next; next == "" {
			break
		}
	}
	// Output:
	// palace 0.6 mi
	// street 0.7 mi
	// wall 36.9 mi
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

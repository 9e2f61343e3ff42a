// Command examples is a small web application that uses every Tallybit package.
//
//	go run ./examples                                  on an embedded miniredis
//	go run ./examples -redis redis://localhost:6379    on your Redis, under the prefix "example"
//
// It has no log-in, so it listens only on loopback.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/redisx"
)

func main() {
	url := flag.String("redis", "", "a Redis URL; the default is an embedded miniredis, which forgets all at exit")
	port := flag.Int("port", 8080, "the port on 127.0.0.1; 0 picks a free one")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *url, *port)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, port int) error {
	if url == "" {
		embedded, password := miniredis.NewMiniRedis(), rand.Text()
		embedded.RequireAuth(password)
		embedded.ClockTTL(true)
		if err := embedded.Start(); err != nil {
			return err
		}
		defer embedded.Close()
		url = "redis://:" + password + "@" + embedded.Addr()
	}
	options, err := redis.ParseURL(url)
	if err != nil { // Its text may hold the password.
		return errors.New("-redis must be a URL like redis://user:password@localhost:6379/0")
	}
	rdb := redis.NewClient(options)
	defer func() { _ = rdb.Close() }()
	client, err := redisx.New(rdb, redisx.Config{Prefix: "example"})
	if err != nil {
		return err
	}
	a, err := newApp(ctx, client, slowStore{"tea": "Jasmine tea", "fan": "Silk fan"})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	fmt.Printf("Open http://%s\n", listener.Addr())

	// Whichever of the server and the worker ends first stops the other.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server, served := &http.Server{Handler: a.handler(), ReadHeaderTimeout: 5 * time.Second}, make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		cancel()
	}()
	err = errors.Join(a.jobs.Consume(ctx, workers, a.writeReport), server.Shutdown(context.WithoutCancel(ctx)))
	if serveErr := <-served; !errors.Is(serveErr, http.ErrServerClosed) {
		return errors.Join(err, serveErr)
	}
	return err
}

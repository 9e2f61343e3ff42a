// Package listen lets any number of listeners share one Pub/Sub connection.
//
// The connection opens with the first listener, is replaced when it breaks or
// falls silent, and closes soon after the last listener has stopped.
package listen

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/internal/conn"
)

const (
	linger      = 100 * time.Millisecond // A channel is kept so long for a listener that is about to come back.
	pingEvery   = 5 * time.Second
	redialAfter = 500 * time.Millisecond
)

var errBroken = errors.New("the subscription's connection broke")

// Event is a message, or a change in the subscription.
type Event struct {
	Payload string
	// Ready says that the subscription is in force. Earlier messages were missed.
	Ready bool
	// Err says that it is not, until the next Ready.
	Err error
}

type listener struct {
	on  func(Event)
	sub *subscription
}

// subscription is one channel of a connection, and its listeners.
type subscription struct {
	listeners map[*listener]struct{}
	requested bool      // SUBSCRIBE was sent.
	confirmed bool      // The server has answered it.
	lastLeft  time.Time // A listener last stopped then.
}

// route identifies a connection.
type route struct {
	client *conn.Client
	shard  *redis.Client // This is set only on a Ring.
	tag    string        // This is set only where the kind of client is unknown.
}

// connection is one Pub/Sub connection, from its dialling until it breaks or is closed.
type connection struct {
	route   route
	subs    map[string]*subscription
	changed chan struct{}
	heard   bool // Something has arrived since the last ping.
	worked  bool // Something has arrived at all.
}

var (
	mu    sync.Mutex // It guards conns and all that they lead to.
	conns = map[route]*connection{}
)

// To calls on for each event of channel until stop is called. It does not
// wait for Redis. on must neither block nor call into this package.
func To(c *conn.Client, channel string, on func(Event)) (stop func()) {
	l := &listener{on: on}
	mu.Lock()
	defer mu.Unlock()
	l.attach(c, channel)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		delete(l.sub.listeners, l)
		l.sub.lastLeft = time.Now()
	}
}

// Nudge wakes whoever waits on ch, whose capacity is 1, without blocking.
func Nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// routeOf picks the connection. Any node of a Cluster hears every channel, but
// the shards of a Ring know nothing of each other.
func routeOf(c *conn.Client, channel string) route {
	switch rdb := c.Redis().(type) {
	case *redis.Client, *redis.ClusterClient:
		return route{client: c}
	case *redis.Ring:
		if shard, err := rdb.GetShardClientForKey(channel); err == nil {
			return route{client: c, shard: shard}
		}
	}
	tag, _, _ := strings.Cut(channel, "}") // An application's wrapper may hide a Ring.
	return route{client: c, tag: tag}
}

func (l *listener) attach(c *conn.Client, channel string) {
	r := routeOf(c, channel)
	cn := conns[r]
	isFirst := cn == nil // The first channel is requested when the connection is made.
	if isFirst {
		cn = &connection{route: r, subs: map[string]*subscription{}, changed: make(chan struct{}, 1), heard: true}
		conns[r] = cn
		go cn.run(channel)
	}
	l.sub = cn.subs[channel]
	if l.sub == nil {
		l.sub = &subscription{listeners: map[*listener]struct{}{}, requested: isFirst}
		cn.subs[channel] = l.sub
		Nudge(cn.changed)
	}
	l.sub.listeners[l] = struct{}{}
	if l.sub.confirmed {
		l.on(Event{Ready: true})
	}
}

func (s *subscription) notify(e Event) {
	for l := range s.listeners {
		l.on(e)
	}
}

// run serves the connection, and then moves any listeners to a new one.
func (cn *connection) run(first string) {
	err := cn.serve(first)
	mu.Lock()
	defer mu.Unlock()
	if cn.worked {
		err = errBroken // Only a new attempt shows whether the cause, such as a closed client, will last.
	}
	for _, s := range cn.subs {
		s.confirmed = false
		s.notify(Event{Err: err})
	}
	if err != nil && !cn.worked {
		mu.Unlock()
		time.Sleep(redialAfter)
		mu.Lock()
	}
	if conns[cn.route] == cn {
		delete(conns, cn.route)
	}
	for channel, s := range cn.subs {
		for l := range s.listeners {
			l.attach(cn.route.client, channel)
		}
	}
}

// serve returns nil when nobody listens any more.
func (cn *connection) serve(first string) error {
	ctx := context.Background()
	pubsub := cn.route.client.Redis().Subscribe(ctx, first) // The first channel picks the node.
	broken := make(chan error, 1)
	var reader sync.WaitGroup
	reader.Go(func() { broken <- cn.read(pubsub) })
	defer reader.Wait()
	defer pubsub.Close() //nolint:errcheck // Nothing is left to lose.

	sweep, ping := time.NewTicker(linger), time.NewTicker(pingEvery)
	defer sweep.Stop()
	defer ping.Stop()
	for {
		var err error
		select {
		case err = <-broken:
		case <-cn.changed:
		case <-sweep.C:
		case <-ping.C:
			err = cn.check()
			if err == nil {
				err = pubsub.Ping(ctx)
			}
		}
		if err != nil {
			return err
		}
		add, remove, done := cn.changes()
		if done {
			return nil
		}
		if len(add) > 0 {
			err = pubsub.Subscribe(ctx, add...)
		}
		if len(remove) > 0 && err == nil {
			err = pubsub.Unsubscribe(ctx, remove...)
		}
		if err != nil {
			return err
		}
	}
}

// changes returns the channels to join and those to leave, and whether nobody listens any more.
func (cn *connection) changes() (add, remove []string, done bool) {
	mu.Lock()
	defer mu.Unlock()
	done = true
	for channel, s := range cn.subs {
		wanted := len(s.listeners) > 0 || time.Since(s.lastLeft) < linger
		done = done && !wanted
		if !s.requested {
			add = append(add, channel)
		}
		s.requested = true
		// A subscription stays until it is confirmed, or its successor would take the confirmation for its own.
		if !wanted && s.confirmed {
			remove = append(remove, channel)
			delete(cn.subs, channel)
		}
	}
	if done {
		delete(conns, cn.route)
	}
	return add, remove, done
}

// check returns the reason, if any, to replace the connection.
func (cn *connection) check() error {
	mu.Lock()
	defer mu.Unlock()
	if !cn.heard {
		return errors.New("the subscription does not answer")
	}
	cn.heard = false
	for channel := range cn.subs {
		if routeOf(cn.route.client, channel) != cn.route {
			return errors.New("the channel has moved to another shard")
		}
	}
	return nil
}

func (cn *connection) read(pubsub *redis.PubSub) error {
	for {
		reply, err := pubsub.Receive(context.Background())
		if err != nil {
			return err
		}
		mu.Lock()
		cn.heard, cn.worked = true, true
		switch reply := reply.(type) {
		case *redis.Message:
			if s := cn.subs[reply.Channel]; s != nil && s.confirmed {
				s.notify(Event{Payload: reply.Payload})
			}
		case *redis.Subscription:
			if s := cn.subs[reply.Channel]; s != nil && reply.Kind == "subscribe" {
				s.confirmed = true
				s.notify(Event{Ready: true})
			}
		}
		mu.Unlock()
	}
}

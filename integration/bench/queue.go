package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/queue"
)

// bodyOf returns a message of 100 bytes that holds a number, and numberIn finds it again.
func bodyOf(n int) []byte      { return binary.BigEndian.AppendUint64(make([]byte, 92, 100), uint64(n)) }
func numberIn(body []byte) int { return int(binary.BigEndian.Uint64(body[92:])) }

// messageCount is Pick, but lower over the network, where each message takes several round trips.
func messageCount(e *Env, small, usual int) int {
	if e.On == "network" {
		return e.Pick(small, usual) / 10
	}
	return e.Pick(small, usual)
}

// queueLibrary is a queue of either library.
type queueLibrary struct {
	push   func(ctx context.Context, body []byte, when time.Time) (id string)
	cancel func(ctx context.Context, id string) bool
	// consume returns when it has started. stop returns when the handlers have, and their results are reported.
	consume func(handle func(body []byte)) (stop func())
	// length counts the messages that are not yet acknowledged, without the delayed ones.
	length func() int64
}

func tallybitQueue(e *Env, name string, cfg queue.Config) queueLibrary {
	q := must(queue.Open(e.Ctx, e.Client, name, cfg))
	return queueLibrary{
		push:   func(ctx context.Context, body []byte, when time.Time) string { return must(q.PushAt(ctx, body, when)) },
		cancel: func(ctx context.Context, id string) bool { return must(q.Cancel(ctx, id)) },
		length: func() int64 { return must(q.Stats(e.Ctx)).Length },
		consume: func(handle func([]byte)) func() {
			ctx, cancel := context.WithCancel(e.Ctx)
			done := make(chan error, 1)
			go func() {
				done <- q.Consume(ctx, "g", func(_ context.Context, m queue.Message) error { handle(m.Body); return nil })
			}()
			return func() { cancel(); check(<-done) }
		},
	}
}

// asynqQueue looks for work every millisecond, and not every second as by default.
func asynqQueue(e *Env, name string, cfg queue.Config) queueLibrary {
	client, inspector := asynq.NewClientFromRedisClient(e.Redis), asynq.NewInspectorFromRedisClient(e.Redis)
	listed := func(state string) int64 { return must(e.Redis.LLen(e.Ctx, "asynq:{"+name+"}:"+state).Result()) }
	return queueLibrary{
		push: func(ctx context.Context, body []byte, when time.Time) string {
			options := []asynq.Option{asynq.Queue(name), asynq.Timeout(cfg.Timeout)}
			if !when.IsZero() {
				options = append(options, asynq.ProcessAt(when))
			}
			return must(client.EnqueueContext(ctx, asynq.NewTask("t", body), options...)).ID
		},
		cancel: func(_ context.Context, id string) bool { check(inspector.DeleteTask(name, id)); return true },
		length: func() int64 { return listed("pending") + listed("active") },
		consume: func(handle func([]byte)) func() {
			server := asynq.NewServerFromRedisClient(e.Redis, asynq.Config{
				Concurrency: cfg.Concurrency, Queues: map[string]int{name: 1}, LogLevel: asynq.FatalLevel,
				TaskCheckInterval: time.Millisecond, DelayedTaskCheckInterval: time.Millisecond,
			})
			check(server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error { handle(task.Payload()); return nil })))
			return server.Shutdown
		},
	}
}

func queuePush(e *Env) {
	ours, theirs := tallybitQueue(e, "jobs", queue.Config{}), asynqQueue(e, "jobs", queue.Config{})
	push := func(l queueLibrary) Call {
		return func(c *Caller) any { l.push(c, bodyOf(c.Int()), time.Time{}); return nil }
	}
	later := time.Now().Add(time.Hour)
	pushAndCancel := func(l queueLibrary) Call {
		return func(c *Caller) any { return l.cancel(c, l.push(c, bodyOf(c.Int()), later)) }
	}
	bodies, batches := generate(messageCount(e, 500, 5000), bodyOf), asynqQueue(e, "batch", queue.Config{})
	var q *queue.Queue
	e.Run(Table{Size: "100 B", Rows: []Row{{
		Op:    "Push",
		Ours:  push(ours),
		Peers: []Side{{Name: "asynq", Call: push(theirs)}},
		Check: func(*Caller) { agree("the length", ours.length(), theirs.length()) },
	}, {
		Op:    "PushAt and Cancel",
		Ours:  pushAndCancel(ours),
		Peers: []Side{{Name: "asynq", Call: pushAndCancel(theirs)}},
	}, {
		Op: "PushBatch", Size: short(len(bodies)) + " of 100 B", Items: len(bodies), Keys: "tb:*",
		Before: func() { e.Flush(); q = must(queue.Open(e.Ctx, e.Client, "batch", queue.Config{})) },
		Ours:   func(c *Caller) any { return len(must(q.PushBatch(c, bodies))) },
		Peers: []Side{{Name: "asynq, 64 goroutines", Keys: "asynq:*", Before: e.Deleter("asynq:*"), Call: func(c *Caller) any {
			inParallel(64, len(bodies), func(i int) { batches.push(c, bodies[i], time.Time{}) })
			return batches.length()
		}}},
		Check: func(c *Caller) { agree("the length", must(q.Stats(c)).Length, batches.length()) },
	}}})
}

func queueConsume(e *Env) {
	stop := func() {} // Only the side that is being timed has a consumer, since an idle asynq polls.
	defer func() { stop() }()

	// pushToAck times messages from the first push to the last acknowledgement, with as many producers as handlers.
	pushToAck := func(op string, cfg queue.Config) Row {
		n := messageCount(e, 50, 500) * min(cfg.Concurrency, 10)
		side := func(l queueLibrary) Side {
			var sum atomic.Int64
			var handled sync.WaitGroup
			return Side{Name: "asynq", Before: func() {
				stop()
				stop = l.consume(func(body []byte) { sum.Add(int64(numberIn(body))); handled.Done() })
				time.Sleep(10 * time.Millisecond)
			}, Call: func(c *Caller) any {
				handled.Add(n)
				inParallel(cfg.Concurrency, n, func(i int) { l.push(c, bodyOf(i), time.Time{}) })
				handled.Wait()
				for l.length() > 0 {
					runtime.Gosched() // The last acknowledgements are on their way.
				}
				return sum.Swap(0)
			}}
		}
		ours, theirs := side(tallybitQueue(e, op, cfg)), side(asynqQueue(e, op, cfg))
		return Row{Op: op, Size: short(n) + " messages", Items: n, Before: ours.Before, Ours: ours.Call, Peers: []Side{theirs}}
	}

	// drain times the end of a consumer whose handlers are all at work, and return as it is stopped.
	const handlers = 10
	drain := func(l queueLibrary) Side {
		var finish chan struct{}
		return Side{Name: "asynq", Before: func() {
			stop()
			var started sync.WaitGroup
			started.Add(handlers)
			finish = make(chan struct{})
			inParallel(handlers, handlers, func(i int) { l.push(e.Ctx, bodyOf(i), time.Time{}) })
			stop = sync.OnceFunc(l.consume(func([]byte) { started.Done(); <-finish }))
			started.Wait()
		}, Call: func(*Caller) any {
			go close(finish)
			stop()
			return l.length()
		}}
	}
	cfg := queue.Config{Concurrency: handlers}
	ours, theirs := drain(tallybitQueue(e, "drain", cfg)), drain(asynqQueue(e, "drain", cfg))

	e.Run(Table{Rows: []Row{
		pushToAck("push to ack, concurrency 1", queue.Config{Concurrency: 1}),
		pushToAck("push to ack, concurrency 10", queue.Config{Concurrency: 10}),
		pushToAck("push to ack, concurrency 10, with a Timeout", queue.Config{Concurrency: 10, Timeout: time.Minute}),
		{Op: "Drain, until Consume returns", Size: "10 handlers at work", Items: 1, Before: ours.Before, Ours: ours.Call, Peers: []Side{theirs}},
	}})
}

// queueReceive stands beside bare stream commands, as asynq has no single
// receive. They have no receipts, leases, back-off or limits.
func queueReceive(e *Env) {
	q, body := must(queue.Open(e.Ctx, e.Client, "own", queue.Config{MaxTries: 1 << 30, Backoff: 1, MaxBackoff: 1})), bodyOf(7)
	check(e.Redis.XGroupCreateMkStream(e.Ctx, "{own}", "g", "0").Err())
	ours := func(end func(c *Caller, m queue.Message) error) Call {
		return func(c *Caller) any {
			must(q.Push(c, body))
			m := must(q.Receive(c, "g"))
			check(end(c, m))
			return string(m.Body)
		}
	}
	recipe := func(claims int) []Side {
		read := &redis.XReadGroupArgs{Group: "g", Consumer: "c", Streams: []string{"{own}", ">"}, Count: 1}
		return []Side{{Name: "recipe", Call: func(c *Caller) any {
			check(e.Redis.XAdd(c, &redis.XAddArgs{Stream: "{own}", Values: []any{"body", body}}).Err())
			m := must(e.Redis.XReadGroup(c, read).Result())[0].Messages[0]
			for range claims {
				send(c, e.Redis, Cmds{{"xclaim", "{own}", "g", "c", "0", m.ID, "justid"}})
			}
			send(c, e.Redis, Cmds{{"xack", "{own}", "g", m.ID}, {"xdel", "{own}", m.ID}})
			return m.Values["body"]
		}}}
	}
	e.Run(Table{Size: "100 B", Rows: []Row{{
		Op:    "Push, Receive and Ack",
		Ours:  ours(func(c *Caller, m queue.Message) error { return m.Ack(c) }),
		Peers: recipe(0),
	}, {
		Op: "Push, Receive, Extend, Nack, Receive and Ack",
		Ours: ours(func(c *Caller, m queue.Message) error {
			check(errors.Join(m.Extend(c), m.Nack(c, nil)))
			return must(q.Receive(c, "g")).Ack(c)
		}),
		Peers: recipe(3),
	}, {
		Op:    "Push, Receive and a Permanent failure",
		Ours:  ours(func(c *Caller, m queue.Message) error { return m.Nack(c, queue.Permanent(errors.ErrUnsupported)) }),
		Peers: recipe(0),
	}}})
}

func queueAdmin(e *Env) {
	n := messageCount(e, 90, 900) // asynq's archive stops short of 10,000.
	q, theirs := must(queue.Open(e.Ctx, e.Client, "admin", queue.Config{MaxTries: 1})), asynqQueue(e, "admin", queue.Config{})
	inspector := asynq.NewInspectorFromRedisClient(e.Redis)
	failAll := func() { inParallel(64, n, func(int) { check(must(q.Receive(e.Ctx, "g")).Nack(e.Ctx, nil)) }) }
	archiveAll := func() { must(inspector.ArchiveAllPendingTasks("admin")) }
	e.Run(Table{Size: short(n) + " dead letters", Setup: func() {
		must(q.PushBatch(e.Ctx, generate(n, bodyOf)))
		inParallel(64, n, func(i int) { theirs.push(e.Ctx, bodyOf(i), time.Time{}) })
	}, Rows: []Row{{
		Op: "DeadLetters and Requeue", Items: n, Before: failAll,
		Ours: func(c *Caller) any {
			letters := collect(q.DeadLetters(c, "g"))
			inParallel(64, len(letters), func(i int) { check(q.Requeue(c, letters[i])) })
			return len(letters)
		},
		Peers: []Side{{Name: "asynq", Before: archiveAll, Call: func(*Caller) any {
			var tasks []*asynq.TaskInfo
			for page := 1; page <= (n+999)/1000; page++ {
				tasks = append(tasks, must(inspector.ListArchivedTasks("admin", asynq.Page(page), asynq.PageSize(1000)))...)
			}
			inParallel(64, len(tasks), func(i int) { check(inspector.RunTask("admin", tasks[i].ID)) })
			return len(tasks)
		}}},
	}, {
		Op: "Stats", Size: short(n) + " messages", MaxCallers: 1,
		Ours: func(c *Caller) any { return must(q.Stats(c)).Length },
		Peers: sidesIf(e.On != "embedded", Side{Name: "asynq", Call: func(*Caller) any { // It needs MEMORY USAGE.
			return must(inspector.GetQueueInfo("admin")).Size
		}}),
	}}})
}

// queueScale has the calls whose cost could grow with handles, idle consumers or pending messages.
func queueScale(e *Env) {
	if e.SkipOn("it counts the commands of one server that is close by", "cluster", "network", "embedded") {
		return
	}
	const messages = 20
	consumers, pending := e.Pick(100, 1000), e.Pick(50_000, 500_000)
	open := func(name string) *queue.Queue { return must(queue.Open(e.Ctx, e.Client, name, queue.Config{})) }
	replayed := open("replay")
	e.Run(Table{Rows: []Row{{
		Op: "Open, Push, Receive and Ack", Size: "a new handle each time", MaxCallers: 1,
		Ours: func(c *Caller) any {
			q := open("handles")
			must(q.Push(c, nil))
			return noAnswer(must(q.Receive(c, "g")).Ack(c))
		},
	}, {
		Op: fmt.Sprint("scripts for ", messages, " messages"), Size: short(consumers) + " idle consumers",
		Figure: func() (string, string) {
			l, handled := tallybitQueue(e, "idle", queue.Config{}), make(chan struct{})
			stops := generate(consumers, func(int) func() { return l.consume(func([]byte) { handled <- struct{}{} }) })
			defer inParallel(64, consumers, func(i int) { stops[i]() })
			time.Sleep(time.Second)
			admin := e.site.nodes[0].Admin
			check(admin.ConfigResetStat(e.Ctx).Err())
			for range messages {
				l.push(e.Ctx, nil, time.Time{})
				<-handled
				time.Sleep(50 * time.Millisecond)
			}
			scripts, _, _ := strings.Cut(admin.InfoMap(e.Ctx, "commandstats").Item("Commandstats", "cmdstat_evalsha"), ",")
			return strings.TrimPrefix(scripts, "calls="), ""
		},
	}, {
		Op: "Replay", Size: short(pending) + " pending", Items: pending,
		Needs: func() {
			must(replayed.PushBatch(e.Ctx, make([][]byte, pending)))
			check(replayed.CreateGroup(e.Ctx, "g", queue.Beginning))
		},
		Before: func() { // Receive would take seconds to make so many messages pending.
			read := &redis.XReadGroupArgs{Group: "g", Consumer: "c", Streams: []string{"tb:{queue:replay}:stream", ">"}, Count: 10_000, Block: -1}
			for range pending / 10_000 {
				check(e.Direct.XReadGroup(e.Ctx, read).Err())
			}
		},
		Ours: func(c *Caller) any { return noAnswer(replayed.Replay(c, "g")) },
	}}})
}

// queueTopic times the messages of 64 publishers until each of ten subscribers has them.
func queueTopic(e *Env) {
	const subscribers, publishers = 10, 64
	topic, n := must(queue.NewTopic(e.Client, "news")), messageCount(e, 500, 5000)
	subscriptions := generate(subscribers, func(int) *queue.Subscription { return must(topic.Subscribe(e.Ctx)) })
	plain := generate(subscribers, func(int) *redis.PubSub { return e.Redis.Subscribe(e.Ctx, "news") })
	for i := range subscribers {
		e.Cleanup(func() { subscriptions[i].Close(); _ = plain[i].Close() })
		must(plain[i].Receive(e.Ctx))
	}
	deliver := func(publish func(ctx context.Context, body []byte) error, receive func(ctx context.Context, subscriber int) []byte) Call {
		return func(c *Caller) any {
			ctx, cancel := context.WithTimeout(c, time.Minute)
			defer cancel()
			sums := make([]int, subscribers)
			inParallel(subscribers+1, subscribers+1, func(i int) {
				if i == subscribers {
					inParallel(publishers, n, func(i int) { check(publish(ctx, bodyOf(i))) })
					return
				}
				for range n {
					sums[i] += numberIn(receive(ctx, i))
				}
			})
			return sums
		}
	}
	e.Run(Table{Size: "64 publishing", Rows: []Row{{
		Op: "Topic, Publish to 10 subscribers", Items: n,
		Ours: deliver(topic.Publish, func(ctx context.Context, i int) []byte { return must(subscriptions[i].Receive(ctx)) }),
		Peers: []Side{{Name: "recipe", Call: deliver(
			func(ctx context.Context, body []byte) error { return e.Redis.Publish(ctx, "news", body).Err() },
			func(ctx context.Context, i int) []byte { return []byte(must(plain[i].ReceiveMessage(ctx)).Payload) },
		)}},
	}}})
}

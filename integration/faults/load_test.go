package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallybit/tallybit/integration/servers"
	"github.com/tallybit/tallybit/internal/suite"
	"github.com/tallybit/tallybit/redisx"
)

// load runs workloads, each as a subtest, while a scenario makes its faults.
type load struct {
	client *redisx.Client
	// only names one workload. By default all run together.
	only string
	// deadline is each step's time. The default is long.
	deadline time.Duration
	// crowd is how many more goroutines each workload gets. When the faults
	// begin they all make a few steps at once, with random deadlines.
	crowd int
	rush  chan struct{}
	// allowed says which errors a step may return, besides its context's.
	allowed func(error) bool

	running  sync.Map // workload name to *atomic.Int64, its steps that succeeded
	failures atomic.Int64
}

func anyError(error) bool { return true }

func connect(t *testing.T, options *redis.UniversalOptions, cfg redisx.Config) *redisx.Client {
	t.Helper()
	options.ReadTimeout = cmp.Or(options.ReadTimeout, time.Minute)
	rdb := redis.NewUniversalClient(options)
	t.Cleanup(func() { _ = rdb.Close() })
	return suite.Must(redisx.New(rdb, cfg))(t)
}

// run calls faults once all workloads are under way. When it has returned and
// each has shown that it works again, they stop and are verified.
func (l *load) run(t *testing.T, faults func()) {
	t.Helper()
	var opened, finished sync.WaitGroup
	l.rush = make(chan struct{})
	rush := sync.OnceFunc(func() { close(l.rush) })
	ctx, stop := context.WithCancel(t.Context())
	defer finished.Wait()
	defer stop()
	defer rush()
	for name, open := range workloads {
		if l.only != "" && l.only != name {
			continue
		}
		opened.Add(1)
		ready := sync.OnceFunc(opened.Done)
		finished.Go(func() {
			defer ready() // Also when -run leaves the subtest out.
			t.Run(name, func(t *testing.T) {
				w, successes := open(t, l.client), new(atomic.Int64)
				l.running.Store(name, successes)
				ready()
				l.drive(ctx, t, w, successes)
				l.running.Delete(name)
				if !t.Failed() {
					w.Verify(t)
				}
			})
		})
	}
	opened.Wait()
	l.progress(t, 20)
	rush()
	if !l.idle() {
		faults()
	}
	l.progress(t, 20)
}

func (l *load) idle() bool {
	for range l.running.Range {
		return false
	}
	return true
}

// drive repeats w.Step on the usual workers until stop ends or the test fails, and lets the crowd loose beside them.
func (l *load) drive(stop context.Context, t *testing.T, w workload, successes *atomic.Int64) {
	step := func(worker int, r *rand.Rand, limit time.Duration) {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		switch err := w.Step(ctx, worker, r); {
		case err == nil:
			successes.Add(1)
		case errors.Is(err, context.DeadlineExceeded), l.allowed != nil && l.allowed(err):
			l.failures.Add(1)
		default:
			t.Errorf("a step failed: %v", err)
		}
	}
	var wg sync.WaitGroup
	for worker := range workers + l.crowd {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(1, uint64(worker)))
			if worker >= workers {
				<-l.rush
				for range 3 {
					step(worker, r, time.Microsecond<<r.IntN(23)) // Up to a few seconds, evenly by order of magnitude.
				}
				return
			}
			for stop.Err() == nil && !t.Failed() {
				step(worker, r, cmp.Or(l.deadline, 10*time.Second))
				time.Sleep(time.Duration(r.IntN(3200)) * time.Microsecond) // Keeps the models small.
			}
		})
	}
	wg.Wait()
}

// progress waits until each running workload has made n more steps without an error.
func (l *load) progress(t *testing.T, n int64) {
	t.Helper()
	for name, counter := range l.running.Range {
		successes, _ := counter.(*atomic.Int64)
		goal := successes.Load() + n
		suite.OK(t, servers.Await(t.Context(), "recovery", func() error {
			if _, running := l.running.Load(name); running && successes.Load() < goal {
				return fmt.Errorf("%s makes no progress", name)
			}
			return nil
		}))
	}
}

// hurt waits until a fault has made another step fail.
func (l *load) hurt(t *testing.T) {
	t.Helper()
	before := l.failures.Load()
	suite.Eventually(t, "a failed step", func() bool { return l.failures.Load() > before || l.idle() })
}

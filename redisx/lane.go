package redisx

import (
	"runtime"
	"slices"
	"sync"
)

// MaxWaiting is how many calls may queue for one node. More get ErrBusy.
const MaxWaiting = 100_000

// lane queues the calls for one node, so that a slow node holds up no other.
type lane struct {
	client *Client

	mu      sync.Mutex
	jobs    []*job
	waiting int         // callers in jobs
	open    map[any]any // for each Merger, its groups among jobs
	flights int         // round trips under way
	booked  bool        // a flight is about to take jobs
	shared  bool        // the last flight had several callers
	link    link
}

// submit queues a job that has one caller. See dispatch for inline.
func (l *lane) submit(j *job, inline bool) error {
	l.mu.Lock()
	if err := l.admit(); err != nil {
		l.mu.Unlock()
		return err
	}
	l.jobs = append(l.jobs, j)
	l.dispatch(inline)
	return nil
}

// resubmit queues a job for another attempt.
func (l *lane) resubmit(j *job) {
	l.mu.Lock()
	l.jobs = append(l.jobs, j)
	l.dispatch(false)
}

// admit counts one more caller. l.mu is held.
func (l *lane) admit() error {
	if l.waiting >= MaxWaiting {
		return Errorf(ErrBusy, "redisx: %d calls already wait for this node", MaxWaiting)
	}
	l.waiting++
	return nil
}

// remove drops a job that all its callers have withdrawn from. l.mu is held.
func (l *lane) remove(j *job) {
	j.left = true
	if i := slices.Index(l.jobs, j); i >= 0 {
		l.jobs = slices.Delete(l.jobs, i, i+1)
	}
}

// dispatch unlocks l.mu and starts a flight if one is due. A caller that cannot
// be cancelled may fly inline, which saves a lone call two goroutine switches.
func (l *lane) dispatch(inline bool) {
	due := l.book()
	inline = inline && !l.shared
	l.mu.Unlock()
	if due && inline {
		due = l.fly()
	}
	if due {
		go l.flyWhileDue()
	}
}

func (l *lane) flyWhileDue() {
	growStack(0)
	for due := true; due; {
		due = l.fly()
	}
}

// growStack grows a new goroutine's stack while it is empty. Growing it in
// steps, deep inside go-redis, costs a lone call about a tenth of its time.
//
//go:noinline
func growStack(i int) byte {
	var frame [12 << 10]byte
	return frame[i]
}

// book reserves a flight if one is due. l.mu is held.
func (l *lane) book() bool {
	if l.booked || len(l.jobs) == 0 || l.flights >= l.link.room(l.waiting) {
		return false
	}
	l.booked = true
	l.flights++
	return true
}

// fly makes the booked round trip, and reports whether it has booked another.
func (l *lane) fly() bool {
	l.mu.Lock()
	if l.shared && l.waiting < crowd {
		// The callers just answered are about to call again: let them join.
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
	jobs := l.jobs
	for _, j := range jobs {
		if !j.left {
			j.left = true
		}
	}
	l.shared = l.waiting > 1
	l.jobs, l.waiting, l.booked = make([]*job, 0, len(jobs)), 0, false
	clear(l.open)
	l.mu.Unlock()

	took := l.client.send(jobs)

	l.mu.Lock()
	defer l.mu.Unlock()
	if took > 0 {
		l.link.measure(took)
	}
	l.flights--
	return l.book()
}

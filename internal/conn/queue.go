package conn

import (
	"runtime"
	"slices"
	"sync"

	"github.com/tallybit/tallybit/internal/errs"
)

// MaxWaiting is how many calls may queue for one node. More get ErrBusy.
const MaxWaiting = 100_000

// nodeQueue holds the jobs for one node, so that a slow node holds up no other.
type nodeQueue struct {
	client *Client

	mu            sync.Mutex
	jobs          []*job
	waiting       int         // The number of callers in jobs.
	openGroups    map[any]any // For each Merger, those of its groups that are among jobs.
	roundTrips    int         // The number that are under way.
	reserved      bool        // A round trip is about to take the jobs.
	lastWasShared bool        // The last round trip had several callers.
	link          link
}

// submit queues a job that has one caller.
func (q *nodeQueue) submit(j *job) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.addCaller(); err != nil {
		return err
	}
	q.jobs = append(q.jobs, j)
	q.dispatch()
	return nil
}

// resubmit queues a job for another attempt.
func (q *nodeQueue) resubmit(j *job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs = append(q.jobs, j)
	q.dispatch()
}

// addCaller counts one more caller. q.mu is held.
func (q *nodeQueue) addCaller() error {
	if q.waiting >= MaxWaiting {
		return errs.Errorf(errs.ErrBusy, "%d calls already wait for this node", MaxWaiting)
	}
	q.waiting++
	return nil
}

// remove drops a job that all its callers have withdrawn from. q.mu is held.
func (q *nodeQueue) remove(j *job) {
	j.dequeued = true
	if i := slices.Index(q.jobs, j); i >= 0 {
		q.jobs = slices.Delete(q.jobs, i, i+1)
	}
}

// dispatch starts a round trip if one is due. It runs on a goroutine of its own, so that
// a caller can return as soon as its context ends. q.mu is held.
func (q *nodeQueue) dispatch() {
	if !q.reserveRoundTrip() {
		return
	}
	go func() {
		for q.roundTrip() {
			continue
		}
	}()
}

// reserveRoundTrip reports whether a round trip is due. The caller must then make it. q.mu is held.
func (q *nodeQueue) reserveRoundTrip() bool {
	if q.reserved || len(q.jobs) == 0 || q.roundTrips >= q.link.allowedRoundTrips(q.waiting) {
		return false
	}
	q.reserved = true
	q.roundTrips++
	return true
}

// roundTrip sends all the queued jobs, and reports whether it has reserved another round trip.
func (q *nodeQueue) roundTrip() bool {
	took := q.client.send(q.takeJobs())

	q.mu.Lock()
	defer q.mu.Unlock()
	if took > 0 {
		q.link.measure(took)
	}
	q.roundTrips--
	return q.reserveRoundTrip()
}

// takeJobs empties the queue for the round trip that was reserved, and marks the jobs as dequeued.
func (q *nodeQueue) takeJobs() []*job {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lastWasShared && q.waiting < manyCallers {
		// The callers who were just answered are about to call again, so let them join.
		q.mu.Unlock()
		runtime.Gosched()
		q.mu.Lock()
	}
	jobs := q.jobs
	for _, j := range jobs {
		// A retried job is dequeued already. Its field must not be written here, because
		// the lock of the job's first queue guards it, and that may be another queue.
		if !j.dequeued {
			j.dequeued = true
		}
	}
	q.lastWasShared = q.waiting > 1
	q.jobs, q.waiting, q.reserved = make([]*job, 0, len(jobs)), 0, false
	clear(q.openGroups)
	return jobs
}

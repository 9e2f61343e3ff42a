package redisx

import "time"

const (
	// A crowd of callers does not wait for the round trip under way: with a
	// few in flight, the server works on one while the client prepares the next.
	crowd      = 96
	maxFlights = 4

	// Nor does a single caller on a long link, where the wait would cost more than
	// the work of a flight: the link has room for one in each flightCost of its length.
	flightCost = 100 * time.Microsecond
	// The first flights also dial and load scripts, so they do not tell the length.
	samples = 32
)

// link is what a lane knows of the way to its node. Its length is the shortest
// round trip, which a busy server does not stretch: there, merging pays most.
type link struct {
	length  time.Duration
	samples int
}

// measure notes a round trip that was answered.
func (k *link) measure(took time.Duration) {
	if k.samples == 0 || took < k.length {
		k.length = took
	}
	k.samples = min(k.samples+1, samples)
}

// room returns how many round trips may be under way, with that many callers waiting.
func (k *link) room(waiting int) int {
	room := 1
	if k.samples == samples {
		room = max(1, int(min(k.length/flightCost, maxFlights)))
	}
	if waiting >= crowd {
		room += maxFlights - 1
	}
	return room
}

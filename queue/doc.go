// Package queue is a durable message queue on a Redis stream, and a Topic for
// broadcasts that need not last.
//
// Every group gets every message. Within a group one consumer gets it, under a
// lease, and it comes again until it is acknowledged or has used up its tries.
// Delivery is at least once: a handler must bear seeing a Message.ID twice.
//
// A queue's keys share a hash tag, so it lives on one node.
//
// To follow a message, read push.go, then exchange.go, which is the one call by which
// consumers take messages and report on them, and then receive.go or consume.go.
// docs/reference/queue.md lists the keys and the commands, and what happens after a fault.
package queue

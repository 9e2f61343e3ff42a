// Package queue is a durable message queue on a Redis stream, and a Topic for
// broadcasts that need not last.
//
// Every group gets every message. Within a group one consumer gets it, under a
// lease, and it comes again until it is acknowledged or has used up its tries.
// Delivery is at least once: a handler must bear seeing a Message.ID twice.
//
// The keys start with prefix:{queue:name}, so a queue lives on one node.
//
//	:layout       hash    the limits
//	:state        hash    the last entry's id, and a few counters
//	:stream       stream  the messages; each group is a consumer group of it
//	:delayed      zset    message → when it is due
//	:due:GROUP    zset    pending entry → when its lease or its back-off ends
//	:dead:GROUP   stream  the dead letters
//	:receipt:ID   string  the outcome of a sender's last script, for an hour
//
// Each call sends one script. Concurrent pushes share one, as do a group's
// acknowledgements and receives; a Consume sends its own, beside them. Idle
// consumers are woken on a channel named as the stream, and send one HGET a
// second in case they were not.
package queue

// Package conn sends the commands of all Tallybit packages through the
// application's go-redis client. There are three ways in:
//
//	Op.Run      runs a script that is written for one call, and merges concurrent calls into one run
//	Client.Do   sends a Batch of commands
//	Merger.Do   lets a package merge concurrent calls by hand, where that is measurably faster
//
// To merge calls is to serve several callers with the same commands. A call has left
// once it has been handed to go-redis, after which it cannot be taken back.
//
// Each way puts a job into the queue of the node that holds its keys (queue.go).
// Jobs that arrive while a round trip is under way leave together in the next one
// (send.go). There is no timer and nothing to close: the goroutine that sends ends
// when nobody waits.
//
// go-redis sends whole pipelines again after a lost reply, which can apply a write
// twice. This package switches that off for its own commands (command.go), and
// decides for each command, by its Policy, whether to send it again (retry.go).
package conn

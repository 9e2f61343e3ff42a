// Package redisx is the client that all Tallybit packages share.
//
// An application needs only New, Dense or Mapped, and the errors. The rest is
// what the domain packages are written with:
//
//	Space, Slot     name keys, so that no name or id collides or steers a slot
//	Batch, Script   describe commands, and whether each may be sent twice
//	Client.Do       sends a batch together with those of concurrent callers
//	Client.Bulk     sends a large batch on a connection of its own
//	Merger          folds concurrent calls of one kind into few commands
//	Layout          stores the settings that give bytes their meaning
//	Keep            says when a period's keys expire
//
// Calls that arrive while a round trip to their node is under way leave
// together in the next one; on a long link, or for a crowd, a few overlap. There
// is no timer and nothing to close: the goroutine that sends ends when nobody waits.
//
// go-redis re-sends whole pipelines after a lost reply, which can apply a
// write twice. redisx switches that off for its own commands and judges each
// one by its Mode.
package redisx

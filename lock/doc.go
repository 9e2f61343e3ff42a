// Package lock is a lock between processes: fair, optionally reentrant, and
// shared among readers.
//
// There is one mechanism. Each call makes a ticket, to read or to write. A
// ticket is granted when it conflicts with no holder and with no ticket that
// came before it; until then it has a numbered place in line. Tickets of one
// owner do not conflict. Holds and places both end at a deadline on the
// server's clock, so a dead process needs nobody to clean up after it.
//
// A lock in Redis can be lost, to a failover or to a long pause of its holder.
// Pass [Lease.Fence] to whatever the lock protects.
//
// Names are hashed (CRC-32) over 16 shards. The keys start with prefix:{lock:all:shard}.
//
//	:fence             string  the last number that the shard gave out; it stays
//	:NAME:holders      hash    owner → fencing number, tickets and their deadlines
//	:NAME:readers      zset    waiting ticket → its number in line
//	:NAME:writers      zset    the same
//	:NAME:places       zset    waiting ticket → the deadline of its place
//	:cancelled-TICKET  string  for 30 seconds after a call failed or gave up, so that its late request is refused
//
// A name's keys exist only while it is held or waited for. Each call sends one
// script, which concurrent calls share. A release publishes on a channel named
// as the holders key, and all waiters of a client share one subscription.
package lock

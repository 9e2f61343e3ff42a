// Package sets keeps exact sets of any ids, for data too sparse for bitmaps:
// friends, followers, the visitors of a page, the customers of a hotel.
//
// A [Family] holds any number of named sets, undated or one for each day, week or
// month. [And], [Or], [Xor] and [Minus] combine them across names, spans and families.
// With Config.Reverse it also answers "which sets hold this member".
//
// A small set, of up to 512 members, is one Redis set. A large one is divided into
// parts of about that size, so that no command, expiry or slot migration handles
// a big key. Sets spread over a Cluster by name, and one set stays on one node.
//
// # Keys
//
// SET is prefix:{sets:family:=name}:m:PERIOD, where PERIOD is the period's last
// day, as 2025-01-31, or "all". In the reverse index it is
// prefix:{sets:family:=member}:r:PERIOD.
//
//	prefix:{sets:family}:layout      hash    by, reverse, zone, keep-days, cursor-key
//	prefix:{sets:family:N}:%marker   string  32 of them on a Cluster or Ring, to show a node's loss
//	SET                              set     the members of a small set
//	SET                              hash    of a large set: how many parts and members it has
//	SET:N                            set     a part of a large set
//
// # Commands
//
// These are for small sets. A large set takes the same commands part by part, mostly
// in a script that checks its hash with HMGET and keeps its count with HINCRBY.
//
//	Add, Load        a script: SCARD, SADD, PEXPIRE
//	Remove           SREM
//	Has, HasEach     SMISMEMBER
//	Count of a set   SCARD
//	Members, Count   SMEMBERS for each set, or one SUNION, SINTER or SDIFF for a simple query
//	Page             SMEMBERS
//	Set.Drop         UNLINK, after SREM in the reverse index
//
// With a reverse index, a write goes to both sides, and a second round trip compares them with
// SMISMEMBER. A plain command that meets a large set counts as a WRONGTYPE in the server's errorstats.
// Family.Drop and SetKeepDays use SCAN, since a list of names would cost each new set a second write.
package sets

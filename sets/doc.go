// Package sets keeps exact sets of any ids, for data too sparse for bitmaps:
// friends, followers, the visitors of a page, the customers of a hotel.
//
// A Family holds any number of named sets, undated or one for each day, week or
// month. And, Or, Xor and Minus combine them across names, spans and families.
// With Config.Reverse it also answers "which sets hold this member".
//
// A set of up to 512 members is one Redis set. A larger one spreads over many
// of that size, so that no command, expiry or slot migration handles a big key.
//
// Keys, where SET is prefix:{sets:family:=name}:m:PERIOD, and PERIOD is the
// period's last day, as 2025-01-31, or "all":
//
//	prefix:{sets:family}:layout   hash   by, reverse, zone, keep-days
//	SET                           set    the members of a small set
//	SET                           hash   of a large set: how many parts and members it has
//	SET:N                         set    a part of a large set
//
// The reverse index has the same keys, from prefix:{sets:family:=member}:r:PERIOD.
//
// Commands:
//
//	Add, Load        SADD, or a script: SCARD, SADD, PEXPIRE; for each direction
//	Remove           SREM for each direction
//	Has, HasEach     SMISMEMBER
//	Count of a set   SCARD
//	Members, Count   one of SMEMBERS, SUNION, SINTER and SDIFF for a simple query; otherwise SMEMBERS for each set
//	Set.Drop         UNLINK, after SREM in the reverse index
//
// A large set takes the same commands part by part, mostly in a script that
// checks the hash with HMGET and keeps its count with HINCRBY.
package sets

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
//	SET                           set    the first members
//	SET:LEVEL.INDEX               set    the members that did not fit
//	SET:n                         hash   how many did not fit, and how deep they lie
//
// The reverse index has the same keys, from prefix:{sets:family:=member}:r:PERIOD.
//
// Commands:
//
//	Add, Load        a script for each direction: HGET, SCARD, SADD; in a large set, SMISMEMBER and HINCRBY
//	Remove           a script for each direction: HGET, SREM; in a large set, HINCRBY
//	Has              SMISMEMBER for each level
//	Count of a set   SCARD, HMGET
//	Members, Count   EXISTS and one of SMEMBERS, SUNION, SINTER and SDIFF, for a simple query of small sets;
//	                 otherwise HMGET and SMEMBERS for each set, and for large ones more SMEMBERS or SMISMEMBER
//	Set.Drop         UNLINK, after Remove's script on the reverse index
package sets

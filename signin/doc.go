// Package signin answers "who was active, and when?" from Redis bitmaps: active
// users, lifecycle, retention, segments, and check-in programmes with streaks.
//
// Open a Population, and take an Event, Segment, Program or Counter from it.
// Sets such as Event.Any combine with And, Or, Xor and Minus, and go to
// Population.Count, Members or Has.
//
// Users are divided into shards, and all keys of a shard share a hash tag.
// After prefix:{signin:name:shard} they are:
//
//	:e:login:2025-01-31     bitmap  active on that day; expires with its month's other days
//	:e:login:2025-01        bitmap  active in that month
//	:s:premium:all          bitmap  in the segment
//	:p:daily:2025-01:0      page    a 32-bit calendar for each user
//	:p:daily:2025-01:up:0   page    the days of it that were made up
//	:p:daily:request:…      string  the answer to a RequestID, for 24 hours
//	:c:points:0             page    a 32-bit number for each user
//	:upload:…               bitmap  on its way from a load, for a minute at most
//	:ids, :ids:…            the map of mapped ids; see redisx.Mapped
//
// What the calls send for dense ids. For mapped ids, a call about one user is
// one script that also finds the offset.
//
//	Mark                  SETBIT twice, and GETBIT; concurrent calls share BITFIELDs
//	Segment.Add, Remove   SETBIT, shared likewise
//	CheckIn               BITFIELD, GETRANGE and a Mark; a script with a RequestID
//	Counter.Add           BITFIELD
//	Has, Days             GETBIT for each bitmap
//	Status, Calendar      GETRANGE for each month
//	Count, Series         for each shard, BITCOUNT, or a script with BITOP
//	Extent                for each shard, a script with BITPOS
//	Members, tables       GETRANGE of each bitmap, once; they are combined in Go
//	Load, Import          for each shard, SETs and scripts with BITOP OR
//	Unmark, MakeUp, Erase scripts
package signin

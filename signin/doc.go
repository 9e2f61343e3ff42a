// Package signin answers "who was active, and when?" from Redis: active users,
// lifecycle, retention, funnels and segments, and check-in programmes with
// streaks and rewards.
//
// Open a [Population], and take an [Event], [Segment], [Program] or [Counter] from it.
// Sets such as [Event.Any] combine with [And], [Or], [Xor] and [Minus], and go to
// [Population.Count], [Population.Members] or [Population.Has].
//
// # How it works
//
// Users are divided into shards. All keys of a shard share a hash tag, and a user
// has one offset in all of them. After prefix:{signin:name:shard} the main ones are:
//
//	:e:login:2025-01-31   the users of that day: a set of offsets while they are few, then a bitmap
//	:e:login:2025-01      likewise, of that month
//	:s:premium:all        likewise, of the segment
//	:p:daily:2025-01:0    a page with a 32-bit calendar for each user
//	:p:daily:summary:0    a page with each user's last day, streak, longest streak and total
//	:c:coins:0            a page with a 32-bit number for each user
//	:ids, :ids:…          the map from mapped ids to offsets, and back
//
// docs/reference/signin.md has all keys, and the commands that each call sends.
//
// A call about one user is one script, which also finds the offset (user.go). Before
// a write, its month is noted in the list of names (listing.go). A query becomes a
// circuit of gates over stored keys (plan.go), which is counted on the server
// (server.go) or on bitmaps fetched into Go (scan.go). A load gathers records by
// shard (gather.go), and merges them in (merge.go).
package signin

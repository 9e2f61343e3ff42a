// Package uv counts the views and the unique visitors of pages and of a whole
// site: by day, by hour if asked, and over any span and any set of pages.
//
// Views are exact. Visitors are estimated with Redis's HyperLogLog, here called a
// sketch, to about 0.8% in at most 12 KB for a page and day. Visitors' ids never
// reach the server.
//
// [Counter.Hit] counts one visit and [Counter.Load] many. [Counter.Count],
// [Counter.Series] and [Counter.Top] are the main reports. docs/reference/uv.md
// lists the keys, and the commands that each call sends.
//
// # How it works
//
// Pages are hashed to shards. For each day, a shard has a hash of views, a sketch for
// each page, and a sorted set of its most viewed pages (keys.go). A bitmap says which
// days have visits (calendar.go).
//
// Concurrent hits share one run of one script (hit_script.go). A load sums visits up in
// memory, and stores them a chunk at a time (load.go). A report reads views and sketches,
// and joins them (answer.go). It caches what it finds about months that have ended
// (rollup.go), and a late write makes that cache stale by deleting a token (tokens.go).
package uv

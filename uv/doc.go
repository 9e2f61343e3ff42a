// Package uv counts the views and the unique visitors of pages and of a whole
// site: by day, by hour if asked, and over any span and any set of pages.
//
// Views are exact. Visitors are estimated with Redis's HyperLogLog, to about
// 0.8% in at most 12 KB for a page and day, and their ids never reach the server.
//
// Pages are hashed to shards. Each key starts with prefix:{uv:name:shard}:
//
//	2025-01-15          hash     the day's views by label: site, other, =page
//	2025-01-15:label    string   the label's visitors, a HyperLogLog
//	2025-01-15:loads    hash     receipts, so that a load counts once
//	2025-01-15:top      zset     the leading pages, their views up to 31 behind
//	2025-01-15h07…               the first two again, for an hour
//	2025-01             string   the seal of a month's rollups; any write deletes it
//	2025-01:label       string   a rollup: a finished month's sum, cached by a report
//	days                string   a bitmap of the days that have visits
//	online:tick         string   the site's visitors in a tenth of Config.Online
//
// The calls send:
//
//	Hit                          one script, shared by concurrent calls
//	Load                         scripts: views 250 pages at a time, then ready-made sketches
//	Count, Series, Hours, Other  HMGET and GET or PFCOUNT for a day; MGET for a month
//	Top                          ZREVRANGE or else HSCAN for a day, MGET for a month, then as Count
//	Online, Span                 MGET, GET
//	DropSpan, DropPage           UNLINK, HDEL and ZREM, of keys found through days and HSCAN
//	Drop                         SCAN and UNLINK
package uv

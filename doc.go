// Package tallybit has no code of its own. Make one redisx.Client from the
// go-redis client that the application already has, and pass it to the
// packages that you need:
//
//	signin     activity, retention, check-ins and streaks, on bitmaps
//	uv         unique visitors and views, on HyperLogLog
//	nearby     search by distance, on GEO
//	bloom      Bloom filters, on plain strings
//	sets       exact sets, for data too sparse for bitmaps
//	rank       leaderboards and feeds
//	lock       leases with fencing numbers
//	ratelimit  token buckets and strict windows
//	queue      work queues on Streams, and broadcast
//	period     the dates that they all count in
package tallybit

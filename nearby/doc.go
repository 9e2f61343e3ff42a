// Package nearby finds what is near a place: cars that move every few seconds,
// shops, people. It keeps positions in an ordinary Redis GEO set, with a time
// and tags beside them, and its searches equal a scan of every item.
//
// A plain index has these keys, under prefix:{nearby:NAME}:
//
//	layout   hash        the settings
//	geo      GEO set     id to position
//	items    hash        id to time and tags, for the items that have them
//	gone     sorted set  id to the time of its removal, while a late fix could come
//	kept     string      how many of geo and items exist, so that a loss is noticed
//
// A split index has the last four in each shard, and beside them home:items,
// home:moving, home:gone and home:kept, which say where each id is.
//
// The calls send:
//
//	Put, Remove, Load        one script for up to 200 items: HMGET, ZADD, HSET
//	Get                      one script: ZMSCORE, HMGET
//	Distance, Geohash        ZMSCORE, or Get's script if items expire
//	Search, Page             a few ZRANGEBYSCORE … LIMIT, in a script if it filters
//	Count                    ZCARD, after scripts with HSCAN if items expire
//
// On a split index a write takes two round trips, or four if the item changes shard.
package nearby

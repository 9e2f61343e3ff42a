// Package rank keeps leaderboards, and feeds of the latest items.
//
// [Boards] holds an all-time board and one for each day, week and month. Scores
// are integers, exact to ±2^53, and of equal scores the one reached first ranks
// first. [Feeds] holds any number of capped feeds, newest first, paged by cursor.
//
// # Keys
//
// PERIOD is "all", or the grain and the period's last day, as week.2025-01-19.
//
//	prefix:{rank:name}:layout         hash         order, zone, keep-days
//	prefix:{rank:name:=PERIOD}:z      sorted set   the ranking
//	prefix:{rank:name:=PERIOD}:h      hash         each member's stamp and score
//	prefix:{feed:name}:layout         hash         cap, cursor-key
//	prefix:{feed:name:=FEED}:z        sorted set   the items
//	prefix:{feed:name:=FEED}:h        hash         each item's position
//
// # Commands
//
//	Set, Add, KeepBest, Load   a script: HMGET, ZCARD, ZADD, ZREM, HSET; the first write of
//	                           a day also UNLINKs the board that has just expired
//	Board.Remove               a script: HMGET, ZCARD, ZREM, HDEL
//	Top, Page                  ZREVRANGE
//	Score                      HGET
//	Rank, Among, Around        a script: HMGET, ZCARD, ZREVRANK; Around adds ZREVRANGE
//	Len, Count                 ZCARD, ZCOUNT
//	Between                    a script for each page: ZCOUNT, ZREVRANGE
//	SetKeepDays                EXISTS for each period, then PEXPIRE, PERSIST or UNLINK
//	Feed.Push                  a script: HMGET, ZCARD, HSET, ZADD, ZPOPMIN, HDEL
//	Feed.Page                  ZREVRANGEBYLEX
//	Feed.Remove                a script: HMGET, ZCARD, ZREMRANGEBYLEX, HDEL
//	Boards.Drop, Feeds.Drop    SCAN, UNLINK
package rank

// Package bloom is a Bloom filter on plain Redis strings: a set that takes about
// ten bits an item, may wrongly answer "maybe", and never wrongly answers "no".
// It keeps look-ups of ids that do not exist away from a database (Guard), and
// drops repeated events (AddNew, Config.Window).
//
// The bits are a generation: blocks, cut into shards that spread over a Cluster.
// Each block carries two flags, so the one read that answers a look-up also shows
// whether the shard was lost, and whether a Rebuild is replacing it.
//
//	prefix:{bloom:name}:layout              hash    settings; the current, next and previous generation
//	prefix:{bloom:name:i.s}:generations     set     generations that may still have keys; i is 0 to 2
//	prefix:{bloom:name:i.s}:TOKEN           string  shard i of a generation, at most 512 KiB
//	prefix:{bloom:name:i.s}:TOKEN:RANDOM    string  a bitmap on its way into the shard, with a TTL
//
// The commands that each call sends:
//
//	MayContain        GETRANGE
//	Add, AddNew       BITFIELD
//	MayContainEach    GETRANGE an item, or GET a shard
//	Add of many, Load BITFIELD a shard, or SET and a script with BITOP OR a shard
//	Rebuild, Import   scripts on each shard and on the layout, then UNLINK
//	Stats             a script with BITCOUNT a shard
//	Export            GET a shard
//
// While a Rebuild runs, each call also reads the layout, and adds write twice.
package bloom

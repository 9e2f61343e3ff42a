-- Stands in for an add's BITFIELD on a server that lacks it, with the same reply:
-- the shard's two flags, then the old value of each bit.
-- KEYS[1]  the shard
-- ARGV     "get", "u2", 0; then "set", "u1", bit, 1 for each bit
local shard = KEYS[1]
local first_bit, args_per_bit = 6, 4
local reply = {2 * redis.call('GETBIT', shard, 0) + redis.call('GETBIT', shard, 1)}
for i = first_bit, #ARGV, args_per_bit do
  reply[#reply + 1] = redis.call('SETBIT', shard, ARGV[i], 1)
end
return reply

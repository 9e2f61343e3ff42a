-- Finds members on a board.
-- ARGV  how many neighbours to return on each side, then the members
-- Returns two values for each member: its rank from 0, or -1; and its entry in
-- the index or, with neighbours, their run of the sorted set.
local reach, members = tonumber(ARGV[1]), {unpack(ARGV, 2)}
local writes, _, entries = open(members)
if not writes then return nil end
local reply = {}
for i, member in ipairs(members) do
  local entry = entries[i + 1]
  local rank = entry and redis.call('ZREVRANK', sorted, entry .. member)
  if rank and reach > 0 then
    entry = redis.call('ZREVRANGE', sorted, math.max(0, rank - reach), rank + reach)
  end
  reply[2 * i - 1], reply[2 * i] = rank or -1, entry
end
return reply

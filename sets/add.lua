-- Adds members that share their path through a tree.
-- KEYS  the head, then the path's nodes from level 0, as deep as the caller chose
-- ARGV  the TTL in milliseconds or 0, then the members, all different
-- Returns 0 when done. Otherwise nothing was written, and it returns the level
-- that KEYS must reach, which is 4 if the last level is full.
local head, ttl = KEYS[1], ARGV[1]
local depth = tonumber(redis.call('HGET', head, 'depth')) or 0
if not KEYS[depth + 2] then return depth end

local members = {unpack(ARGV, 2)}
for level = 0, 3 do
  local node = KEYS[level + 2]
  if not node then return level end
  local size, room = 0, 0
  if level >= depth then
    size = redis.call('SCARD', node)
    room = (level < 3 and 512 or 8192) - size
  end
  if #members > room then
    local absent = {}
    for i, found in ipairs(redis.call('SMISMEMBER', node, unpack(members))) do
      if found == 0 then absent[#absent + 1] = members[i] end
    end
    if #absent == 0 then return 0 end
    members = absent
  end
  if #members <= room then
    local added = redis.call('SADD', node, unpack(members))
    if size == 0 and ttl ~= '0' then redis.call('PEXPIRE', node, ttl) end
    if level > 0 then redis.call('HINCRBY', head, 'count', added) end
    if level > depth then
      redis.call('HSET', head, 'depth', level)
      if ttl ~= '0' then redis.call('PEXPIRE', head, ttl) end
    end
    return 0
  end
end
return 4

-- Removes members that share their path through a tree.
-- KEYS, ARGV and the reply are those of add.lua; the TTL is not used.
local head = KEYS[1]
local depth = tonumber(redis.call('HGET', head, 'depth')) or 0
if not KEYS[depth + 2] then return depth end

for level = 0, depth do
  local removed = redis.call('SREM', KEYS[level + 2], unpack(ARGV, 2))
  if level > 0 and removed > 0 and redis.call('HINCRBY', head, 'count', -removed) <= 0 then
    redis.call('UNLINK', head)
    break
  end
end
return 0

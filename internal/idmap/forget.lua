-- Removes an id from both directions of the map.
-- KEYS  the list of ids, the marker (which is not used), the id's bucket
-- ARGV  the id
local list, bucket, id = KEYS[1], KEYS[3], ARGV[1]
local offset = redis.call('HGET', bucket, id)
if offset then
  local listed = redis.call('LINDEX', list, offset) == id
  -- The empty field keeps the bucket in being: one that is gone counts as lost.
  redis.call('HSET', bucket, '', '')
  redis.call('HDEL', bucket, id)
  if listed then redis.call('LSET', list, offset, '') end
end
return 0

-- Creates a layout unless there is one, and returns what is stored.
-- KEYS[1]  the layout hash
-- ARGV     field, value, field, value …
if redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('HSET', KEYS[1], unpack(ARGV))
end
return redis.call('HGETALL', KEYS[1])

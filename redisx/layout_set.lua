-- Changes fields of a layout, unless it was lost or made again.
-- KEYS[1]  the layout hash
-- ARGV     the id that the caller opened, then field, value, field, value …
if redis.call('HGET', KEYS[1], 'id') == ARGV[1] then
  redis.call('HSET', KEYS[1], unpack(ARGV, 2))
end
return 0

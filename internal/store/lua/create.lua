-- Creates a layout unless there is one.
-- KEYS[1]  the layout hash
-- ARGV     field, value, field, value …
local layout = KEYS[1]
if redis.call('EXISTS', layout) == 0 then
  redis.call('HSET', layout, unpack(ARGV))
end

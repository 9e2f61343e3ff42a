-- Moves a layout from format 1 to format 2, unless another process has.
-- KEYS[1]  the layout hash
-- ARGV     the id of the format 1 layout, then field, value, field, value …
local layout, old_id = KEYS[1], ARGV[1]
if redis.call('HGET', layout, 'id') == old_id and redis.call('HGET', layout, 'format') == '1' then
  redis.call('HSET', layout, unpack(ARGV, 2))
end

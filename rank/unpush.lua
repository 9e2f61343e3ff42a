-- Takes items out of a feed.
-- ARGV  their ids
local writes, _, entries = open(ARGV)
if not writes then return nil end
local found = false
for i = 1, #ARGV do
  local position = entries[i + 1]
  found = found or position
  if position then redis.call('ZREMRANGEBYLEX', sorted, '[' .. position, '(' .. position .. '\255') end
end
if found then forget(ARGV) end
return {}

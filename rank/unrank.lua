-- Takes members off a board.
-- ARGV  the members
local writes, _, entries = open(ARGV)
if not writes then return nil end
for i, member in ipairs(ARGV) do
  local entry = entries[i + 1]
  if entry then redis.call('ZREM', sorted, entry:sub(1, 7) .. member) end
end
forget(ARGV)
return {}

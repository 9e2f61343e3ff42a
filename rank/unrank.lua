-- Takes members off a board.
-- ARGV  the members
local writes, _, entries = open(ARGV)
if not writes then return nil end
local stale = {}
for i, member in ipairs(ARGV) do
  local entry = entries[i + 1]
  if entry then stale[#stale + 1] = entry .. member end
end
if #stale == 0 then return {} end
redis.call('ZREM', sorted, unpack(stale))
forget(ARGV)
return {}

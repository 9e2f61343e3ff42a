-- Deletes expired items from a stretch of a part or a home. Keys: common.lua.
-- KEYS[5]  a key that never exists
-- ARGV[2]  the HSCAN cursor
-- ARGV[3]  about how many records to look at
-- ARGV[4]  "home" or "part"
-- Returns the next cursor, and how many items were deleted.
local cursor, budget, home, deleted = '0', tonumber(ARGV[3]), ARGV[4] == 'home', 0
if ARGV[1] ~= '0' then
  local stale = tonumber(ARGV[1])
  cursor = ARGV[2]
  repeat
    local page = call('HSCAN', items, cursor, 'COUNT', 100)
    local found = page[2]
    for i = 1, #found, 2 do
      if stamp(found[i + 1], 1) < stale then
        call(home and 'HDEL' or 'ZREM', KEYS[1], found[i])
        call('HDEL', items, found[i])
        deleted = deleted + 1
      end
    end
    cursor, budget = page[1], budget - 100
  until cursor == '0' or budget <= 0 or deleted >= 150
  if deleted > 0 then written() end
end
return {tonumber(cursor), deleted}

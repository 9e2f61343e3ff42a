-- Puts up to 256 items into a feed, in order, and drops the oldest past the cap.
-- ARGV  the cap, then three values for each item: its id, its time in 8 bytes,
--       and what follows the position in the sorted set
local ids = {}
for i = 1, (#ARGV - 1) / 3 do ids[i] = ARGV[3 * i - 1] end
local writes, size, entries = open(ids)
if not writes then return nil end

local run = bytes(writes)
local places, fresh, fields = {}, {}, {'', writes + 1}
for i, id in ipairs(ids) do
  local n = places[id] or #fresh
  local position = fields[n + 4] or entries[i + 1] or ARGV[3 * i] .. run .. string.char(i - 1)
  places[id] = n
  fresh[n + 1] = '0'
  fresh[n + 2] = position .. ARGV[3 * i + 1]
  fields[n + 3] = id
  fields[n + 4] = position
end

-- A full server can refuse only a script's first write, so that must not be a removal.
size = size + redis.call('HSET', index, unpack(fields)) - (size == 0 and 1 or 0)
for i = 1, #ids do
  local old = entries[i + 1]
  if old then redis.call('ZREMRANGEBYLEX', sorted, '[' .. old, '(' .. old .. '\255') end
end
redis.call('ZADD', sorted, unpack(fresh))

local over = size - tonumber(ARGV[1])
if over > 0 then
  local popped, dropped = redis.call('ZPOPMIN', sorted, over), {}
  for i = 1, over do
    local item = popped[2 * i - 1]
    dropped[i] = item:sub(18, 17 + 256 * item:byte(16) + item:byte(17))
  end
  redis.call('HDEL', index, unpack(dropped))
end
return {}

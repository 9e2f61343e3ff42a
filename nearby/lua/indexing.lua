-- Makes a tag the indexed one, unless another is, and lists values of it, up to a limit. indexing.go explains the fields.
-- KEYS  the layout
-- ARGV  the layout's id, the tag, the limit, and then the values
local layout = KEYS[1]
local FIRST_VALUE = 4
local id, tag, limit = unpack(ARGV)
local storedID, indexBy, count = unpack(redis.call('HMGET', layout, 'id', 'index-by', 'values'))
if storedID ~= id then return 0 end
if indexBy == 'none' then
  redis.call('HSET', layout, 'index-by', 'building ' .. tag)
elseif indexBy ~= 'building ' .. tag and indexBy ~= 'ready ' .. tag then
  return 0
end

count = tonumber(count or 0)
for _, value in ipairs({unpack(ARGV, FIRST_VALUE)}) do
  if count < tonumber(limit) then count = count + redis.call('HSET', layout, 'value:' .. value, 1) end
end
return redis.call('HSET', layout, 'values', count)

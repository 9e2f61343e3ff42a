-- Widens a topic's listing, unless the layout was lost. Returns 1 if there is no room for the topic.
-- KEYS[1]  the layout hash
-- ARGV     the layout's id, the topic's field, its first day, its last day, the most topics
if redis.call('HGET', KEYS[1], 'id') ~= ARGV[1] then return 0 end
local first, last, listed = ARGV[3], ARGV[4], redis.call('HGET', KEYS[1], ARGV[2])
if listed then
  -- Dates of this form sort as text.
  if string.sub(listed, 1, 10) < first then first = string.sub(listed, 1, 10) end
  if string.sub(listed, -10) > last then last = string.sub(listed, -10) end
elseif redis.call('HLEN', KEYS[1]) >= tonumber(ARGV[5]) then
  local topics = 0
  for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
    if string.find(field, ':', 1, true) then topics = topics + 1 end
  end
  if topics >= tonumber(ARGV[5]) then return 1 end
end
redis.call('HSET', KEYS[1], ARGV[2], first .. '..' .. last)
return 0

-- Returns for each key the length of its bitmap, which is 0 if it is absent, or its set's
-- offsets with commas between them. It stops early once it has read many offsets.
-- KEYS  days, months and segments of one shard
local MAX_OFFSETS = 3000
local reply, offsets = {}, 0
for i, key in ipairs(KEYS) do
  local kind = typeOf(key)
  if kind == 'set' then
    local members = call('SMEMBERS', key)
    reply[i], offsets = table.concat(members, ','), offsets + #members
  else
    reply[i] = kind == 'string' and call('STRLEN', key) or 0
  end
  if offsets >= MAX_OFFSETS then break end
end
return reply

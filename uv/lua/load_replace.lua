-- Replaces sketches of one day or hour, where they still are as they were read.
-- KEYS     the token, then the sketches
-- ARGV     the day, the ttl, then for each sketch its old value ('' for none) and its new
-- Returns  the positions, from 0, of the sketches that have changed
local token, sketches = KEYS[1], {unpack(KEYS, 2)}
local day, ttl, values = ARGV[1], ARGV[2], {unpack(ARGV, 3)}

local changed = {}
for i, sketch in ipairs(sketches) do
  local old, new = values[2 * i - 1], values[2 * i]
  local replaced
  if old == '' then
    replaced = call('SET', sketch, new, 'NX')
  else
    replaced = call('GET', sketch) == old and call('SET', sketch, new)
  end
  if replaced then expire(sketch, ttl) else changed[#changed + 1] = i - 1 end
end
delete_tokens(day, {token})
return changed

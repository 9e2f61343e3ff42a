-- Stores whole sketches of one day or hour, where the keys still are as they were read.
-- KEYS     the token, then the sketches
-- ARGV     the day, the ttl, then for each sketch its old value ('' for none) and its new
-- Returns  the positions, from 0, of the sketches that it did not store
local token, sketches = KEYS[1], {unpack(KEYS, 2)}
local day, ttl, values = ARGV[1], ARGV[2], {unpack(ARGV, 3)}

-- The new sketches are stored with one command, or else none of them is.
local keys_and_values = {}
for i, sketch in ipairs(sketches) do
  local old, new = values[2 * i - 1], values[2 * i]
  if old == '' then
    keys_and_values[#keys_and_values + 1] = sketch
    keys_and_values[#keys_and_values + 1] = new
  end
end
local created = #keys_and_values > 0 and call('MSETNX', unpack(keys_and_values)) == 1

local left = {}
for i, sketch in ipairs(sketches) do
  local old, new = values[2 * i - 1], values[2 * i]
  local stored = created
  if old ~= '' then stored = call('GET', sketch) == old and call('SET', sketch, new) end
  if stored then expire(sketch, ttl) else left[#left + 1] = i - 1 end
end
delete_tokens(day, {token})
return left

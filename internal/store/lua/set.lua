-- Changes fields of a layout, if other fields are as the caller expects.
-- An empty value stands for an absent field.
-- KEYS[1]  the layout hash
-- ARGV     the layout's new TTL in milliseconds, or 0 to leave it; the number of expected fields;
--          each of those and its value; each field to change and its new value
local layout = KEYS[1]
local ttl, expected_count = ARGV[1], tonumber(ARGV[2])
local first_expected = 3
local first_change = first_expected + 2 * expected_count

local as_expected = true
for i = first_expected, first_change - 1, 2 do
  local field, value = unpack(ARGV, i, i + 1)
  as_expected = as_expected and (redis.call('HGET', layout, field) or '') == value
end
if as_expected then
  for i = first_change, #ARGV, 2 do
    local field, value = unpack(ARGV, i, i + 1)
    if value == '' then
      redis.call('HDEL', layout, field) -- A full server allows this.
    else
      redis.call('HSET', layout, field, value)
    end
  end
  if ttl ~= '0' then
    redis.call('PEXPIRE', layout, ttl)
  end
end

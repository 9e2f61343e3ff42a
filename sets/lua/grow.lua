-- Splits parts until the set has room for more members, or for about a millisecond.
-- KEYS     the root, then for each split the part and its two halves
-- ARGV     the TTL in milliseconds or 0, the number of the first part in KEYS, and how many members are to come
local ttl, first_part, parts_needed = ARGV[1], tonumber(ARGV[2]), parts_for(size + ARGV[3])
local sha1hex, byte = redis.sha1hex, string.byte
local MAX_WORK, WORK_PER_MEMBER = 80000, 100 -- in bytes hashed
local work = 0

-- Divides a part's members by the first bit of their hash that the part's number leaves open.
local function halve(members, part)
  local halves, bit = {{}, {}}, 0
  if #members == 0 then return halves end
  while 2 ^ (bit + 1) <= part do bit = bit + 1 end
  local digit, half_of_digit = 1 + math.floor(bit / 4), {}
  for value = 0, 15 do
    half_of_digit[byte('0123456789abcdef', value + 1)] = halves[1 + math.floor(value / 2 ^ (3 - bit % 4)) % 2]
  end
  for i = 1, #members do
    local member = members[i]
    local half = half_of_digit[byte(sha1hex(member), digit)]
    half[#half + 1] = member
    work = work + WORK_PER_MEMBER + #member
  end
  return halves
end

local function fill(key, members)
  for first = 1, #members, 1000 do
    redis.call('SADD', key, unpack(members, first, math.min(#members, first + 999)))
  end
  if #members > 0 and ttl ~= '0' then redis.call('PEXPIRE', key, ttl) end
end

-- A set of n parts splits part n next.
while first_part <= parts and parts < parts_needed and work < MAX_WORK do
  local first_key = 2 + 3 * (parts - first_part)
  local whole, low, high = unpack(KEYS, first_key, first_key + 2)
  if not whole then break end
  local halves = halve(redis.call('SMEMBERS', whole), parts)

  parts = parts + 1
  if whole == root then
    redis.call('UNLINK', root)
    redis.call('HSET', root, 'parts', parts, 'added', size, 'removed', 0)
    if ttl ~= '0' then redis.call('PEXPIRE', root, ttl) end
  else
    -- A full server can refuse only a script's first write, so this comes before the removal.
    redis.call('HSET', root, 'parts', parts)
    redis.call('UNLINK', whole)
  end
  redis.call('UNLINK', low, high) -- They exist only if an earlier set of this name lost its root.
  fill(low, halves[1])
  fill(high, halves[2])
end
return reply(parts < parts_needed)

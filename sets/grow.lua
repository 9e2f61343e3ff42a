-- Splits parts in turn, for about a millisecond.
-- KEYS  the root, then for each split the part and its two halves
-- ARGV  the TTL in milliseconds or 0, and the number of the first part in KEYS
local ttl, sha1hex, byte, work = ARGV[1], redis.sha1hex, string.byte, 0
local at = 2 + 3 * (parts - ARGV[2])
while at >= 2 and KEYS[at] and work < 80000 do
  local members, halves = redis.call('SMEMBERS', KEYS[at]), {{}, {}}
  if #members > 0 then
    -- A member's half is the first bit of its place that the part's number leaves open.
    local bit, halfOf = 0, {}
    while 2 ^ (bit + 1) <= parts do bit = bit + 1 end
    for i = 0, 15 do halfOf[byte('0123456789abcdef', i + 1)] = halves[1 + math.floor(i / 2 ^ (3 - bit % 4)) % 2] end
    local digit = 1 + math.floor(bit / 4)
    for i = 1, #members do
      local member = members[i]
      local half = halfOf[byte(sha1hex(member), digit)]
      half[#half + 1] = member
      work = work + 100 + #member
    end
  end

  if parts == 1 then
    redis.call('UNLINK', root)
    redis.call('HSET', root, 'added', size, 'removed', 0)
    if ttl ~= '0' then redis.call('PEXPIRE', root, ttl) end
  end
  parts = parts + 1
  redis.call('HSET', root, 'parts', parts) -- A full server can refuse only a script's first write.
  -- The halves are there only if an earlier set of this name lost its root.
  redis.call('UNLINK', unpack(KEYS, parts == 2 and at + 1 or at, at + 2))
  for i, half in ipairs(halves) do
    for first = 1, #half, 1000 do redis.call('SADD', KEYS[at + i], unpack(half, first, math.min(#half, first + 999))) end
    if #half > 0 and ttl ~= '0' then redis.call('PEXPIRE', KEYS[at + i], ttl) end
  end
  at = at + 3
end
return {parts, size, changes}

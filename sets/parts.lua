-- Adds, removes or looks up members of a large set, in those of the given parts that it has.
-- KEYS  the root, then the parts
-- ARGV  the command, the TTL in milliseconds or 0, and then for each part a
--       label, which is 1,024 times its number plus that of its members, and those
-- After the shape it returns the members, counted from 0, that it found or whose
-- part is full; or -1, having added none, if the set must first grow.
local KEYS, ARGV, call, unpack = KEYS, ARGV, redis.call, unpack
local command, ttl, reply, changed, last = ARGV[1], ARGV[2], {parts, size, changes}, 0, 2
if parts == 1 then return reply end
if command == 'sadd' and size + #ARGV - #KEYS - 1 > 448 * parts then return {parts, size, changes, -1} end

for i = 2, #KEYS do
  local key, label, first = KEYS[i], ARGV[last + 1] + 0, last + 2
  local count = label % 1024
  local part = (label - count) / 1024
  last = first + count - 1
  if part < parts or part >= 2 * parts then -- The caller sees that from the shape.
  elseif command == 'srem' then
    changed = changed + call(command, key, unpack(ARGV, first, last))
  elseif command == 'sadd' then
    local had = call('SCARD', key)
    if had < 8192 then
      changed = changed + call(command, key, unpack(ARGV, first, last))
      if had == 0 and ttl ~= '0' then call('PEXPIRE', key, ttl) end
    else
      for j = first, last do reply[#reply + 1] = j - i - 2 end
    end
  elseif count == 1 then
    if call('SISMEMBER', key, ARGV[first]) == 1 then reply[#reply + 1] = first - i - 2 end
  else
    local found = call(command, key, unpack(ARGV, first, last))
    for j = 1, count do
      if found[j] == 1 then reply[#reply + 1] = first + j - i - 3 end
    end
  end
end

if command == 'srem' and changed >= size then
  call('UNLINK', root)
elseif changed > 0 then
  call('HINCRBY', root, command == 'sadd' and 'added' or 'removed', changed)
end
if command == 'sadd' then reply[2] = size + changed end
return reply

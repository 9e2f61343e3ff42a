-- What the scripts of boards and feeds share.
-- KEYS  the sorted set, and the hash that indexes it
local sorted, index = KEYS[1], KEYS[2]

-- Returns the number of scripts that have written, the size of the sorted set,
-- and the index's entries for ids, from place 2 on. It returns nothing if only
-- one of the two keys is there: a write would then enter a member twice.
local function open(ids)
  local entries = redis.call('HMGET', index, '', unpack(ids))
  local size = redis.call('ZCARD', sorted)
  if (size > 0) == (entries[1] ~= false) then
    return (entries[1] or 0) + 0, size, entries
  end
end

-- Returns n as 6 bytes, big-endian.
local function bytes(n)
  local a, b, c, d, e = n % 2 ^ 40, n % 2 ^ 32, n % 2 ^ 24, n % 2 ^ 16, n % 256
  return string.char((n - a) / 2 ^ 40, (a - b) / 2 ^ 32, (b - c) / 2 ^ 24, (c - d) / 2 ^ 16, (d - e) / 256, e)
end

-- Takes ids out of the index, after their items have left the sorted set.
local function forget(ids)
  if redis.call('ZCARD', sorted) == 0 then
    redis.call('UNLINK', index)
  else
    redis.call('HDEL', index, unpack(ids))
  end
end

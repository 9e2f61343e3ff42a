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
    return tonumber(entries[1]) or 0, size, entries
  end
end

-- Returns n as 6 bytes, big-endian.
local function bytes(n)
  local digits = {}
  for i = 6, 1, -1 do
    digits[i] = n % 256
    n = (n - digits[i]) / 256
  end
  return string.char(unpack(digits))
end

-- Takes ids out of the index, after their items have left the sorted set.
local function forget(ids)
  if redis.call('ZCARD', sorted) == 0 then
    redis.call('UNLINK', index)
  else
    redis.call('HDEL', index, unpack(ids))
  end
end

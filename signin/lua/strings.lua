-- Functions on bitmaps and pages.
local call = redis.call

local function expire(key, ttl)
  if ttl ~= '0' then call('PEXPIRE', key, ttl) end
end

-- room makes a string at least size bytes long, with no spare room behind it.
-- It may drop the TTL.
local function room(key, size)
  if size == '0' then return end
  local length = call('STRLEN', key)
  if length >= tonumber(size) then return end
  call('SETRANGE', key, size - 1, '\0')
  -- Growing doubled the allocation. A copy has the exact one.
  if length > 0 then call('BITOP', 'OR', key, key) end
end

-- mark sets a bit in a day's bitmap and, if there is one, in the month's.
local function mark(day, month, offset, size, ttl)
  if month then
    room(month, size)
    call('SETBIT', month, offset, '1')
  end
  room(day, size)
  call('SETBIT', day, offset, '1')
  expire(day, ttl)
end

-- Functions on bitmaps and pages. miniredis has neither bit nor struct.
local call = redis.call

local function expire(key, ttl)
  if ttl ~= '0' then call('PEXPIRE', key, ttl) end
end

-- room makes a string at least size bytes long, with no spare room behind it,
-- and returns its length. It may drop the TTL.
local function room(key, size)
  local length = call('STRLEN', key)
  size = tonumber(size)
  if length >= size then return length end
  call('SETRANGE', key, size - 1, '\0')
  -- Growing doubled the allocation. A copy has the exact one.
  if length > 0 then call('BITOP', 'OR', key, key) end
  return size
end

local function word(key, index)
  local a, b, c, d = string.byte(call('GETRANGE', key, 4 * index, 4 * index + 3), 1, 4)
  return (a or 0) * 16777216 + (b or 0) * 65536 + (c or 0) * 256 + (d or 0)
end

-- setWord first gives the page its size. Where that is 0, the page grows in
-- the allocator's own steps, four to a doubling. It returns the page's length.
local function setWord(key, index, value, size)
  if size == '0' then
    local need, step = 4 * index + 20, 32
    while step * 8 < need do step = step * 2 end
    size = math.ceil(need / step) * step - 16
  end
  local length, floor = room(key, size), math.floor
  call('SETRANGE', key, 4 * index,
    string.char(floor(value / 16777216), floor(value / 65536) % 256, floor(value / 256) % 256, value % 256))
  return length
end

local function hasBit(value, n)
  return value % 2 ^ (n + 1) >= 2 ^ n
end

-- mark sets a bit in a day's bitmap and, if there is one, in the month's. A
-- size of 0 lets them grow by themselves. It returns the shorter length.
local function mark(day, month, offset, size, ttl)
  local length = 0
  if size ~= '0' then
    length = month and room(month, size) or math.huge
    length = math.min(length, room(day, size))
  end
  if month then call('SETBIT', month, offset, '1') end
  call('SETBIT', day, offset, '1')
  expire(day, ttl)
  return length
end

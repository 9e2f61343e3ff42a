-- Functions on the key that holds a shard's users for one day, month or segment.
--
-- While few users are in it, the key is a set of their offsets. It becomes a bitmap
-- once that costs little more, and never goes back. If a day is a bitmap, so is its month.
--
-- limit is the length that the shard's bitmaps can reach, or '0' if there is none.
local call = redis.call

-- A set is checked when its size reaches a power of two, from FIRST_CHECK on. It becomes a
-- bitmap if that takes at most BYTES_PER_MEMBER for each member, which the set could cost by
-- the next check. A set of MAX_SET_SIZE members always becomes one, because converting it
-- already takes over a millisecond.
-- Loads follow the same rule, in merge.go.
local FIRST_CHECK, MAX_SET_SIZE, BYTES_PER_MEMBER = 64, 2048, 128
local STRING_HEADER = 16 -- Redis adds at most this to a string.

-- typeOf returns 'none', 'set' or 'string'.
local function typeOf(key)
  local kind = call('TYPE', key).ok
  if kind ~= 'string' and kind ~= 'set' and kind ~= 'none' then
    error('WRONGTYPE ' .. key .. ' holds a ' .. kind .. ', which Tallybit did not write', 0)
  end
  return kind
end

local function contains(key, offset)
  local kind = typeOf(key)
  return kind ~= 'none' and call(kind == 'set' and 'SISMEMBER' or 'GETBIT', key, offset) == 1
end

-- remove creates and lengthens no key.
local function remove(key, offset)
  local kind = typeOf(key)
  if kind == 'set' then
    call('SREM', key, offset)
  elseif kind == 'string' and call('GETBIT', key, offset) == 1 then
    call('SETBIT', key, offset, '0')
  end
end

local function expire(key, ttl)
  if ttl ~= '0' then call('PEXPIRE', key, ttl) end
end

-- allocation returns the longest string that takes no more memory than one of so many
-- bytes. The allocator has four sizes to each doubling.
local function allocation(bytes)
  local need, step = bytes + STRING_HEADER, 32
  while step * 8 < need do step = step * 2 end
  return math.ceil(need / step) * step - STRING_HEADER
end

-- growTo makes a string at least size bytes long, with no spare room behind it. It may drop the TTL.
local function growTo(key, size)
  local length = call('STRLEN', key)
  if length >= tonumber(size) then return end
  call('SETRANGE', key, size - 1, '\0')
  -- Growing doubled the allocation. A copy has the exact one.
  if length > 0 then call('BITOP', 'OR', key, key) end
end

-- sizeFor returns the length for a bitmap that holds the offsets.
local function sizeFor(offsets, limit)
  local highest = 0
  for i = 1, #offsets do
    local offset = tonumber(offsets[i])
    if offset > highest then highest = offset end
  end
  local size = allocation(math.floor(highest / 8) + 1)
  return limit == '0' and size or math.min(size, tonumber(limit))
end

local function setBits(key, offsets)
  for i = 1, #offsets do call('SETBIT', key, offsets[i], '1') end
end

local convertedLargeSet = false -- One run of a script tries to convert no more than one.

-- makeBitmap makes key a bitmap of at least size bytes, whatever it was. It may drop the TTL.
local function makeBitmap(key, size, limit)
  if typeOf(key) ~= 'set' then return growTo(key, size) end
  local members = call('SMEMBERS', key)
  convertedLargeSet = convertedLargeSet or #members >= MAX_SET_SIZE
  call('DEL', key)
  growTo(key, math.max(size, sizeFor(members, limit)))
  setBits(key, members)
end

-- addToSet adds offsets to a set, and reports whether it should now become a bitmap.
local function addToSet(key, offsets, limit)
  local added = call('SADD', key, unpack(offsets))
  if added == 0 then return false end
  local count, checkAt = call('SCARD', key), FIRST_CHECK
  if count >= MAX_SET_SIZE then return not convertedLargeSet end
  while checkAt * 2 <= count do checkAt = checkAt * 2 end
  local reachedCheck = count >= checkAt and count - added < checkAt
  return reachedCheck and sizeFor(call('SMEMBERS', key), limit) <= count * BYTES_PER_MEMBER
end

-- add puts offsets in a key of the given type, and reports whether it is a bitmap now.
local function add(key, kind, offsets, limit)
  if kind == 'string' then
    growTo(key, sizeFor(offsets, limit))
    setBits(key, offsets)
  elseif addToSet(key, offsets, limit) then
    makeBitmap(key, 0, limit)
  else
    return false
  end
  return true
end

-- markAll puts offsets in a day and its month, or in a segment, which has no month.
-- dayKind is the day's type, if the caller has looked it up.
local function markAll(day, month, offsets, limit, ttl, dayKind)
  local monthKind = month and typeOf(month) -- A wrong type stops the call before it writes.
  local isBitmap = add(day, dayKind or typeOf(day), offsets, limit)
  expire(day, ttl)
  if not month then return end
  if isBitmap then
    makeBitmap(month, call('STRLEN', day), limit)
    monthKind = 'string'
  end
  add(month, monthKind, offsets, limit)
end

local bitsIn = {} -- How many bits each bitmap is known to have, in this run of the script.

-- mark is markAll for one user. Most marks find a bitmap that is long enough.
local function mark(day, month, offset, limit, ttl)
  local bits, kind = bitsIn[day], 'string'
  if not bits then
    kind = typeOf(day)
    bits = kind == 'string' and 8 * call('STRLEN', day)
    bitsIn[day] = bits
  end
  -- The offset may be a string, and adding 0 makes it a number.
  if not bits or offset + 0 >= bits then
    bitsIn[day] = nil
    return markAll(day, month, {offset}, limit, ttl, kind)
  end
  local wasMarked = call('SETBIT', day, offset, '1') == 1
  if month and not wasMarked then call('SETBIT', month, offset, '1') end
end

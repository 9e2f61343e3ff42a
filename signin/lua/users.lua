-- The frame of the scripts that do one job for each of several users.
-- ARGV[1..3]  1 for mapped ids; the job's number of keys; its number of arguments
-- KEYS        for each user: the job's keys, then the three of a mapped id
-- ARGV        for each run of users: the job's arguments, the number of users,
--             and the offset or the mapped id of each
local mapped, keyCount, argCount = ARGV[1] == '1', tonumber(ARGV[2]), tonumber(ARGV[3])

-- each calls job(offset, k, a), where KEYS[k+1] and ARGV[a+1] are the job's
-- first, and returns its results. locate is find or allot; where that gives no
-- offset, its status stands for the result.
local function each(locate, job)
  local results, n, k, a = {}, 0, 0, 3
  while a < #ARGV do
    local count = a + argCount + 1
    local last = count + tonumber(ARGV[count])
    for i = count + 1, last do
      local offset, status = ARGV[i], nil
      if mapped then offset, status = locate(k + keyCount + 1, offset) end
      n = n + 1
      results[n] = offset and job(offset, k, a) or status
      k = k + keyCount + (mapped and 3 or 0)
    end
    a = last
  end
  return results
end

-- inPage returns the first and last byte of a user's word. They are text,
-- because Redis is slow to format a number. 32764 is pageUsers.
local function inPage(offset)
  local at = 4 * (mapped and tonumber(offset) or tonumber(offset) % 32764)
  return string.format('%d', at), string.format('%d', at + 3)
end

-- word reads a number, and bytes is how it is stored. miniredis has neither bit nor struct.
local function word(key, first, last)
  local a, b, c, d = string.byte(call('GETRANGE', key, first, last), 1, 4)
  return (a or 0) * 16777216 + (b or 0) * 65536 + (c or 0) * 256 + (d or 0)
end

local function bytes(n)
  if n == 0 then return '\0\0\0\0' end
  return string.char((n - n % 16777216) / 16777216, (n - n % 65536) / 65536 % 256, (n - n % 256) / 256 % 256, n % 256)
end

-- setWord first gives the page its size. That of mapped ids grows in the
-- allocator's own steps, four to a doubling.
local function setWord(key, first, value, size)
  if mapped then
    local need, step = first + 20, 32
    while step * 8 < need do step = step * 2 end
    size = math.ceil(need / step) * step - 16
  end
  room(key, size)
  call('SETRANGE', key, first, bytes(value))
end

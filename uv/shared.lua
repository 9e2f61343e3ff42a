-- What the scripts share. A ttl is milliseconds, as a string; '0' is for ever.
local KEYS, ARGV, call, unpack, tonumber = KEYS, ARGV, redis.call, unpack, tonumber

local function expire(key, ttl)
  if ttl ~= '0' then call('PEXPIRE', key, ttl) end
end

-- Adds the elements ARGV[from] to ARGV[to] to a sketch.
local function add(key, ttl, from, to)
  if call('PFADD', key, unpack(ARGV, from, to)) == 1 and ttl ~= '0' then call('PEXPIRE', key, ttl) end
end

-- Enters a day in a shard's list, which lasts as long as its latest month.
local function list(key, day, ttl)
  call('ZADD', key, day, day)
  if call('PTTL', key) < tonumber(ttl) then expire(key, ttl) end
end

-- Returns how many of n new pages a shard takes. Its tables are KEYS[from] to
-- KEYS[to], the day's first. A negative cap is none.
local function admit(n, cap, from, to)
  local had = call('HMGET', KEYS[from], 'pages', 'other')
  if cap >= 0 then n = math.min(n, cap - (tonumber(had[1] or 0))) end
  if n <= 0 then return 0 end
  call('HINCRBY', KEYS[from], 'pages', n)
  if had[2] then
    for k = from, to do call('HSET', KEYS[k], 'reopened', '1') end
  end
  return n
end

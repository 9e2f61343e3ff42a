-- What the scripts share. A ttl is milliseconds, as a string; '0' is for ever.
local KEYS, ARGV, call, unpack, tonumber = KEYS, ARGV, redis.call, unpack, tonumber

local function expire(key, ttl)
  if ttl ~= '0' then call('PEXPIRE', key, ttl) end
end

-- Adds the elements ARGV[from] to ARGV[to] to a sketch.
local function add(key, ttl, from, to)
  if call('PFADD', key, unpack(ARGV, from, to)) == 1 and ttl ~= '0' then call('PEXPIRE', key, ttl) end
end

-- Sets a day in a shard's calendar, which lasts as long as its latest day.
local function list(key, day, ttl)
  call('SETBIT', key, day, '1')
  if call('PTTL', key) < tonumber(ttl) then expire(key, ttl) end
end

-- Sets scores and labels in a day's leaders. A page is due when its views pass a multiple of step.
local step = 32
local function lead(leaders, ttl, ...)
  call('ZADD', leaders, ...)
  expire(leaders, ttl)
end

-- Returns how many of n new pages a day's table takes. A negative cap is none.
local function admit(n, cap, leaders, ttl, day, hour)
  local had = call('HMGET', day, 'pages', 'other')
  local room = cap < 0 and n or math.max(0, cap - (had[1] or 0))
  if room < n then lead(leaders, ttl, '+inf', 'other') end
  n = math.min(n, room)
  if n == 0 then return 0 end
  call('HINCRBY', day, 'pages', n == 1 and '1' or n)
  if had[2] then
    call('HSET', day, 'reopened', '1')
    if hour then call('HSET', hour, 'reopened', '1') end
  end
  return n
end

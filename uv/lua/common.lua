-- What the scripts share. A ttl is milliseconds, as a string, and '0' is for ever.
local call, unpack, tonumber = redis.call, unpack, tonumber -- Locals are quicker than globals.

local LEADER_STEP = 32 -- It is also in keys.go.

local function expire(key, ttl)
  if ttl ~= '0' then call('PEXPIRE', key, ttl) end
end

-- Adds elements to a sketch.
local function add_visitors(sketch, ttl, ...)
  if call('PFADD', sketch, ...) == 1 and ttl ~= '0' then call('PEXPIRE', sketch, ttl) end
end

-- Copies pages' views to a day's leaders. The arguments are views, label, views, label …
local function set_leaders(leaders, ttl, ...)
  call('ZADD', leaders, ...)
  expire(leaders, ttl)
end

-- Returns how many of so many new pages a day's table has room for, and counts them in.
-- A negative cap is none.
local function admit_pages(wanted, cap, day_table, leaders, ttl)
  local pages, other = unpack(call('HMGET', day_table, 'pages', 'other'))
  local admitted = wanted
  if cap >= 0 then admitted = math.min(wanted, math.max(0, cap - (pages or 0))) end
  if admitted < wanted then set_leaders(leaders, ttl, '+inf', 'other') end
  if admitted == 0 then return 0 end
  call('HINCRBY', day_table, 'pages', admitted == 1 and '1' or admitted) -- Turning a number into text is slow.
  if other then call('HSET', day_table, 'reopened', '1') end
  return admitted
end

-- Reports whether a token, which may be false, stands for the given day. See tokens.go.
local function token_covers(token, day)
  local last_day = token and string.match(token, '^(%d+):')
  return last_day and tonumber(last_day) >= tonumber(day)
end

-- Every write to a day ends with this, so that nothing cached is used that lacks the write.
local function delete_tokens(day, token_keys)
  for i, token in ipairs(call('MGET', unpack(token_keys))) do
    if token_covers(token, day) then call('UNLINK', token_keys[i]) end
  end
end

-- What is done to a whole shard. Each script is this file and a call of one function.
-- KEYS[1]  the shard
-- KEYS[2]  a scratch key, where a bitmap is combined with the shard
-- ARGV[1]  a bitmap; further arguments are named at each function
-- The reply is the shard's flags as they were: 2 for live, plus 1 for superseded.
local shard, scratch = KEYS[1], KEYS[2]
local live = redis.call('GETBIT', shard, 0) == 1
local superseded = redis.call('GETBIT', shard, 1) == 1
local flags = (live and 2 or 0) + (superseded and 1 or 0)

local function combine(operation)
  local expiry = redis.call('PEXPIRETIME', shard)
  if ARGV[1] then
    redis.call('SET', scratch, ARGV[1], 'PX', 60000)
  end
  redis.call('BITOP', operation, shard, shard, scratch)
  redis.call('DEL', scratch)
  if expiry > 0 then
    redis.call('PEXPIREAT', shard, expiry) -- BITOP drops it.
  end
end

-- ARGV[2]  the TTL in milliseconds, or 0
local function create()
  if not live then
    redis.call('SET', shard, ARGV[1])
    if ARGV[2] ~= '0' then
      redis.call('PEXPIRE', shard, ARGV[2])
    end
  end
  return flags
end

-- Without ARGV[1] the bitmap is in the scratch key; if it is not, the reply is nil.
local function merge()
  if not live then
    redis.call('DEL', scratch)
  elseif ARGV[1] or redis.call('EXISTS', scratch) == 1 then
    combine('OR')
  else
    return false
  end
  return flags
end

-- A shard that two builds have marked has no owner, and stays marked: neither
-- build can know that the other has no more need of the mark.
-- ARGV[2]  the build's token
local function supersede()
  if live and not superseded then
    combine('OR')
    redis.call('SETRANGE', shard, #ARGV[1], ARGV[2])
  elseif live and redis.call('GETRANGE', shard, -8, -1) ~= ARGV[2] then
    redis.call('SETRANGE', shard, #ARGV[1], '--------')
  end
  return flags
end

-- ARGV[2]  the token of a build that was given up
local function reinstate()
  if superseded and redis.call('GETRANGE', shard, -8, -1) == ARGV[2] then
    combine('XOR')
  end
  return flags
end

local function discard()
  if not live then
    redis.call('UNLINK', shard)
  end
  return flags
end

local function count()
  return {flags, redis.call('BITCOUNT', shard, 0, -9)}
end

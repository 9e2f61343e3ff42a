-- What is done to a whole shard. Each script is this file and a call of one function.
-- KEYS[1]  the shard
-- KEYS[2]  a scratch key, where a bitmap is combined with the shard
-- ARGV     are named at each function
-- The reply is the shard's flags as they were: 2 for live, plus 1 for superseded.
local shard, scratch = KEYS[1], KEYS[2]
local live = redis.call('GETBIT', shard, 0) == 1
local superseded = redis.call('GETBIT', shard, 1) == 1
local flags = (live and 2 or 0) + (superseded and 1 or 0)

local function combine(operation)
  local expiry = redis.call('PEXPIRETIME', shard)
  redis.call('BITOP', operation, shard, shard, scratch)
  redis.call('DEL', scratch)
  if expiry > 0 then
    redis.call('PEXPIREAT', shard, expiry) -- BITOP drops it.
  end
end

-- Makes a blank shard at key, with one flag set in each block. Lua hashes every byte
-- of a string, so the pattern is a short one, written many times.
-- ARGV[1]  the pattern: blocks with that flag
-- ARGV[2]  the length of the shard's blocks
local function lay(key, ttl)
  local size = tonumber(ARGV[2])
  if redis.call('EXISTS', key) == 1 then -- An add came early.
    redis.call('DEL', key) -- Only then: a full server refuses no write after a script's first.
  end
  redis.call('SETRANGE', key, size, string.rep('\0', 8)) -- The owner goes first, so the string gets no spare room.
  for at = 0, size - 1, #ARGV[1] do
    redis.call('SETRANGE', key, math.min(at, size - #ARGV[1]), ARGV[1])
  end
  if ttl ~= '0' then
    redis.call('PEXPIRE', key, ttl)
  end
end

-- ARGV[3]  the TTL in milliseconds, or 0
local function create()
  if not live then
    lay(shard, ARGV[3])
  end
  return flags
end

-- ARGV[1]  the bitmap. Without it the bitmap is in the scratch key; if it is not, the reply is nil.
local function merge()
  if not live then
    redis.call('DEL', scratch)
  elseif ARGV[1] and redis.call('SET', scratch, ARGV[1], 'PX', 60000) or redis.call('EXISTS', scratch) == 1 then
    combine('OR')
  else
    return false
  end
  return flags
end

-- A shard that two builds have marked has no owner, and stays marked: neither
-- build can know that the other has no more need of the mark.
-- ARGV[3]  the build's token
local function supersede()
  if live and not superseded then
    lay(scratch, 60000)
    combine('OR')
    redis.call('SETRANGE', shard, ARGV[2], ARGV[3])
  elseif live and redis.call('GETRANGE', shard, -8, -1) ~= ARGV[3] then
    redis.call('SETRANGE', shard, ARGV[2], '--------')
  end
  return flags
end

-- ARGV[3]  the token of a build that was given up
local function reinstate()
  if superseded and redis.call('GETRANGE', shard, -8, -1) == ARGV[3] then
    lay(scratch, 60000)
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

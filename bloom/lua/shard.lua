-- What is done to a whole shard. Each script is this file and a call of one function.
-- KEYS     the shard; a scratch key
-- ARGV     a pattern: a few blocks, each with just the flag that is to change; the length of
--          the shard's blocks; the build's token; the TTL of a new shard in milliseconds, or 0
-- Returns  the shard's flags as they were: 2 for live, plus 1 for superseded
--
-- discard and count need only the shard.
local shard, scratch = unpack(KEYS)
local pattern, size, token, ttl = unpack(ARGV)
size = tonumber(size or 0)
local live = redis.call('GETBIT', shard, 0) == 1
local superseded = redis.call('GETBIT', shard, 1) == 1
local flags = (live and 2 or 0) + (superseded and 1 or 0)

-- Makes a blank shard at key, with one flag set in each block. Lua hashes every byte
-- of a string, so the pattern is a short one, written many times.
local function make_blank(key)
  redis.call('SETRANGE', key, size, string.rep('\0', 8)) -- The owner goes first, so the string gets no spare room.
  for at = 0, size - 1, #pattern do
    redis.call('SETRANGE', key, math.min(at, size - #pattern), pattern)
  end
end

-- Sets the pattern's flag in every block with OR, or clears it with XOR.
local function change_flag(operation)
  local expiry = redis.call('PEXPIRETIME', shard)
  make_blank(scratch)
  redis.call('BITOP', operation, shard, shard, scratch)
  redis.call('DEL', scratch)
  if expiry > 0 then
    redis.call('PEXPIREAT', shard, string.format('%.0f', expiry)) -- BITOP drops the TTL.
  end
end

local function owner()
  return redis.call('GETRANGE', shard, -8, -1)
end

local function create()
  if live then
    return flags
  end
  -- An add may have come early. DEL runs only then, as a full server refuses no write after a script's first.
  if redis.call('EXISTS', shard) == 1 then
    redis.call('DEL', shard)
  end
  make_blank(shard)
  if ttl ~= '0' then
    redis.call('PEXPIRE', shard, ttl)
  end
  return flags
end

-- A shard that two builds have flagged has no owner, and stays flagged: neither
-- build can know that the other has no more need of the flag.
local function supersede()
  if live and not superseded then
    change_flag('OR')
    redis.call('SETRANGE', shard, size, token)
  elseif live and owner() ~= token then
    redis.call('SETRANGE', shard, size, '--------')
  end
  return flags
end

-- Clears the flag again, for a build that was given up.
local function reinstate()
  if superseded and owner() == token then
    change_flag('XOR')
  end
  return flags
end

-- Deletes a key that an add made where the shard was missing.
local function discard()
  if not live then
    redis.call('UNLINK', shard)
  end
  return flags
end

-- Returns the flags, and how many bits of the blocks are set.
local function count()
  return {flags, redis.call('BITCOUNT', shard, 0, -9)}
end

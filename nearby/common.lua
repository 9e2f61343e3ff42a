-- What all scripts of nearby begin with. Each works on one part or one home.
-- KEYS[1]  a part's GEO set, or a home's hash of unfinished moves
-- KEYS[2]  the hash of records
-- KEYS[3]  the sorted set of tombstones
-- KEYS[4]  how many of the first two keys existed after the last write
-- ARGV[1]  the stamp below which an item has expired, or 0
-- A script that takes n ops goes on with
-- ARGV[2]  the stamp below which a tombstone may be forgotten
-- ARGV[3]  n bytes: each op's rule
-- ARGV     n ids, and for a write n pairs of a place and a record
local items, gone, kept = KEYS[2], KEYS[3], KEYS[4]
local IF_NEWER, BARE, NEVER = 0, 2, 3
local call, byte, char, floor, max = redis.call, string.byte, string.char, math.floor, math.max

-- Redis frees an expired key on its main thread. So the expiry of a key with more than
-- LARGE entries is put off by 95 years, and a script that comes after its true end unlinks it.
local LARGE, PUT_OFF = 8000, 3e12

local function overdue(key)
  local ms = call('PTTL', key)
  return ms > PUT_OFF / 2 and ms < PUT_OFF
end

-- KEYS[4] expires first and is read last, so that expiry never looks like a loss.
local existing = call('EXISTS', KEYS[1], items)
local had = tonumber(call('GET', kept) or 0)
if existing < had then
  return {err = 'LOST ' .. KEYS[1] .. ' or ' .. items .. ' was evicted or deleted'}
elseif had == 0 and overdue(items) then
  call('UNLINK', KEYS[1], items)
end

local function stamp(record, at)
  local a, b, c, d, e, f, g = byte(record, at, at + 6)
  return (((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f) * 256 + g
end

local function packed(n)
  local low = n % 2 ^ 24
  local high = (n - low) / 2 ^ 24
  return char(floor(high / 2 ^ 24), floor(high / 65536) % 256, floor(high / 256) % 256, high % 256, floor(low / 65536), floor(low / 256) % 256, low % 256)
end

-- Returns the time that a write gives its item, or nil if the write loses.
-- last is the item's time and removed its tombstone's; either may be absent.
local function judge(rule, time, last, removed)
  if rule ~= IF_NEWER then
    return max(time, last or removed or 0)
  elseif time >= (last or 0) and time > (removed or 0) then
    return time
  end
end

-- Makes keys last, in this order, at least until newest has fallen below horizon.
local function outlive(keys, entries, newest, horizon)
  local ms = max(math.ceil((newest - horizon) / 1000), 0) + 1
  for _, key in ipairs(keys) do
    local left = call('PTTL', key)
    ms = max(ms, left > PUT_OFF / 2 and left - PUT_OFF or left)
  end
  for _, key in ipairs(keys) do call('PEXPIRE', key, key ~= kept and entries > LARGE and ms + PUT_OFF or ms) end
end

-- Follows the writing of n tombstones, and forgets more old ones than that.
local function buried(n, newest)
  local old = math.min(call('ZCOUNT', gone, '-inf', '(' .. ARGV[2]), n + 100)
  if old > 0 then
    call('ZREMRANGEBYRANK', gone, 0, old - 1)
  end
  outlive({gone}, call('ZCARD', gone), newest, tonumber(ARGV[2]))
end

-- Ends every write. newest is the latest stamp written, if any was.
local function written(newest)
  if overdue(gone) then call('UNLINK', gone) end
  local have = call('EXISTS', KEYS[1], items)
  if have == 0 then
    call('DEL', kept)
  elseif have ~= had then
    call('INCRBY', kept, have - had)
  end
  if ARGV[1] ~= '0' then
    outlive({kept, KEYS[1], items}, call('HLEN', items), newest or 0, tonumber(ARGV[1]))
  end
end
